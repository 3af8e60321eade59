"""`gradmesh sweep`."""

import argparse
import json
import sys
from pathlib import Path

from gradmesh.cli import output
from gradmesh.cli.arguments import Commands, add_job_options, command, count, job_options
from gradmesh_core.errors import InputError


def register(commands: Commands) -> None:
    parser = command(commands, "sweep", _sweep)
    parser.add_argument("files", metavar="FILE", nargs="*", type=Path, help="one for each site")
    parser.add_argument(
        "--vary", metavar="OPTION=A,B", action="append", default=[], help="values of any other job option"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--processes", metavar="N", type=count, help="to share the runs (default: the cores)")
    where.add_argument("--dask", metavar="ADDRESS", help="or the scheduler of a running Dask cluster")
    add_job_options(parser, local=True)
    group = parser.add_argument_group("output")
    group.add_argument("--out", metavar="CSV", type=Path, help="write the table here, a row for each run")
    group.add_argument("--json", action="store_true", help="print the table as JSON, and nothing else")
    group.add_argument("--plot", metavar="FILE", type=Path, help="draw the comparison, as PNG, SVG or PDF")
    group.add_argument(
        "--against",
        choices=("iteration", "rounds", "gradients", "bytes"),
        help="the plot's horizontal axis (default: iteration)",
    )
    group.add_argument("--quiet", action="store_true", help="show no progress")


def _sweep(args: argparse.Namespace) -> None:
    """Compare methods, graphs, steps and seeds in the simulator.

    --algorithm, --topology, --step and --seed take lists, and every combination runs.
    An option that only some of the methods use goes to those alone.
    A run that diverges is a row of the table, and the exit code is still 0.

      gradmesh sweep all.csv --nodes 8 --target y --algorithm dsgd,gt-dsgd,gt-saga \\
        --topology ring,exponential --seed 0,1,2 --out runs.csv --plot runs.png
    """
    from gradmesh.sweeps.grid import AXES, run_grid

    output.check(args, [*args.files, args.config])
    if args.against and not args.plot:
        raise InputError("--against is for the plot's axis, but there is no plot; give --plot FILE")
    options = job_options(args)
    options |= {name: options[name].split(",") for name in AXES if options[name] is not None}
    vary = {name: values.split(",") for name, _, values in (item.partition("=") for item in args.vary)}
    if [""] in vary.values() or len(vary) < len(args.vary):
        raise InputError("--vary takes OPTION=A,B, once for each option")
    runs = run_grid(
        args.files,
        vary=vary,
        processes=args.processes,
        dask=args.dask,
        progress=sys.stderr.isatty() and not args.quiet,
        config=args.config,
        **options,
    )
    if args.out:
        runs.save(args.out)
    if args.plot:
        runs.plot(args.plot, x=args.against or "iteration")
    print(json.dumps(runs.rows, allow_nan=False) if args.json else runs)
