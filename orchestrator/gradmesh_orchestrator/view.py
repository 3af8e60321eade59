"""The live state, as the dashboard's JSON."""

import hashlib
import json
from typing import Any

from gradmesh_core.jobs.spec import DATA, MODEL, Spec
from gradmesh_core.methods.recipes import GOSSIP
from gradmesh_orchestrator.approvals import awaited
from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.history import History
from gradmesh_orchestrator.status import EXPRESSIONS, job_message, job_options, site_states
from gradmesh_orchestrator.store import Job
from gradmesh_orchestrator.telemetry.curves import MEASURES, curve, finite
from gradmesh_orchestrator.telemetry.usage import Usage
from gradmesh_proto.service import one_line

# The options that say which objective is minimised. The others say how, or what is reported afterwards.
PROBLEM = [
    item.name
    for item in Spec.options()
    if item.metadata["group"] in (DATA, MODEL) and item.name not in ("se", "cv", "init")
]


def overview(federation: Federation, history: History) -> dict[str, Any]:
    current = history.current()
    return {
        "current": current and current.id,
        "sites": [{"name": name, "state": state} for name, state in site_states(federation).items()],
        "jobs": [_summary(federation, job) for job in history.jobs()],
    }


def detail(federation: Federation, job: Job) -> dict[str, Any]:
    """A job's graph, usage and curve. Its result is asked for apart."""
    found = _summary(federation, job) | {
        "lambda": job.lam if job.topology else None,
        "events": job.events,
        "sites": [{"name": name} for name in job.sites],
        "links": None,
    }
    measures = job.measures
    if usage := federation.telemetry.usage(job.id):
        found |= _spent(federation, job, usage)
        if usage.checks and not job.has_result:  # they are saved more often than the job's record
            measures = usage.checks[-1]
    return found | {"measures": {name: finite(measures.get(name)) for name in MEASURES}}


def _spent(federation: Federation, job: Job, usage: Usage) -> dict[str, Any]:
    names = job.sites
    sites = {name: site.total() for name, site in usage.sites.items()}
    running = federation.running.get(job.id)
    reports = running.reports if running else {}
    down = {
        frozenset((name, link.neighbour))
        for name, report in reports.items()
        for link in report.links
        if not link.up
    }
    return {
        "sites": [
            {"name": name, "rows": usage.sites[name].rows}
            | {"compute": finite(site.compute), "wait": finite(site.wait), "sent": site.sent}
            for name, site in sites.items()
        ],
        "links": [
            (i, j, sites[a].links[b] + sites[b].links[a], frozenset((a, b)) in down)
            for i, j in usage.links
            for a, b in [(names[i], names[j])]
        ],
        "all_links": usage.all_links,
        "partial": usage.is_partial,
        "pace": federation.telemetry.rounds_a_second(job.id) if running else None,
        "rounds": usage.rounds,
        "curve": curve(usage.checks),
    }


def _summary(federation: Federation, job: Job) -> dict[str, Any]:
    options = job_options(job)
    kind = options.pop("kind", "fit")
    recipe = GOSSIP.get(options.get("algorithm", "auto"))
    is_damaged = not job.agents  # the stand-in for a lost record knows nothing but the id
    return {
        "id": job.id,
        "state": "damaged" if is_damaged else job.state,
        "kind": "unknown" if is_damaged else kind,
        "operator": job.operator,
        "options": {name: _option_text(name, value) for name, value in options.items()},
        "topology": job.topology,  # empty until it starts
        "problem": _problem(job),
        "submitted": job.submitted,
        "message": job_message(federation, job),
        "needs_approval": bool(awaited(job, federation.members)),
        "has_result": job.has_result,
        # The result's notes say so too, and of more methods, but only once the job has ended.
        "inexact": bool(recipe and not recipe.rule.tracks and job.agents > 1),
    }


def _problem(job: Job) -> str:
    """Jobs with the same digest fit the same model at the same sites, so their curves compare."""
    is_drawn = job.spec.get("holdout") or job.spec.get("objective")  # the seed picks its rows or functions
    names = [*PROBLEM, "tuned", *(["seed"] if is_drawn else [])]
    problem = json.dumps([sorted(job.sites), [job.spec.get(name) for name in names]], sort_keys=True)
    return hashlib.sha256(problem.encode()).hexdigest()[:16]


def _option_text(name: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        value = ("; " if name == "define" else ",").join(map(str, value))
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    return one_line(text, 500 if name in EXPRESSIONS else 200)
