"""A site's record of which rows each job summed over, as fingerprints, and its secret for drawing rows."""

import hashlib
import json
import secrets
import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from gradmesh_agent.database import transaction
from gradmesh_core.arrays import Array
from gradmesh_core.disclosure.differencing import RowSet

FILE = "rows.sqlite"
VERSION = 1
# Past either of these, the oldest sets are forgotten.
MAX_SETS = 1_000
MAX_BYTES = 256 << 20

SCHEMA = f"""
    BEGIN;
    CREATE TABLE secret (value TEXT NOT NULL);
    CREATE TABLE sets (
        job TEXT NOT NULL, number INTEGER NOT NULL, sites TEXT NOT NULL, checksum BLOB NOT NULL,
        fingerprints BLOB NOT NULL, UNIQUE (job, number)
    );
    PRAGMA user_version = {VERSION};
    COMMIT;
"""


class StoredRows:
    """The `RowMemory` of one run of a job. A run that starts again names its sets as it did before."""

    def __init__(self, state: Path, job: str, sites: list[str], predates_rules: bool = False) -> None:
        self.predates_rules = predates_rules
        self._path = state / FILE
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
        with self._database() as database:
            names = database.execute(
                "SELECT job, number FROM sets WHERE sites = ? "
                "AND rowid < coalesce((SELECT min(rowid) FROM sets WHERE job = ?), 1 << 62)",
                (self._sites, self._job),
            ).fetchall()
        return [RowSet(*name) for name in names]

    def rows(self, name: RowSet) -> Array:
        with self._database() as database:
            checksum, data = database.execute(
                "SELECT checksum, fingerprints FROM sets WHERE job = ? AND number = ?",
                (name.job, name.number),
            ).fetchone()
            if hashlib.sha256(data).digest() != checksum:
                raise sqlite3.DatabaseError("a record is damaged")
        return np.frombuffer(data, "<u8")

    def remember(self, rows: Array) -> None:
        data = np.sort(rows).astype("<u8").tobytes()
        record = self._job, self._remembered, self._sites, hashlib.sha256(data).digest(), data
        self._remembered += 1
        with self._database() as database:
            database.execute("INSERT OR IGNORE INTO sets VALUES (?, ?, ?, ?, ?)", record)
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
        remedy = "; make room or restore it, or delete it to forget which rows earlier jobs used"
        return transaction(self._path, SCHEMA, VERSION, remedy)
