"""Counts of labels, levels and filled cells, which travel in one masked Sum.

They go before any sum of values, so no total is ever taken over a column that is too rare to keep.
"""

from dataclasses import dataclass

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import labels_of
from gradmesh_core.data.features import Feature
from gradmesh_core.data.labels import Matching, positions
from gradmesh_core.data.messages import Layout
from gradmesh_core.data.shard import Shard
from gradmesh_core.data.table import Table
from gradmesh_core.families import family_named


@dataclass(frozen=True)
class ColumnCounts:
    named: Array  # the rows of each agreed level; empty for numbers
    other: float  # the rows of all other levels; for numbers, those that are not zero
    missing: float


@dataclass(frozen=True)
class Counts:
    target: ColumnCounts
    columns: list[ColumnCounts]
    matrix: Array  # the non-zero cells in each of its columns
    matrix_missing: Array  # likewise the missing ones; empty if no site has any

    @classmethod
    def of(cls, shard: Shard, layout: Layout) -> "Counts":
        table = shard.train
        labels = layout.labels if family_named(layout.family).classifies else None
        columns = [_count(table, column.name, column.levels, column.matching) for column in layout.columns]
        target = _count(table, shard.target, labels, layout.matching)
        return cls(target, columns, *_count_matrix(table, layout))

    def capped(self, layout: Layout) -> "Counts":
        """Just enough to tell which columns stay, and which have gaps: a count of values stops at K."""
        k = layout.min_count

        def cap(column: ColumnCounts) -> ColumnCounts:
            return ColumnCounts(np.minimum(column.named, k), min(column.other, k), column.missing)

        # The count of a constant column tells of nothing but its gaps.
        columns = [
            own if agreed.constant else cap(own)
            for agreed, own in zip(layout.columns, self.columns, strict=True)
        ]
        return Counts(cap(self.target), columns, np.minimum(self.matrix, k), self.matrix_missing)

    def packed(self) -> Array:
        """As one vector, to be summed."""
        parts = [[*column.named, column.other, column.missing] for column in (self.target, *self.columns)]
        return np.concatenate([*parts, self.matrix, self.matrix_missing], dtype=float)

    @classmethod
    def unpacked(cls, vector: Array, layout: Layout) -> "Counts":
        levels = [layout.labels, *(column.levels or [] for column in layout.columns)]
        *parts, matrix = np.split(vector, np.cumsum([len(named) + 2 for named in levels]))
        target, *columns = (ColumnCounts(part[:-2], part[-2], part[-1]) for part in parts)
        return cls(target, columns, matrix[: layout.width], matrix[layout.width :])


def _count(table: Table, name: str, levels: list[str] | None, matching: Matching) -> ColumnCounts:
    if levels is None:
        values = Feature(name).values(table)
        missing = int(np.count_nonzero(np.isnan(values)))
        return ColumnCounts(np.zeros(0), int(np.count_nonzero(values)) - missing, missing)
    size = len(levels)
    found = positions(labels_of(table, name), levels, other=size, missing=size + 1, matching=matching)
    counts = np.bincount(found, minlength=size + 2)
    return ColumnCounts(counts[:size], counts[size], counts[size + 1])


def _count_matrix(table: Table, layout: Layout) -> tuple[Array, Array]:
    matrix = table.matrix
    non_zero = np.zeros(layout.width)
    missing = np.zeros(layout.width if layout.matrix_has_gaps else 0)
    if isinstance(matrix, np.ndarray):
        non_zero += np.count_nonzero(matrix, axis=0)
        if layout.matrix_has_gaps:
            missing += np.isnan(matrix).sum(axis=0)
            non_zero -= missing
    elif matrix is not None:
        np.add.at(non_zero, matrix.indices[matrix.data != 0], 1.0)
    return non_zero, missing
