"""The state of jobs and sites, in the words that `status`, the dashboard and the metrics share."""

from typing import Any

from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import listed
from gradmesh_orchestrator.approvals import awaited
from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.store import Job

EXPRESSIONS = ("formula", "where", "define")


def job_options(job: Job) -> dict[str, Any]:
    """As a user would give them. What may be large, such as a graph or a model to score, is left out."""
    options = {name: value for name, value in job.spec.items() if name != "tuned"}
    if trees := {name: options[name] for name in EXPRESSIONS if name in options}:
        shown = Spec(**trees).shown()
        options |= {name: shown[name] for name in trees}
    options |= dict.fromkeys(job.spec.get("tuned", ()), "cv")
    return {name: value for name, value in options.items() if not isinstance(value, dict)}


def job_message(federation: Federation, job: Job) -> str:
    """One line on what a job waits for, or why it failed."""
    if job.ended:
        return job.message
    present = federation.present()
    if undecided := awaited(job, federation.members):
        absent = [name for name in job.sites if name not in present]
        return f"waiting for {listed(undecided)} to approve it" + (
            f", and {listed(absent)} to join" if absent else ""
        )
    if running := federation.running:
        return running.waiting_for() if running.job is job else f"behind job {running.job.id}"
    if job.sites:
        return f"waiting for {listed([name for name in job.sites if name not in present])} to join"
    names = f": {listed(present, 10)}" if present else ""
    return f"waiting for {job.agents} agents; {len(present)} here{names}"


def site_states(federation: Federation) -> dict[str, str]:
    """Of every member, and every site of the running job, in name order."""
    running = federation.running
    busy = set(running.job.sites if running else ())
    slow = set(running.slow() if running else ())
    present = set(federation.present())

    def state(name: str) -> str:
        if name not in present:
            return "lost"
        if not running or name not in busy:
            return "idle"
        if not running.started:
            return "preparing"
        return "slow" if name in slow else "training"

    return {name: state(name) for name in sorted({*federation.members, *busy})}
