"""A whole federation on this machine: a throwaway authority, an orchestrator, and an agent for each site."""

import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gradmesh_core import limits
from gradmesh_core.errors import GradmeshError, InputError, NetworkError, error_for
from gradmesh_core.jobs.spec import Spec

if TYPE_CHECKING:
    from gradmesh.remote.connection import Watcher
    from gradmesh_core.jobs.result import Result

BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
DAYS = 365  # for which the throwaway certificates last


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class LocalFederation:
    """Make it early: its libraries load while the caller reads data. Then `start` it, and `run` jobs."""

    def __init__(self, threads: int = 1) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="gradmesh-"))
        self.dashboard: str | None = None  # its URL
        self._stack = contextlib.ExitStack()
        self._stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
        news, theirs = os.pipe()
        self._news = self._stack.enter_context(os.fdopen(news, "rb", buffering=0))
        self._supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", "gradmesh.local.supervisor", str(self.folder), str(theirs)],
            stdin=subprocess.PIPE,
            stdout=2,  # a plug-in's prints stay out of --json
            pass_fds=[theirs],
            env=os.environ | dict.fromkeys(BLAS_THREADS, str(threads)),
            start_new_session=True,  # Ctrl-C reaches this process alone, which then ends the rest in order
        )
        os.close(theirs)
        self._stack.callback(self._stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def start(
        self,
        sites: dict[str, Any],
        processes: int | None = None,
        *,
        http: str | None = None,
        objective: str | None = None,
        methods: Mapping[str, Callable[..., Any]] = {},
    ) -> None:
        """`sites` has each one's path or Table; or its own objective, for jobs to name as `objective`."""
        from gradmesh.remote.connection import Connection
        from gradmesh_proto import channels
        from gradmesh_proto.security.authority import Authority
        from gradmesh_proto.security.identity import Identity

        if len(sites) > limits.AGENTS:
            raise InputError(f"a federation has {limits.AGENTS:,} agents at most; `simulate` takes more")
        self.names, authority = list(sites), Authority.create()
        hub, operator = (_unlike(role, self.names) for role in ("orchestrator", "operator"))
        self._write("orchestrator/identity.pem", authority.issue(hub, "orchestrator", DAYS))
        for place, (name, source) in enumerate(sites.items()):
            self._write(f"{place}/identity.pem", authority.issue(name, "agent", DAYS))
            self._hand_over(f"{place}/source", source, f"the data or objective of site {name}")
        self._hand_over("methods", dict(methods), "the method")
        plan = {
            "names": self.names,
            "processes": min(processes or cores(), len(sites)),
            "http": http,
            "objectives": [objective] if objective else [],
            "methods": list(methods),
            "path": sys.path,
        }
        self._send(json.dumps(plan).encode() + b"\n")
        channels.quiet()
        identity, ports = (
            Identity.parse(authority.issue(operator, "operator", DAYS), "operator"),
            self._hear(),
        )
        if http:
            host, token = channels.split_address(http)[0], self.folder / "orchestrator" / "http-token"
            host = socket.gethostname() if channels.is_wildcard(host) else host
            query = f"?token={token.read_text().strip()}" if token.exists() else ""
            self.dashboard = f"http://{channels.join_address(host, ports['http_port'])}/{query}"
        self.connection = self._stack.enter_context(Connection(identity, f"127.0.0.1:{ports['port']}"))

    def run(self, spec: Spec, watch: "Watcher | None" = None) -> "Result":
        def watching(status: Any) -> None:
            if select.select([self._news], [], [], 0)[0]:
                self._hear()
            if watch:
                watch(status)

        job = self.connection.submit(replace(spec, nodes=None, split=None), sites=self.names, patience=120)
        try:
            return self.connection.wait(job, watching)
        except GradmeshError as error:
            # The sites are the user's own, so what they kept back can be shown. Nothing can be resumed.
            cause = str(error).partition("; `gradmesh submit")[0]
            raise type(error)(cause, self._detail(str(error))) from None

    def _detail(self, error: str) -> str:
        lines = (json.loads(line) for log in self.folder.glob("*/audit.jsonl") for line in _whole_lines(log))
        return next((line["detail"] for line in lines if line.get("error") == error), "")

    def _write(self, name: str, content: bytes) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(content)

    def _hand_over(self, name: str, value: Any, what: str) -> None:
        """By value, so that what a script or a notebook defined needs no import and no `__main__` guard."""
        import cloudpickle

        try:
            with (self.folder / name).open("wb") as file:
                cloudpickle.dump(value, file)
        except Exception as error:
            raise InputError(f"{what} cannot be handed to an agent's process: {error}") from error

    def _send(self, line: bytes) -> None:
        assert self._supervisor.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            os.write(self._supervisor.stdin.fileno(), line)

    def _hear(self) -> dict[str, Any]:
        news: dict[str, Any] = json.loads(self._news.readline() or "{}")
        if not news:
            raise NetworkError("the local agents' processes were ended from outside")
        if "error" in news:
            raise error_for(news["exit_code"], news["error"])
        return news

    def _stop(self) -> None:
        self._send(b"\n")  # in case a fork of this process still holds the pipe open
        self._supervisor.communicate()


def _unlike(name: str, names: list[str]) -> str:
    while name in names:
        name += "_"
    return name


def _whole_lines(path: Path) -> list[str]:
    return path.read_text().split("\n")[:-1]
