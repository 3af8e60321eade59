"""Puts a sound database in the place of a damaged one, with every row that survived."""

import os
import shutil
import sqlite3
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from gradmesh_core.files import atomic
from gradmesh_orchestrator.store import database
from gradmesh_orchestrator.store.job import Job
from gradmesh_orchestrator.store.pages import table_rows
from gradmesh_orchestrator.store.rows import (
    TABLES,
    DamageError,
    Row,
    checksum,
    is_sound,
    job_in,
    put,
    put_job,
)
from gradmesh_proto.service import JOB_ID

Rowid = int


def salvage(path: Path) -> tuple[Path, list[str]]:
    """Returns where the damaged file is kept, and the jobs whose records are known to be lost."""
    listed = _listed_jobs(path)
    aside = _keep_aside(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.touch(0o600)
        with closing(database.open_checked(draft)) as db, db:
            found = _copy_rows(aside, db)
            lost = _write_jobs(db, found, listed)
        for suffix in ("-wal", "-shm"):  # the old file's log would be applied to the new one
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        _copy(draft, path)
    return aside, lost


def _listed_jobs(path: Path) -> dict[Rowid, str]:
    """The ids in the index of `jobs`, which has pages of its own, and so outlives a lost record."""
    listed = {}
    with suppress(*database.ERRORS), closing(database.connect(path)) as db:
        for rowid, job_id in db.execute("SELECT rowid, id FROM jobs ORDER BY id"):
            if isinstance(rowid, int) and (name := _job_id(job_id)):
                listed[rowid] = name
    return listed


def _job_id(value: object) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else ""
    return text if JOB_ID.fullmatch(text) else ""


def _keep_aside(path: Path) -> Path:
    aside = path.with_name(f"damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.sqlite")
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            _copy(Path(f"{path}{suffix}"), Path(f"{aside}{suffix}"))
    return aside


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as reader, atomic(target, private=True) as writer:
        shutil.copyfileobj(reader, writer)


def _copy_rows(damaged: Path, db: sqlite3.Connection) -> dict[Rowid, Job]:
    """Copies the results and usage that are sound, and returns such jobs."""
    jobs: dict[Rowid, Job] = {}
    for table, rowid, row in _sound_rows(damaged):
        if table != "jobs":
            put(db, table, _job_id(row[0]), *row[1:-1])
            continue
        with suppress(DamageError):
            jobs[rowid] = job_in(row)
    return jobs


def _sound_rows(damaged: Path) -> Iterator[tuple[str, Rowid, Row]]:
    """A page does not say which table it is of, but a row's checksum does."""
    any_sound = False
    with damaged.open("rb") as file:
        for rowid, row in table_rows(file):
            if table := next((name for name in TABLES if is_sound(name, row)), None):
                any_sound = True
                yield table, rowid, row
        if not any_sound:
            yield from _rows_without_checksums(table_rows(file))


def _rows_without_checksums(rows: Iterator[tuple[Rowid, Row]]) -> Iterator[tuple[str, Rowid, Row]]:
    """Of versions 1 and 2, in today's form. A result that lacks a piece is refused when it is unpacked."""
    results: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)
    for rowid, row in rows:
        match row:
            case (bytes(), bytes(), bytes()):
                yield "jobs", rowid, (*row, checksum("jobs", *row))
            case (bytes(job_id), int(number), bytes(piece)):
                results[job_id][number] = piece
    for job_id, pieces in results.items():
        for number, piece in pieces.items():
            yield "results", 0, (job_id, number, len(pieces), piece, b"")


def _write_jobs(db: sqlite3.Connection, found: dict[Rowid, Job], listed: dict[Rowid, str]) -> list[str]:
    """In their old order, with a stand-in for each lost one. Returns the ids of those."""
    known = {job.id for job in found.values()}
    lost = {rowid: name for rowid, name in listed.items() if rowid not in found and name not in known}
    jobs = found | {rowid: Job.damaged(name) for rowid, name in lost.items()}
    for _, job in sorted(jobs.items()):
        put_job(db, job)
    others = db.execute("SELECT id FROM results UNION SELECT id FROM usage EXCEPT SELECT id FROM jobs")
    orphans = [name for (job_id,) in others.fetchall() if (name := _job_id(job_id))]
    for name in orphans:
        put_job(db, Job.damaged(name))
    return [*lost.values(), *orphans]
