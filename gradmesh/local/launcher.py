"""A whole federation on this machine: a throwaway authority, an orchestrator, and an agent for each site."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gradmesh.inputs.options import models_of
from gradmesh.local.handover import hand_over
from gradmesh_core import limits
from gradmesh_core.errors import GradmeshError, InputError, NetworkError, error_for
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import Message, listed

if TYPE_CHECKING:
    from gradmesh.remote.connection import OnStatus

BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
CERTIFICATE_DAYS = 365
# Collecting garbage while libraries load is a tenth of their time, and finds none.
SUPERVISOR = "import gc; gc.disable(); from gradmesh.local.supervisor import main; main()"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class LocalFederation:
    """Make it early: its libraries load while the caller reads data. Then `start` it, and `run` jobs."""

    def __init__(self, threads: int = 1) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="gradmesh-"))
        self.dashboard: str | None = None  # its URL, with its token
        self._stack = contextlib.ExitStack()
        self._stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
        read_end, write_end = os.pipe()
        self._reports = self._stack.enter_context(os.fdopen(read_end, "rb", buffering=0))
        self._supervisor = subprocess.Popen(
            [sys.executable, "-P", "-c", SUPERVISOR, str(self.folder), str(write_end)],
            stdin=subprocess.PIPE,
            stdout=2,  # a plug-in's prints stay out of --json
            pass_fds=[write_end],
            env=os.environ | dict.fromkeys(BLAS_THREADS, str(threads)),
            start_new_session=True,  # Ctrl-C reaches this process alone, which then ends the rest in order
        )
        os.close(write_end)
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
        self._write("orchestrator/identity.pem", authority.issue(hub, "orchestrator", CERTIFICATE_DAYS))
        for place, (name, source) in enumerate(sites.items()):
            self._write(f"{place}/identity.pem", authority.issue(name, "agent", CERTIFICATE_DAYS))
            self._hand_over(f"{place}/source", source, f"the data or objective of site {name}")
        self._hand_over("methods", dict(methods), "the method")
        setup = {
            "names": self.names,
            "processes": min(processes or cores(), len(sites)),
            "http": http,
            "objectives": [objective] if objective else [],
            "methods": list(methods),
            "path": sys.path,
        }
        self._send(json.dumps(setup).encode() + b"\n")
        channels.quiet()
        identity = Identity.parse(authority.issue(operator, "operator", CERTIFICATE_DAYS), "operator")
        ports = self._read_report()
        if http:
            from gradmesh_proto.monitoring import access

            token = access.own_token(self.folder / "orchestrator")
            self.dashboard = f"{access.front_page(http, ports['http_port'])}?token={token}"
        self.connection = self._stack.enter_context(Connection(identity, f"127.0.0.1:{ports['port']}"))

    def run(self, spec: Spec, watch: "OnStatus | None" = None) -> Any:
        """The job's Result or Findings."""

        def on_status(status: Any) -> None:
            # The wait outlasts any outage, so only the supervisor can tell that a process will not return.
            if select.select([self._reports], [], [], 0)[0]:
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

    def _write(self, name: str, content: bytes) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(content)

    def _hand_over(self, name: str, value: Any, what: str) -> None:
        with (self.folder / name).open("wb") as file:
            hand_over(value, file, what)

    def _send(self, line: bytes) -> None:
        assert self._supervisor.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            os.write(self._supervisor.stdin.fileno(), line)

    def _read_report(self) -> dict[str, Any]:
        """The supervisor's next report, which has its ports. A report of a failure is raised."""
        report: dict[str, Any] = json.loads(self._reports.readline() or "{}")
        if not report:
            raise NetworkError("the local agents' processes were ended from outside")
        if "error" in report:
            raise error_for(report["exit_code"], Message.from_parts(report["error"]))
        return report

    def _stop(self) -> None:
        self._send(b"\n")  # in case a fork of this process still holds the pipe open
        self._supervisor.communicate()


def _unused_name(name: str, names: list[str]) -> str:
    while name in names:
        name += "_"
    return name


def _audit_entries(path: Path) -> list[dict[str, Any]]:
    """Only whole lines, as the agent may be in the middle of writing one."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]
