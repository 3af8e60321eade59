"""`gradmesh sweep`."""

import argparse
import json
import sys
from pathlib import Path

from gradmesh.cli import output
from gradmesh.cli.arguments import Commands, add_job_options, command, count, job_options
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.link_options import LINK_OPTIONS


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
        metavar="COST,COST",
        help="the plot's horizontal axes: iteration, rounds, gradients, bytes or simulated_seconds "
        "(default: the last if there is a simulated link, or else the first)",
    )
    group.add_argument("--quiet", action="store_true", help="show no progress")


def _sweep(args: argparse.Namespace) -> None:
    """Compare methods, graphs, steps and seeds in the simulator.

    --algorithm, --topology, --step and --seed take lists, and every combination runs.
    Where one value has commas, put semicolons between the values: --vary 'latency=20ms;20ms,north=1s'.
    An option that only some of the methods use goes to those alone.
    A run that diverges is a row of the table, and the exit code is still 0.

      gradmesh sweep all.csv --nodes 8 --target y --algorithm dsgd,gt-dsgd,gt-saga \\
        --topology ring,exponential --seed 0,1,2 --out runs.csv --plot runs.png
    """
    from gradmesh.present.figures import check_cost
    from gradmesh.sweeps.axes import AXES
    from gradmesh.sweeps.grid import run_grid

    output.check(args, [*args.files, args.config])
    if args.against and not args.plot:
        raise InputError("--against is for the plot's axis, but there is no plot; give --plot FILE")
    options = job_options(args)
    options |= {name: _values(options[name]) for name in AXES if options[name] is not None}
    vary = _varied(args.vary)
    costs = args.against.split(",") if args.against else []
    for cost in costs:
        check_cost(cost, timed=args.config or any(options[name] or name in vary for name in LINK_OPTIONS))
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
        runs.plot(args.plot, x=costs)
    print(json.dumps(runs.rows, allow_nan=False) if args.json else runs)


def _values(typed: str) -> list[str]:
    """Commas part the values, unless there is a semicolon, which may also end the list.

    >>> _values("ring,star"), _values("ring,star;path"), _values("ring,star;")
    (['ring', 'star'], ['ring,star', 'path'], ['ring,star'])
    """
    return typed.removesuffix(";").split(";") if ";" in typed else typed.split(",")


def _varied(items: list[str]) -> dict[str, list[str]]:
    typed = {name: values for name, _, values in (item.partition("=") for item in items)}
    if "" in typed.values() or len(typed) < len(items):
        raise InputError("--vary takes OPTION=A,B, once for each option")
    for name in LINK_OPTIONS:
        values = typed.get(name, "")
        if "=" in values and "," in values and ";" not in values:
            raise InputError(f"--vary {name} names sites, so put a semicolon after each run's value")
    return {name: _values(values) for name, values in typed.items()}
