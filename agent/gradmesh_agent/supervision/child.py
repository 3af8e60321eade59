"""The supervisor's handle on one child process, and on what that has said over its lifeline."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

from gradmesh_agent.supervision.lifeline import ALIVE, LEAVING, PAUSED, ROLE, STUCK


class Child:
    def __init__(self, arguments: list[str], role: str) -> None:
        """`arguments` are Python's."""
        self.process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            close_fds=False,  # an option may name one of ours, as in --token-file <(...)
            env=os.environ | {ROLE: role},
            start_new_session=True,  # so that whatever a plug-in starts can be ended with it
        )
        self.has_served = False
        self.silent_ticks = 0  # which the supervisor counts, and each sign of life resets
        self.is_stuck = False
        self.is_paused = False
        self.chosen_exit: int | None = None
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def resume(self) -> None:
        if sys.platform != "win32":
            self._signal_all(signal.SIGCONT)

    def kill(self) -> None:
        if sys.platform == "win32":
            self.process.kill()
        else:
            self._signal_all(signal.SIGKILL)

    def clear_away(self) -> None:
        """End it and all that it started, and read its last words."""
        self.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # as in a read of a disk that never answers
            self.process.wait(2)
        self._listener.join(1)

    def _signal_all(self, number: int) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS gives the second
                os.killpg(self.process.pid, number)

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as lines:
            for line in lines:
                word, _, value = line.decode(errors="replace").strip().partition(" ")
                if word == ALIVE:
                    self.has_served = True
                    self.silent_ticks = 0
                    self.is_paused = False
                elif word == PAUSED:
                    self.is_paused = True
                elif word == STUCK:
                    self.is_stuck = True
                elif word == LEAVING:
                    self.chosen_exit = int(value)
