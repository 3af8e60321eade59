"""`gradmesh fit` and `gradmesh simulate`: a job on this machine."""

import argparse
import contextlib
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradmesh.cli import output
from gradmesh.cli.arguments import Commands, add_job_options, add_outputs, command, count, job_options
from gradmesh.errors import with_detail
from gradmesh.present.text import say
from gradmesh_core.errors import ConvergenceError, InputError
from gradmesh_core.wording import printable

if TYPE_CHECKING:
    from gradmesh.inputs.request import Request
    from gradmesh.local.launcher import LocalFederation


def register(commands: Commands) -> None:
    for name, run in (("fit", _fit), ("simulate", _simulate)):
        parser = command(commands, name, run)
        parser.add_argument("files", metavar="FILE", nargs="*", type=Path, help="one for each site")
        parser.add_argument(
            "--threads", metavar="N", type=count, default=1, help="BLAS threads a process (default: 1)"
        )
        if run is _fit:
            parser.add_argument(
                "--processes",
                metavar="N",
                type=count,
                help="to hold the agents (default: the fewer of agents and cores)",
            )
            add_dashboard(parser, "serve the live dashboard, on a free loopback port unless one is given")
        add_job_options(parser, local=True)
        add_outputs(parser)


def add_dashboard(parser: Any, help: str) -> None:
    parser.add_argument("--dashboard", metavar="H:P", nargs="?", const="127.0.0.1:0", help=help)


def _fit(args: argparse.Namespace) -> None:
    """Fit one model to several files, with a real gRPC agent for each.

    Starts an orchestrator and the agents on this machine, under a throwaway authority,
    fits, and cleans up. Files may be CSV, TSV, gzip, Parquet, xlsx, .npz or LIBSVM.

      gradmesh fit leeds.csv york.csv hull.csv --target outcome --out model.json
      gradmesh fit all.csv --nodes 8 --split label --target y --algorithm gt
    """
    on_agents(args, job_options(args))


def on_agents(args: argparse.Namespace, options: dict[str, Any]) -> None:
    """Run a job of any kind with an agent for each file, and deliver its result."""
    from gradmesh.local.launcher import LocalFederation

    with LocalFederation(args.threads) as federation, dashboard_kept(federation, args):
        from gradmesh.local.jobs import run_on_agents

        result = run_on_agents(
            federation,
            _request(args, options),
            processes=args.processes,
            dashboard=args.dashboard,
            progress=not args.quiet,
            preload=[] if args.json else ["tabulate"],
        )
        output.deliver(result, args)


@contextlib.contextmanager
def dashboard_kept(federation: "LocalFederation", args: argparse.Namespace) -> Iterator[None]:
    """A short job would be over before a browser had opened, so on a terminal the dashboard stays.

    It stays after a failure too, but for a NetworkError, which here means that its processes have gone.
    """

    def stay(news: str) -> None:
        if args.dashboard and federation.dashboard and sys.stdin.isatty() and sys.stdout.isatty():
            with contextlib.suppress(KeyboardInterrupt):
                say(f"{news}\nThe dashboard stays at {federation.dashboard} until Ctrl-C.")
                while True:
                    time.sleep(3600)

    try:
        yield
    except (InputError, ConvergenceError) as error:
        stay(f"gradmesh: {printable(with_detail(error))}\n")
        raise
    stay("")


def _simulate(args: argparse.Namespace) -> None:
    """Run the same job as `fit` in one process, with no network.

    gradmesh simulate all.csv --nodes 100 --target y --algorithm gt-saga --plot run.png
    gradmesh simulate --objective pl --nodes 16 --topology ring --algorithm gt-dsgd
    """
    from gradmesh.local.jobs import run_in_simulator
    from gradmesh_core.jobs.uses import idle_options

    request = _request(args, job_options(args))
    if (args.trace or args.plot) and "find_optimum" not in idle_options(request.spec):
        # Two of the trace's measures are distances from the optimum.
        request = replace(request, spec=replace(request.spec, find_optimum=True))
    result = run_in_simulator(request, threads=args.threads, progress=not args.quiet)
    output.deliver(result, args)


def _request(args: argparse.Namespace, options: dict[str, Any]) -> "Request":
    from gradmesh.inputs.request import Request

    output.check(args, [*args.files, args.config])
    return Request.of(args.files, options | {"config": args.config})
