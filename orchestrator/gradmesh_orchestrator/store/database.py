"""Opening the database: its settings, its migration, and the checks that find damage."""

import sqlite3
from pathlib import Path

from gradmesh_core.errors import InputError
from gradmesh_orchestrator.store.pages import PAGE
from gradmesh_orchestrator.store.rows import SCHEMA, VERSION, DamageError, checksum, job_in

LAST_VERSION = 255  # a higher number is a spoiled header, and no release of ours
# Any other error of our fixed statements, such as "no such column", comes from what the file holds.
FAULTS_OF_THE_MACHINE = (
    sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PERM, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_TOOBIG,
)  # fmt: skip
ERRORS = (sqlite3.Error, UnicodeDecodeError)  # SQLite's own message may quote a spoiled schema
# Versions 1 and 2 had no checksums, and differ only in fields of a record that have defaults.
MIGRATION = (
    "ALTER TABLE jobs RENAME TO old_jobs",
    "ALTER TABLE results RENAME TO old_results",
    *SCHEMA,
    """INSERT INTO jobs SELECT id, state, record,
       checksum('jobs', CAST(id AS BLOB), CAST(state AS BLOB), CAST(record AS BLOB))
       FROM old_jobs ORDER BY rowid""",
    """INSERT INTO results SELECT id, number, pieces, piece,
       checksum('results', CAST(id AS BLOB), number, pieces, piece)
       FROM old_results JOIN (SELECT id, COUNT(*) AS pieces FROM old_results GROUP BY id) USING (id)""",
    "DROP TABLE old_jobs",
    "DROP TABLE old_results",
)


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code not in FAULTS_OF_THE_MACHINE and not isinstance(error, sqlite3.ProgrammingError)


def connect(path: Path, *, read_only: bool = False) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.absolute().as_uri()}?mode={'ro' if read_only else 'rw'}", uri=True)
    db.text_factory = bytes
    return db


def open_checked(path: Path) -> sqlite3.Connection:
    """The database in today's format, with its structure and every job's record found sound."""
    db = connect(path)
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if VERSION < version <= LAST_VERSION:
            raise InputError(f"{path} has format version {version}; upgrade gradmesh to use it")
        _configure(db)
        _check_structure(db)
        _bring_up_to_date(db, version)
        _check_contents(db)
    except BaseException:
        db.close()
        raise
    return db


def _configure(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA page_size = {PAGE}")
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA cell_size_check = ON")
    # SQLite drops a damaged log in silence, so each change is copied into the file at once.
    db.execute("PRAGMA wal_autocheckpoint = 1")
    # Salvage reads every page, and must not find a job as it once was.
    db.execute("PRAGMA secure_delete = ON")


def _check_structure(db: sqlite3.Connection) -> None:
    (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != b"ok":
        raise DamageError(verdict.decode(errors="replace").splitlines()[-1])


def _bring_up_to_date(db: sqlite3.Connection, version: int) -> None:
    """In one transaction, so that a crash leaves the old format whole."""
    db.create_function("checksum", -1, checksum)
    with db:
        db.execute("BEGIN IMMEDIATE")  # which also fails if a spoiled header forbids writing
        if version == VERSION:
            return
        if version and (b"usage",) in db.execute("SELECT name FROM sqlite_master").fetchall():
            raise DamageError("its version is not that of its tables")
        for statement in MIGRATION if version else SCHEMA:
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {VERSION}")


def _check_contents(db: sqlite3.Connection) -> None:
    schema = db.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
    if set(schema) != {(statement.encode(),) for statement in SCHEMA}:
        raise DamageError("its tables are not an orchestrator's")
    for row in db.execute("SELECT * FROM jobs"):
        job_in(row)
