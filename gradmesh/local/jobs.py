"""Run a request on this machine. The Python functions, the commands and the sweep all come through here."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from gradmesh.inputs import sites
from gradmesh.inputs.request import Request
from gradmesh.local.launcher import LocalFederation
from gradmesh.present.progress import Callback, Progress
from gradmesh.present.text import say
from gradmesh_core import limits
from gradmesh_core.jobs.link_options import refuse_simulated_links

if TYPE_CHECKING:
    from gradmesh_core.jobs.result import Result

WIDE = 100_000  # hidden units, past which each site gets a process, as a cap on memory is for each
_ONE_AT_A_TIME = threading.RLock()  # a simulation sets BLAS's thread count, which belongs to the process


def run_on_agents(
    federation: LocalFederation,
    request: Request,
    *,
    processes: int | None = None,
    dashboard: str | None = None,
    progress: bool = False,
    callback: Callback | None = None,
    preload: Sequence[str] = (),
) -> Any:
    """Start an agent for each shard, and give the job's Result or Findings, whatever its status.

    The caller makes the federation before importing this module, so that its processes load their
    libraries while this one loads NumPy. `dashboard` is the HOST:PORT at which to serve one. `preload`
    names modules that the caller needs afterwards, which load while the agents join.
    """
    spec = request.spec
    refuse_simulated_links(spec.changes())
    federation.start(
        sites.read_all(sites.gather(request.shards, spec), spec, paths=False),
        processes or (limits.AGENTS if sum(spec.hidden) > WIDE else None),
        http=dashboard,
        objective=spec.objective,
        methods=request.methods,
    )
    for module in preload:
        threading.Thread(target=import_module, args=[module]).start()
    if federation.dashboard:
        say(f"dashboard: {federation.dashboard}")
    with Progress(spec, quiet=not progress, callback=callback) as display:
        return federation.run(spec, display.show_status)


def run_in_simulator(
    request: Request, *, threads: int = 1, progress: bool = False, callback: Callback | None = None
) -> "Result":
    """The job's result, whatever its status."""
    from gradmesh.local.simulation import simulate

    spec = request.spec
    with _ONE_AT_A_TIME, ExitStack() as stack:
        # Training changes an objective's buffers in place, and these objectives are the caller's own.
        for source in request.sources if spec.objective else ():
            if isinstance(buffers := getattr(source, "buffers", None), np.ndarray):
                stack.callback(np.copyto, buffers, buffers.copy())
        display = stack.enter_context(Progress(spec, quiet=not progress, callback=callback))
        return simulate(
            spec,
            sites.gather(request.shards, spec),
            methods=request.methods,
            threads=threads,
            watch=lambda check: display.show_check(check.measures),
        )
