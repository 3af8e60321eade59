"""The root's verdict at each check of a gossip method: go on, stop, or take a smaller step.

`StoppingRule.observe` turns a check's numbers and the run's history into `Evidence`. The first row of
`VERDICTS` that the evidence meets then decides.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

from msgspec import Struct

from gradmesh_core.methods.measures import Status

Verdict: TypeAlias = Literal["go", "better", "slow_down", "restart"] | Status
FINAL = get_args(Status)

MAX_BACK_OFFS = 40
FIRST_FORECAST = 4_000  # the iteration from which a slow run may be given up
RISE = 1  # over the first objective, as a multiple of it, that counts as a blow-up
WILD_RISE = 1e6  # the same, where the objective may yet come down again
SHORT_STALL = 2, 4  # checks in a row with no progress, and that time in units of the run's memory
LONG_STALL = 5, 25


@dataclass(frozen=True)
class Evidence:
    blew_up: bool = False  # the objective is not finite, or far above where it began
    accurate: bool = False  # the gradient and the disagreement are under `tol`
    may_back_off: bool = False  # the step is ours to lower, and there is time to try again
    stalled: bool = False  # no progress for a short while, which noise does not explain
    stuck: bool = False  # none for a long while, in a run that should end soon
    moving: bool = False  # the last iteration moved the nodes by more than rounding
    worse: bool = False  # a method with an exact limit is above its first objective
    relapsed: bool = False  # such a method has given back a tenth of its gain
    must_converge: bool = False  # the method has an exact limit, and the job a tolerance
    last: bool = False  # the budget of iterations is used
    too_slow: bool = False  # at its recent pace it would need over twice its budget
    better: bool = False  # this is the lowest objective so far


VERDICTS: list[tuple[Callable[[Evidence], bool], Verdict]] = [
    (lambda e: e.blew_up and e.may_back_off, "restart"),
    (lambda e: e.blew_up, "diverged"),
    (lambda e: e.accurate, "converged"),
    # A bounded loss does not blow up under too large a step; it swings for ever.
    (lambda e: e.stalled and e.may_back_off, "slow_down"),
    (lambda e: e.stuck and (e.worse or e.moving), "diverged"),
    # It is at rest, and rounding keeps it from the accuracy asked for.
    (lambda e: e.stuck and e.must_converge, "not_converged"),
    # A swing can set a record at each of a few checks, and so never seem stuck.
    (lambda e: e.last and e.relapsed and e.moving, "diverged"),
    (lambda e: e.last and e.must_converge, "not_converged"),
    (lambda e: e.last, "completed"),
    (lambda e: e.too_slow, "not_converged"),
    (lambda e: e.better, "better"),
    (lambda e: True, "go"),
]


def decide(evidence: Evidence) -> Verdict:
    """
    >>> decide(Evidence(blew_up=True, may_back_off=True))
    'restart'
    """
    return next(verdict for applies, verdict in VERDICTS if applies(evidence))


class Reading(NamedTuple):
    """What one check measured."""

    k: int
    objective: float
    error: float  # the larger of the gradient's norm, relative to its natural size, and the disagreement
    motion: float  # how far the last iteration moved the nodes
    momentum: float
    share: float = 1.0  # of the coordinates in a plug-in's own messages, which slows the news


class Progress(Struct):
    """The records since the step was last lowered."""

    since: int  # the iteration of the last record
    idle_checks: int = 0  # since then
    best_error: float | None = None
    forecast: tuple[int, float] | None = None  # the iteration and best error at the last forecast
    least_motion: float | None = None  # kept only where the limit is unknown


class History(Struct):
    """The root's alone."""

    first_objective: float
    best_objective: float
    progress: Progress
    back_offs: int = 0


def _set_back(history: History, objective: float) -> bool:
    """Too large a step may leave units saturated or dead, with an objective that stays bounded."""
    first = history.first_objective
    if history.back_offs and objective > first:
        return True
    # Half of the gain is lost, and that is more than a minibatch's noise.
    return objective - history.best_objective > max((first - history.best_objective) / 2, abs(first) / 10)


def _slows(progress: Progress, motion: float) -> bool:
    """Whether the nodes move less than ever, as they do on the way to any limit. It keeps the record."""
    if progress.least_motion is not None and motion >= (1 - 1e-4) * progress.least_motion:
        return False
    progress.least_motion = motion
    return True


