"""The live state, as the dashboard's JSON."""

import json
import math
from collections.abc import Sequence
from typing import Any

from gradmesh_orchestrator.approvals import awaited
from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.history import History
from gradmesh_orchestrator.status import EXPRESSIONS, job_message, job_options, site_states
from gradmesh_orchestrator.store import Job
from gradmesh_proto.service import one_line

POINTS = 600  # of one curve, at most
MEASURES = (
    "iteration", "rounds", "bytes", "objective", "stationary_gap", "agreement_error", "residual",
    "validation_loss", "validation_accuracy",
)  # fmt: skip
PROBLEM = (
    "target", "objective", "family", "positive", "drop", "l1", "l2", "nonconvex", "hidden", "time", "event",
    "exposure", "offset", "case_weights", "tuned", *EXPRESSIONS,
)  # fmt: skip


def overview(federation: Federation, history: History) -> dict[str, Any]:
    current = history.current()
    members = federation.members
    return {
        "current": current and current.id,
        "sites": [
            {"name": name, "state": state, "rows": members[name].report.rows if name in members else 0}
            for name, state in site_states(federation).items()
        ],
        "jobs": [_summary(federation, job) for job in history.jobs()],
    }


def detail(federation: Federation, job: Job) -> dict[str, Any]:
    """A job's graph, usage and curve. Its result, which is on disk, is asked for apart."""
    found = _summary(federation, job) | {
        "operator": job.operator,
        "topology": job.topology,
        "lambda": job.lam if job.topology else None,
        "events": job.events,
        "sites": [{"name": name} for name in job.sites],
        "links": None,
    }
    if usage := federation.telemetry.usage.get(job.id):
        names = job.sites
        running = job.state == "running"
        down = {
            frozenset((name, link.neighbour))
            for name in names
            if running and (member := federation.members.get(name)) and member.report.job == job.id
            for link in member.report.links
            if not link.up
        }
        found |= {
            "sites": [{"name": name, **vars(spent)} for name, spent in usage.sites.items()],
            "links": [
                (i, j, usage.sent[a][b] + usage.sent[b][a], frozenset((a, b)) in down)
                for i, j in usage.links
                for a, b in [(names[i], names[j])]
            ],
            "all_links": usage.all_links,
            "pace": usage.rounds_a_second() if running else None,
            "rounds": usage.rounds,
            "curve": curve(usage.curve),
        }
    return found


def curve(checks: Sequence[dict[str, float]]) -> dict[str, list[float | None]]:
    """Each measure at every k-th check and the last. A doubling k keeps a growing curve's points still."""
    stride = 1 << (len(checks) // POINTS).bit_length()
    kept = [*checks[:-1:stride], *checks[-1:]]
    return {name: [finite(check.get(name)) for check in kept] for name in MEASURES}


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _summary(federation: Federation, job: Job) -> dict[str, Any]:
    options = job_options(job)
    kind = options.pop("kind", "fit")
    return {
        "id": job.id,
        "state": job.state,
        "kind": kind,
        "options": {name: _option_text(name, value) for name, value in options.items()},
        # Jobs with the same number fit the same model at the same sites, so their curves compare.
        "problem": hash(json.dumps([job.sites, [job.spec.get(name) for name in PROBLEM]])) % 2**48,
        "submitted": job.submitted,
        "message": job_message(federation, job),
        "needs_approval": bool(awaited(job, federation.members)),
        "has_result": job.has_result,
        "measures": {name: finite(job.measures.get(name)) for name in MEASURES},
    }


def _option_text(name: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        value = ("; " if name == "define" else ",").join(map(str, value))
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return one_line(text, 500 if name in EXPRESSIONS else 60)
