"""Whether a group of rows is too small to hide in, found with one masked Sum.

Any site can take its own rows out of a total. So a group is safe only if, whichever site does that, none of
its rows are left or K are.
"""

import numpy as np

from gradmesh_core.arrays import Array


def tally(counts: Array, k: int) -> Array:
    """A site's part, (2, groups), from its rows in each group: whether it has K; and if not, how many."""
    enough = counts >= k
    return np.array([enough, np.where(enough, 0, counts)], dtype=float)


def too_few(total: Array, k: int) -> Array:
    """For each group, from the sum of all sites' tallies.

    >>> sites = np.array([[9, 9, 9, 2, 0], [9, 1, 0, 2, 0], [1, 0, 0, 2, 0]])
    >>> too_few(sum(tally(counts, 5) for counts in sites), 5).tolist()
    [False, True, False, True, False]
    """
    sites_with_enough, elsewhere = total
    # Where no site has K, one of them may have K − 1 of the rest.
    needed = np.where(sites_with_enough == 0, 2 * k - 1, k)
    return (sites_with_enough < 2) & (elsewhere > 0) & (elsewhere < needed)
