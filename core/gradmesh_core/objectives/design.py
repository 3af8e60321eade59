"""The design matrix of the local nodes, scaled once."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import cast

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.encoding import CHUNK, Encoding
from gradmesh_core.data.table import Table
from gradmesh_core.families.base import TargetScale
from gradmesh_core.objectives.blocks import Block, BlockMapper, SparseBlock

BLOCK = 1 << 19  # cells in a block: the gradient's second product finds them still in the cache
ACTIVATIONS = 1 << 21  # of a network, in a block
PARALLEL = 4 * BLOCK  # cells from which more cores pay
FAR = 1e5  # deviations from 0, past which a column has no zeros and is centred even in a sparse matrix


def block_rows(units: int) -> int:
    """The most rows whose activations fit in a block, for a network of so many hidden units."""
    return max(ACTIVATIONS // units, 4) if units else 1 << 40


@dataclass(frozen=True)
class Scaling:
    """Methods see the columns (value − centre)/spread, or with a basis their product with that matrix."""

    centre: Array
    spread: Array
    target: TargetScale = TargetScale()
    basis: Array | None = None
    offset_centre: float = 0.0  # taken off the rows' offsets, which the intercept makes up for
    mean_weight: float = 1.0  # of the case weights, which are divided by it

    def standardised(self, w: Array) -> Array:
        """Weights (..., p) on the columns before they were combined."""
        return w if self.basis is None else w @ self.basis.T

    def undo(self, w: Array) -> Array:
        """Weights (..., p) on the columns' own scales. Only a design with an intercept, first, is centred."""
        raw = self.standardised(w) / self.spread
        raw[..., 0] -= raw @ self.centre
        return raw


