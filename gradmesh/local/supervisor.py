"""The parent of a local federation's processes. Its arguments are a folder and a pipe to report on.

It loads the libraries once, and then forks the orchestrator and the agents. That is safe because it never
starts gRPC itself. It restarts a child that dies. When its standard input closes, as it does even if the
launcher is killed, it ends them all and removes the folder.
"""

import asyncio
import contextlib
import gc
import json
import logging
import os
import pickle
import select
import shutil
import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy.ma  # noqa: F401 - or else np.unique would load it in each child, in the middle of a job
import uvloop

from gradmesh_agent.agent import Agent
from gradmesh_agent.site import Site
from gradmesh_core.errors import GradmeshError, NetworkError
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.wording import listed
from gradmesh_proto import channels
from gradmesh_proto.security.identity import Identity

RESTARTS = 10  # of one process, after which something is wrong with it
LOOPBACK = "127.0.0.1"
Service = Callable[[], Coroutine[Any, Any, None]]


class Supervisor:
    def __init__(self, folder: Path, report_pipe: int, setup: dict[str, Any]) -> None:
        self.folder = folder
        self.report_pipe = report_pipe
        self.setup = setup
        self.children: dict[int, tuple[int, str, Service]] = {}  # by a pipe that closes when the child ends
        self.deaths: Counter[str] = Counter()
        # Children read this pipe, which closes when this process ends, however it does.
        self.lifeline, self._lifeline_writer = os.pipe()
        self.ports = {"port": 0}

    def run(self) -> None:
        ports_in, self._ports_out = os.pipe()
        self.fork("the orchestrator", self.orchestrate)
        started = False
        while True:
            readable, _, _ = select.select([sys.stdin.fileno(), ports_in, *self.children], [], [])
            if sys.stdin.fileno() in readable:
                return
            if ports_in in readable:
                self.ports = json.loads(os.read(ports_in, 4096).splitlines()[-1])
                if not started:
                    self.report(**self.ports)
                    self.fork_agents()
                started = True
            for ended in set(readable) & set(self.children):
                pid, what, service = self.children.pop(ended)
                os.close(ended)
                code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                self.deaths[what] += 1
                if self.deaths[what] <= RESTARTS:
                    self.fork(what, service)
                else:
                    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
                    self.report_error(NetworkError(f"{what} died {RESTARTS} times; at last it {how}"))

    def fork_agents(self) -> None:
        """Neighbouring places share a process, as their frames then wake no other."""
        names = self.setup["names"]
        processes = self.setup["processes"]
        for process in range(processes):
            places = range(process * len(names) // processes, (process + 1) * len(names) // processes)
            self.fork(f"site {listed([names[i] for i in places], 3)}", partial(self.host, places))

    def fork(self, what: str, service: Service) -> None:
        ended, alive = os.pipe()
        if pid := os.fork():
            os.close(alive)
            self.children[ended] = pid, what, service
            return
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.close(self._lifeline_writer)
            threading.Thread(target=self.exit_with_parent, daemon=True).start()
            uvloop.run(service())
        except GradmeshError as error:
            self.report_error(error)
            signal.pause()
        except BaseException:
            logging.exception("%s crashed", what)
        finally:
            os._exit(1)

    def exit_with_parent(self) -> None:
        os.read(self.lifeline, 1)
        os._exit(0)

    async def orchestrate(self) -> None:
        from gradmesh_orchestrator import server

        def listening(port: int, http_port: int | None) -> None:
            os.write(self._ports_out, json.dumps({"port": port, "http_port": http_port}).encode() + b"\n")
            import networkx  # noqa: F401 - now, while the agents start, and not when the job does

            gc.freeze()
            gc.enable()

        state = self.folder / "orchestrator"
        http = self.setup["http"]
        if http and self.ports["port"]:  # after a restart, the same ports
            http = channels.join_address(channels.split_address(http)[0], self.ports["http_port"])
        identity = Identity.load(state / "identity.pem", "orchestrator")
        (state / "pid").write_text(str(os.getpid()))
        await server.serve(
            server.Settings(identity, state, f"{LOOPBACK}:{self.ports['port']}", http), listening
        )

    async def host(self, places: range) -> None:
        """Several agents on one event loop. Each is its own gRPC server all the same."""
        gc.enable()
        await asyncio.gather(*(self.agent(place).serve() for place in places))

    def agent(self, place: int) -> Agent:
        state = self.folder / str(place)
        site = Site(
            partial(_load, state / "source"),
            Policy(),
            objectives={name: lambda objective: objective for name in self.setup["objectives"]},
            methods={name: _method(self.folder / "methods", name) for name in self.setup["methods"]},
        )
        (state / "pid").write_text(str(os.getpid()))
        identity = Identity.load(state / "identity.pem", "agent")
        return Agent(identity, site, state, f"{LOOPBACK}:{self.ports['port']}", f"{LOOPBACK}:0")

    def report(self, **fields: Any) -> None:
        os.write(self.report_pipe, json.dumps(fields).encode() + b"\n")

    def report_error(self, error: GradmeshError) -> None:
        self.report(error=error.message.parts, exit_code=error.exit_code)

    def stop(self) -> None:
        for pid, _, _ in self.children.values():
            os.kill(pid, signal.SIGKILL)
        for pid, _, _ in self.children.values():
            os.waitpid(pid, 0)


def _load(path: Path) -> Any:
    """What the launcher, the same user's own process, left in this private folder. Never network input."""
    with path.open("rb") as file:
        return pickle.load(file)


def _method(path: Path, name: str) -> Callable[..., Any]:
    """Loaded at its first call, so that a failure to load it is an error of the job."""
    methods = cache(partial(_load, path))
    return lambda state, node: methods()[name](state, node)


def main() -> None:
    folder = Path(sys.argv[1])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        if line := sys.stdin.readline().strip():
            setup = json.loads(line)
            sys.path[:] = setup["path"]
            channels.quiet()
            channels.use_batch_scheduling()
            logging.basicConfig(filename=folder / "log", format="%(asctime)s %(process)d %(message)s")
            supervisor = Supervisor(folder, int(sys.argv[2]), setup)
            stack.callback(supervisor.stop)
            gc.freeze()  # so that no collection in a child copies the pages that they share
            supervisor.run()
    os._exit(0)
