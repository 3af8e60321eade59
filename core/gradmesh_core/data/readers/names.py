"""The rules for column names and table sizes that every format shares."""

import re
from collections.abc import Sequence

import numpy as np

from gradmesh_core import limits
from gradmesh_core.data.table import Column, Table, key
from gradmesh_core.errors import InputError

_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")  # what pandas calls a saved index


def check_width(columns: int, limit: int = limits.NAMED_COLUMNS) -> None:
    if columns > limit:
        advice = "; use .npz, LIBSVM or an array for wide data" if limit == limits.NAMED_COLUMNS else ""
        raise InputError(f"there are {columns:,} columns, and the limit is {limit:,}{advice}")


def check_rows(rows: int) -> None:
    if not rows:
        raise InputError("there are no rows of data")


def is_empty(column: Column) -> bool:
    return isinstance(column, np.ndarray) and bool(np.isnan(column).all())


def named_table(
    rows: int, names: Sequence[str], columns: Sequence[Column], notes: Sequence[str] = ()
) -> Table:
    """Give columns their names, and leave out a saved index and unnamed, empty columns."""
    check_rows(rows)
    kept: dict[str, Column] = {}
    places: dict[str, int] = {}
    notes = list(notes)
    for place, (name, column) in enumerate(zip(map(str.strip, names), columns, strict=True), 1):
        if not name and is_empty(column):
            continue
        if _INDEX.fullmatch(name) or (not name and place == 1):
            notes.append(f"column {place} has no name and was left out as a row index")
            continue
        if not name:
            name = str(place)
            notes.append(f"column {place} has no name and is called {name}")
        if (first := places.setdefault(key(name), place)) != place:
            # The name stays private: if the header is really a row of data, it is a cell's value.
            raise InputError(f"columns {first} and {place} have the same name; rename one", name)
        kept[name] = column
    if not kept:
        raise InputError("there are no columns of data")
    return Table(rows, kept, notes=notes)
