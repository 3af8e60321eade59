"""The queue of jobs, and their records. A change is on disk before anyone hears of it."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gradmesh_core.errors import GradmeshError
from gradmesh_orchestrator.clock import Clock
from gradmesh_orchestrator.store import QUEUED, Job, Store
from gradmesh_proto import service

log = logging.getLogger("gradmesh.orchestrator")
MAX_EVENTS = 100  # that a job remembers
Event = tuple[str, str]  # its kind and text


class Jobs:
    def __init__(self, store: Store, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.unfinished = {job.id: job for job in store.unfinished()}  # oldest first
        self.changed = asyncio.Event()  # wakes its waiters at every change of a job

    def find(self, job_id: str) -> Job | None:
        return self.unfinished.get(job_id) or self.store.job(job_id)

    def add(self, job: Job) -> None:
        self.change(job, ("submitted", f"submitted by {job.operator}"))
        self.unfinished[job.id] = job

    def requeue(self, job: Job) -> None:
        no_error = {"message": "", "error": "", "error_parts": "", "exit_code": 0}
        self.change(job, ("resumed", "queued again"), state=QUEUED, resumable=False, **no_error)
        self.unfinished[job.id] = job

    def end(
        self, job: Job, state: str, error: GradmeshError | None, resumable: bool, result: list[bytes] | None
    ) -> None:
        ended = replace(job, state=state, resumable=resumable, has_result=result is not None, on_trial=False)
        if error:
            advice = f"; `gradmesh submit --job {job.id}` resumes" if resumable else ""
            ended.error = service.one_line(str(error))
            ended.error_parts = service.pack_message(error.message)
            ended.message = ended.error + advice
            ended.exit_code = error.exit_code
        self._commit(job, ended, [("ended", f"{state}: {ended.message}" if error else state)], result)
        self.unfinished.pop(job.id, None)

    def change(self, job: Job, *events: Event, **fields: Any) -> None:
        self._commit(job, replace(job, **fields), events)

    def _commit(
        self, job: Job, changed: Job, events: Sequence[Event], result: list[bytes] | None = None
    ) -> None:
        """Saves first, so that `job` stays as it was if the disk is full."""
        changed.events = [*job.events, *((self.clock.time(), *event) for event in events)][-MAX_EVENTS:]
        self.store.save(changed, result)
        vars(job).update(vars(changed))
        for _, text in events:
            log.info("job %s: %s", job.id, text)
        self.changed.set()
        self.changed.clear()
