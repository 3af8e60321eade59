"""From the sites' data to the objective that a method minimises."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.setup import Agreement, set_up
from gradmesh_core.data.shard import Shard
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.families import family_named
from gradmesh_core.jobs.choice import Choice, choose
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.data_plan import data_plan
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.recipes import SOLVERS
from gradmesh_core.objectives.base import Objective
from gradmesh_core.objectives.custom import set_up_custom
from gradmesh_core.objectives.design import Design, Scaling
from gradmesh_core.objectives.functions import FUNCTIONS
from gradmesh_core.objectives.penalty import Penalty
from gradmesh_core.objectives.scores import Scores
from gradmesh_core.objectives.supervised import LinearModel, Supervised, square, triangle
from gradmesh_core.protocol.requests import Routine, Sum


@dataclass(frozen=True)
class Problem:
    f: Objective
    rows: list[int]  # at every site; zeros for an online objective
    choice: Choice  # of the method, which decides how the columns are scaled
    notes: list[str] = field(default_factory=list)
    encoding: Encoding | None = None  # for a model of rows
    holdout: Design | None = None
    warnings: list[str] = field(default_factory=list)
    imputed: bool = False  # whether any missing cell was filled in
    class_rows: list[int] = field(default_factory=list)  # a classifier's training rows in each class
    l2: float = 0.0  # the ridge penalty as a job would give it, also where it is the default


def build_problem(job: Job, sites: dict[str, Any]) -> Routine[Problem]:
    """`sites` has the Table or LocalObjective of each local node. It is emptied, to free the tables."""
    spec = job.spec
    names = job.mesh.names
    if spec.objective is None:
        plan = data_plan(spec, job.policy)
        shards = {}
        for name, index in zip(job.local_sites, job.local_nodes, strict=True):
            with at_site(name):
                shards[name] = Shard.of(sites.pop(name), plan, index)
        agreed = yield from set_up(plan, names, shards)
        return (yield from _model(spec, agreed, list(shards.values())))
    f: Objective
    if spec.objective in FUNCTIONS:
        f = FUNCTIONS[spec.objective](job.local_nodes, len(names), spec.dimension, spec.spread)
        rows = [0] * len(names)
    else:
        f, rows = yield from set_up_custom(names, sites, job.local_nodes, spec.seed)
    f.penalty = Penalty(spec.l2 or 0.0, spec.l1, spec.nonconvex)
    return Problem(f, rows, choose(spec, len(f.start), rows), l2=f.penalty.l2)


def _model(spec: Spec, agreed: Agreement, shards: list[Shard]) -> Routine[Problem]:
    size = Scores(agreed.encoding.columns, spec.hidden, agreed.encoding.outputs).size
    if size > limits.PARAMETERS:
        raise InputError(f"the model would have {size:,} parameters; the limit is {limits.PARAMETERS:,}")
    choice = choose(spec, size, agreed.rows)
    for_solver = choice.algorithm in SOLVERS

    f = None
    penalised = _l2(spec, agreed) or spec.l1 or spec.nonconvex
    if not (penalised or spec.hidden) and size <= limits.HESSIAN_PARAMETERS:
        f = _objective(spec, agreed, shards, for_solver=True)
        assert isinstance(f, LinearModel)
        aliased = yield Sum(triangle(f.gram), then=lambda total: _aliased(square(total)))
        agreed = agreed.without(aliased, "aliased, as earlier columns add up to the same")
        if aliased.any() or not for_solver:
            f = None
    f = f or _objective(spec, agreed, shards, for_solver)
    held_out = [shard.holdout for shard in shards if shard.holdout is not None]
    holdout = Design(held_out, agreed.encoding, f.design.scaling, 1.0) if held_out else None
    return Problem(
        f,
        agreed.rows,
        choice,
        agreed.notes,
        agreed.encoding,
        holdout,
        agreed.warnings,
        agreed.imputed,
        class_rows=agreed.class_rows,
        l2=_l2(spec, agreed),
    )


def _l2(spec: Spec, agreed: Agreement) -> float:
    if spec.l2 is not None:
        return spec.l2
    return 1 / sum(agreed.rows) if agreed.encoding.labels and not (spec.l1 or spec.nonconvex) else 0.0


def _objective(spec: Spec, agreed: Agreement, shards: list[Shard], for_solver: bool) -> Supervised:
    """The exact solvers always work in standardised coordinates; the penalty makes up the difference."""
    encoding = agreed.encoding
    scaling = _scaling(agreed, spec.standardize or for_solver, for_solver or bool(spec.hidden))
    scores = Scores(encoding.columns, spec.hidden, encoding.outputs)
    penalty = _penalty(spec, agreed, scores, scaling)
    design = Design([shard.train for shard in shards], encoding, scaling, len(agreed.rows) / sum(agreed.rows))
    kind = LinearModel if scores.linear else Supervised
    f = kind(design, scores, family_named(encoding.family), penalty, spec.seed)
    if scores.linear and not (encoding.intercept or spec.nonconvex):
        f.pl_constant = float(np.min(penalty.ridge))
    if for_solver and scores.linear and encoding.intercept:
        f.start[0] = scaling.target.intercept
    return f


def _penalty(spec: Spec, agreed: Agreement, scores: Scores, scaling: Scaling) -> Penalty:
    scale = np.ones(scores.size)
    first, *later = scores.layers(scale)
    if not spec.standardize:
        first /= scaling.spread
    for layer in [first] * agreed.encoding.intercept + later:
        layer[:, 0] = 0  # biases are not penalised
    # A linear model's x is in units of the target, and its F in their square. A network's x has no unit.
    unit = scaling.target.unit if scores.linear else 1.0
    scale *= unit
    return Penalty(_l2(spec, agreed) / unit**2, spec.l1 / unit**2, spec.nonconvex / unit**2, scale)


def _scaling(agreed: Agreement, standardize: bool, centre_target: bool) -> Scaling:
    """With no intercept nothing is centred, as that would bring one in."""
    encoding = agreed.encoding
    varies = agreed.deviation > 0
    centre = agreed.mean * (varies & standardize & encoding.intercept)
    spread = np.where(varies, agreed.deviation, np.abs(agreed.mean)) if standardize else np.ones(len(centre))
    target = family_named(encoding.family).target_scale(
        encoding.target, agreed.target_mean, agreed.target_deviation, centre_target and encoding.intercept
    )
    return Scaling(centre, spread, target)


def _aliased(gram: Array) -> Array:
    """The columns that those before them explain to rounding, by a Cholesky factor that skips them."""
    factor = np.zeros_like(gram)
    aliased = np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        aliased[j] = rest[0] <= 1e-11 * gram[j, j]
        if not aliased[j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return aliased
