"""A site's SQLite files: private, and versioned."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gradmesh_core.errors import NetworkError


@contextmanager
def transaction(path: Path, schema: str, version: int, remedy: str = "") -> Iterator[sqlite3.Connection]:
    """`schema` makes a new file. `remedy` ends the message, if the file cannot be used."""
    try:
        if not path.exists():
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        with closing(sqlite3.connect(path)) as database, database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found > version:
                raise NetworkError(f"{path} is from a newer gradmesh; upgrade this site")
            if found == 0:
                database.executescript(schema)
            yield database
    except (OSError, sqlite3.Error) as error:
        raise NetworkError(f"cannot use {path}: {getattr(error, 'strerror', error)}{remedy}") from error
