"""Pooled quantiles, from masked counts of the values up to a threshold.

The thresholds are round decimals, and each Sum adds digits, so a value such as 54 or 2.5 is found exactly.
The search keeps near the quantile. Under a site's rules it looks no closer once under K rows are in sight,
and the answer is then within K ranks of the exact one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.protocol.requests import Routine, Sum

DIGITS = 13  # of a value, at most; a float has 15


class Sought(NamedTuple):
    """One column's quantiles. All but `values` is of the pooled rows."""

    values: Array  # of the local sites, sorted, with none missing
    rows: int
    mean: float
    deviation: float
    shares: Sequence[float]  # each between 0 and 1


@dataclass
class Search:
    """For the value of one rank, counted from 0. It lies above first·10^exponent, up to last·10^exponent."""

    values: Array
    rank: int
    first: int
    last: int
    exponent: int
    is_narrow: bool = False  # whether an earlier Sum gave these bounds
    found: float | None = None

    @classmethod
    def of(cls, sought: Sought, rank: int) -> "Search":
        """Cantelli's inequality bounds the value, with no minimum or maximum."""
        _, n, mean, deviation, _ = sought
        margin = 1e-3 * deviation + 1e-9 * abs(mean) or 1.0
        low = mean - deviation * math.sqrt((n - rank - 1) / (rank + 1)) - margin
        high = mean + deviation * math.sqrt(rank / (n - rank)) + margin
        exponent = math.floor(math.log10((high - low) / 3))
        step = 10.0**exponent
        return cls(sought.values, rank, math.floor(low / step), math.ceil(high / step), exponent)

    def thresholds(self) -> Array:
        return np.array([float(f"{digits}e{self.exponent}") for digits in range(self.first, self.last + 1)])

    def counts(self) -> Array:
        """The local values up to each threshold; and then those under the last, once that is near."""
        thresholds = self.thresholds()
        under_last = np.searchsorted(self.values, thresholds[-1]) if self.is_narrow else 0
        return np.append(np.searchsorted(self.values, thresholds, side="right"), under_last)

    def narrow(self, counts: Array, k: int) -> None:
        """With all sites' `counts`."""
        thresholds = self.thresholds()
        *up_to, under_last = counts.tolist()
        if self.is_narrow and under_last <= self.rank:
            self.found = float(thresholds[-1])
            return
        cell = int(np.clip(np.searchsorted(up_to, self.rank, side="right"), 1, len(up_to) - 1))
        low, high = thresholds[cell - 1 : cell + 1].tolist()
        inside = up_to[cell] - up_to[cell - 1]
        if (self.is_narrow and inside < k) or abs(self.last) >= 10**DIGITS or self.exponent < -300:
            self.found = high if k > 1 else (low + high) / 2
            return
        digits = 1 if k > 1 else 2
        self.first = (self.first + cell - 1) * 10**digits
        self.last = self.first + 10**digits
        self.exponent -= digits
        self.is_narrow = True


def pooled_quantiles(columns: Sequence[Sought], k: int) -> Routine[list[list[float]]]:
    """As NumPy, pandas and R define them: between the two nearest ranks. All share their Sums."""
    places = [[share * (column.rows - 1) for share in column.shares] for column in columns]
    searches = {
        (j, rank): Search.of(column, rank)
        for j, column in enumerate(columns)
        for place in places[j]
        for rank in (math.floor(place), math.ceil(place))
    }
    while going := [search for search in searches.values() if search.found is None]:
        counts = [search.counts() for search in going]
        totals = yield Sum(np.concatenate(counts, dtype=float)[None])
        for search, own in zip(going, np.split(totals, np.cumsum(list(map(len, counts)))), strict=False):
            search.narrow(own, k)

    def between(j: int, place: float) -> float:
        low, high = (searches[j, rank].found or 0.0 for rank in (math.floor(place), math.ceil(place)))
        return low + (high - low) * (place % 1)

    return [[between(j, place) for place in own] for j, own in enumerate(places)]