@dataclass(frozen=True)
class StoppingRule:
    iterations: int
    tol: float
    exact: bool  # the method's limit is a stationary point of F
    noisy: bool
    mixes: bool  # the average of fits that never mix need never be good
    adaptive: bool  # the step is ours to change
    may_give_up: bool  # the budget is ours too
    memory: float  # iterations in which samples cover a shard and news crosses the network
    scale: float  # the objective's natural size
    eps: float  # of the parameters' type
    limit_is_unknown: bool = False  # `exact` is only a hope: the method may come to rest anywhere
    wary: bool = False  # it takes a network's setback for a blow-up
    gradient_tol: float | None = None  # takes the place of `tol` for the gradient, once that proved too large

    def error(self, gradient: float, disagreement: float) -> float:
        """What must fall under `tol`."""
        weight = self.tol / self.gradient_tol if self.gradient_tol else 1
        return max(gradient / self.scale * weight, disagreement)

    def init(self, objective: float) -> History:
        return History(objective, objective, Progress(since=0))

    def update(self, history: History, reading: Reading) -> Verdict:
        verdict = decide(self.observe(history, reading))
        if verdict in ("restart", "slow_down"):
            history.back_offs += 1
            history.progress = Progress(since=reading.k)
        return verdict

    def observe(self, history: History, reading: Reading) -> Evidence:
        k, objective, error, motion, momentum, share = reading
        last = k >= self.iterations
        may_back_off = self.adaptive and not last and k > 0 and history.back_offs < MAX_BACK_OFFS
        rise = (objective - history.first_objective) / (abs(history.first_objective) + 1e-9 * self.scale)
        strict = (self.adaptive or last) and self.mixes
        set_back = self.wary and may_back_off and _set_back(history, objective)
        if set_back or not math.isfinite(objective + error) or rise > (RISE if strict else WILD_RISE):
            return Evidence(blew_up=True, may_back_off=may_back_off)
        if error < self.tol:
            return Evidence(accurate=True)

        progress = history.progress
        if k > 0:  # a healthy run drives its error to zero or, with no tracking, only its motion
            settling = self.limit_is_unknown and _slows(progress, motion)
            self._note_progress(history, k, objective, error if self.exact else motion, settling)
        better = objective < history.best_objective
        history.best_objective = min(objective, history.best_objective)
        memory = max(self.memory / share, 1 / (1 - momentum))

        def idle(checks: int, memories: int) -> bool:
            long_enough = progress.idle_checks >= checks and (k - progress.since) / memory > memories
            return long_enough and not (self.noisy or better)

        gain = history.first_objective - history.best_objective
        gave_back = objective - history.best_objective > gain / 10 > 0
        off_best = error > (progress.best_error or math.inf)
        must_converge = self.exact and self.tol > 0
        moving = motion > self.eps**0.4
        at_rest = self.limit_is_unknown and not moving  # at its own limit, which is no fault of the step
        known_exact = self.exact and not self.limit_is_unknown
        return Evidence(
            may_back_off=may_back_off,
            stalled=idle(*SHORT_STALL) and not at_rest,
            stuck=idle(*LONG_STALL) and (last or self.tol > 0),
            moving=moving,
            worse=known_exact and rise > 0,
            relapsed=known_exact and gave_back and off_best and k > LONG_STALL[1] * memory,
            must_converge=must_converge,
            last=last,
            too_slow=must_converge and self.may_give_up and self._too_slow(progress, k),
            better=better,
        )

    def _note_progress(
        self, history: History, k: int, objective: float, error: float, settling: bool
    ) -> None:
        progress = history.progress
        record = progress.best_error is None or error < (1 - 1e-4) * progress.best_error
        if record:
            progress.best_error = error
        at_rounding = error < 1e4 * self.eps  # where no more records can be set
        fell = objective < history.best_objective - 1e-7 * abs(history.best_objective)
        if record or at_rounding or fell or settling:
            progress.since = k
            progress.idle_checks = 0
        else:
            progress.idle_checks += 1

    def _too_slow(self, progress: Progress, k: int) -> bool:
        """A forecast from the pace of the run's latest half, made each time that its length doubles."""
        earlier = progress.forecast
        if k < FIRST_FORECAST / 2 or (earlier and k < 2 * earlier[0]) or not progress.best_error:
            return False
        progress.forecast = k, progress.best_error
        if earlier is None:
            return False
        pace = math.log(earlier[1] / progress.best_error) / (k - earlier[0])
        return pace * (2 * self.iterations - k) < math.log(progress.best_error / self.tol)
