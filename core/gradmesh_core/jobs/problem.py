"""From the sites' data to the objective that a method minimises."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.flow import Flow
from gradmesh_core.data.setup import Agreement
from gradmesh_core.data.shard import Shard
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.jobs.choice import Choice, choose
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.data_plan import wants_errors
from gradmesh_core.jobs.memory import check_memory
from gradmesh_core.jobs.preparation import prepare
from gradmesh_core.jobs.set_up import Prepared
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.weighing import weigh
from gradmesh_core.methods.recipes import SOLVERS
from gradmesh_core.objectives.base import Objective
from gradmesh_core.objectives.basis import orthogonalise
from gradmesh_core.objectives.cox import CoxDesign, CoxModel
from gradmesh_core.objectives.custom import set_up_custom
from gradmesh_core.objectives.design import Design, Scaling
from gradmesh_core.objectives.functions import FUNCTIONS
from gradmesh_core.objectives.penalty import TINY_RIDGE, CombinedRidge, Penalty
from gradmesh_core.objectives.scores import Scores
from gradmesh_core.objectives.supervised import LinearModel, Supervised
from gradmesh_core.protocol.requests import Routine

NEWTON_GROWTH = 1e3  # see `Basis`. Past this, the Hessian's inverse would have under 10 digits
GRADIENT_GROWTH = 30  # and past this, a method with no Hessian would crawl
UNEVEN = 100  # the ratio of two scales from which gossip standardises, asked to or not


@dataclass(frozen=True)
class Problem:
    f: Objective
    rows: list[int]  # at every site; zeros for an online objective
    choice: Choice  # of the method, which decides how the columns are scaled
    notes: list[str] = field(default_factory=list)
    encoding: Encoding | None = None  # for a model of rows
    warnings: list[str] = field(default_factory=list)
    imputed: bool = False  # whether any missing cell was filled in
    class_rows: list[int] = field(default_factory=list)  # a classifier's training rows in each class
    min_count: int = 1  # the largest of the sites' own
    l2: float = 0.0  # the ridge penalty as a job would give it, also where it is the default
    flow: Flow | None = None  # for a model of rows
    rows_mark: float = 0.0  # the local sites' part; see `Prepared`
    # Only for cross-validation, as they keep the tables: the rows, and the same objective on some of them.
    prepared: Prepared | None = None
    objective_on: Callable[[list[Shard]], Supervised] | None = None


def build_problem(job: Job, sites: dict[str, Any]) -> Routine[Problem]:
    """`sites` has the Table or LocalObjective of each local node. It is emptied, to free the tables."""
    spec = job.spec
    names = job.mesh.names
    if spec.objective is None:
        prepared = yield from prepare(job, sites)
        problem = yield from _model(spec, prepared.agreed, list(prepared.shards.values()))
        mark = prepared.rows_mark(job.secret)
        return replace(problem, flow=prepared.flow, rows_mark=mark, prepared=prepared if spec.cv else None)
    f: Objective
    if spec.objective in FUNCTIONS:
        check_memory(spec.dimension, len(job.local_nodes), spec.algorithm in SOLVERS)
        f = FUNCTIONS[spec.objective](job.local_nodes, len(names), spec.dimension, spec.spread)
        rows = [0] * len(names)
    else:
        f, rows = yield from set_up_custom(names, sites, job.local_nodes, job.sample_seed)
    f.penalty = Penalty(spec.l2 or 0.0, spec.l1, spec.nonconvex)
    return Problem(f, rows, choose(spec, len(f.start), rows, f.wants_optimizer), l2=f.penalty.l2)


def _model(spec: Spec, agreed: Agreement, shards: list[Shard]) -> Routine[Problem]:
    weighed = yield from weigh(agreed, shards)
    agreed = weighed.agreed
    if spec.case_weights and spec.l2 is None:
        spec = replace(spec, l2=_l2(spec, agreed) / weighed.mean_weight)  # the default is 1/cases
    size = Scores(agreed.encoding.columns, spec.hidden, agreed.encoding.outputs).size
    if size > limits.PARAMETERS:
        raise InputError(f"the model would have {size:,} parameters; the limit is {limits.PARAMETERS:,}")
    choice = choose(spec, size, agreed.rows)
    solver = SOLVERS.get(choice.algorithm)
    check_memory(size, len(shards), bool(solver))
    # A given step or noise is meant for the columns as they are, and so is a run that only traces.
    may_rescale = not spec.hidden and spec.step == "auto" and spec.tol != 0 and spec.noise is None

    def scaling_of(agreed: Agreement) -> Scaling:
        return _scaling(agreed) if solver else _gossip_scaling(spec, agreed, may_rescale)

    f = None
    scaling = scaling_of(agreed)
    standard = _scaling(agreed)
    ridge = _ridge(spec, agreed, standard)
    may_combine = bool(solver) or may_rescale
    if _may_be_singular(spec, agreed, size, ridge) and (may_combine or not ridge.any()):
        f = _objective(spec, agreed, shards, weighed.scaled(standard), bool(solver))
        assert isinstance(f, LinearModel)
        magnitudes = np.hypot(agreed.mean, agreed.deviation) / standard.spread
        growth = NEWTON_GROWTH if solver and solver.needs_hessian else GRADIENT_GROWTH
        max_growth = growth if may_combine else math.inf
        basis = yield from orthogonalise(f, len(agreed.rows), magnitudes, max_growth, ridge)
        agreed = agreed.without(basis.aliased, "aliased, as earlier columns add up to the same")
        scaling = scaling_of(agreed)
        if basis.matrix is not None:
            scaling = replace(_scaling(agreed), basis=basis.matrix)
        if basis.aliased.any() or basis.matrix is not None or not solver:
            f = None
    f = f or _objective(spec, agreed, shards, weighed.scaled(scaling), bool(solver))
    held_out = [shard.holdout for shard in shards if shard.holdout is not None]
    holdout = Design(held_out, agreed.encoding, f.design.scaling, 1.0, sum(spec.hidden)) if held_out else None
    if spec.holdout:
        f.holdout = holdout
        f.validation_rows = round(sum(agreed.rows) * spec.holdout / (1 - spec.holdout))
    return Problem(
        f,
        agreed.rows,
        choice,
        agreed.notes,
        agreed.encoding,
        agreed.warnings,
        agreed.imputed,
        class_rows=agreed.class_rows,
        min_count=agreed.site_min_count,
        l2=_l2(spec, agreed),
        objective_on=partial(_objective, spec, agreed, scaling=f.design.scaling, for_solver=True)
        if spec.cv
        else None,
    )


def _l2(spec: Spec, agreed: Agreement) -> float:
    if spec.l2 is not None or wants_errors(spec):
        return spec.l2 or 0.0
    return 1 / sum(agreed.rows) if agreed.encoding.labels and not (spec.l1 or spec.nonconvex) else 0.0


def _ridge(spec: Spec, agreed: Agreement, scaling: Scaling) -> Array:
    """The squared penalty's curvature for each column, before any are combined."""
    return np.asarray(_penalty(spec, agreed, Scores(agreed.encoding.columns, [], 1), scaling).ridge)


