"""All that the sites tell of their follow-up times."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array

Side: TypeAlias = Literal["left", "right"]  # as in `searchsorted`: "right" counts the rows at the time itself


class Times(NamedTuple):
    """Those of one group's events, or of its censored rows."""

    at_sites: list[Array]  # sorted, for each local site
    # An event at t is in a range that ends at t, and a censoring in one that starts there: it comes later.
    side: Side


class Histogram(Struct, frozen=True):
    """Bins in order, which do not overlap. One whose start is its end holds rows of just that time."""

    start: Array
    end: Array
    count: Array

    @property
    def is_narrow(self) -> Array:
        """Whether each bin is best taken for one time, which its rows share."""
        return self.start >= 0.99 * self.end

    def up_to(self, times: Array, side: Side = "right") -> Array:
        """The rows up to each time, if they are spread evenly over their bins."""
        passed = np.searchsorted(self.end, times, side)
        start = np.append(self.start, 0.0)[passed]
        width = np.append(self.end - self.start, 0.0)[passed]
        share = np.divide(np.clip(times - start, 0, width), width, out=np.zeros(len(times)), where=width > 0)
        return np.append(0.0, np.cumsum(self.count))[passed] + share * np.append(self.count, 0.0)[passed]


def round_multiples(low: float, high: float, pieces: float) -> Array:
    """The multiples from low to high of the largest step, such as 0.2, 1 or 50, that gives so many pieces.

    >>> round_multiples(0.5, 1, 2).tolist()
    [0.6, 0.8, 1.0]
    """
    longest = (high - low) / pieces * (1 + 1e-6)
    exponent = math.floor(math.log10(longest))
    digit = max(digit for digit in (1, 2, 5) if digit == 1 or digit * 10.0**exponent <= longest)
    step = digit * 10.0**exponent
    counted = range(math.floor(low / step), math.ceil(high / step) + 1)
    multiples = np.array([float(f"{i * digit}e{exponent}") for i in counted])
    return multiples[(multiples >= low) & (multiples <= high)]
