"""Finding a column that one site measures in other units. Only a flag leaves the site, in a masked Sum."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.wording import listed

LEAST_ROWS = 10  # at a site, and at the others together
NAMED_SITES = 32  # each of the first sites has a bit of its own in a flag, and the others share the next


def compare_scales(site: int, own: Array, total: Array) -> Array:
    """A site's flags, from its own Σ1, Σx and Σx² of each column and the federation's.

    The three rows say where its values are far smaller than the others', far larger, and constant.
    """
    others = total - own
    with np.errstate(all="ignore"):
        mean, square = own[1:] / own[0]
        their_mean, their_square = others[1:] / others[0]
        variance = square - mean**2
        is_shifted = (np.abs(np.log2(mean / their_mean)) > 1) & ((mean - their_mean) ** 2 > 9 * variance)
        is_stretched = np.abs(np.log10(square / their_square)) > 1.8  # 8 times in size
    differs = is_shifted | is_stretched
    flags = np.stack(
        [differs & (square < their_square), differs & (square > their_square), variance <= 1e-12 * square]
    )
    return 2.0 ** min(site, NAMED_SITES) * (flags & (np.minimum(own[0], others[0]) >= LEAST_ROWS))


def scale_warning(column: str, flags: Array, names: list[str]) -> str | None:
    """`flags` has the totals for one column. A site where it is constant distorts every comparison."""
    smaller, larger, constant = map(round, flags.tolist())
    if constant or not (smaller or larger):
        return None
    sides = {"smaller": smaller, "larger": larger}
    where = " and ".join(f"far {side} at {_sites(bits, names)}" for side, bits in sides.items() if bits)
    return f"column {column} may be on another scale at some site: it is {where} than elsewhere"


def _sites(bits: int, names: list[str]) -> str:
    sites = [name for index, name in enumerate(names[:NAMED_SITES]) if bits >> index & 1]
    if unnamed := bits >> NAMED_SITES:
        sites.append(f"{unnamed:,} of the sites after {names[NAMED_SITES - 1]}")
    return listed(sites)
