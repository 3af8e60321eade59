"""The step that needs no tuning: it is set anew at every check, from the curvature.

An iteration moves x by a "stride" times a steady gradient: K·a/(1 − β), with K local steps and momentum β.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.curvature import Curvature, power_method
from gradmesh_core.methods.gossip.steps import Secant, StepRule, StepState
from gradmesh_core.methods.gossip.stopping import Verdict
from gradmesh_core.objectives.base import Sample

MARGIN = 0.9  # of the edge of stability: 1.8/L where the graph allows it
SAMPLED = 0.5  # over a minibatch's curvature; the next batch's may be larger
OUTLIER = 3  # how much steeper than the mean a node's minibatch may be before it sets the step
BALANCE = 1.5  # nodes are steepest in different directions, so the network feels less than their mean
RAMP = 5  # momentum remembers at most a fifth of the run so far
FORGET = 2 ** (1 / 8)  # how much the flattest curvature may rise at one check


class AdaptiveState(StepState, kw_only=True):
    best: Array  # the average point with the lowest objective, to restart from
    L: float = 0.0  # 1/L is the largest safe step
    mu: float = 0.0  # F's flattest curvature
    damping: float = 1.0  # the share of the safe step that is taken; it halves when the run goes badly
    passed_a_check: bool = False  # since the method last started
    started: int = 0  # the iteration at which a plug-in last started
    probe: Array | None = None  # each local node's steepest direction, where the power method resumes


@dataclass(frozen=True)
class AdaptiveStep(StepRule[AdaptiveState]):
    adaptive: ClassVar[bool] = True

    edge: float  # the a·L up to which the rule is stable on this network
    spectral_gap: float  # 1 − W's second largest eigenvalue
    local_steps: int
    exact: bool
    noisy: bool
    long_strides: bool  # the method stays stable with a stride past its step
    adds_momentum: bool  # and momentum is how it gets there
    averaging_gain: float  # how much larger a step the average of the nodes' minibatches bears

    def init(self) -> AdaptiveState:
        return AdaptiveState(best=self.f.start, gamma=self.schedule.gamma)

    @property
    def uses_momentum(self) -> bool:
        return self.momentum > 0 or self.adds_momentum

    def probes(self, s: AdaptiveState) -> int:
        return 10 if s.probe is None else 3

    def measure(
        self, s: AdaptiveState, x: Array, loss_gradient: Array, sample: Sample | None
    ) -> tuple[Array, Array]:
        f = self.f
        sampled = np.zeros(len(x))
        if sample is not None:
            sampled, _ = power_method(f, x, f.gradient(x, sample), sample, None, 8)
        if self.noisy:  # such a run may not afford full gradients, and a sample errs on the steep side
            return sampled, sampled / (MARGIN * self.edge)
        gradient = f.penalty.added_to(loss_gradient, x)
        full, s.probe = power_method(f, x, gradient, None, s.probe, self.probes(s))
        return full, np.maximum(full / (MARGIN * self.edge), sampled / SAMPLED)

    def flattest(
        self, s: AdaptiveState, before: Secant | None, x: Array, gradient: Array
    ) -> tuple[float, Secant | None]:
        """It is read from how ∇F changes along the move between two checks."""
        if not (self.exact and np.isfinite(gradient).all()):
            return 0.0, before
        now = Secant(x, gradient)
        if before is None:
            return s.mu, now
        move = x - before.x
        length = float(move @ move)
        bend = float(move @ (gradient - before.gradient))
        if bend <= 0 or length < float(np.finfo(x.dtype).eps) ** 1.2 * (1 + float(x @ x)):
            return s.mu, now
        return rounded(min(bend / length, FORGET * s.mu or math.inf)), now

    def update(
        self, s: AdaptiveState, verdict: Verdict, curvature: Curvature, x: Array, k: int
    ) -> Array | None:
        """Every node does the same sums on the same numbers."""
        if verdict == "restart":
            if s.passed_a_check:
                s.damping /= 2
            else:  # it met a steeper place at once, which later checks can measure
                s.L *= 4
            s.probe = None
            s.passed_a_check = False
            self._set_step(s, Curvature(), k)
            return s.best
        if verdict == "better":
            s.best = x
        if verdict == "slow_down":
            s.damping /= 2
        s.passed_a_check = k > 0
        self._set_step(s, curvature, k)
        return None

    def _set_step(self, s: AdaptiveState, curvature: Curvature, k: int) -> None:
        L = curvature.L
        if self.noisy:  # the steepest sample is mostly chance, and the next will be another node's
            L = max(L / OUTLIER, curvature.typical / (MARGIN * self.edge)) / self.averaging_gain
        s.L = max(rounded(L) or s.L or 1.0, s.L / 2)
        s.mu = curvature.mu
        safe = 1 / s.L
        stride = self._stride(safe, s.mu, rounded(curvature.typical), k)
        s.momentum = max(1 - safe / stride, 0.0) if self.adds_momentum else self.momentum
        if self.local_steps > 1 and self.long_strides:
            safe /= max(MARGIN * self.edge, 1)  # past 1/L, local steps would overshoot by turns
        self._resize(s, s.damping * min(safe, stride * (1 - s.momentum) / self.local_steps))

    def _resize(self, s: AdaptiveState, a: float) -> None:
        """So that the schedule's largest step is a."""
        if self.schedule.name == "decay":
            s.size = a * s.gamma
        elif self.schedule.name == "sqrt":
            s.size = min(1.0, a / self.schedule.sqrt_factor)
        else:
            s.size = a

    def _stride(self, safe: float, mu: float, typical: float, k: int) -> float:
        """The stride t at which the slowest error falls fastest, where μ is the flattest curvature seen.

        Along μ it falls by tμ an iteration. Momentum raises t until that error is critically damped. But
        tracking evens out the nodes by only (1 − λ)²/(tL) an iteration, so t stops where the two meet.
        """
        if not (mu and typical):
            return safe
        if k * self.spectral_gap < 2:  # news has not crossed the network yet, so μ says little
            return safe
        stride = safe
        if self.long_strides:
            stride = max(safe, min(math.sqrt(safe / mu) / 2, safe * (1 + k / RAMP)))
        return min(stride, BALANCE * self.spectral_gap / math.sqrt(mu * typical))


def rounded(value: float) -> float:
    """Up to an eighth of an octave, so that the last bits of a measurement change nothing; 0 if useless."""
    return 2.0 ** (math.ceil(8 * math.log2(value) - 0.01) / 8) if 1e-300 < value < 1e300 else 0.0
