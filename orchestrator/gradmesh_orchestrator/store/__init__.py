"""Jobs and their results, in SQLite. Nothing here is a row of data, a gradient or an iterate.

All that is read is checked first. Damage costs only the jobs that it touched.
"""

import logging
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from gradmesh_core.errors import InputError
from gradmesh_core.wording import listed
from gradmesh_orchestrator.store import database
from gradmesh_orchestrator.store.job import PAUSED, QUEUED, RUNNING, UNFINISHED, Job
from gradmesh_orchestrator.store.rows import VERSION, Row, is_sound, job_in, put, put_job
from gradmesh_orchestrator.store.salvage import salvage

__all__ = ["PAUSED", "QUEUED", "RUNNING", "VERSION", "Job", "Store"]
log = logging.getLogger("gradmesh.orchestrator")
USAGES = 200  # jobs whose usage is kept
T = TypeVar("T")


class Store:
    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        """`read_only` is for a process beside the orchestrator, which alone migrates and repairs the file."""
        self._path = folder / "orchestrator.sqlite"
        self._read_only = read_only
        try:
            self._db = database.connect(self._path, read_only=True) if read_only else self._open()
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot open {self._path}: {error}") from error

    def close(self) -> None:
        self._db.close()

    def save(self, job: Job, result: list[bytes] | None = None) -> None:
        """The job and the pieces of its result, both or neither."""
        pieces = result or []

        def write() -> None:
            put_job(self._db, job)
            for number, piece in enumerate(pieces):
                put(self._db, "results", job.id, number, len(pieces), piece)

        self._transact(write)

    def job(self, job_id: str) -> Job | None:
        return next(iter(self._jobs("WHERE id = ?", job_id)), None)

    def unfinished(self) -> list[Job]:
        return self._jobs("WHERE state IN (?, ?, ?) ORDER BY rowid", *UNFINISHED)

    def newest(self, count: int) -> list[Job]:
        return self._jobs("ORDER BY rowid DESC LIMIT ?", count)

    def counts(self) -> dict[str, int]:
        """How many jobs are in each state."""
        rows = self._select("SELECT CAST(state AS TEXT), COUNT(*) FROM jobs WHERE state NOT NULL GROUP BY 1")
        return {state.decode(errors="replace"): count for state, count in rows}

    def result(self, job_id: str) -> list[bytes]:
        """The pieces of a packed Result."""
        rows = self._select("SELECT * FROM results WHERE id = ? ORDER BY number", job_id)
        places = [(job_id.encode(), number, len(rows)) for number in range(len(rows))]
        if rows and [row[:3] for row in rows] == places and all(is_sound("results", row) for row in rows):
            return [row[3] for row in rows]
        raise InputError(
            f"the result of job {job_id} was damaged on the orchestrator's disk; submit the job anew"
        )

    def save_usage(self, job_id: str, usage: bytes) -> None:
        """Keep a job's totals and curve for the dashboard. Those of the oldest ended jobs make room."""

        def write() -> None:
            put(self._db, "usage", job_id, usage)
            self._db.execute(
                "DELETE FROM usage WHERE rowid IN (SELECT rowid FROM usage ORDER BY 1 DESC "
                "LIMIT -1 OFFSET ?) AND (SELECT state FROM jobs WHERE jobs.id = usage.id) NOT IN (?, ?, ?)",
                (USAGES, *UNFINISHED),
            )

        self._transact(write)

    def usage(self, job_id: str) -> bytes | None:
        """None if the job has none, or a damaged one."""
        rows = self._select("SELECT * FROM usage WHERE id = ?", job_id)
        return next((row[1] for row in rows if is_sound("usage", (job_id, *row[1:]))), None)

    def _jobs(self, clause: str, *values: object) -> list[Job]:
        query = f"SELECT * FROM jobs {clause}"
        return self._transact(lambda: list(map(job_in, self._db.execute(query, values).fetchall())))

    def _select(self, query: str, *values: object) -> list[Row]:
        return self._transact(lambda: self._db.execute(query, values).fetchall())

    def _transact(self, work: Callable[[], T]) -> T:
        """If the work meets damage, the file is repaired and the work is done again."""
        try:
            with self._db:
                return work()
        except database.ERRORS as error:
            if self._read_only or not database.is_damage(error):
                raise
            self._db.close()
            try:
                self._db = self._repair(error)
            except (OSError, InputError) as failure:
                raise sqlite3.OperationalError(f"it is damaged, and its repair failed: {failure}") from error
        with self._db:
            return work()

    def _open(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.touch(0o600)
        try:
            return database.open_checked(self._path)
        except database.ERRORS as error:
            if not database.is_damage(error):
                raise
            return self._repair(error)

    def _repair(self, error: Exception) -> sqlite3.Connection:
        aside, lost = salvage(self._path)
        loss = f"lost the records of {listed(lost, 10)}" if lost else "copied all that could be read"
        log.warning(
            "%s was damaged (%.200r): %s, and kept it as %s", self._path, str(error), loss, aside.name
        )
        return database.open_checked(self._path)
