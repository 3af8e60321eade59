"""The orchestrator's decisions: who is a member, and when a job starts, restarts and ends.

Nothing here awaits, so no two changes interleave.
"""

import logging
import sqlite3
from typing import Any

from gradmesh_core.errors import ConvergenceError, GradmeshError, InputError, NetworkError, error_for
from gradmesh_core.jobs.result import SUCCESS
from gradmesh_core.wording import listed, option
from gradmesh_orchestrator import approvals
from gradmesh_orchestrator.clock import Clock
from gradmesh_orchestrator.jobs import Jobs
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.running import FUTILE, SLOW, Running
from gradmesh_orchestrator.store import QUEUED, RUNNING, Job, Store
from gradmesh_orchestrator.submission import new_job
from gradmesh_orchestrator.telemetry import Telemetry
from gradmesh_proto import service
from gradmesh_proto.v1 import control_pb2 as pb

log = logging.getLogger("gradmesh.orchestrator")
MAX_QUEUED = 1000  # jobs
FORGET_AFTER = 60.0  # seconds for which a site that is in no job stays on the list after it has gone


class Federation:
    def __init__(self, store: Store, clock: Clock | None = None) -> None:
        self.store = store
        self.clock = clock or Clock()
        self.jobs = Jobs(store, self.clock)
        self.telemetry = Telemetry(store, self.clock)
        self.members: dict[str, Member] = {}
        self.revoked: frozenset[int] = frozenset()
        self.revocations = b""  # the signed list, which agents are sent
        self.running: Running | None = None
        self._last_tick = self.clock.monotonic()
        self._up_since = self._last_tick  # our start, or the end of the last time that we were frozen
        self._save_error: sqlite3.Error | None = None  # why a job's end could not be stored
        self._stale_site: str | None = None  # it is not in the running job's epoch, so a new one is needed
        for job in self.jobs.unfinished.values():
            if job.state == RUNNING:
                self.running = Running(job, self.members, self.clock)

    def present(self) -> list[str]:
        return sorted(name for name, member in self.members.items() if member.present)

    # Operators' requests

    def submit(
        self, job_id: str, operator: str, options: Any, agents: int, sites: list[str], signed: bytes = b""
    ) -> None:
        """`signed` is the operator's Signed message. It is the sites that check it."""
        job = new_job(job_id, operator, options, agents, sites, signed, self.clock.time())
        if len(self.jobs.unfinished) >= MAX_QUEUED:
            raise InputError(f"{MAX_QUEUED:,} jobs are waiting, which is the limit; cancel some")
        if self.jobs.find(job_id) is None:
            self.jobs.add(job)
            self.tick()

    def job(self, job_id: str) -> Job:
        job = self.jobs.find(job_id)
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
            self.jobs.requeue(job)
            self.tick()

    # Agents' messages

    def join(self, member: Member) -> bool:
        """Take an agent in, unless another process holds its name."""
        hello = member.hello
        if previous := self.members.get(member.name):
            if previous.present and previous.hello.instance != hello.instance:
                return False
            previous.dismiss()
        self.members[member.name] = member
        log.info("%s joined%s", member.name, f" from {member.address}" if member.address else "")
        member.send(welcome=pb.Welcome(revocations=self.revocations))
        running = self._running_at(member.name)
        for job_id in {hello.job, *hello.stored_jobs[:100]}:
            # An agent is told of a job that ended while it was away. Checkpoints of an unknown job stay.
            job = self.jobs.find(job_id)
            if job and job.ended:
                member.send(end=pb.End(job=job.id, status=job.state, resumable=job.resumable))
            elif job_id and job_id == hello.job and not (running and running.job is job):
                member.send(end=pb.End(job=job_id, status="interrupted", resumable=True))
        if running and not (running.is_current(hello.job, hello.epoch) and hello.started):
            self._stale_site = member.name
        self.tick()
        return True

    def leave(self, member: Member) -> None:
        member.dismiss()
        if self.members.get(member.name) is member and not self._save_error:
            log.info("%s left", member.name)
            self.tick()

    def receive(self, member: Member, message: pb.JoinRequest) -> None:
        member.heard = self.clock.monotonic()
        match message.WhichOneof("message"):
            case "report":
                self._on_report(member, message.report)
            case "ready":
                self._on_ready(member.name, message.ready)
            case "outcome":
                try:
                    self._on_outcome(member.name, message.outcome)
                except sqlite3.Error as error:  # we stop, and the site sends it again after our restart
                    self._save_error = error
            case "decision":
                try:
                    self._on_decision(member, message.decision)
                except sqlite3.Error as error:  # we stop, and ask again after our restart
                    self._save_error = error
            case "diagnosis":
                member.diagnosis = message.diagnosis
                member.diagnosis.site = member.name
                member.diagnosis.clock -= self.clock.time()

    def _on_report(self, member: Member, report: pb.Report) -> None:
        running = self._running_at(member.name)
        if running and running.is_current(report.job, report.epoch):
            running.add_report(member.name, report, before=member.report)
        member.report = report
        self.telemetry.add_report(member, self.running)

    def _on_decision(self, member: Member, decision: pb.Decision) -> None:
        job = self.jobs.unfinished.get(decision.job)
        if not job or job.state != QUEUED or job.id not in member.approved:
            return
        if decision.approved:
            member.approved[job.id] = True
            self.jobs.add_event(job, "approved", f"site {member.name} approved it")
            self.tick()
        else:
            error = error_for(
                decision.exit_code, service.unpack_message(decision.error, decision.error_parts)
            )
            # A job that has begun keeps its checkpoints, as the site may put its rules back.
            self._end(job, "failed", error, resumable=isinstance(error, NetworkError) or job.epoch > 0)

    def _on_ready(self, name: str, ready: pb.Ready) -> None:
        running = self._running_at(name)
        if not running or not running.is_current(ready.job, ready.epoch):
            return
        if running.started or self._stale_site:
            return
        running.ready[name] = ready
        if len(running.ready) == len(running.job.sites):
            self.jobs.keep_commitments(running.job, running.ready)
            checkpoint = running.start()
            if running.job.epoch > 1:
                point = "the beginning" if checkpoint is None else f"iteration {checkpoint:,}"
                self.jobs.add_event(running.job, "rollback", f"all sites went back to {point}")

    def _on_outcome(self, name: str, outcome: pb.Outcome) -> None:
        running = self._running_at(name)
        if not running or not running.is_current(outcome.job, outcome.epoch):
            return
        if outcome.error:
            error = error_for(outcome.exit_code, service.unpack_message(outcome.error, outcome.error_parts))
            self._end(running.job, "failed", error, resumable=outcome.resumable)
        elif name == running.root:
            try:
                result = running.add_piece(outcome)
            except Exception:
                self._end(
                    running.job, "failed", NetworkError(f"site {name} sent a result that cannot be read")
                )
                return
            if result is not None:
                failure = None if result.status in SUCCESS else ConvergenceError(str(result.error))
                self._end(running.job, result.status, failure, result=running.pieces)

    def _running_at(self, name: str) -> Running | None:
        """The running job, if this site is in it."""
        return self.running if self.running and name in self.running.job.sites else None

    # Scheduling, after every change and as time passes

    def revoke(self, serials: frozenset[int], signed_list: bytes) -> None:
        self.revoked |= serials
        self.revocations = signed_list
        for member in self.members.values():
            member.send(welcome=pb.Welcome(revocations=signed_list))
        self.tick()

    def tick(self) -> None:
        """Raises sqlite3.Error once the state cannot be written."""
        if self._save_error:
            raise self._save_error
        self._discount_freeze()
        cause = self._drop_members()
        self._ask_for_approvals()
        if not self.running:
            self._start_next()
        elif cause:
            self._suspend(self.running.job, cause)
        else:
            self._supervise(self.running)
        self.telemetry.update(self.members, self.running)

    def _discount_freeze(self) -> None:
        """Time for which this process was frozen does not count against the sites."""
        now = self.clock.monotonic()
        if now > self._last_tick + SLOW:
            self._up_since = now
            if self.running:
                self.running.last_progress += now - self._last_tick
        self._last_tick = now

    def _drop_members(self) -> str | None:
        """Drop members that are revoked, expired or long gone. If the running job needed one, returns why."""
        for name, member in list(self.members.items()):
            if cause := service.objection(member.principal, "agent", self.revoked, self.clock.time()):
                member.dismiss(cause)
                if self._running_at(name):  # its links must not outlive its certificate
                    del self.members[name]
                    return cause
            if not member.connected and member.silence > FORGET_AFTER and not self._running_at(name):
                del self.members[name]
        return None

    def _supervise(self, running: Running) -> None:
        """Start a new epoch if a site needs one, and give up once the grace period is over."""
        job = running.job
        now = self.clock.monotonic()
        settled = now > self._up_since + SLOW  # after our own restart, the sites need a moment to find us
        self._record_losses(running, settled)
        if self._stale_site and running.can_prepare():
            if running.futile_epochs >= FUTILE:
                cause = f"site {self._stale_site} keeps restarting, and {FUTILE} starts got no further"
                self._suspend(job, f"{cause}; see its log")
                return
            self.jobs.next_epoch(job)
            self._stale_site = None
            running.prepare()
        if not (obstacle := running.obstacle()):
            running.last_progress = now
        elif settled and now > running.last_progress + running.spec.grace:
            self._suspend(job, f"gave up on {obstacle} after {running.spec.grace:g} s")

    def _record_losses(self, running: Running, settled: bool) -> None:
        absent = set(running.absent())
        for name in sorted(running.lost - absent):
            self.jobs.add_event(running.job, "returned", f"site {name} is back")
        running.lost &= absent
        if settled:
            for name in sorted(absent - running.lost):
                self.jobs.add_event(running.job, "lost", f"site {name} is lost")
            running.lost = absent

    def _ask_for_approvals(self) -> None:
        """A site approves a job at named sites, so one for any N agents takes its sites now."""
        present = self.present()
        if not any(self.members[name].hello.approves for name in present):
            return
        for job in self.jobs.unfinished.values():
            if not job.sites and len(present) == job.agents:
                self.jobs.set_sites(job, present)
            approvals.ask(job, self.members)

    def _start_next(self) -> None:
        """Start the oldest job whose sites are all here, and have approved it."""
        present = self.present()
        for job in self.jobs.unfinished.values():
            here = set(job.sites) <= set(present) and len(present) >= job.agents
            if here and not approvals.awaited(job, self.members):
                self._start(job, present)
                return

    def _start(self, job: Job, present: list[str]) -> None:
        try:
            if not job.sites and len(present) > job.agents:
                cause = (
                    f"the job is for {job.agents} agents, but {len(present)} are here ({listed(present, 10)})"
                )
                raise InputError(f"{cause}; raise " + option("agents") + ", or name the " + option("sites"))
            if job.epoch == 0:
                job.sites = job.sites or present
                job.closed = [i for i, name in enumerate(job.sites) if not self.members[name].address]
            self.running = Running(job, self.members, self.clock)
        except GradmeshError as error:
            self._end(job, "failed", error)
            return
        except Exception as error:  # a job that stayed in the queue would stop every restart too
            log.exception("job %s: unexpected error", job.id)
            self._end(job, "failed", GradmeshError(f"no graph could be built: {error!r}"))
            return
        self._stale_site = job.sites[0]  # no site is in an epoch of this job yet
        mesh = self.running.network.mesh
        job.state = RUNNING
        job.topology = mesh.topology
        job.lam = mesh.lam
        graph = f"{mesh.topology} graph"
        self.jobs.add_event(job, "started", f"{mesh.n} sites, {graph}" if mesh.n > 1 else "1 site")
        self._supervise(self.running)

    def _suspend(self, job: Job, cause: str) -> None:
        """Fail a job for want of a site or a link. It keeps its checkpoints, and can be resumed."""
        self._end(job, "failed", NetworkError(cause), resumable=True)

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
        self.jobs.end(job, state, error, resumable, result)
        if self.running and self.running.job is job:
            self.running = None
        for name in job.sites:
            if name in self.members:
                self.members[name].approved.pop(job.id, None)
                self.members[name].send(end=pb.End(job=job.id, status=state, resumable=resumable))
        self.clock.call_soon(self.tick)
