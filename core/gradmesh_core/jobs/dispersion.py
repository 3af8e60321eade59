"""The negative binomial's α, by maximum likelihood.

Training fits the coefficients at a fixed α, then α at fixed coefficients, and so on in turn. The two are
nearly uncorrelated, so a few turns reach the joint maximum.
"""

import math
from collections.abc import Iterator

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.families.negative_binomial import NegativeBinomial
from gradmesh_core.objectives.supervised import LinearModel
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import option

NO_EXCESS = 1e-8  # a share of Poisson's variance, under which α counts as 0
SETTLED = 1e-7  # a change in the variance, as a share of it, that moves no coefficient
MAX_STEPS = 100


def improve_alpha(f: LinearModel, x: Array) -> Routine[bool]:
    """Give f the best α for these coefficients. Returns whether they must then be fitted again."""
    before = f.family.alpha
    if before is None:
        return False
    alpha = before or (yield from _by_moments(f, x))
    for _ in range(MAX_STEPS):
        if alpha * f.scale < NO_EXCESS:
            alpha = 0.0
            break
        f.family = NegativeBinomial(alpha)
        totals = sum(f.design.weighted(terms[:2], rows).sum(axis=1) for rows, _, terms in _terms(f, x))
        step = yield Sum(np.array([totals]) * f.design.weight, then=_newton_step)
        alpha *= math.exp(step)
        if abs(step) < 1e-4:  # the error is then about its square
            break
    else:
        raise InputError("no alpha is best for these counts; give " + option("family") + " poisson")
    f.family = NegativeBinomial(alpha)
    return abs(alpha - before) * f.scale > SETTLED * (1 + alpha * f.scale)


def alpha_information(f: LinearModel, x: Array) -> Array:
    """The row that log α adds to the local nodes' `hessian`."""
    design = f.design
    total = np.zeros(len(x) + 1)
    for rows, X, terms in _terms(f, x):
        _, second, mixed = design.weighted(terms, rows)
        total += np.append(mixed @ X, second.sum())
    return total * design.weight


def alpha_slopes(f: LinearModel, x: Array) -> Array:
    """The column that log α adds to `row_gradients`."""
    return np.concatenate([terms[0] for _, _, terms in _terms(f, x)])


def _terms(f: LinearModel, x: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Each chunk of rows, with its `alpha_derivatives`."""
    assert isinstance(f.family, NegativeBinomial)
    for rows, X in f.design.row_chunks():
        s = f.design.scores(x, rows, X)
        yield rows, X, np.array(f.family.alpha_derivatives(s, f.design.y[rows]))


def _by_moments(f: LinearModel, x: Array) -> Routine[float]:
    """Σ((y − μ)² − y)/Σμ². It has the sign of the likelihood's slope at α = 0."""
    design = f.design
    totals = np.zeros(2)
    for rows, X in design.row_chunks():
        mu = np.exp(design.scores(x, rows, X))
        y = design.y[rows]
        totals += design.weighted(np.array([(y - mu) ** 2 - y, mu**2]), rows).sum(axis=1)
    return (yield Sum(totals[None], wide=True, then=lambda total: float(total[0] / total[1])))


def _newton_step(total: Array) -> float:
    """In log α, and never longer than 1: far from its minimum the loss need not be convex."""
    slope, curvature = total.tolist()
    return -slope / max(curvature, abs(slope), 1e-300)
