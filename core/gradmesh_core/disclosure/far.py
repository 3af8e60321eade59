"""Values that a mean and a deviation would give away: a few far out, or a few apart from a constant."""

import math

import numpy as np

from gradmesh_core.arrays import Array

SHARE = 0.8  # of the sum of squares, as for a row's leverage
DEVIATIONS = 10  # of the other values; in a small sample, chance often gives one value that share


def far_from(values: Array, k: int) -> float:
    """The distance from the middle value at which such values begin, or infinity. `values` are sorted.

    >>> far_from(np.array([1.0, 2, 3, 4, 5, 6, 900]), 5), far_from(np.array([1.0, 2, 3, 4, 5, 6, 9]), 5)
    (896.0, inf)
    """
    n = len(values)
    most = min(k - 1, n // 2)
    if not most:
        return math.inf
    d = values - middle(values)
    core = d[most : n - most]
    ends = np.concatenate([d[:most], d[n - most :]])
    ends = ends[np.argsort(np.abs(ends))]
    # Over the core and the nearest ends, each sum adds to the last, so that a far value cancels nothing.
    sizes = len(core) + np.arange(1, len(ends) + 1)
    squares = np.einsum("i,i", core, core) + np.cumsum(ends**2) - (core.sum() + np.cumsum(ends)) ** 2 / sizes
    for first in range(len(ends) - most, len(ends)):
        rest = squares[first - 1]
        is_apart = ends[first] ** 2 * max(sizes[first - 1] - 1, 1) > DEVIATIONS**2 * rest
        if is_apart and rest < (1 - SHARE) * squares[-1]:
            return float(abs(ends[first]))
    return math.inf


def middle(values: Array) -> float:
    """A median of sorted values that is one of them."""
    return float(values[len(values) // 2])
