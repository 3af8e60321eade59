"""Finding a table's columns by name, and telling what they hold."""

import difflib

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.table import Column, Dates, Table, Text, key
from gradmesh_core.errors import InputError
from gradmesh_core.wording import listed, option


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


def refuse_flaw(name: str, column: Column, remedy: str = "") -> None:
    if isinstance(column, Text) and (flaw := column.flaw):
        raise InputError(
            f"column {name} holds numbers, but its cell on {flaw.where} {flaw.cause}; mend the cell" + remedy,
            private=f"the cell is {flaw.cell!r:.80}",
        )


def is_missing(column: Array | Text) -> Array:
    return column.codes < 0 if isinstance(column, Text) else np.isnan(column)


def is_sparse(matrix: Matrix | None) -> bool:
    return matrix is not None and not isinstance(matrix, np.ndarray)
