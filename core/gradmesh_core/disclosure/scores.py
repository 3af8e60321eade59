"""Totals of a model's scores. Anyone may have made the model, and a site's scores are its own totals."""

from collections.abc import Sequence

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.disclosure import few
from gradmesh_core.disclosure.differencing import RowMemory, difference
from gradmesh_core.disclosure.leverage import MAX_LEVERAGE

STEPS = 1024  # across a column's range; values in one step count as the same
FEW_VALUES = 64  # from a few dozen totals, the number of rows at each of so many values might be worked out
ALONE = np.uint64(0x9E3779B97F4A7C15)  # marks a remembered set of rows as one that the site summed alone


def standing_apart(columns: Sequence[Array], k: int) -> Array:
    """The positions of a site's rows that its totals of these columns could show.

    That is a row with most of a column's variance, or under K rows outside a column's few common values.

    >>> standing_apart([np.array([0.0] * 6 + [0.5] + [1.0] * 6)], 5).tolist()
    [6]
    """
    apart = np.zeros(len(columns[0]), dtype=bool)
    for values in columns:
        if not (width := np.ptp(values)):
            continue
        squares = (values - values.mean()) ** 2
        apart |= squares > MAX_LEVERAGE * squares.sum()
        steps = ((values - values.min()) / width * STEPS).astype(int)
        counts = np.bincount(steps)
        is_rare = counts[steps] < k
        if np.count_nonzero(is_rare) < k and np.count_nonzero(counts) <= FEW_VALUES:
            apart |= is_rare
    return np.flatnonzero(apart)


def is_near_earlier(memory: RowMemory, rows: Array, k: int) -> bool:
    """Whether the site's own totals over these rows, less those of an earlier job, would leave too few."""
    earlier = (memory.rows(name) for name in memory.earlier())
    differences = [difference(other, rows ^ ALONE) for other in earlier if abs(len(other) - len(rows)) < k]
    return 0 < min(differences, default=0) < k


def remember_alone(memory: RowMemory, rows: Array) -> None:
    memory.remember(rows ^ ALONE)


def class_tally(counts: Array, k: int) -> tuple[bool, Array]:
    """From a site's rows in each class: whether it has too few to be shown; and if so, its `few.tally`."""
    is_thin = bool(((counts > 0) & (counts < k)).any())
    return is_thin, few.tally(counts, k) * is_thin


def sites_to_hide(is_thin: Array, has_enough: Array, thin_total: Array, rows: Array, k: int) -> Array | None:
    """The thin sites, and as many of the smallest others as it takes to hide them in the pooled scores.

    The pooled scores less those that are shown are the hidden sites'. `has_enough` is (sites, classes), and
    `thin_total` adds up their `class_tally`. None if all the sites together have too few of a class.
    """
    hidden = is_thin.copy()
    total = thin_total.copy()
    while (short := few.too_few(total, k)).any():
        helpers = np.flatnonzero(~hidden & has_enough[:, short].any(axis=1))
        if not len(helpers):
            return None
        smallest = helpers[rows[helpers].argmin()]
        hidden[smallest] = True
        total[0] += has_enough[smallest]
    return hidden
