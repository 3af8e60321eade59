"""The functions of the commands. NumPy and gRPC load in them, once any agents' processes have begun."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradmesh.errors import in_python
from gradmesh.inputs.keywords import Described, File, Fitted, Simulated, Survived, takes

if TYPE_CHECKING:
    from gradmesh.present.progress import Callback
    from gradmesh.results import Comparison, Findings, Result


@takes(Fitted)
def fit(
    shards: Any = (),
    *,
    processes: int | None = None,
    threads: int = 1,
    progress: bool = False,
    callback: "Callback | None" = None,
    **options: Any,
) -> "Result":
    """Fit one model with a real gRPC agent for each shard, all on this machine.

    `shards` is a list, or a dict by site name, of paths, frames, `(X, y)` pairs or objectives; or one
    shard, for `nodes=` to cut. The options are those of `gradmesh fit`, and `algorithm` may also be a
    generator function. `callback` is given the measures of the checks as they come; if it raises, the job
    stops. Raises InputError, ConvergenceError or NetworkError.
    """
    return _on_agents(shards, options, processes, threads, progress, callback)


@takes(Described)
def describe(shards: Any = (), **options: Any) -> "Findings":
    """Make Table 1 of these shards, pooled, by site and `by` a column. They are given as to `fit`."""
    return _on_agents(shards, options | {"kind": "describe"})


def evaluate(model: "File | Result", shards: Any = (), **options: Any) -> "Findings":
    """Score a model, or its file, on these shards: pooled and by site. `where` and `define` apply first."""
    from gradmesh.inputs.options import model_option

    return _on_agents(shards, options | {"kind": "evaluate"} | model_option(model))


@takes(Survived)
def survival(shards: Any = (), **options: Any) -> "Findings":
    """Estimate Kaplan-Meier curves from the columns `time` and `event`; with `by`, also a log-rank test."""
    return _on_agents(shards, options | {"kind": "survival"})


def _on_agents(
    shards: Any,
    options: dict[str, Any],
    processes: int | None = None,
    threads: int = 1,
    progress: bool = False,
    callback: "Callback | None" = None,
) -> Any:
    from gradmesh.local.launcher import LocalFederation

    with in_python(), LocalFederation(threads) as federation:
        from gradmesh.inputs.request import Request, count
        from gradmesh.local.jobs import run_on_agents
        from gradmesh.results import finish

        count("threads", threads)
        request = Request.of(shards, options)
        result = run_on_agents(
            federation, request, processes=count("processes", processes), progress=progress, callback=callback
        )
        return finish(result, request.sources)


@takes(Simulated)
def simulate(
    shards: Any = (),
    *,
    threads: int = 1,
    progress: bool = False,
    callback: "Callback | None" = None,
    **options: Any,
) -> "Result":
    """Run the same job as `fit` in this process, with no network."""
    from gradmesh.inputs.request import Request, count
    from gradmesh.local.jobs import run_in_simulator
    from gradmesh.results import finish

    with in_python():
        request = Request.of(shards, options)
        result = run_in_simulator(
            request, threads=count("threads", threads) or 1, progress=progress, callback=callback
        )
        return finish(result, request.sources)


def load(path: File) -> Any:
    """Read a Result, Findings or Comparison from the file that `save` or the command line's `--out` wrote."""
    from gradmesh.results import Comparison, Findings, Result
    from gradmesh_core.jobs.outcome import load_any

    return load_any(path, Result, Findings, Comparison)


def compare(first: "File | Result", second: "File | Result") -> "Comparison":
    """Test two fits of the same rows against each other, by their likelihood ratio, in either order.

    If neither is a special case of the other, there are only their AICs. Raises InputError for fits of
    different rows, targets or families, and for those with a penalty or robust errors.
    """
    from gradmesh.results import Comparison, Result, loaded
    from gradmesh_core.jobs import comparison

    with in_python():
        return Comparison(**vars(comparison.compare(loaded(first, Result), loaded(second, Result))))


def report(*results: "File | Result | Findings | Comparison", out: File, title: str | None = None) -> Path:
    """Write one self-contained HTML page of these results, or of their files, and give its path."""
    from gradmesh.present.report import write_report
    from gradmesh.results import Comparison, Findings, Result, loaded

    with in_python():
        write_report([loaded(each, Result, Findings, Comparison) for each in results], Path(out), title)
    return Path(out)


def approvals(
    state: File, *, approve: str | None = None, deny: str | None = None, reason: str = ""
) -> dict[str, Any]:
    """At a site: list the jobs that wait in its agent's `state` folder, or `approve` or `deny` one by id.

    It gives what `gradmesh approvals --json` prints: `waiting`; or the `job` and its new `status`.
    """
    from gradmesh.local.approvals import list_or_decide

    with in_python():
        return list_or_decide(Path(state), approve, deny, reason)
