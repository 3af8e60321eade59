"""A weight matrix as a list of its arcs, which needs NumPy alone and no n × n array."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gradmesh_core.arrays import Array, Matrix

Graph: TypeAlias = Any  # a networkx graph on 0 … n−1, with no self-loops; an arc j → i means "j sends to i"

DENSE_NODES = 512  # up to this many nodes, dense algebra is quick and SciPy is not imported


@dataclass(frozen=True)
class Arcs:
    """W[rows[k], columns[k]] = values[k] off the diagonal, in order of row and then column."""

    rows: Array
    columns: Array
    values: Array
    diagonal: Array

    @classmethod
    def of(cls, graph: Graph) -> "Arcs":
        """The adjacency matrix plus the identity."""
        n = len(graph)
        incoming = graph.pred if graph.is_directed() else graph.adj
        senders = [sorted(incoming[i]) for i in range(n)]
        rows = np.repeat(np.arange(n), [len(row) for row in senders])
        columns = np.array([j for row in senders for j in row], dtype=int)
        return cls(rows, columns, np.ones(len(rows)), np.ones(n))

    @property
    def n(self) -> int:
        return len(self.diagonal)

    def find(self, rows: Array, columns: Array) -> Array:
        """The positions of these entries in `values`; −1 where there is no arc."""
        keys = self.rows * self.n + self.columns
        wanted = rows * self.n + columns
        positions = np.searchsorted(keys, wanted)
        return np.where(np.append(keys, -1)[positions] == wanted, positions, -1)

    @cached_property
    def reverse(self) -> Array:
        """The position of each arc's reverse."""
        return self.find(self.columns, self.rows)

    @property
    def two_way(self) -> bool:
        return bool((self.reverse >= 0).all())

    @property
    def symmetric(self) -> bool:
        return self.two_way and np.array_equal(self.values, self.values[self.reverse])

    def links(self) -> list[tuple[int, int]]:
        """The pairs i < j that have an arc in either direction, in order."""
        keys = np.minimum(self.rows, self.columns) * self.n + np.maximum(self.rows, self.columns)
        low, high = np.divmod(np.unique(keys), self.n)
        return list(zip(low.tolist(), high.tolist(), strict=True))

    def row_sums(self) -> Array:
        return self.diagonal + np.bincount(self.rows, self.values, self.n)

    def column_sums(self) -> Array:
        return self.diagonal + np.bincount(self.columns, self.values, self.n)

    def with_weights(self, values: Array) -> "Arcs":
        """These weights on the arcs; each node keeps the rest of 1 for itself."""
        rest = 1 - np.bincount(self.rows, values, self.n)
        return replace(self, values=values, diagonal=np.maximum(rest, 0.0))

    def transposed(self) -> "Arcs":
        order = np.lexsort((self.rows, self.columns))
        return Arcs(self.columns[order], self.rows[order], self.values[order], self.diagonal)

    def operator(self) -> Matrix:
        """For `W @ X`: an array while that is the faster, and a SciPy CSR array beyond."""
        return self.dense() if self.n <= 64 or 8 * len(self.values) >= self.n**2 else self.sparse()

    def dense(self) -> Array:
        matrix = np.diag(self.diagonal)
        matrix[self.rows, self.columns] = self.values
        return matrix

    def sparse(self) -> Matrix:
        from scipy.sparse import csr_array, diags_array

        off_diagonal = csr_array((self.values, (self.rows, self.columns)), shape=(self.n, self.n))
        return off_diagonal + diags_array(self.diagonal, format="csr")
