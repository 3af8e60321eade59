"""The queue of jobs, and their records. A change is on disk before anyone hears of it."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import replace

from gradmesh_core.errors import GradmeshError
from gradmesh_orchestrator.clock import Clock
from gradmesh_orchestrator.store import QUEUED, Job, Store
from gradmesh_proto import service
from gradmesh_proto.v1.control_pb2 import Ready

log = logging.getLogger("gradmesh.orchestrator")
MAX_EVENTS = 100  # that a job remembers
MAX_COMMITMENT = 128  # bytes


class Jobs:
    def __init__(self, store: Store, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.unfinished = {job.id: job for job in store.unfinished()}  # queued or running, oldest first
        self.changed = asyncio.Event()  # wakes its waiters at every event of a job

    def find(self, job_id: str) -> Job | None:
        return self.unfinished.get(job_id) or self.store.job(job_id)

    def add(self, job: Job) -> None:
        self.store.save(job)
        self.unfinished[job.id] = job

    def requeue(self, job: Job) -> None:
        self.add(
            replace(job, state=QUEUED, resumable=False, message="", error="", error_parts="", exit_code=0)
        )

    def set_sites(self, job: Job, sites: list[str]) -> None:
        self._commit(job, replace(job, sites=sites))

    def keep_commitments(self, job: Job, ready: Mapping[str, Ready]) -> None:
        """Each site's commitment to its data, which it is sent again at every later start."""
        sent = {
            name: said.commitment[:MAX_COMMITMENT].hex() for name, said in ready.items() if said.commitment
        }
        self._commit(job, replace(job, commitments=job.commitments | sent))

    def next_epoch(self, job: Job) -> None:
        self._commit(job, replace(job, epoch=job.epoch + 1))

    def end(
        self, job: Job, state: str, error: GradmeshError | None, resumable: bool, result: list[bytes] | None
    ) -> None:
        ended = replace(job, state=state, resumable=resumable, has_result=result is not None)
        if error:
            advice = f"; `gradmesh submit --job {job.id}` resumes" if resumable else ""
            ended.error = service.one_line(str(error))
            ended.error_parts = service.pack_message(error.message)
            ended.message = ended.error + advice
            ended.exit_code = error.exit_code
        self.add_event(ended, "ended", f"{state}: {ended.message}" if error else state)
        self._commit(job, ended, result)
        self.unfinished.pop(job.id, None)

    def add_event(self, job: Job, kind: str, text: str) -> None:
        """The event reaches the disk with the job's next change."""
        log.info("job %s: %s", job.id, text)
        job.events = [*job.events[1 - MAX_EVENTS :], (self.clock.time(), kind, text)]
        self.changed.set()
        self.changed.clear()

    def _commit(self, job: Job, changed: Job, result: list[bytes] | None = None) -> None:
        """Saves first, so that `job` stays as it was if the disk is full."""
        self.store.save(changed, result)
        vars(job).update(vars(changed))
