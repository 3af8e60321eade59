"""Asking the sites that approve each job. A job stays in the queue meanwhile, so it holds up no other.

The sites keep the decisions and enforce them. We ask again on each new stream, and store nothing.
"""

from collections.abc import Mapping

from gradmesh_orchestrator.jobs import Jobs
from gradmesh_orchestrator.members import BACKLOG, Member
from gradmesh_orchestrator.store import QUEUED, Job


def awaited(job: Job, members: Mapping[str, Member]) -> list[str]:
    """The sites that have yet to approve a job. None, unless it is queued."""
    if job.state != QUEUED:
        return []
    known = (members[name] for name in job.sites if name in members)
    return [member.name for member in known if member.hello.approves and not member.approved.get(job.id)]


def ask_all(jobs: Jobs, members: Mapping[str, Member], present: list[str]) -> None:
    """A site approves a job at named sites, so one for any N agents takes its sites now."""
    if not any(members[name].hello.approves for name in present):
        return
    for job in jobs.unfinished.values():
        if not job.sites and len(present) == job.agents:
            jobs.change(job, sites=present)
        _ask(job, members)


def _ask(job: Job, members: Mapping[str, Member]) -> None:
    """Ask each awaited site once. A long queue is sent over several calls, so that no stream is flooded."""
    for name in awaited(job, members):
        member = members[name]
        if job.id not in member.approved and member.outbox.qsize() < BACKLOG // 2:
            member.approved[job.id] = False
            member.send(ask={"job": job.id, "signed": job.signature(), "sites": job.sites})
