"""The site's register of jobs: which it has been asked to run, what it decided, and which have ended.

It is SQLite because the agent and `gradmesh approvals` both write to it. No job is ever removed, so that a
signature cannot be used again once its job has ended.
"""

import json
import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from gradmesh_agent.audit import audit
from gradmesh_agent.database import Database
from gradmesh_core.errors import InputError

FILE = "register.sqlite"
DATABASE = Database(
    FILE,
    "CREATE TABLE jobs (job TEXT NOT NULL, state TEXT NOT NULL, reason TEXT, request TEXT)",
    sealed=("SELECT * FROM jobs NOT INDEXED ORDER BY rowid",),
    remedy="restore it, or delete it to forget which jobs this site has approved, denied or ended",
)
# A job's states. One that is only `admitted` was taken by a site that asked for no approval.
ADMITTED = "admitted"
WAITING = "waiting"
APPROVED = "approved"
DENIED = "denied"
ENDED = "ended"


class Request(NamedTuple):
    """One signed job at one list of sites. An approval holds for exactly this."""

    operator: str
    terms: str  # the JSON that the operator signed
    sites: list[str]
    columns: list[str]  # the only ones that the site showed to jobs when it was asked; empty for all


class Entry(NamedTuple):
    state: str
    reason: str  # for a denial
    request: Request | None  # None once the job has ended


class Register:
    def __init__(self, state: Path) -> None:
        self.state = state
        self.path = state / FILE

    def entry(self, job: str) -> Entry | None:
        rows = self._read("SELECT state, reason, request FROM jobs NOT INDEXED WHERE job = ?", job)
        return next((Entry(state, reason, _request(text)) for state, reason, text in rows), None)

    def waiting(self) -> dict[str, Request]:
        """By job, oldest first."""
        rows = self._read("SELECT job, request FROM jobs NOT INDEXED WHERE state = ? ORDER BY rowid", WAITING)
        return {job: Request(**json.loads(text)) for job, text in rows}

    def waiting_jobs(self) -> list[str]:
        return [job for (job,) in self._read("SELECT job FROM jobs NOT INDEXED WHERE state = ?", WAITING)]

    def put(self, job: str, state: str, request: Request | None) -> None:
        text = request and json.dumps(request._asdict())
        with self._transaction() as database:
            database.execute("DELETE FROM jobs NOT INDEXED WHERE job = ?", [job])
            database.execute("INSERT INTO jobs VALUES (?, ?, '', ?)", (job, state, text))

    def decide(self, job: str, state: str, reason: str, by: str) -> None:
        """Approve or deny a waiting job. The decision counts only if it reaches the audit log."""
        with self._transaction() as database:
            changed = database.execute(
                "UPDATE jobs NOT INDEXED SET state = ?, reason = ? WHERE job = ? AND state = ?",
                (state, reason, job, WAITING),
            )
            if not changed.rowcount:
                raise InputError(
                    f"job {job!r:.60} is not waiting here; `gradmesh approvals` lists those that are"
                )
            audit(self.state, state, job=job, by=by, reason=reason)

    def _read(self, query: str, value: str) -> list[tuple[str, ...]]:
        if not self.path.exists():
            return []
        with self._transaction() as database:
            return database.execute(query, [value]).fetchall()

    def _transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return DATABASE.transaction(self.state)


def _request(text: str | None) -> Request | None:
    return Request(**json.loads(text)) if text else None
