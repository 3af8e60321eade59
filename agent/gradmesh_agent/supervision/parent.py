"""The process that `gradmesh agent` starts as. It loads no NumPy, gRPC or plug-in, so nothing holds it up."""

import contextlib
import logging
import os
import signal
import sys
import time
from pathlib import Path

from gradmesh_agent import crashes
from gradmesh_agent.supervision.child import Child
from gradmesh_agent.supervision.lifeline import FIRST, REPLACEMENT
from gradmesh_core.errors import InputError

log = logging.getLogger("gradmesh.agent")
# Time is counted in ticks, so that none passes while this process is itself stopped or starved.
TICK = 0.1  # seconds
SILENT_TICKS = 15  # with no sign of life, after which a lookout asks about the agent's job
LOOKOUT_TICKS = 600  # for which one lookout serves, as a job with one long step will have more
LEAVING_TICKS = 20  # in which a child must end, once it has been told to or has said that it will


class Supervisor:
    def __init__(self, arguments: list[str], identity: Path, orchestrator: str, state: Path) -> None:
        """With these `arguments`, Python runs the agent."""
        self._arguments = arguments
        self._state = state
        module = "gradmesh_agent.supervision.lookout"
        self._lookout_arguments = ["-P", "-m", module, str(identity), orchestrator, str(state)]
        self._lookout: Child | None = None
        self._lookout_ticks = 0
        self._stopping = False

    def run(self) -> int:
        """Keep an agent running until it ends by its own choice, or we are told to stop. The exit code."""
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, self._stop)
        role = FIRST
        while True:
            agent = Child(self._arguments, role)
            try:
                self._watch(agent)
            finally:
                self._dismiss_lookout()
                agent.clear_away()
            if self._stopping:
                return 0
            if agent.chosen_exit is not None:
                return agent.chosen_exit
            if agent.is_stuck:
                log.warning("a job that has ended still held the agent; starting the agent again")
            else:
                self._note_crash(agent)
            role = REPLACEMENT

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _watch(self, agent: Child) -> None:
        while not (agent.has_ended() or self._stopping or agent.chosen_exit is not None):
            time.sleep(TICK)
            agent.silent_ticks += 1
            if agent.is_paused:
                agent.resume()
            self._look_out(agent)
            if agent.is_stuck:
                agent.kill()
            _reap_orphans([agent, self._lookout])
        if self._stopping:
            agent.process.terminate()
        for _ in range(LEAVING_TICKS * 5):
            if agent.has_ended():
                break
            time.sleep(TICK / 5)

    def _look_out(self, agent: Child) -> None:
        is_silent = agent.has_served and agent.silent_ticks > SILENT_TICKS
        if self._lookout is None:
            if is_silent and crashes.jobs_in_hand(self._state):
                self._lookout = Child(self._lookout_arguments, FIRST)
                self._lookout_ticks = 0
            return
        self._lookout_ticks += 1
        if self._lookout.is_stuck:
            agent.is_stuck |= is_silent  # an agent that is alive hears of the job's end by itself
            self._dismiss_lookout()
        elif self._lookout.has_ended():
            if self._lookout_ticks > 2 * SILENT_TICKS:  # one that cannot start is not tried again at once
                self._dismiss_lookout()
        elif self._lookout_ticks > LOOKOUT_TICKS and not is_silent:
            self._dismiss_lookout()

    def _dismiss_lookout(self) -> None:
        if self._lookout and not self._lookout.has_ended():
            self._lookout.clear_away()
        self._lookout = None

    def _note_crash(self, agent: Child) -> None:
        how = crashes.describe_exit(agent.process.returncode)
        if not agent.has_served:
            raise InputError(f"the agent {how} as it started; check its memory, its --data and any --plugin")
        log.error("the agent %s; starting it again", how)
        crashes.record_exit(self._state, agent.process.returncode)


def _reap_orphans(children: list[Child | None]) -> None:
    """As a container's first process, we inherit whatever a plug-in has left behind."""
    if sys.platform == "linux" and os.getpid() == 1:
        ours = {child.process.pid for child in children if child}
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) is not None:
                if ended.si_pid in ours:
                    return
                os.waitpid(ended.si_pid, 0)
