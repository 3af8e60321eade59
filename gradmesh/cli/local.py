"""`gradmesh fit` and `gradmesh simulate`: a job on this machine."""

import argparse
import contextlib
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from gradmesh.cli import output
from gradmesh.cli.arguments import Commands, add_job_options, add_outputs, command, count, job_options
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec

if TYPE_CHECKING:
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


def add_dashboard(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--dashboard", metavar="H:P", nargs="?", const="127.0.0.1:0", help=help)


def _fit(args: argparse.Namespace) -> None:
    """Fit one model to several files, with a real gRPC agent for each.

    Starts an orchestrator and the agents on this machine, under a throwaway authority,
    fits, and cleans up. Files may be CSV, TSV, gzip, Parquet, xlsx, .npz or LIBSVM.

      gradmesh fit leeds.csv york.csv hull.csv --target outcome --out model.json
      gradmesh fit all.csv --nodes 8 --split label --target y --algorithm gt
    """
    from gradmesh.local.launcher import LocalFederation

    with LocalFederation(args.threads) as federation:
        from gradmesh.inputs import sites

        spec = _spec(args)
        federation.start(sites.gather(args.files, spec), args.processes, http=args.dashboard)
        if federation.dashboard:
            output.say(f"dashboard: {federation.dashboard}")
        with output.Progress(spec, args.quiet) as progress:
            result = federation.run(spec, progress.of_job)
        output.deliver(result, args)
        linger(federation)


def linger(federation: "LocalFederation") -> None:
    """A short job would be over before a browser had opened, so on a terminal the dashboard stays."""
    if federation.dashboard and sys.stdin.isatty() and sys.stdout.isatty():
        output.say(f"\nThe dashboard stays at {federation.dashboard} until Ctrl-C.")
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()


def _simulate(args: argparse.Namespace) -> None:
    """Run the same job as `fit` in one process, with no network.

    gradmesh simulate all.csv --nodes 100 --target y --algorithm gt-saga --plot run.png
    gradmesh simulate --objective pl --nodes 16 --topology ring --algorithm gt-dsgd
    """
    from gradmesh.inputs import sites
    from gradmesh.local.simulation import simulate

    args.find_optimum = args.find_optimum or (True if args.trace or args.plot else None)
    spec = _spec(args)
    with output.Progress(spec, args.quiet) as progress:
        named = sites.gather(args.files, spec)
        result = simulate(
            spec, named, threads=args.threads, watch=lambda check: progress.of_check(check.measures)
        )
    output.deliver(result, args)


def _spec(args: argparse.Namespace) -> Spec:
    from gradmesh.inputs.options import job_spec
    from gradmesh_core.objectives.functions import FUNCTIONS

    output.check(args, [*args.files, args.config])
    spec = job_spec(job_options(args), args.config)
    if spec.objective not in (None, *FUNCTIONS):
        raise InputError(f"there is no objective {spec.objective!r:.60}; choose {' or '.join(FUNCTIONS)}")
    return spec
