"""A DuckDB that reads one local file, or none, and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,  # without its httpfs extension, DuckDB has no network
    "python_enable_replacements": False,
    "temp_directory": "",  # rows never spill to disk
    "threads": 1,  # agents share the cores, and each thread holds buffers of its own
}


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


@contextmanager
def sealed() -> Iterator[Any]:
    """A private database for a site's own SQL, which can reach no file and change no setting."""
    import duckdb

    with duckdb.connect(config=_SETTINGS | {"enable_external_access": False}) as database:
        database.execute("SET enable_progress_bar = false")
        database.execute("SET lock_configuration = true")
        yield database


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
