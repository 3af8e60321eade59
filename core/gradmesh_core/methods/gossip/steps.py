"""Step rules. A step is a function of the iteration and of what all nodes agreed at the last check.

Here are the user's fixed step and the theorems'. The one that we choose is in `adaptive.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np
from msgspec import Struct

from gradmesh_core import theory
from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.methods.gossip.curvature import Curvature, power_method
from gradmesh_core.methods.gossip.stopping import Verdict
from gradmesh_core.objectives.base import Objective, Sample
from gradmesh_core.wording import option


class StepState(Struct, tag=True, kw_only=True):
    size: float = 0.0  # A, which the schedule scales
    gamma: float = 1.0  # γ, of a decaying schedule
    momentum: float = 0.0  # β


class Secant(Struct):
    """The average point and ∇F at the last check. The root's alone."""

    x: Array
    gradient: Array


S = TypeVar("S", bound=StepState)


@dataclass(frozen=True)
class Schedule:
    name: str  # constant, decay, sqrt, fade, or stages: a fade that the step rule applies, at checks
    gamma: float
    iterations: int  # K
    sqrt_factor: float  # √(n/K)
    fading: float  # the share of the run, at its end, in which a fading step falls

    def at(self, s: StepState, k: int) -> float:
        if self.name == "decay":
            return s.size / (k + s.gamma)
        if self.name == "fade":  # a straight line to zero leaves the last iterate the least noise
            return s.size * self.faded(k)
        return s.size * self.sqrt_factor if self.name == "sqrt" else s.size

    def faded(self, k: int) -> float:
        return min((1 - k / self.iterations) / self.fading, 1)


@dataclass(frozen=True)
class StepRule(ABC, Generic[S]):
    """At each check, every node calls `measure`, the root `flattest`, and then every node `update`."""

    adaptive: ClassVar[bool] = False  # it can lower the step when the run goes badly
    probes_samples: ClassVar[bool] = False  # `measure` takes a minibatch, and is given its gradient

    f: Objective
    schedule: Schedule
    momentum: float  # the job's β

    @abstractmethod
    def init(self) -> S: ...

    @property
    def uses_momentum(self) -> bool:
        return self.momentum > 0

    def probes(self, s: S) -> int:
        """How many gradients the next `measure` takes, where a network's checks count them."""
        return 0

    def measure(self, s: S, x: Array, loss_gradient: Array, sample: Sample | None) -> tuple[Array, Array]:
        """Each node's largest curvature at x, and the L such that 1/L is its largest safe step there."""
        return np.zeros(len(x)), np.zeros(len(x))

    def flattest(self, s: S, before: Secant | None, x: Array, gradient: Array) -> tuple[float, Secant | None]:
        """The least curvature of F seen so far, or 0; and what to remember for the next check."""
        return 0.0, None

    def update(self, s: S, verdict: Verdict, curvature: Curvature, x: Array, k: int) -> Array | None:
        """Take in a check at the average point x, k iterations after the method last started.

        Returns the point from which to start again, if the method must.
        """
        return None


@dataclass(frozen=True)
class FixedStep(StepRule[StepState]):
    size: float

    def init(self) -> StepState:
        return StepState(size=self.size, gamma=self.schedule.gamma, momentum=self.momentum)


class TheoryState(StepState):
    L: float = 0.0  # found at the first check


@dataclass(frozen=True)
class TheoryStep(StepRule[TheoryState]):
    """The largest step that the talk's theorem for this method and schedule allows."""

    n: int
    lam: float
    inner: int | None  # GT-SARAH's T; None for the methods with no inner loop

    def init(self) -> TheoryState:
        return TheoryState(gamma=self.schedule.gamma, momentum=self.momentum)

    def probes(self, s: TheoryState) -> int:
        return 0 if s.L else 30

    def measure(
        self, s: TheoryState, x: Array, loss_gradient: Array, sample: Sample | None
    ) -> tuple[Array, Array]:
        unknown = np.zeros(len(x))
        if s.L:
            return unknown, unknown
        gradient = self.f.penalty.added_to(loss_gradient, x)
        return unknown, power_method(self.f, x, gradient, None, None, self.probes(s))[0]

    def update(self, s: TheoryState, verdict: Verdict, curvature: Curvature, x: Array, k: int) -> None:
        s.L = s.L or self.f.smoothness or curvature.L
        schedule = self.schedule
        if self.inner is not None:
            if schedule.name != "constant":
                raise InputError("the talk's step for gt-sarah is constant")
            s.size = theory.gt_sarah_step(s.L, self.lam, self.n, self.inner)
        elif schedule.name == "decay":
            if not (mu := self.f.pl_constant):
                remedy = option("objective") + " pl, or " + option("l2") + " and no intercept"
                raise InputError("the talk's decaying step needs μ: use " + remedy)
            s.size, s.gamma = theory.pl_step(mu, self.lam, theory.gt_dsgd_step(s.L, self.lam))
        elif schedule.name == "sqrt":
            if schedule.iterations < (horizon := theory.sqrt_step_horizon(s.L, self.lam, self.n)):
                raise InputError(f"the talk allows the step √(n/K) only from {horizon:,} iterations here")
            s.size = 1.0
        else:
            s.size = theory.gt_dsgd_step(s.L, self.lam)
