"""A whole federation on this machine: a throwaway authority, an orchestrator, and an agent for each site."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gradmesh.inputs.options import models_of
from gradmesh.local import folders, pipes
from gradmesh.local.cores import BLAS_THREADS, cores
from gradmesh.local.handover import Vault
from gradmesh.local.setup import LOOPBACK, ORCHESTRATOR, Ports, Setup
from gradmesh_core import limits
from gradmesh_core.errors import GradmeshError, InputError, NetworkError
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import listed

if TYPE_CHECKING:
    from gradmesh.remote.connection import OnStatus

CERTIFICATE_DAYS = 365
PROCESSES = 60 if sys.platform == "win32" else limits.AGENTS  # Windows waits on 63 pipes at most
# Collecting garbage while libraries load is a tenth of their time, and finds none.
SUPERVISOR = "import gc; gc.disable(); from gradmesh.local.supervisor import main; main()"


class LocalFederation:
    """Make it early: its libraries load while the caller reads data. Then `start` it, and `run` jobs."""

    def __init__(self, threads: int = 1) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=folders.PREFIX))
        self.dashboard: str | None = None  # its URL, with its token
        self._stack = contextlib.ExitStack()
        self._stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
        # glibc reserves 64 MB for each of gRPC's threads, which a cap on memory would count.
        environment = {"MALLOC_ARENA_MAX": "2"} | os.environ | dict.fromkeys(BLAS_THREADS, str(threads))
        self._supervisor, self._pipe = pipes.start(SUPERVISOR, str(self.folder), environment)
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
        self.names = list(sites)
        authority = Authority.create()
        hub = _unused_name("orchestrator", self.names)
        operator = _unused_name("operator", self.names)
        vault = Vault(self.folder)
        vault.put(f"{ORCHESTRATOR}/identity", authority.issue(hub, "orchestrator", CERTIFICATE_DAYS), "a key")
        for place, (name, source) in enumerate(sites.items()):
            vault.put(f"{place}/identity", authority.issue(name, "agent", CERTIFICATE_DAYS), "a key")
            vault.put(f"{place}/source", source, f"the data or objective of site {name}")
        vault.put("methods", dict(methods), "the method")
        processes = min(processes or cores(), len(sites), PROCESSES)
        objectives = [objective] if objective else []
        self._send(Setup(vault, self.names, processes, http, objectives, list(methods), sys.path))
        channels.quiet()
        identity = Identity.parse(authority.issue(operator, "operator", CERTIFICATE_DAYS), "operator")
        ports = self._read_report()
        if http and ports.http:
            from gradmesh_proto.monitoring import access

            token = access.own_token(self.folder / ORCHESTRATOR)
            self.dashboard = f"{access.front_page(http, ports.http)}?token={token}"
        self.connection = self._stack.enter_context(Connection(identity, f"{LOOPBACK}:{ports.grpc}"))

    def run(self, spec: Spec, watch: "OnStatus | None" = None) -> Any:
        """The job's Result or Findings."""

        def on_status(status: Any) -> None:
            # The wait outlasts any outage, so only the supervisor can tell that a process will not return.
            if pipes.has_news(self._pipe):
                self._read_report()
            if watch:
                watch(status)

        self._give_models(spec)
        job = self.connection.submit(replace(spec, nodes=None, split=None), sites=self.names, patience=120)
        try:
            result = self.connection.wait(job, on_status, can_resume=False)
            cut = {"nodes": spec.nodes, "split": spec.split}  # the agents never saw these
            result.job["options"] |= {name: value for name, value in cut.items() if value}
            return result
        except GradmeshError as error:
            # The sites are the user's own, so what they kept back can be shown.
            raise type(error)(error.message, self._private_detail(job)) from None

    def _give_models(self, spec: Spec) -> None:
        for name, numbers in models_of(spec).items():
            from gradmesh_agent.models import StoredModels

            for place in range(len(self.names)):
                StoredModels(self.folder / str(place))[name] = numbers

    def _private_detail(self, job: str) -> str:
        """What the sites logged about the job's failure, but did not send."""
        details = {
            name: entry["detail"]
            for place, name in enumerate(self.names)
            for entry in _audit_entries(self.folder / str(place) / "audit.jsonl")
            if entry["event"] == "error" and entry["job"] == job
        }
        if len(set(details.values())) == 1:
            return next(iter(details.values()))
        # The error names only the first site to fail, so details that differ must each name their own.
        return listed([f"at {name}: {detail}" for name, detail in details.items() if detail], 3)

    def _send(self, setup: Setup | None) -> None:
        with contextlib.suppress(*pipes.CLOSED):
            self._pipe.send(setup)

    def _read_report(self) -> Ports:
        """The supervisor's next report. A report of a failure is raised."""
        try:
            report: Ports | GradmeshError = self._pipe.recv()
        except pipes.CLOSED:
            raise NetworkError("the local agents' processes were ended from outside") from None
        if isinstance(report, GradmeshError):
            raise report
        return report

    def _stop(self) -> None:
        self._send(None)  # in case a fork of this process still holds the pipe open
        self._pipe.close()
        self._supervisor.wait()


def _unused_name(name: str, names: list[str]) -> str:
    while name in names:
        name += "_"
    return name


def _audit_entries(path: Path) -> list[dict[str, Any]]:
    """Only whole lines, as the agent may be in the middle of writing one."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]
