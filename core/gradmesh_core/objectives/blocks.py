"""Rows of a design in the shape that a batched matrix product takes, and a way to work through many."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import numpy as np

from gradmesh_core.arrays import Array, Matrix

MAX_CORES = 4  # past this, memory is the limit


class Block:
    """m rows from each of h nodes, already scaled."""

    __slots__ = ("X", "nodes", "offset", "weight", "y")

    def __init__(self, nodes: slice, X: Matrix, y: Array, weight: Array | float) -> None:
        self.nodes = nodes
        self.X = X
        self.y = y
        self.weight = weight  # of each row's loss
        self.offset: Array | None = None  # (h, 1, m), to be added to the scores

    def matvec(self, w: Array) -> Array:
        """Scores (h, c, m) from weights (h, c, p)."""
        return w @ self.X.mT

    def rmatvec(self, d: Array) -> Array:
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

    def matvec(self, w: Array) -> Array:
        h, c, _ = w.shape
        scores = (self.X @ w.mT.reshape(-1, c)).reshape(h, -1, c).mT
        return scores if self.centre is None else scores - (w @ self.centre)[..., None]

    def rmatvec(self, d: Array) -> Array:
        h, c, _ = d.shape
        out = (self.X.T @ d.mT.reshape(-1, c)).reshape(h, -1, c).mT
        if self.centre is not None:
            out -= d.sum(axis=-1, keepdims=True) * self.centre
        return out


class BlockMapper:
    """Applies a function to the same blocks again and again. How it does so changes no bit of the answer.

    Each pass starts where the last one ended, with rows that are still in the cache.
    """

    def __init__(self, blocks: list[Block], parallel: bool) -> None:
        cores = min(os.cpu_count() or 1, MAX_CORES, len(blocks)) if parallel else 1
        self._shares = [
            blocks[i * len(blocks) // cores : (i + 1) * len(blocks) // cores] for i in range(cores)
        ]
        self._direction = 1

    def map(self, function: Callable[[Block], Array]) -> list[Array]:
        """The function's value for each block, in the blocks' order."""
        self._direction = direction = -self._direction

        def work(share: list[Block]) -> list[Array]:
            return [function(block) for block in share[::direction]][::direction]

        own, *others = self._shares
        waiting = [self._pool.submit(work, share) for share in others]
        return [*work(own), *(found for future in waiting for found in future.result())]

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(MAX_CORES - 1, initializer=partial(np.seterr, all="ignore"))
