"""Starts, restarts, pauses and ends jobs. Which of them may run together is for `turns` to say."""

import logging
from collections.abc import Callable, Mapping

from gradmesh_core.errors import GradmeshError, InputError, NetworkError
from gradmesh_core.wording import listed, option
from gradmesh_orchestrator import approvals, turns
from gradmesh_orchestrator.jobs import Jobs
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.running import FUTILE, SLOW, Running
from gradmesh_orchestrator.store import PAUSED, RUNNING, Job
from gradmesh_proto.v1 import control_pb2 as pb

log = logging.getLogger("gradmesh.orchestrator")


class Scheduler:
    def __init__(self, jobs: Jobs, members: Mapping[str, Member], sites_freed: Callable[[], None]) -> None:
        self.jobs = jobs
        self.members = members
        self.clock = jobs.clock
        self.running: dict[str, Running] = {}  # by job, in the order of their starts
        self.behind: dict[str, str] = {}  # for each job that lacks only its turn, the job that it waits for
        self._sites_freed = sites_freed
        self._last_step = self.clock.monotonic()
        self._up_since = self._last_step  # our start, or the end of the last time that we were frozen
        for job in list(jobs.unfinished.values()):
            if job.state == RUNNING:
                self._take_up(job)

    def at(self, site: str) -> list[Running]:
        return [running for running in self.running.values() if site in running.sites]

    def step(self, present: list[str]) -> None:
        """Act on all that has changed since the last step. `present` names the sites that are here."""
        self._discount_freeze()
        for running in list(self.running.values()):
            self._supervise(running)
        self._take_turns(present)

    def end(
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
        for name in self.members.keys() & job.sites:
            self.members[name].approved.pop(job.id, None)
        self._free_sites(job, resumable)

    def suspend(self, job: Job, cause: str) -> None:
        """Fail a job for want of a site or a link. It keeps its checkpoints, and can be resumed."""
        self.end(job, "failed", NetworkError(cause), resumable=True)

    def pause(self, job: Job, cause: str, crowded_by: list[str]) -> None:
        """It goes on later from its newest checkpoint, as after a crash, and so with the same bits."""
        event = "paused", f"paused, as {cause}"
        self.jobs.change(job, event, state=PAUSED, on_trial=False, crowded_by=crowded_by)
        self._free_sites(job, resumable=True)

    def _free_sites(self, job: Job, resumable: bool) -> None:
        self.running.pop(job.id, None)
        for name in self.members.keys() & job.sites:
            self.members[name].send(end=pb.End(job=job.id, status=job.state, resumable=resumable))
        self._sites_freed()

    # Whose turn it is

    def _take_turns(self, present: list[str]) -> None:
        line = turns.Turns(self.running, self.members)
        here = set(present)
        self.behind = {}
        for job in list(self.jobs.unfinished.values()):
            if running := self.running.get(job.id):
                self._review(running, line)
                continue
            if (
                not here.issuperset(job.sites)
                or len(here) < job.agents
                or approvals.awaited(job, self.members)
            ):
                continue
            sites = job.sites or present
            ahead = line.line_up(job, sites)
            if blocker := line.blocker(job, sites, ahead):
                self.behind[job.id] = blocker
            else:
                self._start(job, sites, line.company(sites), on_trial=ahead is not None)

    def _review(self, running: Running, line: turns.Turns) -> None:
        """A job on trial stays if its turn has come, and is paused if it has proved long."""
        job = running.job
        if turns.proves_long(running):
            self.jobs.change(job, long=True, on_trial=True)
        if not job.on_trial:
            return
        if (ahead := line.line_up(job, job.sites)) is None:
            self.jobs.change(job, on_trial=False)
        elif turns.trial_is_over(running):
            self.behind[job.id] = ahead
            self.pause(job, f"it takes long, and it is the turn of job {ahead}", [])

    def _start(self, job: Job, sites: list[str], company: list[Running], on_trial: bool) -> None:
        if len(sites) > job.agents:
            cause = f"the job is for {job.agents} agents, but {len(sites)} are here ({listed(sites, 10)})"
            advice = "; raise " + option("agents") + ", or name the " + option("sites")
            self.end(job, "failed", InputError(cause + advice))
            return
        if job.epoch == 0:
            job.sites = sites
            job.closed = [i for i, name in enumerate(sites) if not self.members[name].address]
        if not (running := self._take_up(job)):
            return
        for other in company:
            other.company.add(job.id)
            running.company.add(other.job.id)
        mesh = running.network.mesh
        event = "started", f"{mesh.n} sites, {mesh.topology} graph" if mesh.n > 1 else "1 site"
        self.jobs.change(
            job,
            ("resumed", "resumed after its pause") if job.state == PAUSED else event,
            state=RUNNING,
            epoch=job.epoch + 1,
            topology=mesh.topology,
            lam=mesh.lam,
            on_trial=on_trial,
        )
        running.first_epoch = job.epoch
        running.prepare()

    def _take_up(self, job: Job) -> Running | None:
        """Count a job as running, or fail it if it can have no graph."""
        try:
            self.running[job.id] = Running(job, self.members, self.clock)
        except GradmeshError as error:
            self.end(job, "failed", error)
        except Exception as error:  # a job that stayed in the queue would stop every restart too
            log.exception("job %s: unexpected error", job.id)
            self.end(job, "failed", GradmeshError(f"no graph could be built: {error!r}"))
        return self.running.get(job.id)

    # Lost sites

    def _discount_freeze(self) -> None:
        """Time for which this process was frozen does not count against the sites."""
        now = self.clock.monotonic()
        if now > self._last_step + SLOW:
            self._up_since = now
            for running in self.running.values():
                running.last_progress += now - self._last_step
        self._last_step = now

    def _supervise(self, running: Running) -> None:
        """Start a new epoch if a site needs one, and give up once the grace period is over."""
        job = running.job
        now = self.clock.monotonic()
        settled = now > self._up_since + SLOW  # after our own restart, the sites need a moment to find us
        self._record_losses(running, settled)
        if running.stale_site and running.can_prepare():
            if running.futile_epochs >= FUTILE:
                cause = f"site {running.stale_site} keeps restarting, and {FUTILE} starts got no further"
                self.suspend(job, f"{cause}; see its log")
                return
            self.jobs.change(job, epoch=job.epoch + 1)
            running.prepare()
        if not (obstacle := running.obstacle()):
            running.last_progress = now
        elif settled and now > running.last_progress + running.spec.grace:
            self.suspend(job, f"gave up on {obstacle} after {running.spec.grace:g} s")

    def _record_losses(self, running: Running, settled: bool) -> None:
        job = running.job
        before = set(job.lost)
        lost = {name for name in running.absent() if settled or name in before}
        events = [("returned", f"site {name} is back") for name in sorted(before - lost)]
        events += [("lost", f"site {name} is lost") for name in sorted(lost - before)]
        if events:
            self.jobs.change(job, *events, lost=sorted(lost))
