"""The orchestrator's decisions read the time only from here, so that a test can move it by hand."""

import asyncio
import time
from collections.abc import Callable


class Clock:
    def monotonic(self) -> float:
        """Seconds, for durations."""
        return time.monotonic()

    def time(self) -> float:
        """Unix time, for records and certificates."""
        return time.time()

    def call_soon(self, callback: Callable[[], None]) -> None:
        """Call back once the current change is complete."""
        asyncio.get_running_loop().call_soon(callback)
