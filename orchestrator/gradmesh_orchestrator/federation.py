"""The orchestrator's state and every decision on it. Nothing here awaits, so no two changes interleave."""

import asyncio
import json
import logging
import sqlite3
import time
from dataclasses import replace
from typing import Any

from gradmesh_core import limits
from gradmesh_core.errors import ConvergenceError, GradmeshError, InputError, NetworkError
from gradmesh_core.jobs.result import SUCCESS
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import listed
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.running import FUTILE, SLOW, Running
from gradmesh_orchestrator.store import QUEUED, RUNNING, Job, Store
from gradmesh_proto import service
from gradmesh_proto.v1 import control_pb2 as pb

log = logging.getLogger("gradmesh.orchestrator")
QUEUE = 1000  # jobs that may wait
OPTIONS = 1 << 20  # bytes of a job's options, but for its graph: each site gets them in one message
EVENTS = 100  # that a job remembers
DEPARTED = 60.0  # seconds for which a site that is in no job stays on the list after it has gone


class Federation:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.members: dict[str, Member] = {}
        self.revoked: frozenset[int] = frozenset()
        self.revocations = b""
        self.jobs = {job.id: job for job in store.unfinished()}  # the queued and the running, oldest first
        self.running: Running | None = None
        self.changed = asyncio.Event()  # pulses at every event of a job
        self._up_since = self._ticked = time.monotonic()
        self._unsaved: sqlite3.Error | None = None  # why a job's end could not be stored
        self._stale: str | None = None  # a site that is not in the running job's epoch, so it needs a new one
        for job in self.jobs.values():
            if job.state == RUNNING:
                self.running = Running(job, self.members)

    # What operators ask

    def submit(self, job_id: str, operator: str, options: Any, agents: int, sites: list[str]) -> None:
        if not service.JOB_ID.fullmatch(job_id):
            raise InputError("a job's id is 1 to 40 lower-case letters, digits and dashes")
        if not isinstance(options, dict):
            raise InputError("a job's options must be a JSON object")
        spec, agents = Spec.of(options), agents or len(sites)
        if spec.nodes or spec.split:
            raise InputError("--nodes and --split cut a local file; a standing agent has its own")
        if len(json.dumps(replace(spec, topology="auto").changes())) > OPTIONS:
            raise InputError(f"a job's options take {OPTIONS:,} bytes at most")
        if not 1 <= agents <= limits.AGENTS:
            raise InputError(f"give --agents N, from 1 to {limits.AGENTS:,}, or name the --sites")
        if sites and not len(sites) == len(set(sites)) == agents:
            raise InputError(f"--sites must name {agents} sites, each once")
        if not all(0 < len(name) <= 64 and name.isprintable() for name in sites):
            raise InputError("a site's name is 1 to 64 printable characters")
        if len(self.jobs) >= QUEUE:
            raise InputError(f"{QUEUE:,} jobs are waiting, which is the limit; cancel some")
        if self.store.job(job_id) is None:
            self._queue(Job(job_id, operator, spec.changes(), agents, sites, time.time()))

    def job(self, job_id: str) -> Job:
        job = self.jobs.get(job_id) or self.store.job(job_id)
        if job is None:
            raise InputError(f"there is no job {job_id!r:.60}; `gradmesh status` lists them")
        return job

    def cancel(self, job_id: str, operator: str) -> None:
        job = self.job(job_id)
        if job.state == "cancelled":
            return
        if job.ended and not job.resumable:
            raise InputError(f"job {job.id} has already ended: {job.state}")
        self._end(job, "cancelled", NetworkError(f"job {job.id} was cancelled by {operator}"))

    def resume(self, job_id: str) -> None:
        """Queue a resumable job again. Any other job is left as it is."""
        if (job := self.job(job_id)).resumable:
            self._queue(
                replace(job, state=QUEUED, resumable=False, message="", error="", error_parts="", exit_code=0)
            )

    def waiting_for(self, job: Job) -> str:
        """One line on what a job waits for, or why it failed."""
        if job.ended:
            return job.message
        if self.running:
            return (
                self.running.waiting_for() if self.running.job is job else f"behind job {self.running.job.id}"
            )
        here = self._present()
        if job.sites:
            return f"waiting for {listed([name for name in job.sites if name not in here])} to join"
        return f"waiting for {job.agents} agents; {len(here)} here" + (
            f": {listed(here, 10)}" if here else ""
        )

    def site_states(self) -> dict[str, str]:
        running, states = self.running, {}
        slow, busy = (running.slow(), set(running.job.sites)) if running else ([], set())
        for name in sorted({*self.members, *busy}):
            if name not in self.members or not self.members[name].present:
                states[name] = "lost"
            elif running and name in busy:
                states[name] = "preparing" if not running.started else "slow" if name in slow else "training"
            else:
                states[name] = "idle"
        return states

    # What agents say

    def join(self, member: Member) -> bool:
        """Take an agent in, unless another process holds its name."""
        hello, held = member.hello, self.members.get(member.name)
        if held and held.present and held.hello.instance != hello.instance:
            return False
        if held:
            held.dismiss()
        self.members[member.name] = member
        log.info("%s joined%s", member.name, f" from {member.address}" if member.address else "")
        member.send(welcome=pb.Welcome(revocations=self.revocations))
        running = self.running if self.running and member.name in self.running.job.sites else None
        for job_id in {hello.job, *hello.stored_jobs[:100]}:
            # An agent is told of a job that ended while it was away. Checkpoints of an unknown job stay.
            job = self.jobs.get(job_id) or self.store.job(job_id)
            if job and job.ended:
                member.send(end=pb.End(job=job.id, status=job.state, resumable=job.resumable))
            elif job_id and job_id == hello.job and not (running and running.job is job):
                member.send(end=pb.End(job=job_id, status="interrupted", resumable=True))
        if running and (hello.job, hello.epoch, hello.started) != (running.job.id, running.job.epoch, True):
            self._stale = member.name
        self.tick()
        return True

    def leave(self, member: Member) -> None:
        member.dismiss()
        if self.members.get(member.name) is member:
            log.info("%s left", member.name)
            self.tick()

    def hear(self, member: Member, message: pb.JoinRequest) -> None:
        kind, running, before = message.WhichOneof("message"), self.running, member.report
        member.heard = time.monotonic()
        if kind == "report":
            member.report = message.report
        elif kind == "diagnosis":
            member.diagnosis = message.diagnosis
            member.diagnosis.site, member.diagnosis.clock = member.name, message.diagnosis.clock - time.time()
        if kind in (None, "hello", "diagnosis") or not running or member.name not in running.job.sites:
            return
        job, said = running.job, getattr(message, str(kind))
        if (said.job, said.epoch) != (job.id, job.epoch):
            return
        if kind == "report":
            running.hear(member.name, said, before)
        elif kind == "outcome":
            try:
                self._conclude(running, member.name, said)
            except sqlite3.Error as error:  # the site says it again to the next orchestrator
                self._unsaved = error
        elif not running.started and not self._stale:
            running.ready[member.name] = said
            if len(running.ready) == len(job.sites):
                checkpoint = running.start()
                if job.epoch > 1:
                    point = "the beginning" if checkpoint is None else f"iteration {checkpoint:,}"
                    self._event(job, "rollback", f"all sites went back to {point}")

    def _conclude(self, running: Running, name: str, outcome: pb.Outcome) -> None:
        if outcome.error:
            error = GradmeshError(service.unpack_message(outcome.error, outcome.error_parts))
            error.exit_code = outcome.exit_code if outcome.exit_code in (1, 2, 3, 4) else 1
            return self._end(running.job, "failed", error, resumable=outcome.resumable)
        if name != running.root:
            return None
        try:
            if (result := running.take(outcome)) is None:
                return None
        except Exception:
            return self._end(
                running.job, "failed", NetworkError(f"site {name} sent a result that cannot be read")
            )
        failure = None if result.status in SUCCESS else ConvergenceError(str(result.error))
        return self._end(running.job, result.status, failure, result=running.result)

    # What follows from either, and from time

    def revoke(self, serials: frozenset[int], signed_list: bytes) -> None:
        self.revoked, self.revocations = self.revoked | serials, signed_list
        for member in self.members.values():
            member.send(welcome=pb.Welcome(revocations=signed_list))
        self.tick()

    def tick(self) -> None:
        """Raises sqlite3.Error once the state cannot be written."""
        if self._unsaved:
            raise self._unsaved
        now, running = time.monotonic(), self.running
        if now > self._ticked + SLOW:  # we were frozen, which is no fault of the sites
            self._up_since = now
            if running:
                running.moved += now - self._ticked
        self._ticked = now
        for name, member in list(self.members.items()):
            if cause := service.objection(member.principal, "agent", self.revoked):
                member.dismiss(cause)
                if running and name in running.job.sites:  # its links must not outlive its certificate
                    del self.members[name]
                    return self._end(running.job, "failed", NetworkError(cause), resumable=True)
            if (
                not member.connected
                and now > member.heard + DEPARTED
                and not (running and name in running.job.sites)
            ):
                del self.members[name]
        return self._look_after(running) if running else self._start_next()

    def _look_after(self, running: Running) -> None:
        job, now = running.job, time.monotonic()
        absent = set(running.absent())
        for name in sorted(running.lost - absent):
            self._event(job, "returned", f"site {name} is back")
        running.lost &= absent
        if now > self._up_since + SLOW:  # after our own restart, the sites need a moment to find us
            for name in sorted(absent - running.lost):
                self._event(job, "lost", f"site {name} is lost")
            running.lost = absent
        if self._stale and running.can_prepare():
            if running.futile >= FUTILE:
                cause = (
                    f"site {self._stale} keeps restarting, and {FUTILE} starts got no further; see its log"
                )
                return self._end(job, "failed", NetworkError(cause), resumable=True)
            self._change(job, epoch=job.epoch + 1)
            self._stale = None
            running.prepare()
        if not (obstacle := running.obstacle()):
            running.moved = now
        elif now > running.moved + running.spec.grace and now > self._up_since + SLOW:
            cause = f"gave up on {obstacle} after {running.spec.grace:g} s"
            return self._end(job, "failed", NetworkError(cause), resumable=True)
        return None

    def _start_next(self) -> None:
        """Start the oldest job whose sites are all here."""
        here = self._present()
        for job in self.jobs.values():
            if not (set(job.sites) <= set(here) if job.sites else len(here) >= job.agents):
                continue
            try:
                if not job.sites and len(here) > job.agents:
                    raise InputError(
                        f"the job is for {job.agents} agents, but {len(here)} are here ({listed(here, 10)}); "
                        "raise --agents, or name the --sites"
                    )
                if job.epoch == 0:
                    job.sites = job.sites or here
                    job.closed = [i for i, name in enumerate(job.sites) if not self.members[name].address]
                self.running, self._stale = Running(job, self.members), job.sites[0]
            except GradmeshError as error:
                return self._end(job, "failed", error)
            except Exception as error:  # a job that stayed in the queue would stop every restart too
                log.exception("job %s: unexpected error", job.id)
                return self._end(job, "failed", GradmeshError(f"no graph could be built: {error!r}"))
            mesh = self.running.network.mesh
            job.state, job.topology, job.lam = RUNNING, mesh.topology, mesh.lam
            graph = f"{mesh.topology} graph, λ = {mesh.lam:.4f}"
            self._event(job, "started", f"{mesh.n} sites, {graph}" if mesh.n > 1 else "1 site")
            return self._look_after(self.running)
        return None

    def _present(self) -> list[str]:
        return sorted(name for name, member in self.members.items() if member.present)

    def _queue(self, job: Job) -> None:
        self.store.save(job)
        self.jobs[job.id] = job
        self.tick()

    def _end(
        self,
        job: Job,
        state: str,
        error: GradmeshError | None,
        *,
        resumable: bool = False,
        result: list[bytes] | None = None,
    ) -> None:
        """The end is on disk before any site hears of it, as a site then drops its checkpoints."""
        ended = replace(job, state=state, has_result=result is not None)
        if error:
            ended.error = service.one_line(str(error))
            ended.error_parts = service.pack_message(error.message)
            ended.message = ended.error + f"; `gradmesh submit --job {job.id}` resumes" * resumable
            ended.exit_code = error.exit_code
        self._event(ended, "ended", f"{state}: {ended.message}" if error else state)
        self._change(job, result, **vars(ended) | {"resumable": resumable})
        self.jobs.pop(job.id, None)
        if self.running and self.running.job is job:
            self.running = None
        for name in job.sites:
            if name in self.members:
                self.members[name].send(end=pb.End(job=job.id, status=state, resumable=resumable))
        asyncio.get_running_loop().call_soon(self.tick)

    def _change(self, job: Job, result: list[bytes] | None = None, **fields: Any) -> None:
        """On disk first, so that no one hears of a change that a full disk then undoes."""
        self.store.save(replace(job, **fields), result)
        vars(job).update(fields)

    def _event(self, job: Job, kind: str, text: str) -> None:
        log.info("job %s: %s", job.id, text)
        job.events = [*job.events[1 - EVENTS :], (time.time(), kind, text)]
        self.changed.set()
        self.changed.clear()
