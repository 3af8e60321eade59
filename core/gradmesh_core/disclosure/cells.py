"""Counts that a site holds back, so that no subtraction gives one that is under K.

A site counts the rows of its small cells in another cell, the host, and says only between which bounds the
true counts lie. All that follows is a function of those merged counts, so it cannot undo them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array

CROWD = 4  # sites whose held cells hide each other in a total, even from one of them


class Held(NamedTuple):
    """One column's cells at one site. It may all be published."""

    counts: Array  # once merged
    low: Array  # the bounds of each true count
    high: Array
    host: int

    @property
    def cells(self) -> Array:
        """Whether each is held back."""
        return (self.low < self.high) | (self.low != self.counts)


class Merge(NamedTuple):
    """How a site's cells enter a total."""

    into: Array  # for each cell, the one that its rows are counted in
    down: Array  # a true count lies from the merged one less `down`, to the merged one plus `up`
    up: Array


def hold_back(counts: Array, k: int) -> Held:
    """The cells add up to the site's rows, which are public. The last is the host if no other will do.

    >>> held = hold_back(np.array([40, 2, 9, 0]), 5)
    >>> held.counts.tolist(), held.low.tolist(), held.high.tolist()
    ([42, 0, 9, 0], [38, 1, 9, 0], [41, 4, 9, 0])
    """
    small = (counts > 0) & (counts < k)
    if not small.any():
        return Held(counts, counts, counts, 0)
    pool = small.copy()
    # Large cells join in their order, not by size: to be the largest would bound the host.
    for cell in (large := np.flatnonzero(counts >= k)):
        pool[cell] = True
        least = np.where(small, 1, k)
        if counts[pool].sum() >= (k - 1) * small.sum() + k * (pool & ~small).sum():
            return _pooled(counts, pool, least, np.where(small, k - 1, counts.sum()), int(large[0]))
    # The site has too few rows to say even which cells are small, or perhaps which are empty.
    has_room = counts.sum() >= max(k, pool.sum() + 2)
    pool |= not has_room
    return _pooled(counts, pool, np.full(len(pool), int(has_room)), counts.sum(), len(pool) - 1)


def _pooled(counts: Array, pool: Array, least: Array, most: Array, host: int) -> Held:
    total = counts[pool].sum()
    most = np.broadcast_to(most, pool.shape)
    low = np.maximum(least, total - (most[pool].sum() - most))
    high = np.minimum(most, total - (least[pool].sum() - least))
    merged = np.where(pool, 0, counts)
    merged[host] += total
    return Held(merged, np.where(pool, low, counts), np.where(pool, high, counts), host)


def crowded(sites: Sequence[Held]) -> Array:
    """The cells that so many sites hold back that their true total hides each site's part.

    A site is in the crowd only if it holds two such cells, as one alone would follow from its rows.
    """
    held = np.array([site.cells for site in sites])
    while True:
        stays = held & (held.sum(axis=0) >= CROWD) & (held.sum(axis=1) >= 2)[:, None]
        if (stays == held).all():
            return np.asarray(held.any(axis=0))
        held = stays


def merge(held: Held, crowd: Array | None = None) -> Merge:
    """As the site itself publishes its cells; or with those in `crowd` left apart, for a masked total."""
    cells = np.arange(len(held.counts))
    apart = held.cells & (False if crowd is None else crowd)
    if apart.sum() < 2:
        return Merge(np.where(held.cells, held.host, cells), held.counts - held.low, held.high - held.counts)
    moved = held.cells & ~apart
    host = held.host if apart[held.host] else int(np.argmax(apart))
    down = -held.low * moved
    up = held.high * moved
    down[host] = held.high[moved].sum()
    up[host] = -held.low[moved].sum()
    return Merge(np.where(moved, host, cells), down, up)


def loosened(
    low: Array, high: Array, sites: Sequence[Held], crowd: Array, k: int
) -> tuple[Array, Array, Array]:
    """The bounds of pooled counts as they may be published, and which cells have had to be loosened.

    A crowd's total is no cover if it presses each site's cell against its own bound, or leaves under K rows
    outside some site. It then gets the sum of the sites' bounds, and another total takes up the difference.
    """
    least = np.sum([site.low for site in sites], axis=0)
    most = np.sum([site.high for site in sites], axis=0)
    known = np.sum([site.low * ~site.cells for site in sites], axis=0)
    outside = np.min([np.maximum(low - site.high, least - site.low) for site in sites], axis=0)
    pressed = crowd & (high > known) & ((high - least < k - 1) | (most - low < k - 1) | (outside < k))
    if not pressed.any():
        return low, high, pressed
    if not (hosts := crowd & ~pressed & (high > known)).any():
        return least, most, least < most
    host = np.argmax(hosts)
    pool = pressed | (np.arange(len(crowd)) == host)
    new_low = np.where(pressed, least, low)
    new_high = np.where(pressed, most, high)
    new_low[host] = max(low[pool].sum() - most[pressed].sum(), least[host])
    new_high[host] = min(high[pool].sum() - least[pressed].sum(), most[host])
    return new_low, new_high, pool


def is_exposed(large: Array, small: Array, k: int) -> Array:
    """Whether a total could be under K once some site takes its own rows out.

    The arguments count the sites that have K rows in the cell, and those that have fewer but some.
    Unlike `few.tally`, they do not show the root how many.
    """
    return (small > 0) & (large < 2) & (small + large <= k)
