"""With no rule on small counts: every distinct time, from masked counts alone.

A float that is not negative sorts as its bits do. Each Sum finds a few more of the leading bits that occur.
"""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.jobs.survival.histogram import Histogram, Times
from gradmesh_core.protocol.requests import Routine, Sum

MOST_TIMES = 10_000
BITS = 63  # of a float, after its sign
LEAST_BITS = 5  # that a Sum finds
COUNTS = 2**14  # in a Sum, if that finds more bits


def exact_histograms(series: list[Times]) -> Routine[list[Histogram] | None]:
    """None if there are over `MOST_TIMES` times."""
    own = [np.concatenate(times.at_sites) + 0.0 for times in series]  # the sum turns -0 into 0
    distinct = yield from _distinct(np.unique(np.concatenate(own)))
    if distinct is None:
        return None
    counts = [np.bincount(np.searchsorted(distinct, times), minlength=len(distinct)) for times in own]
    totals = yield Sum(np.array(counts, dtype=float)[None])
    return [Histogram(distinct[total > 0], distinct[total > 0], total[total > 0]) for total in totals]


def _distinct(own: Array) -> Routine[Array | None]:
    bits = own.view(np.int64)
    prefixes = np.zeros(1, dtype=np.int64)
    unknown = BITS
    while unknown:
        more = min(unknown, max(LEAST_BITS, (COUNTS // len(prefixes)).bit_length() - 1))
        unknown -= more
        candidates = ((prefixes[:, None] << more) + np.arange(1 << more)).ravel()
        leading = bits >> unknown
        counts = np.searchsorted(leading, candidates, "right") - np.searchsorted(leading, candidates)
        prefixes = candidates[(yield Sum(counts.astype(float)[None], then=np.flatnonzero))]
        if len(prefixes) > MOST_TIMES:
            return None
    return prefixes.view(np.float64)
