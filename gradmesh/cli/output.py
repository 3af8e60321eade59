"""What a command shows while a job runs, and what it writes when the job ends."""

import argparse
import json
import math
import sys
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from gradmesh.cli.arguments import check_outputs
from gradmesh_core.errors import ConvergenceError
from gradmesh_core.jobs.spec import Spec

if TYPE_CHECKING:
    from gradmesh_core.jobs.result import Result

LINE_EVERY = 2.0  # seconds, where standard error is not a terminal


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Progress:
    """A bar on a terminal, and plain lines otherwise; always on standard error."""

    def __init__(self, spec: Spec, quiet: bool = False) -> None:
        self.spec, self.quiet = spec, quiet
        self._bar: Any = None
        self._next_line = time.monotonic() + LINE_EVERY
        self._last_event, self._said = 0.0, ""
        self.state = ""
        if sys.stderr.isatty() and not quiet:
            from tqdm import tqdm

            shape = "{percentage:3.0f}%|{bar:24}| {elapsed} {desc}"
            self._bar = tqdm(total=1.0, bar_format=shape, desc="starting", leave=False, dynamic_ncols=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def of_job(self, status: Any) -> None:
        """Take a JobStatus from the orchestrator."""
        from gradmesh_proto.service import one_line

        self.state = status.state
        for event in status.events:
            if event.time > self._last_event and event.kind != "ended" and not self.quiet:
                (say if self._bar is None else lambda text: self._bar.write(text, sys.stderr))(
                    one_line(event.text)
                )
            self._last_event = max(self._last_event, event.time)
        if status.state in ("queued", "running", ""):
            self.of_check(status.measures.values, one_line(status.message))

    def of_check(self, measures: Mapping[str, float], message: str = "") -> None:
        if self.quiet or (self._bar is None and time.monotonic() < self._next_line):
            return
        if not message and "objective" in measures:
            message = (
                f"iteration {int(measures['iteration']):,}: objective {measures['objective']:.8g}, "
                f"gradient norm {measures['stationary_gap'] ** 0.5:.1e}"
            )
        if self._bar is not None:
            self._bar.set_description_str(message or "starting", refresh=False)
            self._bar.update(max(self._done(measures) - self._bar.n, 0))
        elif message and message != self._said:
            say(message)
            self._said, self._next_line = message, time.monotonic() + LINE_EVERY

    def _done(self, measures: Mapping[str, float]) -> float:
        """The further of two: the share of the iterations, and of the digits that the gradient must lose."""
        if "objective" not in measures:
            return 0.0
        done, tol = measures["iteration"] / (self.spec.iterations or math.inf), self.spec.tol
        if tol != 0 and 0 < (gap := measures["stationary_gap"]) < 1:
            done = max(done, math.log(gap) / math.log(min(tol or 1e-10, 0.5) ** 2))
        return min(done, 0.999)


def check(args: argparse.Namespace, inputs: list[Any]) -> None:
    check_outputs([args.out, args.trace, args.plot], inputs)
    if args.plot:
        from gradmesh.present.figures import check_ending

        check_ending(args.plot)


def deliver(result: "Result", args: argparse.Namespace) -> None:
    """Write and print a result. The model goes last, so only a command that succeeds writes one."""
    if args.trace or args.plot:
        from gradmesh.present import figures

        if args.trace:
            figures.write_trace(result.trace, args.trace)
        if args.plot:
            figures.save(figures.plot_trace(result.trace, result.algorithm), args.plot)
    if args.out and not result.error:
        result.save(args.out)
    if args.json:
        print(json.dumps(result.to_json(), allow_nan=False))
    elif not result.error:
        from gradmesh.present.summary import summary

        print(summary(result))
    if result.error:
        raise ConvergenceError(result.error)
