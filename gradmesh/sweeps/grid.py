"""Run a grid of jobs in the simulator, on this machine's cores or on a Dask cluster."""

import io
import itertools
import pickle
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from gradmesh.errors import in_python
from gradmesh.inputs import sites
from gradmesh.inputs.keywords import Swept, takes
from gradmesh.inputs.request import Request, as_shards, count
from gradmesh.local.cores import cores
from gradmesh.local.handover import hand_over
from gradmesh.local.jobs import run_in_simulator
from gradmesh.sweeps.axes import DEFAULTS, axes_of, is_seed, table_value
from gradmesh.sweeps.table import Outcome, Sweep
from gradmesh_core.errors import GradmeshError, InputError, NetworkError
from gradmesh_core.jobs.uses import idle_options


@takes(Swept)
def sweep(shards: Any = (), **options: Any) -> Sweep:
    """Simulate every combination of the lists given as `algorithm`, `topology`, `step` and `seed`.

    `algorithm` may also be a dict by name, of built-in names, functions, or dicts of a method's own options.
    `vary` has lists for any other options, by name. An item of any of these lists is one run's value, so
    `topology=[["ring", "star"]]` is one graph that changes. The runs share `processes` local processes
    (default: the cores), or go to `dask`, which is a `distributed.Client` or a scheduler's address. An option
    that only some methods use goes to those alone. A run that diverges, or whose options do not go
    together, is a row like any other.
    """
    with in_python():
        return run_grid(shards, **options)


def run_grid(
    shards: Any,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    processes: int | None = None,
    dask: Any = None,
    progress: bool = False,
    **options: Any,
) -> Sweep:
    axes = axes_of(options, vary or {})
    settings, requests = zip(*_runs(as_shards(shards), options, axes), strict=True)
    data = _pickled(_read_once(requests[0]), "the data or objective")
    jobs = [_pickled(replace(request, shards=()), "the method") for request in requests]
    if dask is not None and processes is not None:
        raise InputError("a sweep runs on local processes or on Dask, not on both")
    workers = min(count("processes", processes) or cores(), len(jobs))
    with closing(
        _on_processes(data, jobs, workers) if dask is None else _on_dask(data, jobs, dask)
    ) as running:
        outcomes = list(tqdm(running, total=len(jobs), unit="run", leave=False, disable=not progress))
    errors = [outcome for outcome in outcomes if isinstance(outcome, GradmeshError)]
    if len(errors) == len(outcomes):
        raise errors[0]
    return Sweep.of(list(settings), outcomes)


def _runs(
    shards: sites.Shards, options: dict[str, Any], axes: dict[str, list[Any]]
) -> list[tuple[dict[str, Any], Request]]:
    """Each run's cells in the table, and its request. An option goes only to the runs that use it."""
    places = list(itertools.product(*(range(len(values)) for values in axes.values())))
    grid = [{name: axes[name][i] for name, i in zip(axes, place, strict=True)} for place in places]
    requests = [Request.as_given(shards, options | point | point["algorithm"].options) for point in grid]
    idle = [idle_options(request.spec) for request in requests]
    withheld = {}
    for point, request, refusals in zip(grid, requests, idle, strict=True):
        for name in filter(refusals.__contains__, request.spec.changes()):
            if name in point["algorithm"].options or all(name in others for others in idle):
                raise InputError(refusals[name])
            withheld[name] = refusals[name]

    runs = {}
    for place, point, request, refusals in zip(places, grid, requests, idle, strict=True):
        contender = point["algorithm"]
        unused = withheld.keys() & refusals.keys()
        # The grid has no say in what a method does not use, or sets for itself.
        unvaried = unused | (contender.options.keys() - {"algorithm"})
        cells = {
            name: None
            if name in unvaried
            else table_value(name, point.get(name), getattr(request.spec, name))
            for name in sorted(dict.fromkeys([*axes, *withheld]), key=is_seed)
        }
        cells["algorithm"] = contender.name or cells["algorithm"]
        spec = replace(request.spec, **{name: getattr(DEFAULTS, name) for name in unused})
        # Points that differ only in those are one run.
        identity = tuple(None if name in unvaried else i for name, i in zip(axes, place, strict=True))
        runs[identity] = cells, replace(request, spec=spec)
    return list(runs.values())


def _read_once(request: Request) -> sites.Shards:
    """Tables, so that workers need no files. Each run cuts them itself, as a split follows the seed."""
    if not request.shards:
        return ()
    whole = replace(request.spec, nodes=None, split=None)
    return sites.read_all(sites.gather(request.shards, whole), whole)


def _pickled(value: Any, what: str) -> bytes:
    """Each run unpickles its own copy, so no run sees what another changed."""
    file = io.BytesIO()
    hand_over(value, file, what)
    return file.getvalue()


def _run(job: bytes, data: bytes) -> Outcome:
    try:
        result = run_in_simulator(replace(pickle.loads(job), shards=pickle.loads(data)))
    except GradmeshError as error:
        return error
    return replace(result, model=None, point=None, buffers=None, std_errors=None, covariance=None)


def _on_processes(data: bytes, jobs: list[bytes], workers: int) -> Generator[Outcome, None, None]:
    if workers == 1:
        yield from (_run(job, data) for job in jobs)
        return
    from joblib.externals import loky  # unlike multiprocessing, it never runs the user's script again

    pool = loky.ProcessPoolExecutor(workers)
    try:
        for future in [pool.submit(_run, job, data) for job in jobs]:
            yield future.result()
    except loky.BrokenProcessPool as error:
        raise NetworkError("a process of the sweep died; if memory is short, use fewer processes") from error
    finally:
        pool.shutdown(kill_workers=True)


def _on_dask(data: bytes, jobs: list[bytes], dask: Any) -> Generator[Outcome, None, None]:
    try:
        import distributed
    except ModuleNotFoundError as error:
        raise InputError("a sweep on Dask needs it installed: pip install distributed") from error
    library: Any = distributed
    borrowed = isinstance(dask, library.Client)
    try:
        client = dask if borrowed else library.Client(dask, set_as_default=False, timeout=10)
    except (OSError, ValueError, TypeError) as error:
        raise NetworkError(f"no Dask scheduler answered at {dask}; check its address") from error
    futures = []
    try:
        shared = client.scatter(data, hash=False)
        futures = [client.submit(_run, job, shared, pure=False) for job in jobs]
        for future in futures:
            yield future.result()
    except (library.KilledWorker, library.CancelledError, TimeoutError) as error:
        raise NetworkError("the Dask cluster has no worker, or lost one with the sweep's data") from error
    finally:
        client.cancel(futures)
        if not borrowed:
            client.close()
