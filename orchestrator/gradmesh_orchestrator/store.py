"""Jobs and their results, in SQLite. Nothing here is a row, a gradient or an iterate."""

import base64
import json
import os
import sqlite3
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from gradmesh_core.errors import InputError
from gradmesh_proto.v1.control_pb2 import Signed

VERSION = 2  # a record of version 1 reads as a job with no signature
QUEUED = "queued"
RUNNING = "running"
SCHEMA = """
CREATE TABLE jobs (id TEXT PRIMARY KEY, state TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE results (id TEXT, number INTEGER, piece BLOB NOT NULL, PRIMARY KEY (id, number));
"""


@dataclass
class Job:
    id: str
    operator: str
    spec: dict[str, Any]
    agents: int
    sites: list[str]  # in the order of their places; fixed once a site is asked, or the job starts
    submitted: float
    state: str = QUEUED
    epoch: int = 0
    closed: list[int] = field(default_factory=list)  # the places that took no connections at the first start
    topology: str = ""
    lam: float = 0.0
    message: str = ""  # why it failed, and how to resume it
    error: str = ""  # why it failed, alone; older records have only `message`
    error_parts: str = ""  # of `error`, packed
    exit_code: int = 0
    resumable: bool = False
    has_result: bool = False
    measures: dict[str, float] = field(default_factory=dict)  # of the latest check
    events: list[tuple[float, str, str]] = field(default_factory=list)  # time, kind and text
    signed: str = ""  # the operator's Signed message, in base64

    @property
    def ended(self) -> bool:
        return self.state not in (QUEUED, RUNNING)

    def signature(self) -> Signed:
        return Signed.FromString(base64.b64decode(self.signed))


class Store:
    def __init__(self, folder: Path) -> None:
        path = folder / "orchestrator.sqlite"
        try:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
            self._db = sqlite3.connect(path)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise InputError(f"{path} has format version {version}; upgrade gradmesh to use it")
            self._db.execute("PRAGMA journal_mode = WAL")
            if version < VERSION:
                schema = SCHEMA if version == 0 else ""
                self._db.executescript(f"BEGIN; {schema} PRAGMA user_version = {VERSION}; COMMIT;")
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot open {path}: {error}") from error

    def close(self) -> None:
        self._db.close()

    def save(self, job: Job, result: list[bytes] | None = None) -> None:
        """The job and the pieces of its result, both or neither."""
        with self._db:
            self._db.execute(
                "INSERT INTO jobs VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET state = ?2, record = ?3",
                (job.id, job.state, json.dumps(asdict(job))),
            )
            pieces = ((job.id, number, piece) for number, piece in enumerate(result or []))
            self._db.executemany("INSERT INTO results VALUES (?, ?, ?)", pieces)

    def job(self, job_id: str) -> Job | None:
        return next(iter(self._jobs("WHERE id = ?", job_id)), None)

    def unfinished(self) -> list[Job]:
        return self._jobs("WHERE state IN (?, ?) ORDER BY rowid", QUEUED, RUNNING)

    def newest(self, count: int) -> list[Job]:
        return self._jobs("ORDER BY rowid DESC LIMIT ?", count)

    def counts(self) -> dict[str, int]:
        """How many jobs are in each state."""
        return dict(self._db.execute("SELECT state, COUNT(*) FROM jobs GROUP BY state"))

    def result(self, job_id: str) -> list[bytes]:
        """The pieces of a packed Result."""
        rows = self._db.execute("SELECT piece FROM results WHERE id = ? ORDER BY number", (job_id,))
        return [piece for (piece,) in rows]

    def _jobs(self, clause: str, *values: object) -> list[Job]:
        rows = self._db.execute(f"SELECT record FROM jobs {clause}", values)
        # A diverged job's measures hold NaN or Infinity, which only Python's own JSON reads and writes.
        return [msgspec.convert(json.loads(record), Job) for (record,) in rows]