def _may_be_singular(spec: Spec, agreed: Agreement, size: int, ridge: Array) -> bool:
    """Whether close columns can harm the fit, in a model that is small and smooth enough to combine them."""
    if spec.hidden or spec.l1 or spec.nonconvex or size > limits.HESSIAN_PARAMETERS:
        return False
    return not ridge.any() or bool((ridge[agreed.encoding.intercept :] < TINY_RIDGE).any())


def _objective(
    spec: Spec, agreed: Agreement, shards: list[Shard], scaling: Scaling, for_solver: bool
) -> Supervised:
    """The scaling changes no answer: the penalty makes up for it."""
    encoding = agreed.encoding
    scores = Scores(encoding.columns, spec.hidden, encoding.outputs)
    penalty = _penalty(spec, agreed, scores, scaling)
    if penalty and scaling.basis is not None:
        penalty = CombinedRidge(root=np.sqrt(_ridge(spec, agreed, scaling))[:, None] * scaling.basis)
    weight = len(agreed.rows) / sum(agreed.rows)
    is_cox = encoding.family == "cox"
    layout = CoxDesign if is_cox else Design
    design = layout([shard.train for shard in shards], encoding, scaling, weight, sum(spec.hidden))
    kind = CoxModel if is_cox else LinearModel if scores.linear else Supervised
    f = kind(design, scores, family_named(encoding.family), penalty, spec.seed)
    if isinstance(f, LinearModel):
        sizes = np.hypot(agreed.mean - scaling.centre, agreed.deviation) / scaling.spread
        unscaled = scaling.basis is None and (scaling.spread == 1).all()
        f.column_sizes = 2.0 ** np.round(np.log2(sizes)) if unscaled else np.ones(len(sizes))
        f.total_rows = sum(agreed.rows)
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


def _gossip_scaling(spec: Spec, agreed: Agreement, may_rescale: bool) -> Scaling:
    """As the job says, unless one step could not suit scales so uneven."""
    far_target = may_rescale and abs(agreed.target_mean) > UNEVEN * agreed.target_deviation
    centre_target = bool(spec.hidden) or far_target
    standard = _scaling(agreed, centre_target=centre_target)
    if spec.standardize:
        return standard
    if not may_rescale or np.hypot(agreed.mean, agreed.deviation).max() <= UNEVEN * standard.spread.min():
        return _scaling(agreed, standardize=False, centre_target=centre_target)
    # The penalty on a tiny column would be very steep once that column was standardised.
    spread = np.sqrt(standard.spread**2 + (_l2(spec, agreed) + 2 * spec.nonconvex) * (agreed.deviation > 0))
    return replace(standard, spread=spread)


def _scaling(agreed: Agreement, standardize: bool = True, centre_target: bool = True) -> Scaling:
    """With no intercept nothing is centred, as that would bring one in."""
    encoding = agreed.encoding
    varies = agreed.deviation > 0
    centre = agreed.mean * (varies & standardize & encoding.intercept)
    spread = np.where(varies, agreed.deviation, np.abs(agreed.mean)) if standardize else np.ones(len(centre))
    target = family_named(encoding.family).target_scale(
        encoding.target, agreed.target_mean, agreed.target_deviation, centre_target and encoding.intercept
    )
    return Scaling(centre, spread, target)
