"""Drives a job's generator at one site: each request goes to the links, and each check may be saved."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from gradmesh_agent.blame import blaming, naming_senders
from gradmesh_agent.checkpoints import Checkpoints, CheckpointTimer
from gradmesh_agent.exchange import Exchange
from gradmesh_agent.worker import Worker
from gradmesh_core.errors import at_site
from gradmesh_core.graphs.mesh import Mesh, Place
from gradmesh_core.jobs.any_result import AnyResult
from gradmesh_core.protocol.requests import (
    AllReduce,
    Check,
    Done,
    Gather,
    Interlude,
    Mix,
    Routine,
    SparseMix,
    Sum,
    advance,
)

REQUESTS_IN_A_ROW = 32  # after which the event loop has a turn, even if none of them had to wait


@dataclass
class Progress:
    """Of one run, for its reports."""

    iteration: int = 0
    rounds: int = 0
    wait_seconds: float = 0.0
    checkpoints: int = 0
    checks: deque[dict[str, float]] = field(default_factory=lambda: deque(maxlen=500))  # the root's, unsent


@dataclass
class Driver:
    mesh: Mesh
    place: Place
    exchange: Exchange
    worker: Worker
    checkpoints: Checkpoints
    timer: CheckpointTimer
    progress: Progress
    _senders: list[int] = field(default_factory=list)  # of the last message over the tree

    async def drive(
        self, routine: Routine[AnyResult], end_set_up: Callable[[], Awaitable[None]]
    ) -> AnyResult:
        """Answer the job's requests until it ends. Set-up is over by the first check."""
        names = self.mesh.names
        worker = self.worker
        answer = None
        requests = count(1)
        with blaming(names[self.place.index], lambda: [names[j] for j in self._senders]):
            while not isinstance(request := await worker.run(advance, routine, answer), Done):
                answer = None
                if isinstance(request, Check):
                    await end_set_up()
                    await self._after_check(request)
                elif not isinstance(request, Interlude):
                    began = time.perf_counter()
                    computed = worker.seconds
                    answer = await self._send(request)
                    self.progress.wait_seconds += time.perf_counter() - began - (worker.seconds - computed)
                # A site with no one to wait for must still serve its control stream, and its other jobs.
                if isinstance(request, (Check, Interlude)) or next(requests) % REQUESTS_IN_A_ROW == 0:
                    await asyncio.sleep(0)
                del request
        return request.value

    async def _send(self, request: Mix | SparseMix | AllReduce | Sum | Gather) -> Any:
        exchange = self.exchange
        if isinstance(request, Mix):
            answer = await exchange.mix(request)
        elif isinstance(request, SparseMix):
            answer = await exchange.sparse_mix(request)
        elif isinstance(request, AllReduce):
            answer = await exchange.all_reduce(request.integers)
        else:
            answer = await self._ask_root(request)
        self.progress.rounds += 1 if isinstance(request, (Mix, SparseMix)) else 2 * self.mesh.height
        return answer

    async def _ask_root(self, request: Sum | Gather) -> Any:
        place = self.place
        self._senders = place.children  # the masks hide whose share of a total is at fault
        if isinstance(request, Gather):
            answer = await self.exchange.gather(naming_senders(request, self.mesh.names, place.index))
        else:
            answer = await self.exchange.sum(request)
        if place.parent is not None:  # who passed the root's answer on
            self._senders = list(dict.fromkeys([self.mesh.root, place.parent]))
        elif isinstance(request, Sum):  # the root goes on from its own decision
            self._senders = []
        return answer

    async def _after_check(self, check: Check) -> None:
        self.progress.iteration = check.iteration
        if self.place.parent is None:
            self.progress.checks.append(check.measures)
        if self.exchange.checkpoint_due and not check.final:
            with at_site(self.mesh.names[self.place.index]), self.timer.saving():
                saved = check.iteration, check.checkpoint, self.timer.seconds()
                await self.worker.run_blocking(self.checkpoints.save, *saved)
            self.progress.checkpoints += 1
            self.exchange.checkpoint_due = False
