"""The state of jobs and sites, in the words that `status`, the dashboard and the metrics share."""

from typing import Any

from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import listed
from gradmesh_orchestrator.approvals import awaited
from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.store import PAUSED, RUNNING, Job

EXPRESSIONS = ("formula", "where", "define")
NEWEST = 100  # jobs that a status lists
OLDEST = 20  # unfinished ones that it lists too


def listed_jobs(federation: Federation) -> list[Job]:
    """The newest jobs, and then the older ones that are running or at the head of the queue."""
    live = federation.jobs.unfinished
    jobs = {job.id: live.get(job.id, job) for job in federation.store.newest(NEWEST)}
    older = [job for place, job in enumerate(live.values()) if place < OLDEST or job.state == RUNNING]
    return list((jobs | {job.id: job for job in reversed(older)}).values())


def job_options(job: Job) -> dict[str, Any]:
    """As a user would give them. What may be large, such as a graph or a model to score, is left out."""
    options = {name: value for name, value in job.spec.items() if name != "tuned"}
    if trees := {name: options[name] for name in EXPRESSIONS if name in options}:
        try:
            shown = Spec(**trees).shown()
        except ValueError:  # spoiled before records had checksums, which must not hide the other jobs
            shown = dict.fromkeys(trees, "(unreadable)")
        options |= {name: shown[name] for name in trees}
    options |= dict.fromkeys(job.spec.get("tuned", ()), "cv")
    return {name: value for name, value in options.items() if not isinstance(value, dict)}


def job_message(federation: Federation, job: Job) -> str:
    """One line on what a job waits for, or why it failed."""
    if job.ended:
        return job.message
    if running := federation.running.get(job.id):
        return running.waiting_for()
    present = federation.present()
    absent = [name for name in job.sites if name not in present]
    if undecided := awaited(job, federation.members):
        return f"waiting for {listed(undecided)} to approve it" + (
            f", and {listed(absent)} to join" if absent else ""
        )
    if absent:
        return f"waiting for {listed(absent)} to join"
    if len(present) < job.agents:
        names = f": {listed(present, 10)}" if present else ""
        return f"waiting for {job.agents} agents; {len(present)} here{names}"
    if not (blocker := federation.scheduler.behind.get(job.id)):
        return "about to start"
    return f"goes on after job {blocker}" if job.state == PAUSED else f"behind job {blocker}"


def site_states(federation: Federation) -> dict[str, str]:
    """Of every member, and every site of a running job, in name order."""
    jobs = federation.running.values()
    busy = {name for running in jobs for name in running.sites}
    training = {name for running in jobs if running.started for name in running.sites}
    slow = {name for running in jobs if running.started for name in running.slow()}
    present = set(federation.present())

    def state(name: str) -> str:
        if name not in present:
            return "lost"
        if name not in training:
            return "preparing" if name in busy else "idle"
        return "slow" if name in slow else "training"

    return {name: state(name) for name in sorted({*federation.members, *busy})}
