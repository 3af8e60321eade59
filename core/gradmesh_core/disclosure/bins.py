"""Bins that hold K rows, for a histogram that the root will see."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.protocol.requests import Routine, Sum


def coarse_bins(counts: Array, k: int, hasty: bool = False) -> Routine[Array]:
    """Where each coarse bin starts, among the fine ones. `counts` has the local rows in each fine bin.

    The sites halve each range that has rows enough for two bins, on masked counts. No label is summed here.
    If `hasty`, a range with rows for eight bins is halved twice at once, which saves rounds.
    """
    below = np.append(0, np.cumsum(counts))
    edges = np.array([0, len(counts)])
    rows = np.append(0, (yield Sum(below[None, -1:].astype(float))))  # in the federation, below each edge
    while len(halved := np.flatnonzero((np.diff(rows) >= 2 * k) & (np.diff(edges) > 1))):
        cuts = (edges[halved] + edges[halved + 1]) // 2
        if hasty:
            full = halved[np.diff(rows)[halved] >= 8 * k]
            quarters = edges[full, None] + np.diff(edges)[full, None] * [1, 3] // 4
            cuts = np.setdiff1d(np.append(cuts, quarters), edges)
        places = np.searchsorted(edges, cuts)
        rows = np.insert(rows, places, (yield Sum(below[None, cuts].astype(float))))
        edges = np.insert(edges, places, cuts)
    starts = [0]
    for i in range(1, len(edges) - 1):
        if rows[i] - rows[starts[-1]] >= k and rows[-1] - rows[i] >= k:
            starts.append(i)
    return edges[starts]
