"""The rules for column names and table sizes that every format shares."""

import re
from collections.abc import Sequence

import numpy as np

from gradmesh_core import limits
from gradmesh_core.data.table import Column, key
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


def column_name(names: Sequence[str] | None, j: int) -> str:
    """A column's name or, if it has none, its position from 1."""
    return (names[j].strip() if names else "") or str(j + 1)


def kept_names(names: Sequence[str] | None, columns: Sequence[Column]) -> tuple[dict[str, int], list[str]]:
    """Each name with its position, and notes. A saved index and unnamed, empty columns are left out."""
    if names is None:
        used = max((place for place, column in enumerate(columns, 1) if not is_empty(column)), default=0)
        names = [column_name(None, j) for j in range(used)]
    kept: dict[str, int] = {}
    places: dict[str, int] = {}
    notes = []
    for place, (name, column) in enumerate(zip(map(str.strip, names), columns, strict=False), 1):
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
        kept[name] = place - 1
    if not kept:
        raise InputError("there are no columns of data")
    return kept, notes
