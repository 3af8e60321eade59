"""Where an agent computes: on the event loop while that is quick, and on a thread when it is not."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
SLOW = 0.02  # seconds
STREAK = 6  # quick calls in a row that earn a place on the loop: more than one iteration makes


class Worker:
    """One job's thread, so an abandoned epoch has finished its last call before the next epoch's first."""

    def __init__(self) -> None:
        self.seconds = 0.0  # spent computing, in all
        self._quick = 0
        self._thread = ThreadPoolExecutor(1, "gradmesh-compute", partial(np.seterr, all="ignore"))

    def expect_slow(self, calls: int) -> None:
        """The next few calls go to the thread, however quick the last ones were."""
        self._quick = min(self._quick, STREAK - calls)

    def expect_quick(self) -> None:
        self._quick = STREAK

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._quick >= STREAK:
            return self._timed(function, arguments)
        return await asyncio.get_running_loop().run_in_executor(
            self._thread, self._timed, function, arguments
        )

    def run_blocking(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """For reading and writing files, which may block however small they are."""
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _timed(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        began = time.perf_counter()
        result = function(*arguments)
        took = time.perf_counter() - began
        self.seconds += took
        self._quick = self._quick + 1 if took < SLOW else 0 if took < 50 * SLOW else -1000
        return result
