"""The parent of a local federation's processes. Its arguments are a folder and a pipe to the launcher.

On Linux it loads the libraries once, and then forks the orchestrator and the agents. That is safe because it
never starts gRPC or a thread itself. Elsewhere each child loads its own. It restarts a child that dies. When
the pipe closes, as it does even if the launcher is killed, it ends them all and removes the folder.
"""

import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import Counter
from importlib import import_module
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from gradmesh.local import folders, pipes
from gradmesh.local.pipes import Pipe
from gradmesh.local.setup import Ports, Setup
from gradmesh_agent import crashes
from gradmesh_core.errors import GradmeshError, NetworkError
from gradmesh_core.files import allow_many_open_files
from gradmesh_core.wording import listed

RESTARTS = 10  # of one process, after which something is wrong with it
LOG_FORMAT = "%(asctime)s %(process)d %(message)s"
FORKS = sys.platform == "linux"  # Windows cannot, and macOS's own libraries may crash after a fork
# What the children need before their first round, loaded while the launcher reads the data.
PRELOADED = (
    "gradmesh.local.services",
    "gradmesh_orchestrator.server",
    "uvloop",
    "encodings.idna",
    "numpy.ma",
)
STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGINT", "SIGBREAK")]


class Child(NamedTuple):
    process: BaseProcess
    places: range | None  # of its agents; the orchestrator has None


class Supervisor:
    def __init__(self, setup: Setup, launcher: Pipe) -> None:
        self.setup = setup
        self.launcher = launcher
        self.children: dict[Pipe, Child] = {}  # by a pipe, which closes when the child ends
        self.deaths: Counter[range | None] = Counter()
        self.ports: Ports | None = None
        # Children wait on this pipe, which closes when this process ends, however it does.
        self.lifeline = multiprocessing.Pipe(duplex=False)

    def run(self, signalled: Pipe) -> None:
        """Neighbouring places share a process, as their frames then wake no other."""
        sites = len(self.setup.names)
        processes = self.setup.processes
        self.start(None)
        for process in range(processes):
            self.start(range(process * sites // processes, (process + 1) * sites // processes))
        folders.remove_abandoned(self.setup.vault.folder.parent)
        while True:
            ready = wait([self.launcher, signalled, *self.children])
            if self.launcher in ready or signalled in ready:
                return
            for pipe in [pipe for pipe in self.children if pipe in ready]:
                self.hear(pipe)

    def start(self, places: range | None) -> None:
        ours, theirs = multiprocessing.Pipe()
        context: Any = multiprocessing.get_context("fork" if FORKS else "spawn")
        process = context.Process(target=_child, args=(self.setup, places, self.ports, theirs, self.lifeline))
        with theirs:
            process.start()
        self.children[ours] = Child(process, places)

    def hear(self, pipe: Pipe) -> None:
        try:
            report = pipe.recv()
        except pipes.CLOSED:
            pipe.close()
            self.restart(self.children.pop(pipe))
            return
        if isinstance(report, GradmeshError):
            _tell(self.launcher, report)
        elif not self.ports:
            self.ports = report
            agents = [each for each, child in self.children.items() if child.places]
            for waiting in (*agents, self.launcher):
                _tell(waiting, report)

    def restart(self, child: Child) -> None:
        child.process.join()
        code = child.process.exitcode or 0
        if -code not in STOP_SIGNALS:  # those come from outside, and are no fault of the job
            for place in child.places or ():
                crashes.record_exit(self.setup.vault.folder / str(place), code)
        self.deaths[child.places] += 1
        if self.deaths[child.places] <= RESTARTS:
            self.start(child.places)
            return
        names = [self.setup.names[place] for place in child.places or ()]
        what = f"site {listed(names, 3)}" if names else "the orchestrator"
        how = crashes.describe_exit(code)
        _tell(self.launcher, NetworkError(f"{what} died {RESTARTS} times; at last it {how}"))

    def stop(self) -> None:
        for child in self.children.values():
            child.process.kill()
        for child in self.children.values():
            child.process.join()


def _tell(pipe: Pipe, report: Ports | GradmeshError) -> None:
    with contextlib.suppress(*pipes.CLOSED):
        pipe.send(report)


def _child(
    setup: Setup, places: range | None, ports: Ports | None, supervisor: Pipe, lifeline: tuple[Pipe, Pipe]
) -> None:
    def exit_with_supervisor() -> None:
        wait([lifeline[0]])
        os._exit(0)

    try:
        _on_stop_signals(signal.SIG_DFL)
        lifeline[1].close()
        threading.Thread(target=exit_with_supervisor, daemon=True).start()
        logging.basicConfig(filename=setup.vault.folder / "log", encoding="utf-8", format=LOG_FORMAT)
        gc.disable()  # until the libraries have loaded
        from gradmesh.local import services

        services.run(setup, places, ports, supervisor)
    except GradmeshError as error:
        _tell(supervisor, error)
        exit_with_supervisor()
    except BaseException:
        logging.exception("the process crashed")
    finally:
        os._exit(1)


def _on_stop_signals(handler: Any) -> None:
    for stop in STOP_SIGNALS:
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, handler)


def main() -> None:
    launcher = pipes.to_parent()
    # A signal only wakes the wait, so that none can interrupt the start of a child, or the cleaning up.
    signalled, alarm = multiprocessing.Pipe(duplex=False)
    _on_stop_signals(lambda *_: alarm.send(None))
    with folders.in_use(Path(sys.argv[1])), contextlib.ExitStack() as stack:
        for module in PRELOADED if FORKS else ():
            import_module(module)
        setup = None
        if signalled not in wait([launcher, signalled]):
            with contextlib.suppress(*pipes.CLOSED):
                setup = launcher.recv()
        if setup:
            sys.path[:] = setup.path
            allow_many_open_files()
            supervisor = Supervisor(setup, launcher)
            stack.callback(supervisor.stop)
            gc.freeze()  # so that no collection in a child copies the pages that they share
            supervisor.run(signalled)
    os._exit(0)
