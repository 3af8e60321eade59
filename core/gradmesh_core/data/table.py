"""One site's rows as read, before any job gives them a meaning."""

import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from gradmesh_core.arrays import Array, Matrix


@dataclass(frozen=True)
class Flaw:
    """The first cell that keeps a column from being used as it stands."""

    where: str  # "line 17" or "row 17"
    cause: str  # "is not a number"; never the cell's value
    cell: str  # never leaves the site
    advice: str = ""  # the way out, where "mend the cell" is not it; may be a Message
    spoils_labels: bool = False  # if so, calling the column categorical is no way out


@dataclass(frozen=True)
class Text:
    """A column of labels: row i holds `values[codes[i]]`, or nothing if its code is −1.

    A column that is meant as numbers but cannot be read so is Text with a `flaw`. A job may drop it or,
    unless the flaw spoils labels too, call it categorical; any other use is an error.
    """

    codes: Array
    values: list[str]
    flaw: Flaw | None = None
    doubtful_na: bool = False  # NA was read as missing among codes, though no other column has a gap
    # In a file with value labels, each value's other name: a label's code, or a code's label.
    aliases: Mapping[str, str] = field(default_factory=dict)

    def take(self, index: Array) -> "Text":
        return replace(self, codes=self.codes[index])


@dataclass(frozen=True)
class Dates:
    """A column of dates or times, which no model uses."""

    cells: Text | None = None  # as spelled, if `read` was told to keep them

    def take(self, index: Array) -> "Dates":
        return Dates(self.cells and self.cells.take(index))


Column: TypeAlias = Array | Text | Dates  # an Array is float64: finite, or NaN where missing


@dataclass(frozen=True)
class Table:
    """Named columns in file order and, for array formats, a matrix whose columns are called 1, 2, ..."""

    rows: int
    columns: dict[str, Column]
    matrix: Matrix | None = None
    target: str | None = None  # the target's column, where the format itself marks one
    notes: list[str] = field(default_factory=list)  # what the reader skipped; never a cell's value
    # Numeric columns that the job may use as labels, as the file spells them: 0117 apart from 117.
    spellings: dict[str, Text] = field(default_factory=dict)
    # Numeric columns read with a decimal point, where every point could as well mark thousands: 69.520.
    ambiguous_points: frozenset[str] = frozenset()
    # For a part of a table that was cut into sites: whether its rows were dealt out by a rule, so that the
    # parts cannot code a column differently; and how many numbers the target had before, as far as counted.
    dealt: bool = False
    uncut_target_values: int = 0
    # What a job attaches to each row beside its predictors and its target; see `roles.py`.
    roles: dict[str, Array] = field(default_factory=dict)

    def as_labels(self, name: str, column: Array | Text) -> Text:
        """This table's column of that name as labels, spelled as in the file if `read` was told of it."""
        spelled = (text for other, text in self.spellings.items() if key(other) == key(name))
        return next(spelled, None) or as_text(column)

    def take(self, index: Array) -> "Table":
        """The rows at the given positions."""

        def pick(column: Column) -> Column:
            return column.take(index) if isinstance(column, Text | Dates) else column[index]

        columns = {name: pick(column) for name, column in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[index]
        spellings = {name: text.take(index) for name, text in self.spellings.items()}
        roles = {name: values[index] for name, values in self.roles.items()}
        return replace(
            self, rows=len(index), columns=columns, matrix=matrix, spellings=spellings, roles=roles
        )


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
    """What two spellings of one column name share: case, spacing and an accent's form do not count."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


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
