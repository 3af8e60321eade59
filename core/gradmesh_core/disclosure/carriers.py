"""Whether a few rows carry a total Σ Mᵢxᵢ, such as a Cox model's gradient, where M is the residual.

A crafted time can make M zero in all rows but one or two, however many are at risk: events that all tie
cancel against one another. So the rows are counted by their weight in that total, as (ΣM²)²/ΣM⁴. That is n
for n rows of equal weight, and never more than the number of rows that have any.
"""

from collections.abc import Sequence

import numpy as np

from gradmesh_core.arrays import Array

ANGLES = np.linspace(0, np.pi, 360, endpoint=False)


def tally(residuals: Sequence[Array], is_root: Sequence[bool], totals: int = 1) -> Array:
    """The local sites' part, from each one's M, (totals, rows), for one total or two.

    It has the sums of products of two Ms and of four; and again without the root, which knows its own rows.
    """
    found = np.zeros((2, totals**2 + totals**4))
    for own, at_root in zip(residuals, is_root, strict=True):
        pairs = (own[:, None] * own).reshape(totals**2, -1)
        found += np.outer([1, not at_root], np.append(pairs.sum(axis=1), pairs @ pairs.T))
    return found


def are_too_few(total: Array, k: int, totals: int = 1) -> bool:
    """From the sum of all sites' tallies. Two totals can be combined, so each combination is tried."""
    mixes = np.array([np.cos(ANGLES), np.sin(ANGLES)])[:totals]
    pairs = (mixes[:, None] * mixes).reshape(totals**2, -1)
    second = total[:, : totals**2] @ pairs
    fourth = total[:, totals**2 :] @ (pairs[:, None] * pairs).reshape(totals**4, -1)
    return not (second**2 >= (k - 0.5) * fourth).all()
