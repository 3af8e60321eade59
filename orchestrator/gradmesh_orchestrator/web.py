"""The orchestrator's pages: the dashboard's files, its data, and /metrics."""

import asyncio
import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.result import SUCCESS
from gradmesh_orchestrator import view
from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.history import History
from gradmesh_orchestrator.series import series
from gradmesh_orchestrator.store import Job
from gradmesh_proto.monitoring.metrics import Metrics
from gradmesh_proto.monitoring.pages import Reply

JSON = "application/json"
PLOTLY = "plotly.min.js"
KINDS = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; "
    # The hash is of nothing: Plotly adds its rules to an empty style element.
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
)
CACHED = 32  # pages about ended jobs, which never change


class Web:
    def __init__(self, federation: Federation, state: Path, expires: float) -> None:
        self.federation = federation
        self.state = state
        self.history = History(federation)
        self.metrics = Metrics(lambda: series(self.history, expires))
        self.files = {path.name: path for path in Path(__file__).with_name("dashboard").glob("*.*")}
        self.files[""] = self.files["index.html"]
        if (plotly := importlib.util.find_spec("plotly")) and plotly.origin:  # found, and never imported
            self.files[PLOTLY] = Path(plotly.origin).with_name("package_data") / PLOTLY
        self._cache: dict[tuple[str, str], bytes] = {}
        # Reading a job takes a process and much memory, so only one of each kind runs at a time.
        self._page_lock = asyncio.Lock()
        self._model_lock = asyncio.Lock()

    async def page(self, path: str) -> Reply | None:
        match path.split("/")[1:]:
            case [name] if file := self.files.get(name):
                kind = f"{KINDS[file.suffix]}; charset=utf-8"
                headers = {"Content-Security-Policy": POLICY}
                if name == PLOTLY:  # it is 5 MB, and holds no secret
                    headers["Cache-Control"] = "private, max-age=86400"
                return Reply(file.open("rb"), kind, headers=headers)
            case ["data", "now"]:
                return _json(view.overview(self.federation, self.history))
            case ["data", "jobs", job_id, *rest]:
                job = self.federation.jobs.find(job_id)
                try:
                    return await self._of_job(job, "/".join(rest)) if job else None
                except InputError as damage:
                    return Reply(str(damage).encode(), status=410)
        return await self.metrics.page(path)

    async def _of_job(self, job: Job, page: str) -> Reply | None:
        if page == "":
            return _json(view.detail(self.federation, job))
        if page == "model" and job.state in SUCCESS:
            async with self._model_lock:
                file = await asyncio.to_thread(self._read, job.id, page)
            return Reply(file, JSON, headers={"Content-Disposition": f"attachment; filename={job.id}.json"})
        if (page == "result" and job.has_result) or (page == "graph" and job.topology):
            async with self._page_lock:
                if (job.id, page) not in self._cache:
                    with await asyncio.to_thread(self._read, job.id, page) as file:
                        self._cache = dict([*self._cache.items(), ((job.id, page), file.read())][-CACHED:])
            return Reply(self._cache[job.id, page], JSON)
        return None

    def _read(self, job_id: str, page: str) -> IO[bytes]:
        """Raises InputError if what is stored has been damaged."""
        file = tempfile.TemporaryFile(dir=self.state)  # noqa: SIM115 - whoever reads it closes it
        command = [
            sys.executable,
            "-P",
            "-m",
            "gradmesh_orchestrator.job_reader",
            str(self.state),
            job_id,
            page,
        ]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=file, check=False)
        file.seek(0)
        if done.returncode:
            with file:
                if done.returncode == InputError.exit_code:
                    raise InputError(file.read().decode())
                done.check_returncode()
        return file


def _json(value: Any) -> Reply:
    return Reply(json.dumps(value, separators=(",", ":")).encode(), JSON)
