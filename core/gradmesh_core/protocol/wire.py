"""How agents carry a request: the size of its words, and when a Mix becomes an all-reduce."""

import numpy as np

from gradmesh_core.graphs.mesh import Mesh

WIDE_WORD = 48  # bytes that one number of a Sum takes, if its scale is unknown
NARROW_WORD = 16  # and if it is standardised
# Totals that a wide word holds, to a dozen digits. Refuse any other by these, and not by the word's overflow,
# so that the simulator refuses it too.
SMALLEST_TOTAL = 1e-46
LARGEST_TOTAL = 1e54
ALL_REDUCE_BYTES = (
    1 << 16
)  # to all of a node's neighbours; under this, a second round costs more than it saves


def mix_word(itemsize: int) -> int:
    """The bytes that one number of a Mix takes in fixed point, from those of its largest float."""
    return 16 if itemsize > 4 else 8


def index_type(size: int) -> np.dtype[np.unsignedinteger]:
    """The smallest that can index a vector of this size. A SparseMix sends one beside each of its floats.

    >>> index_type(256).itemsize, index_type(257).itemsize
    (1, 2)
    """
    return np.min_scalar_type(max(size - 1, 0)).newbyteorder("<")


def is_all_reduce(mesh: Mesh, numbers: int, word: int) -> bool:
    """Where W takes the mean of all nodes, each can average one slice and pass it round."""
    takes_mean = mesh.lam == 0 and mesh.is_complete and mesh.has_one_matrix
    return takes_mean and mesh.n > 2 and (mesh.n - 1) * numbers * word > ALL_REDUCE_BYTES
