"""Which jobs may run side by side at a site, so that a short one does not wait for a long one.

Long jobs take turns, oldest first. Beside the one whose turn it is, another runs on trial: it may prove
short, and is paused until its own turn if it does not. Short jobs have room of their own.
"""

from collections.abc import Mapping

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.choice import choose
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS
from gradmesh_core.objectives.functions import FUNCTIONS
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.running import Running
from gradmesh_orchestrator.store import PAUSED, Job

LONG_JOBS = 2  # at one site at once
SHORT_JOBS = 3
HEAD_START = 2.0  # seconds before a like job joins another, so that a burst of quick ones runs in order
TRIAL = 60.0  # seconds
FEW_ITERATIONS = 50  # more than Newton's method needs


def looks_long(spec: Spec) -> bool:
    """Whether it is a fit that would not use Newton's method even on a small table."""
    try:
        return spec.kind == "fit" and choose(spec, size=1, rows=[1]).algorithm != "newton"
    except InputError:  # the sites will refuse it at once
        return False


def proves_long(running: Running) -> bool:
    """Its options made it look short, but `auto` chose another method for a large model."""
    job = running.job
    return not job.long and running.seconds > TRIAL and job.measures.get("iteration", 0) > FEW_ITERATIONS


def trial_is_over(running: Running) -> bool:
    """Never before its first check: the set-up that compares its rows with other jobs' must be unbroken."""
    return running.seconds > TRIAL and bool(running.job.measures)


def uses_plugin(job: Job) -> bool:
    """A site's own code may keep state in the process, such as PyTorch's random numbers."""
    algorithm = job.spec.get("algorithm", "auto")
    return job.spec.get("objective") not in (None, *FUNCTIONS) or algorithm not in ("auto", *SOLVERS, *GOSSIP)


class Turns:
    """One pass over the queue, oldest job first."""

    def __init__(self, running: Mapping[str, Running], members: Mapping[str, Member]) -> None:
        self._running = running
        self._members = members
        holders = (one.job for one in running.values() if one.job.long and not one.job.on_trial)
        self._first_in_line = {site: job.id for job in holders for site in job.sites}

    def line_up(self, job: Job, sites: list[str]) -> str | None:
        """Put a long job in line at its sites. Returns one that is ahead of it; None if it is its turn."""
        if not job.long:
            return None
        firsts = [self._first_in_line.setdefault(site, job.id) for site in sites]
        return next((first for first in firsts if first != job.id), None)

    def blocker(self, job: Job, sites: list[str], ahead: str | None) -> str | None:
        """The job that keeps this one from starting now, if any does. `ahead` is from `line_up`."""
        company = self.company(sites)
        if ahead and (job.state == PAUSED or any(other.job.on_trial for other in company)):
            return ahead
        for other in company:
            too_soon = other.job.long == job.long and other.seconds < HEAD_START
            if too_soon or other.job.id in job.crowded_by or (uses_plugin(job) and uses_plugin(other.job)):
                return other.job.id
        for site in sites if company else ():
            here = [other.job for other in company if site in other.sites]
            alike = [other for other in here if other.long == job.long]
            if len(alike) >= (LONG_JOBS if job.long else SHORT_JOBS):
                return alike[0].id
            if len(here) >= max(self._members[site].hello.slots, 1):
                return here[0].id
        return None

    def company(self, sites: list[str]) -> list[Running]:
        """The jobs that are running at any of these sites."""
        return [other for other in self._running.values() if not other.sites.isdisjoint(sites)]
