"""A site's SQLite files: private, versioned and sealed.

SQLite does not notice a changed byte in a row, and one such byte could undo a denial or hide an earlier job.
So each file holds a seal, the SHA-256 of its rows, which every transaction checks and every change renews.
"""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.files import atomic

VERSION = 2  # version 1 had no seal


@dataclass(frozen=True)
class Database:
    """Queries should say NOT INDEXED, as the seal does not cover an index."""

    file: str
    schema: str
    sealed: tuple[str, ...]  # queries, whose answers the seal covers
    remedy: str  # for a file that is damaged

    @contextmanager
    def transaction(self, state: Path, *, check_seal: bool = True) -> Iterator[sqlite3.Connection]:
        """Leave the seal unchecked only to read what has a checksum of its own."""
        path = state / self.file
        try:
            if not path.exists():
                self._create(path)
            with closing(sqlite3.connect(path)) as database, database:
                database.text_factory = lambda text: text.decode(errors="replace")
                database.execute("BEGIN IMMEDIATE")
                self._upgrade(database, path)
                if check_seal and database.execute("SELECT * FROM seal").fetchall() != [self._seal(database)]:
                    raise sqlite3.DatabaseError("its checksum is wrong")
                changes = database.total_changes
                yield database
                if database.total_changes > changes:
                    database.execute("UPDATE seal SET digest = ?", self._seal(database))
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            if _is_damage(error):
                raise NetworkError(f"{path} is damaged; {self.remedy}", repr(error)) from error
            cause = getattr(error, "strerror", error)
            raise NetworkError(f"cannot use {path}: {cause}; check its disk and its owner") from error

    def _create(self, path: Path) -> None:
        """Whole or not at all, so that a file with no tables is known to have lost them."""
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(self.schema)
            self._add_seal(database)
            database.commit()
            try:
                with atomic(path, private=True) as file:
                    file.write(database.serialize())
            except InputError as error:
                raise NetworkError(f"{error}; check its disk and its owner") from error

    def _upgrade(self, database: sqlite3.Connection, path: Path) -> None:
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > VERSION:
            raise NetworkError(f"{path} is from a newer gradmesh; upgrade this site")
        if found == 1:
            self._add_seal(database)
        elif found != VERSION:
            raise sqlite3.DatabaseError("it has no version")

    def _add_seal(self, database: sqlite3.Connection) -> None:
        database.execute("CREATE TABLE seal (digest BLOB NOT NULL)")
        database.execute("INSERT INTO seal VALUES (?)", self._seal(database))
        database.execute(f"PRAGMA user_version = {VERSION}")

    def _seal(self, database: sqlite3.Connection) -> tuple[bytes]:
        rows = [database.execute(query).fetchall() for query in self.sealed]
        return (hashlib.sha256(ascii(rows).encode()).digest(),)


def _is_damage(error: Exception) -> bool:
    """As against a full disk, a wrong owner or a lock. A spoilt name of a table is SQLite's plain ERROR."""
    if isinstance(error, sqlite3.OperationalError):
        return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR
    return not isinstance(error, OSError)
