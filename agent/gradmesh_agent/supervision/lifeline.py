"""A child's end of the pipe to its supervisor. The child reports on it, and does not outlive its reader."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Coroutine, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradmesh_core.errors import GradmeshError

if TYPE_CHECKING:
    from asyncio import Event

ROLE = "_GRADMESH_CHILD"  # in a child's environment: FIRST, or REPLACEMENT
FIRST = "first"
REPLACEMENT = "replacement"
BEAT = 0.5  # seconds between signs of life

# What a child can say, one to a line.
ALIVE = "alive"  # its event loop turns
STUCK = "stuck"  # a job that has ended still holds the agent
PAUSED = "paused"  # it has stopped itself, as its parent is stopped
LEAVING = "leaving"  # it ends by its own choice, with the exit code that follows

PR_SET_PDEATHSIG = 1


class Lifeline:
    def __init__(self) -> None:
        """The pipe comes as standard output, so whatever a plug-in prints is sent to standard error."""
        self._pipe = os.dup(1)
        os.dup2(2, 1)
        if sys.platform == "linux":
            import ctypes

            # The kernel does it, and so it works even while a plug-in holds the GIL.
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            self.say("")  # the parent may have gone already
        else:
            threading.Thread(target=self._test_the_pipe, daemon=True).start()

    def say(self, word: str) -> None:
        try:
            os.write(self._pipe, f"{word}\n".encode())
        except OSError:  # the parent has gone
            os._exit(1)

    @contextlib.contextmanager
    def announcing_errors(self) -> Iterator[None]:
        """An error of ours ends the parent too. Any exit that is not announced is a crash, even with 0."""
        try:
            yield
        except GradmeshError as error:
            self.say(f"{LEAVING} {error.exit_code}")
            raise

    async def attend(self, service: Coroutine[Any, Any, None], started: "Event") -> None:
        """Run the service, and once it has started, show that its event loop turns."""
        import asyncio  # here, as the parent needs none

        async def beat() -> None:
            await started.wait()
            while True:
                self._beat()
                await asyncio.sleep(BEAT)

        beating = asyncio.create_task(beat())
        try:
            with self.announcing_errors():
                await service
        except asyncio.CancelledError:
            self.say(f"{LEAVING} 0")
            raise
        finally:
            beating.cancel()

    def _beat(self) -> None:
        """SIGSTOP and Ctrl-Z reach only the parent, so we follow it into a stop."""
        if sys.platform == "linux" and _is_stopped(os.getppid()):
            self.say(PAUSED)
            os.killpg(0, signal.SIGSTOP)
        self.say(ALIVE)

    def _test_the_pipe(self) -> None:
        while True:
            self.say("")
            time.sleep(BEAT)


def _is_stopped(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T")
    return False
