"""`fit`, `simulate` and `load`. NumPy and gRPC load inside them, once the agents' processes have begun."""

import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from gradmesh.errors import in_python
from gradmesh.inputs.keywords import File, Fitted, Simulated, takes

if TYPE_CHECKING:
    from gradmesh.inputs.request import Request
    from gradmesh.results import Result
    from gradmesh_core.jobs import result as core

_ONE_AT_A_TIME = threading.RLock()  # a simulation sets BLAS's thread count, which belongs to the process


@takes(Fitted)
def fit(
    shards: Any = (),
    *,
    processes: int | None = None,
    threads: int = 1,
    progress: bool = False,
    **options: Any,
) -> "Result":
    """Fit one model with a real gRPC agent for each shard, all on this machine.

    `shards` is a list, or a dict by site name, of paths, frames, `(X, y)` pairs or objectives; or one
    shard, for `nodes=` to cut. The options are those of `gradmesh fit`, and `algorithm` may also be a
    generator function. Raises InputError, ConvergenceError or NetworkError.
    """
    from gradmesh.local.launcher import LocalFederation

    with in_python(), LocalFederation(threads) as federation:
        from gradmesh.cli.output import Progress
        from gradmesh.inputs import sites
        from gradmesh.inputs.request import Request, count
        from gradmesh.results import finish

        count("threads", threads)
        request = Request.of(shards, options)
        spec = request.spec
        federation.start(
            sites.read_all(sites.gather(request.shards, spec), spec, paths=False),
            count("processes", processes),
            objective=spec.objective,
            methods=request.methods,
        )
        with Progress(spec, quiet=not progress) as shown:
            return finish(federation.run(spec, shown.of_job), request.sources)


@takes(Simulated)
def simulate(shards: Any = (), *, threads: int = 1, progress: bool = False, **options: Any) -> "Result":
    """Run the same job as `fit` in this process, with no network."""
    from gradmesh.inputs.request import Request, count
    from gradmesh.results import finish

    with in_python():
        request = Request.of(shards, options)
        return finish(simulated(request, count("threads", threads) or 1, progress), request.sources)


def load(path: File) -> "Result":
    """Read a model file, from `Result.save` or the command line's `--out`."""
    from pathlib import Path

    from gradmesh.results import Result

    return Result.load(Path(path))


def simulated(request: "Request", threads: int = 1, progress: bool = False) -> "core.Result":
    """The simulator's result, whatever its status. The caller's objectives get their buffers back."""
    import numpy as np

    from gradmesh.cli.output import Progress
    from gradmesh.inputs import sites
    from gradmesh.local import simulation

    with _ONE_AT_A_TIME, ExitStack() as stack:
        for source in request.sources if request.spec.objective else ():
            if isinstance(buffers := getattr(source, "buffers", None), np.ndarray):
                stack.callback(np.copyto, buffers, buffers.copy())
        shown = stack.enter_context(Progress(request.spec, quiet=not progress))
        return simulation.simulate(
            request.spec,
            sites.gather(request.shards, request.spec),
            methods=request.methods,
            threads=threads,
            watch=lambda check: shown.of_check(check.measures),
        )