class Design:
    """All local rows in one matrix, node after node. They are scaled, and if dense centred, once."""

    def __init__(
        self, tables: Sequence[Table], encoding: Encoding, scaling: Scaling, weight: float, units: int = 0
    ) -> None:
        """`weight` is n/N, that of every row in its node's function. A network has `units` hidden ones."""
        self.units = units
        self.scaling = scaling
        self.weight = weight
        self.rows = np.array([table.rows for table in tables])
        self.starts = np.cumsum(self.rows) - self.rows
        y = np.concatenate([encoding.targets(table) for table in tables])
        self.y = (y - scaling.target.offset) / scaling.target.unit
        # Each of these has a number for each row, or is None if the job gives no such column.
        offsets = _role(tables, "offset")
        self.offsets = None if offsets is None else (offsets - scaling.offset_centre) / scaling.target.unit
        weights = _role(tables, "weight")
        self.case_weights = None if weights is None else weights / scaling.mean_weight
        self.clusters = _role(tables, "cluster")
        self.sparse = any(encoding.suits_sparse(table) for table in tables)
        if self.sparse:
            from scipy.sparse import vstack

            parts = [encoding.sparse(table) for table in tables]
            self.X = parts[0] if len(parts) == 1 else vstack(parts, format="csr")
            far = scaling.centre * (np.abs(scaling.centre) > FAR * scaling.spread)
            any_far = far.any()
            for start in range(0, self.X.nnz, CHUNK):
                cells = slice(start, start + CHUNK)
                if any_far:
                    self.X.data[cells] -= far[self.X.indices[cells]]
                self.X.data[cells] /= scaling.spread[self.X.indices[cells]]
            self._centre = (scaling.centre - far) / scaling.spread if scaling.centre.any() else None
            if scaling.basis is not None:
                self._combine(scaling.basis)
            return
        self.X = np.empty((len(self.y), encoding.columns))
        for start, table in zip(self.starts.tolist(), tables, strict=True):
            for rows, chunk in encoding.dense_chunks(table):
                chunk -= scaling.centre
                chunk /= scaling.spread
                self.X[start + rows.start : start + rows.stop] = (
                    chunk if scaling.basis is None else chunk @ scaling.basis
                )

    def combined(self, matrix: Array) -> "Design":
        """The design whose columns are these combinations of ours. Its `scaling` does not undo them."""
        design = copy(self)
        for cached in ("blocks", "_mapper", "_first_parts"):
            vars(design).pop(cached, None)
        design._combine(matrix)
        return design

    def _combine(self, matrix: Array) -> None:
        if not self.sparse:
            self.X = self.X @ matrix
            return
        from scipy.sparse import csr_array

        if self._centre is not None:
            # A column that mixes several is dense anyway, so the intercept centres it once and for all.
            centre = self._centre @ matrix
            mixed = np.count_nonzero(matrix, axis=0) > 1
            matrix = np.vstack([matrix[0] - centre * mixed, matrix[1:]])
            self._centre = centre * ~mixed
        self.X = self.X @ csr_array(matrix)

    def gram(self, matrix: Array | None = None) -> Array:
        """XᵀX over all local rows, weighted as the loss is. With a matrix, X is first multiplied by it."""
        total = np.zeros(1)
        for rows, X in self.row_chunks():
            X = X if matrix is None else X @ matrix
            if self.case_weights is not None:
                X = X * np.sqrt(self.case_weights[rows, None])
            total = total + X.T @ X
        return total * self.weight

    def scores(self, w: Array, rows: slice, X: Array) -> Array:
        """The linear scores (c, m) of one of `row_chunks`, for weights (c, p)."""
        return w @ X.T if self.offsets is None else w @ X.T + self.offsets[rows]

    def weighted(self, values: Array, rows: slice = slice(None)) -> Array:
        """Values (..., m) of these rows, times their case weights."""
        return values if self.case_weights is None else values * self.case_weights[rows]

    @cached_property
    def blocks(self) -> list[Block]:
        """Every row once. Small nodes of equal size share a block, and a large node takes several."""
        blocks = []
        node = 0
        max_rows = len(self.y) if self.sparse else max(BLOCK // self.X.shape[1], 256)
        max_rows = min(max_rows, block_rows(self.units))
        for m, run in groupby(self.rows.tolist()):
            end = node + len(list(run))
            while node < end:
                h = min(max(max_rows // m, 1), end - node)
                start = int(self.starts[node])
                for first in range(start, start + h * m, max_rows):
                    rows = slice(first, min(first + max_rows, start + h * m))
                    whole = rows.stop - first == len(self.y)  # slicing would copy a sparse matrix
                    X = self.X if whole else self.X[rows]
                    blocks.append(self._block(slice(node, node + h), X, rows, self.weight))
                node += h
        return blocks

    def total(self, part: Callable[[Block], Array], sampled: list[Block] | None = None) -> Array:
        """For each node, the sum of `part` over its blocks, or over those of a sample from `take`.

        `part` has a row for each node of a block.
        """
        blocks = sampled or self.blocks
        if len(blocks) == 1:
            return part(blocks[0])
        if self.units:  # a network's parts are as large as the model, so they are never all held at once
            total = None
            for block in blocks:
                found = part(block)
                total = np.zeros((len(self.rows), found.shape[1])) if total is None else total
                total[block.nodes] += found
                del found
            return cast(Array, total)
        parts = np.concatenate(self._mapper.map(part))
        return parts if len(parts) == len(self.rows) else np.add.reduceat(parts, self._first_parts)

    @cached_property
    def _mapper(self) -> BlockMapper:
        """A large simulation shares the cores. An agent keeps to one, unless its BLAS is given more."""
        return BlockMapper(self.blocks, parallel=len(self.rows) > 1 and self.X.size > PARALLEL)

    @cached_property
    def _first_parts(self) -> Array:
        """Where each node's rows begin, among those of all the blocks' parts."""
        nodes = np.concatenate([np.arange(block.nodes.start, block.nodes.stop) for block in self.blocks])
        return np.searchsorted(nodes, np.arange(len(self.rows)))

    def take(self, rows: Array, weights: Array) -> list[Block]:
        """A sample (h, b) of each node's rows, weighted to estimate that node's whole function.

        It is one block, unless a network's activations would not fit in one.
        """
        h, b = rows.shape
        index = rows + self.starts[:, None]
        weight = (weights * (self.weight * self.rows)[:, None])[:, None]
        most = block_rows(self.units)
        if h * b <= most:
            return [self._gathered(slice(0, h), index, weight)]
        together = max(most // b, 1)
        groups = (slice(i, min(i + together, h)) for i in range(0, h, together))
        return [
            self._gathered(nodes, index[nodes, j : j + most], weight[nodes, :, j : j + most])
            for nodes in groups
            for j in range(0, b, most)
        ]

    def _gathered(self, nodes: slice, index: Array, weight: Array) -> Block:
        index = index.ravel()
        X = self.X[index] if self.sparse else self.X.take(index, axis=0)
        return self._block(nodes, X, index, weight)

    def dense_chunks(self) -> Iterator[Array]:
        """All rows, scaled and dense, a few at a time."""
        return (X for _, X in self.row_chunks())

    def row_chunks(self) -> Iterator[tuple[slice, Array]]:
        """The same, each with the positions of its rows."""
        step = max(CHUNK // self.X.shape[1], 512)
        for start in range(0, len(self.y), step):
            rows = slice(start, start + step)
            X = self.X[rows]
            if self.sparse:
                X = X.toarray()
                X -= 0.0 if self._centre is None else self._centre
            yield rows, X

    def _block(self, nodes: slice, X: Matrix, rows: slice | Array, weight: Array | float) -> Block:
        h = nodes.stop - nodes.start
        y = self.y[rows].reshape(h, 1, -1)
        if self.case_weights is not None:
            weight = weight * self.case_weights[rows].reshape(y.shape)
        block: Block
        if self.sparse:
            block = SparseBlock(nodes, X, y, weight, self._centre)
        else:
            block = Block(nodes, X.reshape(h, -1, X.shape[1]), y, weight)
        if self.offsets is not None:
            block.offset = self.offsets[rows].reshape(y.shape)
        return block


def _role(tables: Sequence[Table], name: str) -> Array | None:
    return np.concatenate([table.roles[name] for table in tables]) if name in tables[0].roles else None
