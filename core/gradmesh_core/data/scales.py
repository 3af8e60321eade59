"""Finding a column that one site measures in other units. Only a flag leaves the site, in a masked Sum."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.wording import listed

LEAST_ROWS = 10  # at a site, and at the others together
NAMED_SITES = 32  # each of the first sites has a bit of its own in a flag, and the others share the next


def is_off_scale(own: Array, total: Array) -> Array:
    """For each column, from a site's own Σ1, Σx and Σx², and the federation's."""
    others = total - own
    with np.errstate(all="ignore"):
        mean, square = own[1:] / own[0]
        their_mean, their_square = others[1:] / others[0]
        variance = square - mean**2
        varies = (variance > 1e-12 * square) & (their_square - their_mean**2 > 1e-12 * their_square)
        ratio = mean / their_mean
        is_shifted = (np.abs(np.log2(ratio)) > 1) & ((mean - their_mean) ** 2 > 9 * variance)
        is_stretched = np.abs(np.log10(square / their_square)) > 1.8  # 8 times in size
    return (np.minimum(own[0], others[0]) >= LEAST_ROWS) & varies & (is_shifted | is_stretched)


def flag_of(site: int) -> float:
    return 2.0 ** min(site, NAMED_SITES)


def scale_warning(column: str, flags: float, names: list[str]) -> str:
    """`flags` is the total of the sites' flags."""
    bits = round(flags)
    sites = [name for index, name in enumerate(names[:NAMED_SITES]) if bits >> index & 1]
    if unnamed := bits >> NAMED_SITES:
        sites.append(f"{unnamed:,} of the sites after {names[NAMED_SITES - 1]}")
    return f"column {column} is on another scale at {listed(sites)} than at the other sites; check its units"
