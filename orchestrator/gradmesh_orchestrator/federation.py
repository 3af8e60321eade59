"""Who is a member, and what each request of an operator and each message of an agent does.

Nothing here awaits, so no two changes interleave.
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from gradmesh_core.errors import ConvergenceError, GradmeshError, InputError, NetworkError, error_for
from gradmesh_core.jobs.result import SUCCESS
from gradmesh_core.wording import listed
from gradmesh_orchestrator import approvals
from gradmesh_orchestrator.clock import Clock
from gradmesh_orchestrator.jobs import Jobs
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.running import Running
from gradmesh_orchestrator.scheduler import Scheduler
from gradmesh_orchestrator.store import QUEUED, Job, Store
from gradmesh_orchestrator.submission import new_job
from gradmesh_orchestrator.telemetry import Telemetry
from gradmesh_proto import service
from gradmesh_proto.v1 import control_pb2 as pb

log = logging.getLogger("gradmesh.orchestrator")
MAX_QUEUED = 1000  # jobs
MAX_STORED = 100  # jobs of a Hello that are looked up on disk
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
        self.fault: sqlite3.Error | None = None  # why the state cannot be written; the service then stops
        self.scheduler = Scheduler(self.jobs, self.members, partial(self.clock.call_soon, self.tick))
        self.running = self.scheduler.running

    def present(self) -> list[str]:
        return sorted(name for name, member in self.members.items() if member.present)

    @contextmanager
    def _noting_fault(self) -> Iterator[None]:
        """Nothing is lost by stopping: after our restart, the sites say again what could not be stored."""
        try:
            yield
        except sqlite3.Error as error:
            self.fault = error

    # Operators' requests

    def submit(
        self, job_id: str, operator: str, options: Any, agents: int, sites: list[str], signed: bytes = b""
    ) -> None:
        """`signed` is the operator's Signed message, which the sites check. A repeated call does nothing."""
        job = new_job(job_id, operator, options, agents, sites, signed, self.clock.time())
        if known := self.jobs.find(job_id):
            if (known.operator, known.signed) != (operator, job.signed):
                raise InputError(f"another job has the id {job_id}; submit this one again")
            return
        if len(self.jobs.unfinished) >= MAX_QUEUED:
            raise InputError(f"{MAX_QUEUED:,} jobs are waiting, which is the limit; cancel some")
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
        self.scheduler.end(job, "cancelled", NetworkError(f"job {job.id} was cancelled by {operator}"))

    def resume(self, job_id: str) -> None:
        """Queue a resumable job again. Any other job is left as it is."""
        if (job := self.job(job_id)).resumable:
            self.jobs.requeue(job)
            self.tick()

    # Agents' messages

    def join(self, member: Member) -> bool:
        """Take an agent in, unless another process holds its name."""
        if previous := self.members.get(member.name):
            if previous.present and previous.hello.instance != member.hello.instance:
                return False
            previous.dismiss()
        self.members[member.name] = member
        log.info("%s joined%s", member.name, f" from {member.address}" if member.address else "")
        member.send(welcome=pb.Welcome(revocations=self.revocations))
        with self._noting_fault():
            self._catch_up(member)
        self.tick()
        return True

    def _catch_up(self, member: Member) -> None:
        """Tell an agent of the jobs that stopped while it was away, and note the runs that it has lost."""
        hello = member.hello
        runs = {run.job: run for run in hello.runs[:MAX_STORED]}
        stored = [job_id for job_id in hello.stored_jobs if job_id not in self.jobs.unfinished]
        for job_id in {*runs, *stored[:MAX_STORED]}:
            job = self.jobs.find(job_id)
            if job and job.ended:
                member.send(end=pb.End(job=job.id, status=job.state, resumable=job.resumable))
            elif job_id in runs and not self._running_at(member.name, job_id):  # its checkpoints stay
                member.send(end=pb.End(job=job_id, status="interrupted", resumable=True))
        for running in self.scheduler.at(member.name):
            run = runs.get(running.job.id)
            if not (run and run.started and run.epoch == running.job.epoch):
                running.stale_site = member.name

    def leave(self, member: Member) -> None:
        member.dismiss()
        if self.members.get(member.name) is member:
            log.info("%s left", member.name)
            self.tick()

    def receive(self, member: Member, message: pb.JoinRequest) -> None:
        member.heard = self.clock.monotonic()
        with self._noting_fault():
            match message.WhichOneof("message"):
                case "report":
                    self._on_report(member, message.report)
                case "ready":
                    self._on_ready(member.name, message.ready)
                case "outcome":
                    self._on_outcome(member.name, message.outcome)
                case "decision":
                    self._on_decision(member, message.decision)
                case "diagnosis":
                    member.diagnosis = message.diagnosis
                    member.diagnosis.site = member.name
                    member.diagnosis.clock -= self.clock.time()

    def _on_report(self, member: Member, report: pb.Report) -> None:
        running = self._running_at(member.name, report.job)
        if running and report.epoch == running.job.epoch:
            running.add_report(member.name, report)
        member.report = report
        self.telemetry.add_report(member.name, report)

    def _on_decision(self, member: Member, decision: pb.Decision) -> None:
        job = self.jobs.unfinished.get(decision.job)
        if not job or job.state != QUEUED or job.id not in member.approved:
            return
        if decision.approved:
            member.approved[job.id] = True
            self.jobs.change(job, ("approved", f"site {member.name} approved it"))
            self.tick()
        else:
            error = _error_in(decision)
            # A job that has begun keeps its checkpoints, as the site may put its rules back.
            self.scheduler.end(
                job, "failed", error, resumable=isinstance(error, NetworkError) or job.epoch > 0
            )

    def _on_ready(self, name: str, ready: pb.Ready) -> None:
        running = self._running_at(name, ready.job)
        if not running or ready.epoch != running.job.epoch or running.started or running.stale_site:
            return
        job = running.job
        running.ready[name] = ready
        if len(running.ready) < len(job.sites):
            return
        if (commitments := running.commitments()) != job.commitments:
            self.jobs.change(job, commitments=commitments)
        checkpoint = running.start()
        if job.epoch > 1:
            point = "the beginning" if checkpoint is None else f"iteration {checkpoint:,}"
            self.jobs.change(job, ("rollback", f"all sites went back to {point}"))

    def _on_outcome(self, name: str, outcome: pb.Outcome) -> None:
        running = self._running_at(name, outcome.job)
        if not running:
            return
        job = running.job
        # A site that was killed for its memory says so after its return, which has begun another epoch.
        oldest = running.first_epoch if outcome.out_of_memory and outcome.error else job.epoch
        if not oldest <= outcome.epoch <= job.epoch:
            return
        if outcome.out_of_memory and (company := sorted(running.company)):
            self.scheduler.pause(job, f"site {name} ran out of memory with it and {listed(company)}", company)
        elif outcome.error:
            self.scheduler.end(job, "failed", _error_in(outcome), resumable=outcome.resumable)
        elif name == running.root:
            self._on_piece(running, outcome)

    def _on_piece(self, running: Running, outcome: pb.Outcome) -> None:
        try:
            result = running.add_piece(outcome)
        except Exception:
            error = NetworkError(f"site {running.root} sent a result that cannot be read")
            self.scheduler.end(running.job, "failed", error)
            return
        if result is not None:
            failure = None if result.status in SUCCESS else ConvergenceError(str(result.error))
            self.scheduler.end(running.job, result.status, failure, result=running.pieces)

    def _running_at(self, name: str, job_id: str) -> Running | None:
        """That job, if it is running and this site is in it."""
        running = self.running.get(job_id)
        return running if running and name in running.sites else None

    # After every change, and as time passes

    def revoke(self, serials: frozenset[int], signed_list: bytes) -> None:
        self.revoked |= serials
        self.revocations = signed_list
        for member in self.members.values():
            member.send(welcome=pb.Welcome(revocations=signed_list))
        self.tick()

    def tick(self) -> None:
        if self.fault:
            return
        with self._noting_fault():
            self._drop_members()
            present = self.present()
            approvals.ask_all(self.jobs, self.members, present)
            self.scheduler.step(present)
            self.telemetry.update(self.running.values())

    def _drop_members(self) -> None:
        """Drop members that are revoked, expired or long gone."""
        for name, member in list(self.members.items()):
            its_jobs = self.scheduler.at(name)
            if cause := service.objection(member.principal, "agent", self.revoked, self.clock.time()):
                member.dismiss(cause)
                for running in its_jobs:  # its links must not outlive its certificate
                    self.members.pop(name, None)
                    self.scheduler.suspend(running.job, cause)
            if not member.connected and member.silence > FORGET_AFTER and not its_jobs:
                del self.members[name]


def _error_in(message: pb.Decision | pb.Outcome) -> GradmeshError:
    return error_for(message.exit_code, service.unpack_message(message.error, message.error_parts))
