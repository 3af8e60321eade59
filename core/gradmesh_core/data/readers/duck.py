"""A DuckDB that reaches no file and no network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gradmesh_core.arrays import Array

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,  # without its httpfs extension, DuckDB has no network
    "python_enable_replacements": False,
    "temp_directory": "",  # rows never spill to disk
    "threads": 1,  # agents share the cores, and each thread holds buffers of its own
}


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
