"""What is shown while a job runs."""

import math
import sys
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from gradmesh.present.text import say
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import printable

if TYPE_CHECKING:
    from gradmesh_proto.v1.operator_pb2 import JobStatus

Callback = Callable[[dict[str, float]], object]
LINE_EVERY = 2.0  # seconds, where standard error is not a terminal
BAR_FORMAT = "{percentage:3.0f}%|{bar:24}| {elapsed} {desc}"


class Progress:
    """A bar on a terminal, and plain lines otherwise; always on standard error."""

    def __init__(
        self,
        spec: Spec,
        quiet: bool = False,
        clock: Callable[[], float] = time.monotonic,
        callback: Callback | None = None,
    ) -> None:
        """`callback` is given the measures of each check that is heard of, once."""
        self._callback = callback
        self._last_iteration: float | None = None
        self.spec = spec
        self.quiet = quiet
        self.state = ""  # the job's, as the orchestrator last gave it
        self._clock = clock
        self._next_line_time = clock() + LINE_EVERY
        self._last_line = ""
        self._last_event_time = 0.0
        self._bar: Any = None
        if sys.stderr.isatty() and not quiet:
            from tqdm import tqdm

            self._bar = tqdm(
                total=1.0, bar_format=BAR_FORMAT, desc="starting", leave=False, dynamic_ncols=True
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show_status(self, status: "JobStatus") -> None:
        """Show the orchestrator's new events, and then the job's latest check."""
        from gradmesh_proto.service import one_line

        self.state = status.state
        for event in status.events:
            if event.time > self._last_event_time and event.kind not in ("submitted", "ended"):
                self._show_event(one_line(event.text))
            self._last_event_time = max(self._last_event_time, event.time)
        if status.state in ("queued", "running", "paused", ""):
            self.show_check(status.measures.values, one_line(status.message))
        else:
            self._call_back(status.measures.values)

    def show_check(self, measures: Mapping[str, float], message: str = "") -> None:
        self._call_back(measures)
        if self.quiet or (self._bar is None and self._clock() < self._next_line_time):
            return
        if not message and "objective" in measures:
            message = _in_words(measures)
        if self._bar is not None:
            self._bar.set_description_str(message or "starting", refresh=False)
            self._bar.update(max(self._share_done(measures) - self._bar.n, 0))
        elif message and message != self._last_line:
            say(message)
            self._last_line = message
            self._next_line_time = self._clock() + LINE_EVERY

    def _call_back(self, measures: Mapping[str, float]) -> None:
        if self._callback and "iteration" in measures and measures["iteration"] != self._last_iteration:
            self._last_iteration = measures["iteration"]
            self._callback({name: value for name, value in measures.items() if not math.isnan(value)})

    def _show_event(self, text: str) -> None:
        if self._bar is not None:
            self._bar.write(text, sys.stderr)
        elif not self.quiet:
            say(text)

    def _share_done(self, measures: Mapping[str, float]) -> float:
        """The larger of two shares: of the iterations, and of the digits that the gradient must lose."""
        if "objective" not in measures:
            return 0.0
        if "share_done" in measures:
            return min(measures["share_done"], 0.999)
        share = measures["iteration"] / (self.spec.iterations or math.inf)
        gap = measures["stationary_gap"]
        if self.spec.tol != 0 and 0 < gap < 1:
            target_gap = min(self.spec.tol or 1e-10, 0.5) ** 2
            share = max(share, math.log(gap) / math.log(target_gap))
        return min(share, 0.999)


def _in_words(measures: Mapping[str, float]) -> str:
    scores = sorted(name for name in measures if name.startswith("validation_"))
    more = ", ".join(f"{name.replace('_', ' ', 1)} {measures[name]:.4g}" for name in scores)
    more = more or f"gradient norm {measures['stationary_gap'] ** 0.5:.1e}"
    return printable(
        f"iteration {int(measures['iteration']):,}: objective {measures['objective']:.8g}, {more}"
    )
