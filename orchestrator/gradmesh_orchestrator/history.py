"""A cache of the newest jobs, since the dashboard asks for them every second."""

from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.store import Job

JOBS = 50  # the newest, which the dashboard lists


class History:
    """The store's records are read again only when a job has changed its status."""

    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self._key: object = None
        self._newest: list[Job] = []

    def jobs(self) -> list[Job]:
        """The running job and the newest others, newest first."""
        live = self.federation.jobs.unfinished
        running = next(iter(self.federation.running.values()), None)
        if (key := (list(live), self.federation.store.counts())) != self._key:
            self._key = key
            self._newest = self.federation.store.newest(JOBS)
        jobs = {job.id: live.get(job.id, job) for job in self._newest}
        return list((jobs | ({running.job.id: running.job} if running else {})).values())

    def current(self) -> Job | None:
        """The running job, or else the one that ended last."""
        if self.federation.running:
            return next(iter(self.federation.running.values())).job
        ran = (job for job in self.jobs() if job.ended and job.topology and job.events)
        return max(ran, key=lambda job: job.events[-1][0], default=None)
