"""The database's tables. Each row ends in a checksum of its table's name and all its other columns."""

import hashlib
import sqlite3
from typing import Any

from google.protobuf.message import DecodeError

from gradmesh_orchestrator.store.job import Job

VERSION = 3
TABLES = {
    "jobs": "id TEXT PRIMARY KEY, state TEXT, record TEXT, checksum BLOB",
    "results": "id TEXT, number INTEGER, pieces INTEGER, piece BLOB, checksum BLOB, PRIMARY KEY (id, number)",
    "usage": "id TEXT PRIMARY KEY, usage BLOB, checksum BLOB",
}
SCHEMA = [f"CREATE TABLE {name} ({columns})" for name, columns in TABLES.items()]
Row = tuple[Any, ...]


class DamageError(sqlite3.DatabaseError):
    """Damage that SQLite itself does not notice."""


def checksum(table: str, *values: object) -> bytes:
    """Text and bytes hash alike, as text is read back as bytes: a spoiled one may not decode."""
    digest = hashlib.sha256()
    for value in (table, *values):
        data = value if isinstance(value, bytes) else str(value).encode()
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.digest()


def is_sound(table: str, row: Row) -> bool:
    return bool(row) and row[-1] == checksum(table, *row[:-1])


def job_in(row: Row) -> Job:
    """The job in a row of `jobs`."""
    if not is_sound("jobs", row):
        raise DamageError("a job's record does not match its checksum")
    job_id, state, record, _ = row
    # A record that was spoiled before it had a checksum shows only here.
    try:
        job = Job.from_record(record)
        job.signature()
    except (ValueError, RecursionError, DecodeError) as error:
        raise DamageError("a job's record cannot be read") from error
    if (job.id.encode(), job.state.encode()) != (job_id, state):
        raise DamageError("a job's record is in another's row")
    return job


def put(db: sqlite3.Connection, table: str, *values: object) -> None:
    marks = ", ".join("?" * (len(values) + 1))
    db.execute(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", (*values, checksum(table, *values)))


def put_job(db: sqlite3.Connection, job: Job) -> None:
    """The row keeps its number, which is the job's place in the queue."""
    values = job.id, job.state, job.to_record()
    db.execute(
        "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4) "
        "ON CONFLICT (id) DO UPDATE SET state = ?2, record = ?3, checksum = ?4",
        (*values, checksum("jobs", *values)),
    )
