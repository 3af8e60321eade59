"""What a command writes and prints when its job ends."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from gradmesh.cli.arguments import check_outputs
from gradmesh.present.text import say
from gradmesh_core.errors import ConvergenceError, InputError
from gradmesh_core.wording import printable

if TYPE_CHECKING:
    from gradmesh_core.jobs.any_result import AnyResult
    from gradmesh_core.jobs.findings import Findings


def check(args: argparse.Namespace, inputs: list[Path | None]) -> None:
    """Refuse a bad --out, --trace or --plot before any work is done."""
    check_outputs([args.out, getattr(args, "trace", None), args.plot], inputs)
    if args.plot:
        from gradmesh.present.figures import check_ending

        check_ending(args.plot)


def deliver(result: "AnyResult", args: argparse.Namespace) -> None:
    """Write and print a result. The model goes last, so only a command that succeeds writes one."""
    from gradmesh.present import figures, spreadsheet
    from gradmesh.present.summary import summary
    from gradmesh_core.jobs.findings import Findings

    if isinstance(result, Findings):
        _deliver_findings(result, args)
        return
    if args.trace:
        spreadsheet.write_trace(result.trace, args.trace)
    if args.plot:
        figures.save(figures.plot_trace(result.trace, result.algorithm), args.plot)
    if args.out and not result.error:
        result.save(args.out)
    if args.json:
        print(json.dumps(result.to_json(), allow_nan=False))
    elif not result.error:
        print(summary(result))
    else:
        for warning in result.warnings:  # one of them may be why the fit failed
            say(printable(f"warning: {warning}"))
    if result.error:
        raise ConvergenceError(result.error)


def _deliver_findings(findings: "Findings", args: argparse.Namespace) -> None:
    from gradmesh.present.sheets import findings_summary

    if args.trace:
        raise InputError(f"--trace is for a fit; {findings.kind} has no iterations")
    if args.plot:
        from gradmesh.present import charts, figures

        figures.save(charts.plot(findings.content.charts()), args.plot)
    if args.out:
        findings.save(args.out)
    print(json.dumps(findings.to_json(), allow_nan=False) if args.json else findings_summary(findings))
