"""From the sites' data to the objective that a method minimises."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.setup import Agreement, set_up
from gradmesh_core.data.shard import Shard
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.recipes import CURVATURE, choose
from gradmesh_core.objectives.base import Objective
from gradmesh_core.objectives.custom import set_up_custom
from gradmesh_core.objectives.design import Design, Scaling
from gradmesh_core.objectives.functions import FUNCTIONS
from gradmesh_core.objectives.losses import LOSSES
from gradmesh_core.objectives.penalty import Penalty
from gradmesh_core.objectives.scores import Scores
from gradmesh_core.objectives.supervised import LinearModel, Supervised, square, triangle
from gradmesh_core.protocol.requests import Routine, Sum


@dataclass(frozen=True)
class Problem:
    f: Objective
    rows: list[int]  # at every site; zeros for an online objective
    algorithm: str
    reason: str
    notes: list[str] = field(default_factory=list)
    encoding: Encoding | None = None  # for a model of rows
    held_out: Design | None = None


def pose(spec: Spec, names: list[str], sites: dict[str, Any], floor: int) -> Routine[Problem]:
    """`sites` has the Table or LocalObjective of each node held here. It is emptied, to free the tables."""
    index = {name: position for position, name in enumerate(names)}
    held = [index[name] for name in sites]
    if spec.objective is None:
        shards = {}
        for name in list(sites):
            with at_site(name):
                shards[name] = Shard.of(sites.pop(name), spec, index[name], floor)
        return (yield from _model(spec, (yield from set_up(spec, names, shards)), list(shards.values())))
    f: Objective
    if spec.objective in FUNCTIONS:
        f, rows = FUNCTIONS[spec.objective](held, len(names), spec.dimension, spec.spread), [0] * len(names)
    else:
        f, rows = yield from set_up_custom(names, sites, held, spec.seed)
    f.penalty = Penalty(spec.l2 or 0.0, spec.l1, spec.nonconvex)
    return Problem(f, rows, *choose(spec, len(f.start), rows))


def _model(spec: Spec, agreed: Agreement, shards: list[Shard]) -> Routine[Problem]:
    size = Scores(agreed.encoding.columns, spec.hidden, agreed.encoding.outputs).size
    if size > limits.PARAMETERS:
        raise InputError(f"the model would have {size:,} parameters; the limit is {limits.PARAMETERS:,}")
    algorithm, reason = choose(spec, size, agreed.rows)

    def objective(curvature: bool) -> Supervised:
        return _objective(spec, agreed, shards, curvature)

    f = None
    if (
        not _l2(spec, agreed) + spec.l1 + spec.nonconvex
        and not spec.hidden
        and size <= limits.HESSIAN_PARAMETERS
    ):
        f = objective(True)
        assert isinstance(f, LinearModel)
        aliased = yield Sum(triangle(f.gram), then=lambda total: _aliased(square(total)))
        agreed = agreed.without(aliased, "aliased, as earlier columns add up to the same")
        if aliased.any() or algorithm not in CURVATURE:
            f = None
    f = f or objective(algorithm in CURVATURE)
    kept_back = [shard.held for shard in shards if shard.held is not None]
    held_out = Design(kept_back, agreed.encoding, f.design.scaling, 1.0) if kept_back else None
    return Problem(f, agreed.rows, algorithm, reason, agreed.notes, agreed.encoding, held_out)


def _l2(spec: Spec, agreed: Agreement) -> float:
    if spec.l2 is not None:
        return spec.l2
    return 1 / sum(agreed.rows) if agreed.encoding.labels and not (spec.l1 or spec.nonconvex) else 0.0


def _objective(spec: Spec, agreed: Agreement, shards: list[Shard], curvature: bool) -> Supervised:
    """Curvature methods always work in standardised coordinates; the penalty makes up the difference."""
    encoding, n, total = agreed.encoding, len(agreed.rows), sum(agreed.rows)
    scaling = _scaling(agreed, spec.standardize or curvature, curvature or bool(spec.hidden))
    scores = Scores(encoding.columns, spec.hidden, encoding.outputs)
    scale = np.ones(scores.size)
    first, *later = scores.layers(scale)
    if not spec.standardize:
        first /= scaling.spread
    for layer in [first] * encoding.intercept + later:
        layer[:, 0] = 0  # biases go free
    # A linear model's x is in units of the target, and its F in their square. A network's is left so.
    unit = scaling.unit if scores.linear else 1.0
    scale *= unit
    penalty = Penalty(_l2(spec, agreed) / unit**2, spec.l1 / unit**2, spec.nonconvex / unit**2, scale)

    design = Design([shard.train for shard in shards], encoding, scaling, n / total)
    kind: Callable[..., Supervised] = LinearModel if scores.linear else Supervised
    f = kind(design, scores, LOSSES[encoding.family], penalty, spec.seed)
    if scores.linear and not (encoding.intercept or spec.nonconvex):
        f.pl_constant = float(np.min(penalty.ridge))
    if encoding.family == "poisson":
        if not agreed.target_mean:
            raise InputError(f"{encoding.target} is 0 in every row")
        f.scale = agreed.target_mean
        if curvature and scores.linear and encoding.intercept:
            f.start[0] = math.log(agreed.target_mean)
    return f


def _scaling(agreed: Agreement, columns: bool, centre_target: bool) -> Scaling:
    """With no intercept nothing is centred, as that would bring one in."""
    encoding, varies = agreed.encoding, agreed.deviation > 0
    centre = agreed.mean * (varies & columns & encoding.intercept)
    spread = np.where(varies, agreed.deviation, np.abs(agreed.mean)) if columns else np.ones(len(centre))
    if encoding.family != "linear":
        return Scaling(centre, spread)
    offset = agreed.target_mean if centre_target and encoding.intercept else 0.0
    size = math.hypot(agreed.target_deviation, agreed.target_mean - offset) or 1.0
    return Scaling(centre, spread, offset, 2.0 ** round(math.log2(size)))  # a power of two changes no digit


def _aliased(gram: Array) -> Array:
    """The columns that those before them explain to rounding, by a Cholesky factor that skips them."""
    factor, aliased = np.zeros_like(gram), np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        aliased[j] = rest[0] <= 1e-11 * gram[j, j]
        if not aliased[j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return aliased
