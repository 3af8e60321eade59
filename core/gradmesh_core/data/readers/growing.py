"""Columns of numbers that grow as a file is read."""

import mmap

import numpy as np

from gradmesh_core.arrays import Array


class GrowingColumns:
    """Each has its own pages. Those of the heap would stay with the process after the table is freed."""

    def __init__(self, count: int) -> None:
        self._columns: list[Array] = [np.empty(0)] * count
        self._rows = 0
        self._room = 0

    def extend(self, block: Array, expected_rows: int) -> None:
        """`block` has a row for each column. Room that is never filled takes no memory."""
        end = self._rows + block.shape[1]
        if end > self._room:
            self._room = max(expected_rows, end + end // 2)
            for j, column in enumerate(self._columns):
                self._columns[j] = _own_pages(self._room)
                self._columns[j][: self._rows] = column[: self._rows]
        for column, part in zip(self._columns, block, strict=True):
            column[self._rows : end] = part
        self._rows = end

    def whole(self) -> list[Array]:
        return [column[: self._rows] for column in self._columns]


def _own_pages(rows: int) -> Array:
    try:
        return np.frombuffer(mmap.mmap(-1, 8 * rows, access=mmap.ACCESS_COPY))
    except OSError as error:
        raise MemoryError from error
