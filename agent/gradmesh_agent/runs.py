"""The jobs that an agent has in hand, side by side, and how it gets each to let go."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gradmesh_agent import crashes
from gradmesh_agent.context import AgentContext
from gradmesh_agent.run import Run
from gradmesh_agent.worker import Worker
from gradmesh_core.errors import NetworkError
from gradmesh_proto.v1 import control_pb2 as pb

SLOTS = 5  # jobs at once
PATIENCE = 3.0  # seconds in which a job that has ended must come back from its last step
PATIENCE_BESIDE = 60.0  # the same while it holds no one up, and a restart would set another job back


@dataclass
class Ending:
    """A job that has ended here, while its thread may still be in one of its steps."""

    job: str
    worker: Worker
    has_plug_in: bool
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    is_awaited: bool = False  # by a newer job
    watch: asyncio.Task[None] | None = None


class Runs:
    """`on_stuck` is called if an ended job does not let go. Only a new process can free the site then."""

    def __init__(self, context: AgentContext, on_stuck: Callable[[], None]) -> None:
        self.by_job: dict[str, Run] = {}
        self.last_reports: list[pb.Report] = []  # of runs that have ended, until they are sent
        self._context = context
        self._on_stuck = on_stuck
        self._endings: list[Ending] = []
        self._past = pb.Report()  # the totals of earlier runs
        self._changed = asyncio.Event()

    def find(self, job: str, epoch: int) -> Run | None:
        run = self.by_job.get(job)
        return run if run and run.epoch == epoch else None

    async def wait_for(self, job: str, epoch: int) -> Run:
        while not (run := self.find(job, epoch)):
            await self._changed.wait()
        return run

    def prepare(self, prepare: pb.Prepare) -> None:
        """A new epoch waits for the old one's last step, however long: its job is still wanted."""
        if earlier := self.by_job.get(prepare.job):
            self._retire(earlier)
        worker = earlier.worker if earlier else Worker()
        after = [ending.finished for ending in self._await_endings(prepare.job)]
        run = self.by_job[prepare.job] = Run(self._context, worker, prepare, after)
        if len(self.by_job) > SLOTS:
            name = self._context.identity.name
            run.refuse(NetworkError(f"site {name} runs {SLOTS} jobs at once at most; check the orchestrator"))
        self._announce()

    def end(self, job: str, clear_up: Callable[[], object] = lambda: None) -> None:
        """Stop any run of this job. `clear_up` comes after any checkpoint that is still being written."""
        self.last_reports += (report for report in self.reports() if report.job == job)
        if run := self.by_job.pop(job, None):
            self._retire(run)
            self._announce()
        ending = Ending(job, run.worker, run.has_plug_in) if run else Ending(job, Worker(), False)
        before = [other.finished for other in self._endings if other.job == job]
        self._endings.append(ending)
        ending.watch = asyncio.create_task(self._release(ending, before, clear_up))

    def close(self) -> None:
        """The agent is stopping by choice, which is no job's fault."""
        for job, run in self.by_job.items():
            run.stop()
            run.worker.close()
            crashes.let_go(self._context.state, job)
        for ending in self._endings:
            ending.worker.close()
            if ending.watch:
                ending.watch.cancel()

    def reports(self) -> list[pb.Report]:
        """One for each run, or one with no job. They are read when asked for, so watching slows no round."""
        totals = pb.Report()
        totals.CopyFrom(self._past)
        for run in self.by_job.values():
            run.add_totals(totals)
        return [run.report(totals) for run in self.by_job.values()] or [totals]

    def _await_endings(self, job: str) -> list[Ending]:
        """Those that must let go before this job begins, even at the price of a restart.

        While another job runs, which a restart would set back, that is only this job itself and any plug-in,
        whose library's random state the two might share.
        """
        is_alone = self.by_job.keys() <= {job}
        awaited = [ending for ending in self._endings if is_alone or ending.job == job or ending.has_plug_in]
        for ending in awaited:
            ending.is_awaited = True
        return awaited

    async def _release(
        self, ending: Ending, before: list[asyncio.Event], clear_up: Callable[[], object]
    ) -> None:
        def let_go() -> None:
            crashes.let_go(self._context.state, ending.job)
            clear_up()

        try:
            for finished in before:
                await finished.wait()
            last_step = ending.worker.run_blocking(lambda: None)
            began = time.monotonic()
            while not (await asyncio.wait([last_step], timeout=PATIENCE))[0]:
                if ending.is_awaited or not self.by_job or time.monotonic() > began + PATIENCE_BESIDE:
                    self._on_stuck()
            await ending.worker.run_blocking(let_go)
        finally:
            ending.worker.close()
            ending.finished.set()
            self._endings.remove(ending)

    def _retire(self, run: Run) -> None:
        run.add_totals(self._past)
        run.stop()

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()
        self._context.notify()
