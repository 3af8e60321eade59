"""Adds the agents' reports to each job's usage, and keeps that on disk."""

import logging
import sqlite3
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from gradmesh_orchestrator.clock import Clock
from gradmesh_orchestrator.running import Running
from gradmesh_orchestrator.store import Job, Store
from gradmesh_orchestrator.telemetry.usage import Usage
from gradmesh_proto.v1 import control_pb2 as pb

log = logging.getLogger("gradmesh.orchestrator")
JOBS = 20  # whose usage is also in memory
WINDOW = 4.5  # seconds over which the pace is taken: over two of the slowest heartbeats
# A running job's usage is saved at its events, and after each hundredth of its time so far, within these:
SAVE_SOONEST = 1.0  # seconds
SAVE_LATEST = 60.0


@dataclass
class Progress:
    """Of a job, since it began to run this time."""

    job: Job
    began: float
    saved: float = -SAVE_LATEST  # when its usage last was
    saved_event: object = None  # its last event then
    rounds: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=50))  # each with its time

    def is_save_due(self, now: float) -> bool:
        interval = min(max((now - self.began) / 100, SAVE_SOONEST), SAVE_LATEST)
        return now >= self.saved + interval or self.job.events[-1:] != self.saved_event


class Telemetry:
    def __init__(self, store: Store, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.last_stopped: str | None = None  # the job that last ended or was paused
        self.cached: dict[str, Usage] = {}  # by job, least recently used first
        self._unsaved: dict[str, Usage] = {}
        self._running: dict[str, Progress] = {}

    def usage(self, job_id: str) -> Usage | None:
        usage = self.cached.pop(job_id, None) or self._unsaved.get(job_id)
        if not usage and (packed := self.store.usage(job_id)):
            usage = Usage.unpack(packed)
        if usage:
            self.cached[job_id] = usage
            if len(self.cached) > JOBS:
                del self.cached[next(iter(self.cached))]
        return usage

    def rounds_a_second(self, job_id: str) -> float:
        samples = self._running[job_id].rounds if job_id in self._running else ()
        recent = [sample for sample in samples if sample[0] > self.clock.monotonic() - WINDOW]
        if len(recent) < 2 or recent[-1][0] == recent[0][0]:
            return 0.0
        return (recent[-1][1] - recent[0][1]) / (recent[-1][0] - recent[0][0])

    def add_report(self, name: str, report: pb.Report) -> None:
        """A site's last report of a job may come after the job's end."""
        usage = self.usage(report.job) if report.job else None
        if not usage or name not in usage.sites:
            return
        usage.add(name, report)
        self._unsaved[report.job] = usage
        progress = self._running.get(report.job)
        if progress and name == usage.root and usage.rounds:  # reading the data is no part of the pace
            progress.rounds.append((self.clock.monotonic(), usage.rounds))

    def update(self, running: Iterable[Running]) -> None:
        """Begin to count for the jobs that have started, and save what is due."""
        before = self._running
        self._running = {each.job.id: before.get(each.job.id) or self._begin(each) for each in running}
        self.last_stopped = max(before.keys() - self._running.keys(), default=self.last_stopped)
        now = self.clock.monotonic()
        for job_id in list(self._unsaved):
            if progress := self._running.get(job_id):
                if not progress.is_save_due(now):
                    continue
                progress.saved = now
                progress.saved_event = progress.job.events[-1:]
            self._save(job_id)

    def _begin(self, running: Running) -> Progress:
        job = running.job
        if not self.usage(job.id):
            links = running.network.links
            has_run = running.started or job.epoch > 1
            self._unsaved[job.id] = Usage.empty(job.sites, running.root, links, is_partial=has_run)
        return Progress(job, self.clock.monotonic())

    def _save(self, job_id: str) -> None:
        try:
            self.store.save_usage(job_id, self._unsaved.pop(job_id).pack())
        except sqlite3.Error as error:  # watching must not stop a job
            log.warning("job %s: cannot save its figures for the dashboard: %s", job_id, error)
