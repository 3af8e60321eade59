"""A DuckDB that reads one local file and nothing else, and Parquet through it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.cells import from_cells, from_numbers
from gradmesh_core.data.readers.names import check_width, named_table
from gradmesh_core.data.table import Column, Dates, Table
from gradmesh_core.errors import InputError

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,  # without its httpfs extension, DuckDB has no network
    "python_enable_replacements": False,
    "temp_directory": "",  # rows never spill to disk
    "threads": 1,  # agents share the cores, and each thread holds buffers of its own
}
_NUMBERS = ("BOOLEAN", "DECIMAL", "DOUBLE", "FLOAT", "INT", "INTEGER")


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, str]]:
    """A private database, and a name for the file that DuckDB cannot take for a pattern or a URL.

    Queries hold no text from the user, and bind no parameters, which would import pandas.
    """
    import duckdb

    with path.open("rb") as file, duckdb.connect(config=_SETTINGS) as database:
        database.execute("SET enable_progress_bar = false")
        try:
            yield database, f"'/dev/fd/{file.fileno()}'"
        except duckdb.Error as error:
            raise InputError("cannot read the file: it is damaged or cut short", str(error)) from None


def fetch(database: Any, expressions: list[str], source: str) -> list[Array]:
    listed = ", ".join(f"{expression} AS v{j}" for j, expression in enumerate(expressions))
    return list(database.execute(f"SELECT {listed} FROM {source}").fetchnumpy().values())


def spellings(database: Any, column: str, table: str) -> tuple[list[str], Array]:
    """A text column's distinct cells, in order of first appearance, and each row's position among
    them. No row becomes a Python object."""
    cell = f"coalesce({column}::VARCHAR, '')"
    distinct = f"SELECT {cell} AS cell FROM {table} GROUP BY cell ORDER BY min(rowid)"
    database.execute(f"CREATE TYPE {column}_spelling AS ENUM ({distinct})")
    ((cells,),) = database.execute(f"SELECT enum_range(NULL::{column}_spelling)").fetchall()
    return cells, fetch(database, [f"enum_code({cell}::{column}_spelling)"], table)[0]


def read_parquet(path: Path) -> Table:
    with opened(path) as (database, file):
        source = f"read_parquet({file})"
        schema = database.execute(f"DESCRIBE FROM {source}").fetchall()
        check_width(len(schema))
        kinds = [kind.partition("(")[0] if "[" not in kind else "LIST" for _, kind, *_ in schema]
        numeric = [j for j, kind in enumerate(kinds) if kind.endswith(_NUMBERS)]
        found = {}
        step = len(numeric) // 8 + 1  # DuckDB holds what it fetches about three times over
        for batch in (numeric[start : start + step] for start in range(0, len(numeric), step)):
            for j, numbers in zip(
                batch, fetch(database, [f"#{j + 1}::DOUBLE" for j in batch], source), strict=True
            ):
                found[j] = from_numbers(np.ma.filled(numbers, np.nan))

        def column(j: int) -> Column:
            if j in found:
                return found[j]
            if kinds[j].startswith(("DATE", "TIME", "INTERVAL")):
                return Dates()
            return from_cells(fetch(database, [f"coalesce(#{j + 1}::VARCHAR, '')"], source)[0].tolist())

        (rows,) = database.execute(f"SELECT count(*) FROM {source}").fetchone()
        return named_table(rows, [name for name, *_ in schema], [column(j) for j in range(len(schema))])
