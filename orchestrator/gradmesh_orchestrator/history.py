"""The jobs that the dashboard lists, cached since it asks for them every second."""

from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.store import PAUSED, RUNNING, Job

JOBS = 50  # the newest, which the dashboard lists


class History:
    """The store's records are read again only when a job has changed its status."""

    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self._key: object = None
        self._stored: dict[str, Job] = {}

    def jobs(self) -> list[Job]:
        """The newest jobs, newest first; then any older that is under way, or has just ended."""
        federation = self.federation
        live = federation.jobs.unfinished
        stopped = federation.telemetry.last_stopped
        # A job that is resumed and fails again leaves the counts as they were, but not its own record.
        resumable = [federation.store.job(job.id) for job in self._stored.values() if job.resumable]
        if (key := (list(live), federation.store.counts(), stopped)) != self._key:
            self._key = key
            found = [*federation.store.newest(JOBS), federation.store.job(stopped) if stopped else None]
            self._stored = {job.id: job for job in found if job}
        else:
            self._stored |= {job.id: job for job in resumable if job}
        begun = [job for job in live.values() if job.state in (RUNNING, PAUSED)][:JOBS]
        jobs = self._stored | {job.id: job for job in begun}
        return [live.get(job.id, job) for job in jobs.values()]

    def current(self) -> Job | None:
        """The job with the latest news, even if that is only its submission. Running jobs come first."""
        return max(self.jobs(), key=_precedence, default=None)

    def last_run(self) -> Job | None:
        """Likewise, of the jobs that have started and do not wait."""
        ran = (job for job in self.jobs() if job.topology and (job.ended or job.state == RUNNING))
        return max(ran, key=_precedence, default=None)


def _precedence(job: Job) -> tuple[bool, float]:
    if job.state == RUNNING:  # by submission, so that the page does not leap between two at each event
        return True, job.submitted
    return False, job.events[-1][0] if job.events else job.submitted
