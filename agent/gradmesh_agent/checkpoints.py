"""A site's checkpoints of one job: whole or absent, checked when read, and never pickled.

A file is the magic bytes, a format version, a packed record, and the SHA-256 of all that.
"""

import hashlib
import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.files import atomic, private_folder
from gradmesh_core.jobs.context import Checkpoint
from gradmesh_core.protocol.records import State, as_record
from gradmesh_proto import codec
from gradmesh_proto.service import JOB_ID

log = logging.getLogger("gradmesh.agent")
MAGIC = b"gradmesh checkpoint\n"
VERSION = 2
CHANGED = "its data or its rules have changed since the job began; restore them, or submit anew"
KEPT = 3  # one that a neighbour has yet to write, one that is damaged, and one to go back to


def stored_jobs(state: Path) -> list[str]:
    return [path.name for path in state.glob("jobs/*") if JOB_ID.fullmatch(path.name)]


def mark_signed(state: Path, job: str) -> None:
    """So that the job cannot pass for one from before signatures, even if the register is lost."""
    try:
        (state / "jobs" / job / "signed").touch(0o600)
    except OSError as error:
        raise NetworkError(f"cannot write in {state / 'jobs' / job}: {error.strerror}; make room") from error


def began_unsigned(state: Path, job: str) -> bool:
    folder = state / "jobs" / job
    return (folder / "start").exists() and not (folder / "signed").exists()


def forget(state: Path, job: str) -> None:
    shutil.rmtree(state / "jobs" / job, ignore_errors=True)


@contextmanager
def _as_site_fault() -> Iterator[None]:
    """A full disk is a fault of the site, not of the job, which can be resumed."""
    try:
        yield
    except InputError as error:
        raise NetworkError(f"no checkpoint can be kept: {error}; make room") from error


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise NetworkError(f"cannot remove {path}: {error.strerror}; remove it by hand") from error


class CheckpointTimer:
    """When the next checkpoint is due. The root's timer decides for all sites, and changes no number."""

    def __init__(self, every: float, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        """`seconds` of training came before now."""
        self._every = every
        self._clock = clock
        self._began = clock() - seconds
        self._due = clock() + every

    def seconds(self) -> float:
        return self._clock() - self._began

    def is_due(self) -> bool:
        return self._clock() >= self._due

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Saving takes 5% of the time at most, unless the job asks for it at every check."""
        began = self._clock()
        yield
        now = self._clock()
        self._due = now + (self._every and max(self._every, 20 * (now - began)))


class Checkpoints:
    def __init__(
        self, state: Path, job: str, fingerprint: str, vouch: Callable[[bool], None] = lambda known: None
    ) -> None:
        """`fingerprint` is of the job and the site's data. It never leaves the site.

        `vouch` is told whether the site's own files know this data as the job's, and may refuse the data.
        """
        self.folder = state / "jobs" / job
        self.fingerprint = fingerprint
        with _as_site_fault():
            private_folder(self.folder.parent)
            private_folder(self.folder)
        for draft in self.folder.glob(".*.tmp"):
            _remove(draft)
        # Written before the first round, so that changed data is caught even with no checkpoint yet.
        has_start = self._read(first := self.folder / "start") is not None
        vouch(has_start or bool(self.sound()))  # if it is only damaged, the checkpoints still know the data
        if not has_start:
            self._write(first, {})

    def sound(self) -> list[int]:
        """The iterations that this site can go back to."""
        return [k for k in self._iterations() if self._read(self._path(k)) is not None]

    def go_back_to(self, iteration: int | None) -> tuple[Checkpoint | State | None, float]:
        """That checkpoint's state and seconds of training. Later ones belong to an abandoned run."""
        for k in self._iterations():
            if iteration is None or k > iteration:
                _remove(self._path(k))
        if iteration is None:
            return None, 0.0
        record = self._read(self._path(iteration))
        if record is None:
            raise NetworkError(f"its checkpoint of iteration {iteration:,} is gone")
        try:
            state = record["state"]
            # Version 1 kept a State, which the job converts once it has its plan.
            return state if isinstance(state, State) else as_record(state, Checkpoint), record["seconds"]
        except (KeyError, ValueError) as error:
            cause = f"{self._path(iteration)} is no checkpoint that this gradmesh can use"
            raise NetworkError(f"{cause}; delete it, and the job goes on from the one before") from error

    def save(self, iteration: int, state: Checkpoint, seconds: float) -> None:
        self._write(self._path(iteration), {"state": state, "seconds": seconds})
        for k in self._iterations()[:-KEPT]:
            _remove(self._path(k))

    def _path(self, iteration: int) -> Path:
        return self.folder / f"{iteration}.checkpoint"

    def _iterations(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob("*.checkpoint") if path.stem.isdecimal())

    def _write(self, path: Path, record: dict[str, Any]) -> None:
        try:
            parts = codec.parts(record | {"fingerprint": self.fingerprint})
        except TypeError as error:
            raise InputError(f"a method's state may hold only arrays and JSON values: {error}") from error
        digest = hashlib.sha256()
        with _as_site_fault(), atomic(path, private=True) as file:
            for part in (MAGIC, bytes([VERSION]), *parts):
                digest.update(part)
                file.write(part)
            file.write(digest.digest())

    def _read(self, path: Path) -> dict[str, Any] | None:
        """The record, or None if the file is missing or damaged."""
        try:
            data = memoryview(path.read_bytes())
        except OSError:
            return None
        if data[: len(MAGIC)] != MAGIC or hashlib.sha256(data[:-32]).digest() != data[-32:]:
            log.warning("%s is damaged, and will not be used", path)
            return None
        if data[len(MAGIC)] > VERSION:
            raise NetworkError(f"{path} is from a newer gradmesh; upgrade this site")
        record: dict[str, Any] = codec.unpack(data[len(MAGIC) + 1 : -32])
        if record["fingerprint"] != self.fingerprint:
            raise InputError(CHANGED)
        return record
