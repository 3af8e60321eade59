"""Whether masks are enough on a graph: can one node work out another's gradient from what it decodes?

A node decodes only weighted sums, but it sees two of them in every iteration, and knows its own part. This
is a test for linear isolation. It is not a proof of privacy.
"""

import numpy as np

from gradmesh_core.arrays import Array

MAX_SHARE = 0.7  # 1 is a gradient on its own, and 0.5 the sum of two
Z = 1.3 + 0.7j  # any point off the spectrum would show an exact isolation


def isolating_pair(W: Array, repeated_mixing: bool = False) -> tuple[int, int] | None:
    """(i, j) such that node i can isolate node j's gradient, or nearly; None if there is no such pair.

    >>> ring_of_four = (np.eye(4) + np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0)) / 3
    >>> isolating_pair(ring_of_four)
    (0, 2)
    """
    if repeated_mixing and not np.allclose(W, W.T):  # no test covers that, so any sender counts as exposed
        return 0, int(np.flatnonzero(W[0, 1:])[0]) + 1
    shares = (observable_shares(W) if repeated_mixing else tracking_shares(W)).round(6)
    i, j = np.unravel_index(shares.argmax(), shares.shape)
    return (int(i), int(j)) if shares[i, j] > MAX_SHARE else None


def tracking_shares(W: Array) -> Array:
    """[i, j] is the squared length of eⱼ's projection on what node i learns of the others' gradients.

    With R = (zI − W)⁻¹, the trackers that it hears give row i of WR, and the iterates row i of WR².
    """
    R = np.linalg.inv(Z * np.eye(len(W)) - W)
    first = W @ R
    second = first @ R
    for rows in (first, second):
        np.fill_diagonal(rows, 0)
    first = _unit_rows(first)
    second = _unit_rows(second)
    second = _unit_rows(second - (second * first.conj()).sum(axis=1, keepdims=True) * first)
    return abs(first) ** 2 + abs(second) ** 2


def observable_shares(W: Array) -> Array:
    """The same, for a symmetric W that mixes one vector many times, as Chebyshev's does.

    Node i may then learn row i of any power of W: the projection of eᵢ on each eigenspace.
    """
    values, vectors = np.linalg.eigh(W)
    shares = np.zeros_like(W)
    for space in np.split(vectors, np.flatnonzero(np.diff(values) > 1e-9) + 1, axis=1):
        shares += _unit_rows(space @ space.T) ** 2
    np.fill_diagonal(shares, 0)
    return shares


def _unit_rows(rows: Array) -> Array:
    """A row that is zero but for rounding becomes zero."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 1e-9, lengths, np.inf)
