"""The jobs that wait at this site, and its decisions on them."""

import getpass
import os
import sys
from pathlib import Path
from typing import Any

from gradmesh.present.consent import in_words
from gradmesh_agent.register import APPROVED, DENIED, Register, Request
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import option
from gradmesh_proto.consent import JobTerms, read_terms
from gradmesh_proto.security.identity import date

MAX_REASON = 500  # characters


def list_or_decide(state: Path, approve: str | None, deny: str | None, reason: str) -> dict[str, Any]:
    """The decided `job` and its `status`; or with no decision, the jobs that are `waiting`."""
    if not os.access(state / "lock", os.W_OK):
        raise InputError(
            f"{state} is no agent's " + option("state") + " that you may use; check it, or run as its user"
        )
    if len(reason) > MAX_REASON:
        raise InputError(option("reason") + f" takes {MAX_REASON} characters at most")
    if approve is not None and deny is not None:
        raise InputError("give " + option("approve") + " or " + option("deny") + ", not both")
    jobs = Register(state)
    job = deny if approve is None else approve
    if job is not None:
        decision = DENIED if approve is None else APPROVED
        jobs.decide(job, decision, reason, _user())
        return {"job": job, "status": decision}
    if reason:
        raise InputError(
            option("reason") + " goes with " + option("deny") + " JOB or " + option("approve") + " JOB"
        )
    return {"waiting": [_described(request) for request in jobs.waiting().values()]}


def _described(request: Request) -> dict[str, Any]:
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
    except (ImportError, KeyError, OSError):
        if sys.platform == "win32":
            return "an unnamed user"
        return f"user {os.getuid()}"
