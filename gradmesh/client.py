"""Running jobs on a standing federation, from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from gradmesh import api
from gradmesh.errors import in_python
from gradmesh.inputs.keywords import File, Submitted, takes
from gradmesh.inputs.options import model_option
from gradmesh.inputs.request import count, spec_of
from gradmesh.present.progress import Callback, Progress
from gradmesh.remote.connection import Connection, plain_status
from gradmesh.results import Comparison, Findings, Result, finish
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import option


class Client:
    """`identity` is an operator's file from `gradmesh certs issue`, and `orchestrator` is HOST:PORT."""

    def __init__(self, identity: File, orchestrator: str) -> None:
        self._connection = Connection.as_operator(Path(identity), orchestrator)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. Jobs that were submitted go on."""
        self._connection.close()

    @takes(Submitted)
    def submit(self, *, agents: int | None = None, sites: Sequence[str] = (), **options: Any) -> str:
        """Queue a job for this many `agents`, or for these `sites` in this order, and give its id.

        A job is data, so `objective` and `algorithm` can only name plug-ins that the agents already have.
        """
        with in_python():
            spec = spec_of(options)
            if spec.nodes or spec.split:
                raise InputError(
                    option("nodes")
                    + " and "
                    + option("split")
                    + " cut a local table; standing agents have their own"
                )
            if isinstance(sites, str) or not (agents or sites):
                raise InputError("give `agents`, the number of sites to wait for, or a list of `sites`")
            return self._connection.submit(spec, count("agents", agents) or 0, sites)

    def fit(self, **options: Any) -> Result:
        """`submit` a job, and wait for its result."""
        return self.result(self.submit(**options))

    def describe(self, **options: Any) -> Findings:
        """As `gradmesh.describe`, at `agents` or `sites` as for `submit`."""
        return self.result(self.submit(kind="describe", **options))

    def evaluate(self, model: File | Result, **options: Any) -> Findings:
        """As `gradmesh.evaluate`, at `agents` or `sites` as for `submit`."""
        return self.result(self.submit(kind="evaluate", **model_option(model), **options))

    def survival(self, **options: Any) -> Findings:
        """As `gradmesh.survival`, at `agents` or `sites` as for `submit`."""
        return self.result(self.submit(kind="survival", **options))

    def compare(self, first: str | Path | Result, second: str | Path | Result) -> Comparison:
        """As `gradmesh.compare`. A string is a job's id; give a file as a Path."""
        return api.compare(self._fetched(first), self._fetched(second))

    def report(
        self, *results: str | Path | Result | Findings | Comparison, out: File, title: str | None = None
    ) -> Path:
        """As `gradmesh.report`. A string is a job's id; give a file as a Path."""
        return api.report(*map(self._fetched, results), out=out, title=title)

    def _fetched(self, given: Any) -> Any:
        return self.result(given) if isinstance(given, str) else given

    def status(self, job: str | None = None) -> dict[str, Any]:
        """The sites and the newest jobs, as `gradmesh status --json` has them; or one job's entry.

        A job's `message` says what it waits for, such as the sites that have yet to approve it.
        """
        status = plain_status(self._connection.status(job))
        return status if job is None else status["jobs"][0]

    def result(self, job: str, *, progress: bool = False, callback: Callback | None = None) -> Any:
        """Wait for the job to end, and give its Result or Findings. Ctrl-C ends the wait, and not the job."""
        with in_python(), Progress(Spec(), quiet=not progress, callback=callback) as display:
            return finish(self._connection.wait(job, display.show_status))

    def cancel(self, job: str) -> None:
        """Stop the job at every site, and remove its checkpoints."""
        self._connection.cancel(job)

    def resume(self, job: str) -> None:
        """Go on with a job that failed for a lost site."""
        self._connection.resume(job)
