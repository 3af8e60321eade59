"""Finding a table's columns by name, and telling what they hold."""

import difflib
from collections.abc import Collection

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.table import Column, Dates, Flaw, Table, Text, key
from gradmesh_core.errors import InputError
from gradmesh_core.wording import listed, option

ALL = "*"  # among the names of columns


def is_among(name: str, names: Collection[str]) -> bool:
    return ALL in names or key(name) in map(key, names)


def matrix_position(table: Table, name: str) -> int | None:
    """Where the column called `name` is in the table's matrix, if it is."""
    if table.matrix is not None and name.isdecimal() and 1 <= int(name) <= table.matrix.shape[1]:
        return int(name) - 1
    return None


def find(table: Table, name: str) -> Column | None:
    """The column of this name, in any letter case."""
    if name in table.columns:
        return table.columns[name]
    if (position := matrix_position(table, name)) is not None:
        assert table.matrix is not None
        column = table.matrix[:, [position]]
        return (column if isinstance(column, np.ndarray) else column.toarray()).ravel()
    return next((column for other, column in table.columns.items() if key(other) == key(name)), None)


def require(table: Table, name: str) -> Array | Text:
    column = find(table, name)
    if column is None:
        near = difflib.get_close_matches(name, table.columns, 1)
        hint = f"is it {near[0]}?" if near else f"its columns are {column_names(table)}"
        raise InputError(f"there is no column {name}; {hint}")
    if isinstance(column, Dates):
        raise InputError(f"column {name} holds dates")
    return column


def labels_of(table: Table, name: str) -> Text:
    """A column as labels, spelled as in the file."""
    column = require(table, name)
    if isinstance(column, Text) and column.flaw and column.flaw.spoils_labels:
        refuse_flaw(name, column)
    return table.as_labels(name, column)


def unnamed_cells(table: Table) -> int:
    """How many columns a file with no header has; 0 for any other."""
    names = list(table.columns)
    return len(names) if names == [str(position + 1) for position in range(len(names))] else 0


def column_names(table: Table) -> str:
    numbered = [] if table.matrix is None else [f"1 to {table.matrix.shape[1]}"]
    return listed([*numbered, *table.columns], 20)


def target_name(table: Table, asked: str | None) -> str:
    name = asked or table.target
    if name is None:
        raise InputError(
            "give " + option("target") + f", the column to predict: one of {column_names(table)}"
        )
    return name


def flaw_finding(name: str, flaw: Flaw) -> str:
    holds = ":" if flaw.spoils_labels else " holds numbers, but"
    return f"column {name}{holds} its cell on {flaw.where} {flaw.cause}"


def refuse_flaw(name: str, column: Column, remedy: str = "") -> None:
    """`remedy` is a way out that takes the column as labels."""
    if isinstance(column, Text) and (flaw := column.flaw):
        advice = (flaw.advice or "mend the cell") + ("" if flaw.spoils_labels else remedy)
        raise InputError(flaw_finding(name, flaw) + "; " + advice, private=f"the cell is {flaw.cell!r:.80}")


def is_missing(column: Array | Text) -> Array:
    return column.codes < 0 if isinstance(column, Text) else np.isnan(column)


def is_sparse(matrix: Matrix | None) -> bool:
    return matrix is not None and not isinstance(matrix, np.ndarray)
