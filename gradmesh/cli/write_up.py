"""`gradmesh compare` and `report`: they read stored results, and ask nothing of any site."""

import argparse
import json
from pathlib import Path

from gradmesh.cli.arguments import Commands, check_outputs, command


def register(commands: Commands) -> None:
    parser = command(commands, "compare", _compare)
    parser.add_argument("models", metavar="MODEL", nargs=2, type=Path, help="a file from a fit's --out")
    parser.add_argument("--out", metavar="FILE", type=Path, help="write the result here, for `report`")
    parser.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")

    parser = command(commands, "report", _report)
    parser.add_argument("results", metavar="RESULT", nargs="+", type=Path, help="a file from --out")
    parser.add_argument("--out", metavar="FILE.html", type=Path, required=True, help="write the page here")
    parser.add_argument("--title", metavar="TEXT", help="the page's heading")
    parser.add_argument(
        "--json", action="store_true", help="print the page's path, sections and warnings as JSON"
    )


def _compare(args: argparse.Namespace) -> None:
    """Test two models of the same rows by their likelihood ratio.

    If neither is a special case of the other, it gives only their AICs.

      gradmesh compare straight.json curved.json
    """
    from gradmesh.present.sheets import comparison_summary
    from gradmesh_core.jobs.comparison import compare
    from gradmesh_core.jobs.result import Result

    check_outputs([args.out], args.models)
    comparison = compare(*map(Result.load, args.models))
    if args.out:
        comparison.save(args.out)
    print(json.dumps(comparison.to_json()) if args.json else comparison_summary(comparison))


def _report(args: argparse.Namespace) -> None:
    """Write one page of a study's results, for co-authors.

    It has the warnings, the cohort's flow, tables, forest plots, curves and methods.
    It needs no network and no script, and it prints.

      gradmesh report table1.json model.json validation.json --out study.html
    """
    from gradmesh.api import load
    from gradmesh.present.report import write_report

    check_outputs([args.out], args.results)
    contents = write_report([load(path) for path in args.results], args.out, args.title)
    found = {"status": "completed", "out": str(args.out), **contents}
    print(json.dumps(found) if args.json else f"wrote {args.out}: {', '.join(contents['sections'])}")
