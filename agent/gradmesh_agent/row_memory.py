"""A site's record of which rows each job summed over, as fingerprints, and its secret for drawing rows."""

import hashlib
import json
import secrets
import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from gradmesh_agent.database import Database
from gradmesh_core.arrays import Array
from gradmesh_core.disclosure.differencing import RowSet

FILE = "rows.sqlite"
# Past either of these, the oldest sets are forgotten.
MAX_SETS = 1_000
MAX_BYTES = 256 << 20

DATABASE = Database(
    FILE,
    """
    CREATE TABLE secret (value TEXT NOT NULL);
    CREATE TABLE sets (
        job TEXT NOT NULL, number INTEGER NOT NULL, sites TEXT NOT NULL, checksum BLOB NOT NULL,
        fingerprints BLOB NOT NULL
    );
    """,
    sealed=("SELECT * FROM secret", "SELECT rowid, job, number, sites, checksum FROM sets NOT INDEXED"),
    remedy="restore it, or delete it to forget which rows earlier jobs used",
)


class StoredRows:
    """The `RowMemory` of one run of a job. A run that starts again names its sets as it did before."""

    def __init__(self, state: Path, job: str, sites: list[str], predates_rules: bool = False) -> None:
        self.predates_rules = predates_rules
        self._state = state
        self._job = job
        self._sites = json.dumps(sorted(sites))
        self._remembered = 0

    def secret(self) -> int:
        """It is made once, so a job that is resumed draws the same batches."""
        with self._database() as database:
            if (found := database.execute("SELECT value FROM secret").fetchone()) is None:
                found = (secrets.token_hex(16),)
                database.execute("INSERT INTO secret VALUES (?)", found)
        return int(found[0], 16)

    def earlier(self) -> list[RowSet]:
        """A run that starts again sees what it saw before, until it comes to rows that it has yet to sum."""
        with self._database() as database:
            next_set = _find(database, RowSet(self._job, self._remembered), "rowid")
            names = database.execute(
                "SELECT job, number FROM sets NOT INDEXED WHERE sites = ? AND job != ? AND rowid < ?",
                (self._sites, self._job, next_set[0] if next_set else 1 << 62),
            ).fetchall()
        return [RowSet(*name) for name in names]

    def rows(self, name: RowSet) -> Array:
        with DATABASE.transaction(self._state, check_seal=False) as database:
            checksum, data = _find(database, name, "checksum, fingerprints") or (None, None)
            if not isinstance(data, bytes) or hashlib.sha256(data).digest() != checksum:
                raise sqlite3.DatabaseError("a set's checksum is wrong")
        return np.frombuffer(data, "<u8")

    def remember(self, rows: Array) -> None:
        data = np.sort(rows).astype("<u8").tobytes()
        name = RowSet(self._job, self._remembered)
        checksum = hashlib.sha256(data).digest()
        self._remembered += 1
        with self._database() as database:
            while (known := _find(database, name, "checksum")) and known != (checksum,):
                # A site that lost its secret has made the job start again, on other rows. Both count.
                name = RowSet(name.job, name.number + 1)
            if not known:
                record = name.job, name.number, self._sites, checksum, data
                database.execute("INSERT INTO sets VALUES (?, ?, ?, ?, ?)", record)
            database.execute(
                """DELETE FROM sets WHERE job != ? AND rowid IN (
                    SELECT id FROM (
                        SELECT rowid AS id, count(*) OVER newer AS sets,
                            sum(length(fingerprints)) OVER newer AS bytes
                        FROM sets WINDOW newer AS (ORDER BY rowid DESC)
                    ) WHERE sets > ? OR bytes > ?
                )""",
                (self._job, MAX_SETS, MAX_BYTES),
            )

    def _database(self) -> AbstractContextManager[sqlite3.Connection]:
        """A site that cannot keep this record runs no job."""
        return DATABASE.transaction(self._state)


def _find(database: sqlite3.Connection, name: RowSet, columns: str) -> tuple[Any, ...] | None:
    query = f"SELECT {columns} FROM sets NOT INDEXED WHERE job = ? AND number = ?"
    found: tuple[Any, ...] | None = database.execute(query, (name.job, name.number)).fetchone()
    return found
