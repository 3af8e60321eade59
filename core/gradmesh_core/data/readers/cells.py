"""A column as its file spells it, before it has a meaning."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TypeAlias

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.spellings import MISSING
from gradmesh_core.data.table import Text

Where: TypeAlias = Callable[[int], str]  # a row's position, from 0, to "line 17" or "row 17"


def row_number(row: int) -> str:
    return f"row {row + 1}"


def _all_quoted(places: list[int]) -> list[Array]:
    return [np.array(True)] * len(places)


def none_quoted(places: list[int]) -> list[Array]:
    return [np.array(False)] * len(places)


@dataclass(frozen=True)
class Style:
    """How a file writes its cells."""

    where: Where = row_number
    mark: str | None = None  # the decimal mark, if the first rows prove one
    separator: str = ""  # between the cells of a text file
    # For columns by position, which rows have NA in quotes. A format with types holds all text as if quoted.
    quoted_na: Callable[[list[int]], list[Array]] = _all_quoted

    @property
    def doubts_points(self) -> bool:
        """Whether a point may mark thousands. Countries that write so do not separate cells with commas."""
        return self.mark is None and self.separator not in ("", ",")

    def take(self, rows: Array) -> "Style":
        """The style of a table that has only these rows."""
        return replace(
            self,
            where=lambda row: self.where(int(rows[row])),
            quoted_na=lambda places: [each[rows] if each.ndim else each for each in self.quoted_na(places)],
        )


TYPED = Style()  # of Parquet, frames and arrays


@dataclass(frozen=True)
class Cells:
    """A column as spelled: row i is `values[codes[i]]`, and values are in order of first appearance."""

    values: list[str]
    codes: Array
    is_category: bool = False  # the format itself says that these are labels

    @classmethod
    def of(cls, cells: Sequence[str], is_category: bool = False) -> "Cells":
        code = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
        return cls(list(code), np.fromiter(map(code.__getitem__, cells), np.int32, len(cells)), is_category)

    @classmethod
    def coded(cls, values: list[str], codes: Array, is_category: bool = False) -> "Cells":
        """From values in any order, which may repeat."""
        return cls(values, codes, is_category).take(np.arange(len(codes)))

    def take(self, rows: Array) -> "Cells":
        ordered = replace(self, codes=self.codes[rows]).in_order()
        distinct = Cells.of(ordered.values)
        return Cells(distinct.values, distinct.codes[ordered.codes], self.is_category)

    def in_order(self) -> "Cells":
        """With only the values that some row holds, in order of first appearance."""
        rows = len(self.codes)
        first = np.full(len(self.values), rows)
        for stop in (min(rows, 20 * len(self.values) + 500), rows):  # the first rows mostly show all values
            np.minimum.at(first, self.codes[:stop], np.arange(stop))
            if stop == rows or (first < rows).all():
                break
        if (np.diff(first, append=rows) > 0).all():
            return self
        used = np.argsort(first)[: np.count_nonzero(first < rows)]
        renumbered = np.zeros(len(self.values), np.int32)
        renumbered[used] = np.arange(len(used))
        values = [self.values[code] for code in used.tolist()]
        return Cells(values, renumbered.take(self.codes), self.is_category)


def spell_cell(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Decimal):  # its trailing zeros come from the column's type, not from a code
        digits = format(value, "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "" if value is None else str(value)


def labels(cells: Cells, missing: Collection[str] = MISSING) -> Text:
    """Cells as trimmed labels, whatever they spell."""
    trimmed = list(map(str.strip, cells.values))
    if trimmed == cells.values and frozenset(missing).isdisjoint(map(str.lower, trimmed)):
        return Text(cells.codes.astype(np.int32, copy=False), trimmed)
    values: dict[str, int] = {}
    codes = [-1 if cell.lower() in missing else values.setdefault(cell, len(values)) for cell in trimmed]
    return Text(np.array(codes, dtype=np.int32).take(cells.codes), list(values))
