"""The rows of the nodes held here, as blocks that a batched product can take in one call."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.encoding import CHUNK, Encoding
from gradmesh_core.data.table import Table

BLOCK = 1 << 19  # cells in a block: the gradient's second product finds them still in the cache
SHARED, MOST_CORES = 4 * BLOCK, 4  # cells from which more cores pay; past four, memory is the limit


@dataclass(frozen=True)
class Scaling:
    """Methods see the columns (value − centre)/spread, and the target (y − offset)/unit."""

    centre: Array
    spread: Array
    offset: float = 0.0
    unit: float = 1.0

    def undo(self, w: Array) -> Array:
        """Weights (..., p) on the columns' own scales. Only a design with an intercept, first, is centred."""
        raw = w / self.spread
        raw[..., 0] -= raw @ self.centre
        return raw


class Block:
    """m rows from each of h nodes, already scaled."""

    __slots__ = ("X", "nodes", "weight", "y")

    def __init__(self, nodes: slice, X: Matrix, y: Array, weight: Array | float) -> None:
        self.nodes, self.X, self.y, self.weight = nodes, X, y, weight

    def times(self, w: Array) -> Array:
        """Scores (h, c, m) from weights (h, c, p)."""
        return w @ self.X.mT

    def pull(self, d: Array) -> Array:
        """The transpose: from (h, c, m) to (h, c, p)."""
        return d @ self.X


class SparseBlock(Block):
    """The same, with one block-diagonal matrix. Any `centre` comes off the products, so it stays sparse."""

    __slots__ = ("centre",)

    def __init__(
        self, nodes: slice, X: Matrix, y: Array, weight: Array | float, centre: Array | None
    ) -> None:
        h, _, m = y.shape
        if h > 1:
            shift = np.repeat(np.arange(h) * X.shape[1], np.diff(X.indptr[::m]))
            X = type(X)((X.data, X.indices + shift, X.indptr), shape=(h * m, h * X.shape[1]))
        super().__init__(nodes, X, y, weight)
        self.centre = centre

    def times(self, w: Array) -> Array:
        h, c, _ = w.shape
        scores = (self.X @ w.mT.reshape(-1, c)).reshape(h, -1, c).mT
        return scores if self.centre is None else scores - (w @ self.centre)[..., None]

    def pull(self, d: Array) -> Array:
        h, c, _ = d.shape
        out = (self.X.T @ d.mT.reshape(-1, c)).reshape(h, -1, c).mT
        if self.centre is not None:
            out -= d.sum(axis=-1, keepdims=True) * self.centre
        return out


class Design:
    """All held rows in one matrix, node after node. They are scaled, and if dense centred, once."""

    def __init__(self, tables: Sequence[Table], encoding: Encoding, scaling: Scaling, weight: float) -> None:
        """`weight` is n/N, that of every row in its node's function."""
        self.scaling, self.weight, self._order = scaling, weight, 1
        self.rows = np.array([table.rows for table in tables])
        self.starts = np.cumsum(self.rows) - self.rows
        self.y = (np.concatenate([encoding.targets(t) for t in tables]) - scaling.offset) / scaling.unit
        self.sparse = any(encoding.suits_sparse(table) for table in tables)
        if self.sparse:
            from scipy.sparse import vstack

            parts = [encoding.sparse(table) for table in tables]
            self.X = parts[0] if len(parts) == 1 else vstack(parts, format="csr")
            for start in range(0, self.X.nnz, CHUNK):
                cells = slice(start, start + CHUNK)
                self.X.data[cells] /= scaling.spread[self.X.indices[cells]]
            self._centre = scaling.centre / scaling.spread if scaling.centre.any() else None
            return
        self.X = np.empty((len(self.y), encoding.columns))
        for start, table in zip(self.starts.tolist(), tables, strict=True):
            for rows, chunk in encoding.dense_chunks(table):
                chunk -= scaling.centre
                chunk /= scaling.spread
                self.X[start + rows.start : start + rows.stop] = chunk

    @cached_property
    def blocks(self) -> list[Block]:
        """Every row once. Small nodes of equal size share a block, and a large node takes several."""
        blocks, node = [], 0
        most = len(self.y) if self.sparse else max(BLOCK // self.X.shape[1], 256)
        for m, run in groupby(self.rows.tolist()):
            end = node + len(list(run))
            while node < end:
                h, start = min(max(most // m, 1), end - node), int(self.starts[node])
                for first in range(start, start + h * m, most):
                    rows = slice(first, min(first + most, start + h * m))
                    whole = rows.stop - first == len(self.y)  # slicing would copy a sparse matrix
                    X = self.X if whole else self.X[rows]
                    blocks.append(self._block(slice(node, node + h), X, self.y[rows], self.weight))
                node += h
        return blocks

    def total(self, part: Callable[[Block], Array]) -> Array:
        """For each node, the sum over its blocks of `part`, which has a row for each node of a block.

        Each pass starts where the last one ended, with rows that are still in the cache. A large simulation
        shares its blocks among the cores. Neither changes a bit of the answer.
        """
        blocks = self.blocks
        if len(blocks) == 1:
            return part(blocks[0])
        self._order = order = -self._order

        def work(share: list[Block]) -> list[Array]:
            return [part(block) for block in share[::order]][::order]

        own, *others = self._shares
        waiting = [self._pool.submit(work, share) for share in others]
        parts = np.concatenate([*work(own), *(found for future in waiting for found in future.result())])
        return parts if len(parts) == len(self.rows) else np.add.reduceat(parts, self._first_parts)

    @cached_property
    def _shares(self) -> list[list[Block]]:
        """An agent keeps to one core, unless its BLAS is given more."""
        blocks, large = self.blocks, len(self.rows) > 1 and self.X.size > SHARED
        count = min(os.cpu_count() or 1, MOST_CORES, len(blocks)) if large else 1
        return [blocks[i * len(blocks) // count : (i + 1) * len(blocks) // count] for i in range(count)]

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(MOST_CORES - 1, initializer=partial(np.seterr, all="ignore"))

    @cached_property
    def _first_parts(self) -> Array:
        """Where each node's rows begin, among those of all the blocks' parts."""
        nodes = np.concatenate([np.arange(block.nodes.start, block.nodes.stop) for block in self.blocks])
        return np.searchsorted(nodes, np.arange(len(self.rows)))

    def take(self, rows: Array, weights: Array) -> Block:
        """A sample (h, b) of each node's rows, weighted to estimate that node's whole function."""
        index = (rows + self.starts[:, None]).ravel()
        weight = (weights * (self.weight * self.rows)[:, None])[:, None]
        X = self.X[index] if self.sparse else self.X.take(index, axis=0)
        return self._block(slice(0, len(rows)), X, self.y[index], weight)

    def dense_chunks(self) -> Iterator[Array]:
        """All rows, scaled and dense, a few at a time."""
        step = max(CHUNK // self.X.shape[1], 512)
        for start in range(0, len(self.y), step):
            X = self.X[start : start + step]
            if self.sparse:
                X = X.toarray()
                X -= 0.0 if self._centre is None else self._centre
            yield X

    def _block(self, nodes: slice, X: Matrix, y: Array, weight: Array | float) -> Block:
        h = nodes.stop - nodes.start
        if self.sparse:
            return SparseBlock(nodes, X, y.reshape(h, 1, -1), weight, self._centre)
        return Block(nodes, X.reshape(h, -1, X.shape[1]), y.reshape(h, 1, -1), weight)
