"""`gradmesh approvals`: a site's own command, for the jobs that its agent holds."""

import argparse
import json
from pathlib import Path

from gradmesh.cli.arguments import Commands, command, setting


def register(commands: Commands) -> None:
    parser = command(commands, "approvals", _approvals)
    setting(parser, "--state", "the agent's own --state folder", metavar="DIR", type=Path, required=True)
    decision = parser.add_mutually_exclusive_group()
    decision.add_argument("--approve", metavar="JOB", help="let this job run here")
    decision.add_argument("--deny", metavar="JOB", help="refuse it, which ends it at every site")
    parser.add_argument(
        "--reason", metavar="TEXT", default="", help="for the log; the operator sees a denial's"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def _approvals(args: argparse.Namespace) -> None:
    """List, approve or deny the jobs that wait at this site.

    For a site whose agent runs with --approve. The agent need not be running.

      gradmesh approvals --state DIR
      gradmesh approvals --state DIR --approve JOB
      gradmesh approvals --state DIR --deny JOB --reason "leave out postcode"
    """
    from gradmesh.local.approvals import list_or_decide
    from gradmesh.present.consent import job_text

    found = list_or_decide(args.state, args.approve, args.deny, args.reason)
    if args.json:
        print(json.dumps(found))
    elif "job" in found:
        print(f"job {found['job']} is {found['status']}")
    elif found["waiting"]:
        advice = "To decide, add --approve JOB, or --deny JOB --reason TEXT."
        print(*map(job_text, found["waiting"]), advice, sep="\n\n")
    else:
        print("no job is waiting")
