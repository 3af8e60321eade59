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

    async def drive(
        self, routine: Routine[AnyResult], end_set_up: Callable[[], Awaitable[None]]
    ) -> AnyResult:
        """Answer the job's requests until it ends. Set-up is over by the first check."""
        exchange = self.exchange
        worker = self.worker
        progress = self.progress
        name = self.mesh.names[self.place.index]
        requests = count(1)
        request = await worker.run(advance, routine, None)
        while not isinstance(request, Done):
            if isinstance(request, (Check, Interlude)):
                if isinstance(request, Check):
                    await end_set_up()
                    await self._after_check(request)
                await asyncio.sleep(0)  # a site with no one to wait for must still serve its control stream
                del request
                request = await worker.run(advance, routine, None)
                continue
            if next(requests) % REQUESTS_IN_A_ROW == 0:
                await asyncio.sleep(0)
            began = time.perf_counter()
            computed = worker.seconds
            senders = None
            if isinstance(request, Mix):
                answer = await exchange.mix(request)
                progress.rounds += 1
            elif isinstance(request, SparseMix):
                answer = await exchange.sparse_mix(request)
                progress.rounds += 1
            elif isinstance(request, AllReduce):
                answer = await exchange.all_reduce(request.integers)
                progress.rounds += 2 * self.mesh.height
            else:
                answer = await self._over_tree(request)
                progress.rounds += 2 * self.mesh.height
                senders = self._senders(request)
            del request
            progress.wait_seconds += time.perf_counter() - began - (worker.seconds - computed)
            if senders:
                with blaming(name, "the last message", senders):
                    request = await worker.run(advance, routine, answer)
            else:
                request = await worker.run(advance, routine, answer)
            del answer  # it may be large
        return request.value

    async def _over_tree(self, request: Sum | Gather) -> Any:
        names = self.mesh.names
        own = self.place.index
        if isinstance(request, Gather):
            return await self.exchange.gather(naming_senders(request, names, own))
        # The masks hide whose share of a total is at fault.
        with blaming(names[own], "a total", [names[j] for j in self.place.children]):
            return await self.exchange.sum(request)

    def _senders(self, request: Sum | Gather) -> list[str]:
        """The sites on whose word the job now goes on: the root, and the parent that passed its answer on."""
        names = self.mesh.names
        if self.place.parent is not None:
            return [names[j] for j in dict.fromkeys([self.mesh.root, self.place.parent])]
        return [names[j] for j in self.place.children] if isinstance(request, Gather) else []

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
