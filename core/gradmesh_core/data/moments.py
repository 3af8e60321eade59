"""The federation's mean and deviation of each numeric column, in two passes, so that nothing cancels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.encoding import CHUNK
from gradmesh_core.data.scales import compare_scales
from gradmesh_core.errors import InputError
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.protocol.wire import LARGEST_TOTAL, SMALLEST_TOTAL

PIECE = 1 << 17  # columns in one Sum: 12 MB of wide words
TINY = 1e-20  # the size under which a column's whole spread may be lost in a Sum's rounding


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


class Moments(NamedTuple):
    mean: Array
    deviation: Array  # of the population, once the means stand in for missing cells; 0 if constant
    flags: Array  # the total of the sites' `compare_scales`


def moments(sites: Mapping[int, Numbers], rows: int, compared: int) -> Routine[Moments]:
    """`sites` has the local ones by position. Each compares its first `compared` columns with the others'."""
    size = next(len(site.columns) + len(site.kept) for site in sites.values())
    centre = np.zeros(size)
    if not size:
        return Moments(centre, centre, np.zeros((3, 0)))
    values = np.zeros((3, size))
    own = {}
    for index, site in sites.items():
        powers = site.powers(centre)
        values += powers
        own[index] = powers[:, :compared].copy()
    (filled, total), squares = yield from _totals(values[:2], values[2, :compared])
    centre = total / filled
    pooled = np.stack([filled[:compared], total[:compared], squares])
    flags = np.zeros((3, compared))
    values = np.zeros((2, size))
    for index, site in sites.items():
        flags += compare_scales(index, own[index], pooled)
        values += site.powers(centre)[1:]
    # Squares that a Sum would round to 0 are raised until it does not. The column would pass for a constant.
    is_tiny = np.abs(centre) < TINY
    values[1, is_tiny & values.any(axis=0) & (values[1] < SMALLEST_TOTAL * 1e-10)] = SMALLEST_TOTAL * 1e-10
    (first, second), flags = yield from _totals(values, flags)
    if (is_tiny & (second > 0) & (second < SMALLEST_TOTAL)).any():
        raise InputError("a column has only values under about 1e-20, too small to add up safely; rescale it")
    mean = centre + first / filled
    deviation = np.sqrt(np.maximum(second - first**2 / filled, 0) / rows)
    return Moments(mean, np.where(deviation > 1e-15 * np.abs(mean), deviation, 0.0), flags)


def _totals(values: Array, extra: Array) -> Routine[tuple[Array, Array]]:
    """The federation's totals of both. `extra` is short, and travels with the first piece of `values`."""
    first, extra = yield Sum(values[None, :, :PIECE], extra[None], wide=True)
    pieces = [first]
    for start in range(PIECE, values.shape[1], PIECE):
        pieces.append((yield Sum(values[None, :, start : start + PIECE], wide=True)))
    total = np.concatenate(pieces, axis=-1)
    if not (np.abs(total) < LARGEST_TOTAL).all():
        raise InputError("a column has values past about 1e24, too large to add up safely; rescale it")
    return total, extra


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
