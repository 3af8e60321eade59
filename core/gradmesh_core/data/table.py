"""One site's rows as read, before any job gives them a meaning."""

import math
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from gradmesh_core.arrays import Array, Matrix


@dataclass(frozen=True)
class Flaw:
    """The first cell that keeps a column from being read as numbers."""

    where: str  # "line 17" or "row 17"
    cause: str  # "is not a number"; never the cell's value
    cell: str  # never leaves the site


@dataclass(frozen=True)
class Text:
    """A column of labels: row i holds `values[codes[i]]`, or nothing if its code is −1.

    A column where over half the filled cells are numbers, but not all, is Text with a `flaw`. A job
    may drop it or call it categorical; any other use is an error.
    """

    codes: Array
    values: list[str]
    flaw: Flaw | None = None


@dataclass(frozen=True)
class Dates:
    """A column of dates or times, which no model uses."""


Column: TypeAlias = Array | Text | Dates  # an Array is float64: finite, or NaN where missing


@dataclass(frozen=True)
class Table:
    """Named columns in file order and, for array formats, a matrix whose columns are called 1, 2, ..."""

    rows: int
    columns: dict[str, Column]
    matrix: Matrix | None = None
    target: str | None = None  # the target's column, where the format itself marks one
    notes: list[str] = field(default_factory=list)  # what the reader skipped; never a cell's value

    def take(self, index: Array) -> "Table":
        """The rows at the given positions."""

        def pick(column: Column) -> Column:
            if isinstance(column, Text):
                return replace(column, codes=column.codes[index])
            return column if isinstance(column, Dates) else column[index]

        columns = {name: pick(column) for name, column in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[index]
        return replace(self, rows=len(index), columns=columns, matrix=matrix)


def as_number(text: str) -> float | None:
    """The finite number that a label spells, if any."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def spell(number: float) -> str:
    """The one spelling of a number as a label, so that `1.0` here is `1` there."""
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


def key(name: str) -> str:
    """What two spellings of one column name share: case and runs of spaces do not count."""
    return " ".join(name.split()).casefold()


def label_key(label: str) -> str:
    """What two spellings of one label share. Readers give true and false as 1 and 0."""
    if (number := as_number(label)) is not None:
        return spell(number)
    return {"true": "1", "false": "0"}.get(name := key(label), name)


def as_text(column: Array | Text) -> Text:
    """A column as labels, whatever it holds."""
    if isinstance(column, Text):
        return column
    numbers, codes = np.unique(column, return_inverse=True)
    values = [spell(number) for number in numbers[~np.isnan(numbers)].tolist()]
    return Text(np.where(np.isnan(column), -1, codes), values)
