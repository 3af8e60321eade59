"""Whether a few rows carry a Cox model's gradient.

The gradient is Σ Mᵢxᵢ over the rows, where M is the martingale residual. A crafted time can make M zero in
all rows but one or two, however many are at risk: an event that ties with all others cancels against them.
So the rows are counted by their weight in that sum, as (ΣM²)²/ΣM⁴. That is n for n rows of equal weight,
and never more than the number of rows that have any.
"""

from collections.abc import Sequence

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.wording import option


def tally(residuals: Sequence[Array], is_root: Sequence[bool]) -> Array:
    """The local sites' part: ΣM² and ΣM⁴; and again without the root, which can take its own rows out."""
    total = np.zeros((2, 2))
    for own, at_root in zip(residuals, is_root, strict=True):
        squares = own * own
        total += np.outer([1, not at_root], [squares.sum(), squares @ squares])
    return total


def refuse_few_carriers(total: Array, k: int, time: str) -> None:
    """At the root, with the sum of all sites' tallies."""
    if not all(second**2 >= (k - 0.5) * fourth for second, fourth in total.tolist()):
        raise InputError(
            f"with these values of {time}, under {k} rows would carry the fit and could be read from it, "
            "which a site's " + option("min_count") + " does not allow; use the whole follow-up, or add sites"
        )
