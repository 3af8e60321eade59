"""Files on any system: locks, and writes that leave the old file or the whole new one after a crash."""

import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gradmesh_core.errors import InputError

REPLACE_ATTEMPTS = 20  # on Windows, a twentieth of a second apart
OPEN_FILES = 10_240  # the most that macOS grants


@contextmanager
def atomic(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is on disk. `private`: for its owner alone."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, 0o600 if private else 0o666), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if draft.exists():
            draft.unlink()


def _replace(draft: Path, path: Path) -> None:
    if sys.platform == "win32":
        # Windows replaces no file that is open, and a virus scanner opens each new one for a moment.
        for _ in range(REPLACE_ATTEMPTS):
            with suppress(PermissionError):
                draft.replace(path)
                return
            time.sleep(0.05)
        raise InputError(f"cannot write {path}: it is read-only or open in another program; close it there")
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def private_folder(path: Path) -> Path:
    """Make a folder that only its owner can enter."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from error
    return path


@contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[bool]:
    """Whether this process now holds the lock file `path`. The hold ends with the process, at the latest."""
    from filelock import lock_descriptor

    with ExitStack() as stack:
        try:
            lock = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            stack.callback(os.close, lock)
            is_held = lock_descriptor(lock, blocking=wait)
        except OSError as error:
            raise InputError(f"cannot lock {path}: {error.strerror}") from error
        yield is_held


@contextmanager
def claimed_folder(path: Path) -> Iterator[Path]:
    """A private state folder that no other service is using."""
    with locked(private_folder(path) / "lock", wait=False) as is_held:
        if not is_held:
            raise InputError(f"another service is using {path}; give each its own --state")
        yield path


def allow_many_open_files() -> None:
    """A process starts with 256 on macOS and 1,024 on Linux, and each link takes some."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
