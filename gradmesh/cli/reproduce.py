"""`gradmesh reproduce`: the talk's experiments, their figures, and a verdict on each claim."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from gradmesh_core.errors import ConvergenceError

_OVERVIEW = """\
Rerun the experiments of Usman Khan's talk "Decentralized Stochastic Non-convex
Optimization" in the simulator, draw them, and measure each claim against a
threshold. The exit code is 3 if a claim FAILS. One that asks more than the
theorems promise, such as a linear speed-up over a tuned baseline, is reported
as "does not hold" when it misses, and leaves the exit code 0.

  gradmesh reproduce
  gradmesh reproduce --only tracking,floor
  gradmesh reproduce --only variance,speedup,sarah --data a9a

Experiments: local, dgd, tracking, line, floor, linear, decay, pl-step, agreement,
bound, rate, variance, speedup, unequal, sarah, sarah-cost, dissimilar.
"""


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "reproduce",
        help="redraw the talk's figures, and test its claims",
        description=_OVERVIEW,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=_reproduce)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, default=Path("figures"), help="where figures go (default: figures)"
    )
    parser.add_argument(
        "--data",
        metavar="LIBSVM",
        type=Path,
        help="rows of two classes for variance, speedup and sarah, in place of generated ones",
    )
    parser.add_argument("--only", metavar="A,B", default="", help="run just these experiments")
    parser.add_argument("--json", action="store_true", help="print the claims as JSON, and nothing else")


def _reproduce(args: argparse.Namespace) -> None:
    from gradmesh.reproduce import UNTESTED, reproduce

    text = sys.stderr if args.json else sys.stdout
    claims = []
    for report in reproduce(args.out, args.only, args.data):
        print(report, end="\n\n", file=text, flush=True)
        claims += report.to_json()
    print("The talk's statements that no experiment tests:", *UNTESTED, sep="\n  ", end="\n\n", file=text)
    missed = [claim for claim in claims if not claim["holds"]]
    if args.json:
        print(json.dumps({"holds": not missed, "claims": claims, "untested": UNTESTED}, indent=2))
    if failed := [claim for claim in claims if claim["fails"]]:
        raise ConvergenceError(f"{len(failed)} of {len(claims)} claims failed, in: {_where(failed)}")
    if missed:
        held = f"{len(claims) - len(missed)} of {len(claims)} claims hold."
        print(held, f"The rest ask more than the theorems promise, in: {_where(missed)}", file=text)
    else:
        print(f"All {len(claims)} claims hold.", file=text)


def _where(claims: list[dict[str, Any]]) -> str:
    return ", ".join(dict.fromkeys(claim["experiment"] for claim in claims))
