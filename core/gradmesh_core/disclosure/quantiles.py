"""Pooled quantiles, from masked counts of the values up to a threshold. Only the root sees the counts.

The thresholds are round decimals, and each Sum adds digits, so a value such as 54 or 2.5 is found exactly.
Under a site's rules the search first halves its bracket, to keep its counts away from the least and the
greatest values. It looks no closer once under K rows are in sight, and is then within K ranks of the answer.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from gradmesh_core.arrays import Array
from gradmesh_core.protocol.requests import Routine, Sum

DIGITS = 13  # of a value, at most; a float has 15
HALVINGS = 4  # at most, as each costs a Sum


class Sought(NamedTuple):
    """One column's quantiles. All but `values` is of the pooled rows."""

    values: Array  # of the local sites, sorted, with none missing
    rows: int
    mean: float
    deviation: float
    shares: Sequence[float]  # each between 0 and 1


class Bracket(Struct, frozen=True):
    """The value of one rank, counted from 0, lies above first·10^exponent, up to last·10^exponent."""

    rank: int
    rows: int
    first: int
    last: int
    exponent: int
    halvings: int  # that it may still take
    open_below: bool = True  # whether under K rows may lie beyond that end
    open_above: bool = True
    is_narrow: bool = False  # whether it has gone on to a further digit
    found: float | None = None

    @classmethod
    def of(cls, sought: Sought, rank: int, k: int) -> "Bracket":
        """Cantelli's inequality bounds the value, with no minimum or maximum."""
        _, n, mean, deviation, _ = sought
        margin = 1e-3 * deviation + 1e-9 * abs(mean) or 1.0
        low = mean - deviation * math.sqrt((n - rank - 1) / (rank + 1)) - margin
        high = mean + deviation * math.sqrt(rank / (n - rank)) + margin
        exponent = math.floor(math.log10((high - low) / 3))
        step = 10.0**exponent
        return cls(rank, n, math.floor(low / step), math.ceil(high / step), exponent, HALVINGS * (k > 1))

    @property
    def is_halving(self) -> bool:
        return self.halvings > 0 and (self.open_below or self.open_above)

    @property
    def middle(self) -> int:
        return (self.first + self.last) // 2

    def thresholds(self) -> Array:
        digits = np.array([self.middle]) if self.is_halving else np.arange(self.first, self.last + 1)
        # A power of ten above 1 is exact, so each is the float that a file's decimal becomes.
        return digits * 10.0**self.exponent if self.exponent > 0 else digits / 10.0**-self.exponent

    def counts(self, values: Array) -> Array:
        """The local values up to each threshold; and then those under the last, once that is near."""
        thresholds = self.thresholds()
        under_last = values.searchsorted(thresholds[-1]) if self.is_narrow and not self.is_halving else 0
        return np.append(values.searchsorted(thresholds, side="right"), under_last)

    def narrowed(self, counts: Array, k: int) -> "Bracket":
        """With all sites' `counts`."""
        *up_to, under_last = counts.tolist()
        if self.is_halving:
            return self._halved(up_to[0], k)
        thresholds = self.thresholds()
        if self.is_narrow and under_last <= self.rank:
            return replace(self, found=float(thresholds[-1]))
        cell = min(max(int(counts[:-1].searchsorted(self.rank, side="right")), 1), len(up_to) - 1)
        low, high = thresholds[cell - 1 : cell + 1].tolist()
        inside = up_to[cell] - up_to[cell - 1]
        if (self.is_narrow and inside < k) or abs(self.last) >= 10**DIGITS or self.exponent < -300:
            return replace(self, found=high if k > 1 else (low + high) / 2)
        return replace(self, first=self.first + cell - 1)._with_digits(1 if k > 1 else 2)

    def _halved(self, up_to: float, k: int) -> "Bracket":
        if up_to > self.rank:
            half = replace(self, last=self.middle, open_above=self.rows - up_to < k)
        else:
            half = replace(self, first=self.middle, open_below=up_to < k)
        half = replace(half, halvings=self.halvings - 1)
        return half._with_digits(1) if half.last - half.first == 1 else half

    def _with_digits(self, digits: int) -> "Bracket":
        """Of the one step after `first`."""
        first = self.first * 10**digits
        last = first + 10**digits
        return replace(self, first=first, last=last, exponent=self.exponent - digits, is_narrow=True)


def pooled_quantiles(columns: Sequence[Sought], k: int) -> Routine[list[list[float]]]:
    """As NumPy, pandas and R define them: between the two nearest ranks. All share their Sums."""
    places = [[share * (column.rows - 1) for share in column.shares] for column in columns]
    brackets = {
        (j, rank): Bracket.of(column, rank, k)
        for j, column in enumerate(columns)
        for place in places[j]
        for rank in (math.floor(place), math.ceil(place))
    }
    while going := {name: bracket for name, bracket in brackets.items() if bracket.found is None}:
        counts = [bracket.counts(columns[j].values) for (j, _), bracket in going.items()]
        narrow = partial(_narrowed, list(going.values()), list(map(len, counts)), k)
        narrower = yield Sum(np.concatenate(counts, dtype=float)[None], then=narrow, reply=list[Bracket])
        brackets.update(zip(going, narrower, strict=True))

    def between(j: int, place: float) -> float:
        low, high = (brackets[j, rank].found or 0.0 for rank in (math.floor(place), math.ceil(place)))
        return low + (high - low) * (place % 1)

    return [[between(j, place) for place in own] for j, own in enumerate(places)]


def _narrowed(brackets: list[Bracket], sizes: list[int], k: int, totals: Array) -> list[Bracket]:
    pieces = np.split(totals, np.cumsum(sizes)[:-1])
    return [bracket.narrowed(counts, k) for bracket, counts in zip(brackets, pieces, strict=True)]
