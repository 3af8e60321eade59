"""`gradmesh describe`, `evaluate` and `survival`: each runs on files here, or on a standing federation."""

import argparse
from pathlib import Path
from typing import Any

from gradmesh.cli import local, operate, output
from gradmesh.cli.arguments import Commands, add_connection, add_job_options, add_sites, command, job_options
from gradmesh_core.errors import InputError


def register(commands: Commands) -> None:
    for kind, run in (("describe", _describe), ("evaluate", _evaluate), ("survival", _survival)):
        parser = command(commands, kind, run)
        parser.set_defaults(trace=None, plot=None, processes=None, threads=1, dashboard=None)
        if run is _evaluate:
            parser.add_argument("model", metavar="MODEL", type=Path, help="a file from --out")
        parser.add_argument(
            "files", metavar="FILE", nargs="*", type=Path, help="one for each site; none for standing sites"
        )
        add_job_options(parser, local=True, kind=kind)
        standing = parser.add_argument_group("a standing federation, in place of files")
        add_connection(standing, "operator", required=False)
        add_sites(standing)
        standing.add_argument("--detach", action="store_true", help="print the job's id, and do not wait")
        outputs = parser.add_argument_group("output")
        outputs.add_argument("--out", metavar="FILE", type=Path, help="write the result here, for `report`")
        if run is not _describe:
            outputs.add_argument("--plot", metavar="FILE", type=Path, help="draw it, as PNG, SVG or PDF")
        outputs.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")
        outputs.add_argument("--quiet", action="store_true", help="show no progress")
        local.add_dashboard(
            outputs, "with files: serve the dashboard, on a free loopback port unless one is given"
        )


def _describe(args: argparse.Namespace) -> None:
    """Make Table 1: what the sites hold, pooled and by site.

    Counts, missing cells, means, deviations, quartiles and levels. Small cells are hidden,
    and no minimum or maximum leaves a site.

      gradmesh describe leeds.csv york.csv hull.csv --by outcome --where 'age >= 18'
    """
    _run("describe", args, {})


def _evaluate(args: argparse.Namespace) -> None:
    """Score a stored model on the sites' rows, pooled and by site.

    gradmesh evaluate model.json leeds.csv york.csv hull.csv --plot calibration.png
    """
    from gradmesh.inputs.options import model_option

    output.check(args, [args.model])
    _run("evaluate", args, model_option(args.model))


def _survival(args: argparse.Namespace) -> None:
    """Estimate Kaplan-Meier curves, with intervals and a log-rank test.

    The curves have a point at the end of each interval of --min-count or more events.

      gradmesh survival leeds.csv york.csv hull.csv --time days --event died --by arm
    """
    _run("survival", args, {})


def _run(kind: str, args: argparse.Namespace, more: dict[str, Any]) -> None:
    options = job_options(args, kind) | {"kind": kind} | more
    if args.files:
        if args.agents or args.sites or args.detach:
            raise InputError("--agents, --sites and --detach are for a standing federation; give no files")
        local.on_agents(args, options)
        return
    if not (args.identity and args.orchestrator):
        raise InputError(
            "name a file for each site; or for standing sites, give --identity and --orchestrator"
        )
    if args.dashboard:
        raise InputError("--dashboard is for files; a standing federation has its orchestrator's")
    from gradmesh.inputs.options import job_spec

    output.check(args, [args.identity, args.config])
    operate.submit(job_spec(options, args.config), args)
