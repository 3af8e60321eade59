"""A note beside each job that an agent has in hand, so that a job which ends its process is not run for ever.

The note is removed when the job lets go. One that the next process finds tells how the last one ended.
"""

import contextlib
import json
import re
import signal
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.files import private_folder

FILE = "attempt.json"
VERSION = 1
KILLED = -9  # the exit code after SIGKILL, with which the kernel ends a process for lack of memory
ENOUGH_SIGNS = 2  # that a job ran out of memory. One alone may be an administrator, or another program


@dataclass
class Attempt:
    in_hand: bool = False  # of a process that is running, or whose end has yet to be reviewed
    began: float = 0.0  # Unix time
    has_plug_in: bool = False
    oom_kills: int = 0  # on this machine, when the job was taken up
    signs: int = 0  # of a lack of memory: each SIGKILL, and each rise in `oom_kills` that went with a death
    exit_code: int | None = None  # of the last process, if a supervisor saw it die
    version: int = VERSION


def take_up(state: Path, job: str, has_plug_in: bool) -> None:
    """Before any of a job's work. It raises if the job has already cost this site a process."""
    path = state / "jobs" / job / FILE
    attempt = _read(path)
    if attempt.in_hand:
        return
    if attempt.signs >= ENOUGH_SIGNS:
        raise MemoryError("the agent was killed in this job")
    if attempt.exit_code not in (None, KILLED):
        raise InputError(
            f"its agent {describe_exit(attempt.exit_code)} in this job; see the site's log, and check any "
            "plug-in and the site's memory"
        )
    try:
        private_folder(path.parent.parent)
        private_folder(path.parent)
        _write(path, Attempt(True, time.time(), has_plug_in, _oom_kills(), attempt.signs))
    except (OSError, InputError) as error:
        raise NetworkError(f"cannot write {path}: {getattr(error, 'strerror', error)}; make room") from error


def let_go(state: Path, job: str) -> None:
    """The job starts afresh if it is resumed, as its site may have been mended."""
    with contextlib.suppress(OSError):
        (state / "jobs" / job / FILE).unlink()


def was_cut_short(state: Path, job: str) -> bool:
    """Whether an earlier process had this job in hand when it died."""
    path = state / "jobs" / job / FILE
    return path.exists() and not _read(path).in_hand


def jobs_in_hand(state: Path) -> list[str]:
    return [path.parent.name for path, _ in _in_hand(state)]


def record_exit(state: Path, exit_code: int) -> None:
    """For a supervisor, whose agent has died. The code is negative for a signal.

    Of several jobs, the newest is blamed; for a crash, one with a plug-in first. The others just resume.
    """
    in_hand = _in_hand(state)
    if exit_code != KILLED:
        in_hand.sort(key=lambda found: found[1].has_plug_in)
    for path, attempt in in_hand[-1:]:
        attempt.exit_code = exit_code
        with contextlib.suppress(OSError):
            _write(path, attempt)


def review(state: Path) -> None:
    """At an agent's start. The kernel's count shows a lack of memory even if the supervisor died too."""
    in_hand = _in_hand(state)
    for path, attempt in in_hand:
        if attempt is in_hand[-1][1]:
            attempt.signs += (attempt.exit_code == KILLED) + (_oom_kills() > attempt.oom_kills)
        attempt.in_hand = False
        with contextlib.suppress(OSError):
            _write(path, attempt)


def describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with {exit_code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-exit_code, f'signal {-exit_code}')}"


def _in_hand(state: Path) -> list[tuple[Path, Attempt]]:
    """Oldest first."""
    attempts = ((path, _read(path)) for path in state.glob(f"jobs/*/{FILE}"))
    return sorted((found for found in attempts if found[1].in_hand), key=lambda found: found[1].began)


def _read(path: Path) -> Attempt:
    """A note that is missing or damaged costs only one more try of its job, so neither is an error."""
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        attempt = Attempt(**json.loads(path.read_bytes()))
        numbers = attempt.began, attempt.has_plug_in, attempt.oom_kills, attempt.signs, attempt.exit_code or 0
        if attempt.version == VERSION and all(isinstance(number, int | float) for number in numbers):
            return attempt
    return Attempt()


def _write(path: Path, attempt: Attempt) -> None:
    """It has to outlast a process and not a loss of power, so no job waits for the disk."""
    path.touch(0o600)
    path.write_text(json.dumps(asdict(attempt)), encoding="ascii")


def _oom_kills() -> int:
    """How many processes Linux has ended for lack of memory since it started; 0 on other systems."""
    with contextlib.suppress(OSError):
        if found := re.search(rb"^oom_kill (\d+)", Path("/proc/vmstat").read_bytes(), re.MULTILINE):
            return int(found[1])
    return 0
