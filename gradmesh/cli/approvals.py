"""`gradmesh approvals`: a site's own command, for the jobs that its agent holds."""

import argparse
import getpass
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradmesh.cli.arguments import Commands, command, setting
from gradmesh_core.errors import InputError

if TYPE_CHECKING:
    from gradmesh_agent.register import Request

MAX_REASON = 500  # characters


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
    from gradmesh_agent.register import APPROVED, DENIED, Register

    if not os.access(args.state / "lock", os.W_OK):
        raise InputError(f"{args.state} is no agent's --state that you may use; check it, or run as its user")
    if len(args.reason) > MAX_REASON:
        raise InputError(f"--reason takes {MAX_REASON} characters at most")
    jobs = Register(args.state)
    job = args.deny if args.approve is None else args.approve
    if job is not None:
        decision = DENIED if args.approve is None else APPROVED
        jobs.decide(job, decision, args.reason, _user())
        print(json.dumps({"job": job, "status": decision}) if args.json else f"job {job} is {decision}")
    elif args.reason:
        raise InputError("--reason goes with --deny JOB or --approve JOB")
    else:
        _show([_described(request) for request in jobs.waiting().values()], args.json)


def _show(waiting: list[dict[str, Any]], as_json: bool) -> None:
    from gradmesh.present.consent import job_text

    if as_json:
        print(json.dumps({"waiting": waiting}))
    elif waiting:
        advice = "To decide, add --approve JOB, or --deny JOB --reason TEXT."
        print(*map(job_text, waiting), advice, sep="\n\n")
    else:
        print("no job is waiting")


def _described(request: "Request") -> dict[str, Any]:
    from gradmesh.present.consent import in_words
    from gradmesh_core.jobs.spec import Spec
    from gradmesh_proto.consent import JobTerms, read_terms
    from gradmesh_proto.security.identity import date

    terms = read_terms(request.terms.encode(), JobTerms)
    return {
        "job": terms.job,
        "operator": request.operator,
        "signed": date(terms.time),
        "sites": request.sites,
        "graph": terms.graph,
        "options": terms.options,
        "words": in_words(Spec.of(terms.options), request.columns),
    }


def _user() -> str:
    """Who decides. A container's user may have no name."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
