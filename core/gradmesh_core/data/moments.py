"""The federation's mean and deviation of each numeric column, in two passes, so that nothing cancels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.encoding import CHUNK
from gradmesh_core.errors import InputError
from gradmesh_core.protocol.requests import Routine, Sum

PIECE = 1 << 17  # columns in one Sum: 12 MB of wide words


@dataclass(frozen=True)
class Numbers:
    """One site's numeric columns, NaN where missing: some by themselves, and the kept ones of a matrix."""

    columns: list[Array]
    matrix: Matrix | None
    kept: Array
    width: int

    def powers(self, centre: Array) -> Array:
        """Σ1, Σd and Σd² over each column's filled cells, where d = value − centre."""
        own = [_dense(column[:, None], at) for column, at in zip(self.columns, centre, strict=False)]
        if self.matrix is not None:
            spread = np.zeros(self.width)
            spread[self.kept] = centre[len(own) :]
            powers = _dense if isinstance(self.matrix, np.ndarray) else _sparse
            own.append(powers(self.matrix, spread)[:, self.kept])
        return np.hstack([np.zeros((3, 0)), *own])


def moments(sites: Sequence[Numbers], rows: int) -> Routine[tuple[Array, Array]]:
    """Means, and population deviations once the means stand in for missing cells. Constant: deviation 0."""
    centre = np.zeros(len(sites[0].columns) + len(sites[0].kept))
    if not len(centre):
        return centre, centre
    filled, total = yield from _totals(sites, centre, slice(0, 2))
    centre = total / filled
    first, second = yield from _totals(sites, centre, slice(1, 3))
    mean = centre + first / filled
    deviation = np.sqrt(np.maximum(second - first**2 / filled, 0) / rows)
    return mean, np.where(deviation > 1e-15 * np.abs(mean), deviation, 0.0)


def _totals(sites: Sequence[Numbers], centre: Array, which: slice) -> Routine[Array]:
    values = np.zeros((1, 2, len(centre)))
    pieces = []
    for site in sites:
        values += site.powers(centre)[which]
    for start in range(0, len(centre), PIECE):
        pieces.append((yield Sum(values[..., start : start + PIECE], wide=True)))
    total = np.concatenate(pieces, axis=-1)
    if not np.isfinite(total).all():
        raise InputError("a column has values past about 1e24, too large to add up safely; rescale it")
    return total


def _dense(matrix: Array, centre: Array) -> Array:
    out = np.zeros((3, matrix.shape[1]))
    step = max(CHUNK // matrix.shape[1], 1)
    for start in range(0, len(matrix), step):
        d = matrix[start : start + step] - centre
        out[0] += len(d)
        if np.isnan(total := d.sum(axis=0)).any():
            gaps = np.isnan(d)
            d[gaps] = 0
            out[0] -= gaps.sum(axis=0)
            total = d.sum(axis=0)
        out[1] += total
        out[2] += np.einsum("ij,ij->j", d, d)
    return out


def _sparse(matrix: Matrix, centre: Array) -> Array:
    out = np.zeros((3, len(centre)))
    for start in range(0, matrix.nnz, CHUNK):
        columns = matrix.indices[start : start + CHUNK]
        d = matrix.data[start : start + CHUNK] - centre[columns]
        for total, terms in zip(out, (1.0, d, d * d), strict=True):
            np.add.at(total, columns, terms)
    zeros = matrix.shape[0] - out[0]
    out[0] += zeros
    out[1] -= zeros * centre
    out[2] += zeros * centre**2
    return out
