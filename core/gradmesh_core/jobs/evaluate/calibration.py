"""Whether predictions are of the right size: in groups, and by a regression of the target on the score."""

import math
from collections.abc import Callable

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.families import family_named
from gradmesh_core.families.base import Family
from gradmesh_core.jobs.evaluate.content import Group
from gradmesh_core.jobs.evaluate.ranks import Z_95
from gradmesh_core.jobs.evaluate.rows import Scored
from gradmesh_core.protocol.requests import Done, Routine, Sum, advance, together

GROUPS = 10
MAX_STEPS = 25
CHUNK = 1 << 15  # rows at a time, so that temporaries stay in the cache


def regression_family(name: str) -> Family:
    """Poisson's equations hold for any counts whose mean is right."""
    return family_named(name if name in ("logistic", "linear") else "poisson")


def regression(family: Family, rows: Scored, centre: float, spread: float) -> Routine[dict[str, float]]:
    """The intercept a of score + a, and the slope b of offset + a + b·score.

    `centre` and `spread` are those of the score without its offset, over all the rows that are summed.
    """
    ones = np.ones((1, rows.rows))
    fits = [_newton(family, rows, ones)]
    if spread > 1e-9 * abs(centre):
        fits.append(_newton(family, rows, np.vstack([ones, (rows.s - rows.offset - centre) / spread])))
    level, *tilt = yield from together(fits, Array)
    found = {} if level is None else {"calibration_intercept": float(level[0])}
    if tilt and tilt[0] is not None:
        found["calibration_slope"] = 1 + float(tilt[0][1]) / spread
    return found


def own_regression(family: Family, rows: Scored) -> dict[str, float]:
    """The same for one site, which needs no network."""
    score = rows.s[0] - rows.offset
    routine = regression(family, rows, float(score.mean()), float(score.std()))
    answer = None
    while not isinstance(request := advance(routine, answer), Done):
        assert isinstance(request, Sum)
        answer = request.answer([array[0] for array in request.arrays], 0.0)
    return request.value


def _newton(family: Family, rows: Scored, X: Array) -> Routine[Array | None]:
    """The x for which score + x·X fits best. None if there is none, as when the score separates classes."""
    p = len(X)
    x = step = np.zeros(p)
    lowest = math.inf
    for _ in range(MAX_STEPS):
        total = yield Sum(_derivatives(family, rows, X, x - step)[None], wide=True)
        if not total[0] <= lowest + 1e-10 * abs(lowest):
            step = step / 4
            continue
        lowest = total[0]
        x = x - step
        hessian = total[1 + p :].reshape(p, p)
        if not np.linalg.cond(hessian) < 1e12:
            return None
        step = np.linalg.solve(hessian, total[1 : 1 + p])
        if family.constant_curvature or np.abs(step).max() < 1e-4:  # the error left is about its square
            return x - step
        step = step / max(np.abs(step).max() / 4, 1)
    return None


def _derivatives(family: Family, rows: Scored, X: Array, x: Array) -> Array:
    """The loss, its gradient and its Hessian, in one row."""
    total = np.zeros(1 + len(x) + len(x) ** 2)
    for start in range(0, rows.rows, CHUNK):
        part = slice(start, start + CHUNK)
        columns = X[:, part]
        s = rows.s[0, part] + x @ columns
        y = rows.y[part]
        w = rows.weight[part]
        hessian = (columns * (w * family.curvature(s))) @ columns.T
        total += [w @ family.loss(s, y), *columns @ (w * family.slope(s, y)), *hessian.ravel()]
    return total


def binned(family: Family, rows: Scored, bins: Array, count: int, centre: float) -> Array:
    """For each bin: its rows, their weight, and its totals of y, y² and the prediction, about `centre`."""
    w = rows.weight
    y = rows.y - centre
    terms = [None, w, w * y, w * y * y, w * (family.mean(rows.s)[0] - centre)]
    return np.array([np.bincount(bins, term, count) for term in terms], dtype=float)


def groups_of(family: Family, totals: Array, centre: float) -> list[Group]:
    """Whole bins, joined into groups of about equal size."""
    totals = totals[:, totals[0] > 0]
    rows = totals[0]
    tenths = ((np.cumsum(rows) - rows / 2) * GROUPS / rows.sum()).astype(int)
    joined = np.add.reduceat(totals, np.unique(tenths, return_index=True)[1], axis=1)
    interval: Callable[[float, float, float], tuple[float, float]] = _wilson if family.binary else _normal
    groups = []
    for count, cases, first, second, predicted in joined.T.tolist():
        observed = centre + first / cases
        variance = max(second / cases - (first / cases) ** 2, 0.0)
        lower, upper = interval(observed, variance, cases) if cases > 1 else (None, None)
        groups.append(Group(round(count), centre + predicted / cases, observed, lower, upper))
    return groups


def _normal(mean: float, variance: float, cases: float) -> tuple[float, float]:
    reach = Z_95 * math.sqrt(variance / (cases - 1))
    return mean - reach, mean + reach


def _wilson(share: float, variance: float, cases: float) -> tuple[float, float]:
    pull = Z_95**2 / cases
    middle = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * variance + pull**2 / 4) / (1 + pull)
    return min(max(middle - reach, 0.0), share), max(min(middle + reach, 1.0), share)
