"""Step rules. A step is a function of the iteration and of what all nodes agreed at the last check."""

import math

import numpy as np

from gradmesh_core import theory
from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip import estimators, rules
from gradmesh_core.methods.recipes import Plan
from gradmesh_core.objectives.base import Objective, Sample
from gradmesh_core.objectives.losses import Logistic, Softmax
from gradmesh_core.objectives.supervised import Supervised
from gradmesh_core.protocol.records import State

MARGIN = 0.9  # of the edge of stability: 1.8/L where the graph allows it
SAMPLED = 0.5  # over a minibatch's curvature; the next batch's may be larger
OUTLIER = 3  # how much steeper than the mean a node's minibatch may be before it sets the step
BALANCE = 1.5  # nodes are steepest in different directions, so the network feels less than their mean
RAMP = 5  # momentum remembers at most a fifth of the run so far
FORGET = 2 ** (1 / 8)  # how much the flattest curvature may rise at one check


class Steps:
    """a_k = s.step · shape(k), where `s.step` is the user's, the theorem's, or set from the curvature.

    An iteration moves x by `stride` times a steady gradient: K·a/(1 − β), with K local steps and momentum β.
    """

    def __init__(self, spec: Spec, plan: Plan, mesh: Mesh, f: Objective) -> None:
        self.spec, self.plan, self.mesh, self.f = spec, plan, mesh, f
        self.automatic = spec.step == "auto"
        self.schedule, _, gamma = spec.schedule.partition(":")
        if self.schedule == "auto":
            self.schedule = "fade" if self.automatic and plan.noisy else "constant"
        self.gamma = float(gamma or (plan.iterations / 10 if self.automatic else 1))
        self.root = math.sqrt(mesh.n / plan.iterations)
        # Tracking with exact gradients stays stable with a stride past its step.
        self.strides = (
            self.automatic
            and self.schedule == "constant"
            and plan.estimator is estimators.full
            and plan.method in (*rules.FORMS.values(), rules.local_tracking)
            and (mesh.symmetric or spec.local_steps == 1)
        )
        self.adds_momentum = self.strides and spec.momentum is None and spec.local_steps == 1
        # Nodes' minibatches are steep in different directions, so their average bears a larger step. A
        # network that classifies may risk it: its slopes are bounded, and it flattens to suit its step.
        classifies = isinstance(f, Supervised) and isinstance(f.pointwise, Logistic | Softmax)
        self.boldness = min(math.sqrt(mesh.n), 3) if classifies and spec.hidden and mesh.symmetric else 1
        if self.automatic:
            self.edge = 2.0 if plan.update == "local" else theory.stable_step(plan.update, mesh.spectrum)
        elif spec.step == "theory" and (plan.update in ("local", "dgd") or not _has_theorem(plan)):
            raise InputError("the talk gives a step with constants only for gt, gt-dsgd and gt-sarah")

    def at(self, s: State, k: int) -> float:
        if self.schedule == "decay":
            return s.step / (k + s.gamma)
        if self.schedule == "fade":  # a straight line to zero leaves the last iterate the least noise
            return s.step * (1 - k / self.plan.iterations)
        return s.step * self.root if self.schedule == "sqrt" else s.step

    def needs_curvature(self, s: State) -> bool:
        return self.automatic or (self.spec.step == "theory" and s.k == 0)

    def curvature(self, s: State, x: Array, gradient: Array, sample: Sample | None) -> tuple[Array, Array]:
        """Each node's largest curvature at x, and the L such that 1/L is its largest safe step there."""
        f, sampled = self.f, np.zeros(len(x))
        if not self.automatic:
            return sampled, power_method(f, x, gradient, None, None, 30)[0]
        if sample is not None:
            sampled, _ = power_method(f, x, f.gradient(x, sample), sample, None, 8)
        if self.plan.noisy:  # such a run may not afford full gradients, and a sample errs on the steep side
            return sampled, sampled / (MARGIN * self.edge)
        probe = s.probe if "probe" in s else None
        own, s.probe = power_method(f, x, gradient, None, probe, 10 if probe is None else 3)
        return own, np.maximum(own / (MARGIN * self.edge), sampled / SAMPLED)

    def back_off(self, s: State) -> None:
        """After a blow-up. One before the first check met a steeper place, which later checks can measure."""
        if s.node.survived:
            s.caution /= 2
        else:
            s.L *= 4
        for name in ("probe", "seen"):
            vars(s).pop(name, None)
        self.update(s, 0.0, 0.0, 0.0)

    def update(self, s: State, L: float, typical: float, mu: float) -> None:
        """Take in the largest L, the nodes' mean curvature and F's flattest; 0 is unknown.

        Every node does the same sums on the same numbers.
        """
        s.gamma, s.momentum, s.mu = self.gamma, self.spec.momentum or 0.0, mu
        if self.automatic:
            if self.plan.noisy:  # the steepest sample is mostly chance, and the next will be another node's
                L = max(L / OUTLIER, typical / (MARGIN * self.edge)) / self.boldness
            s.L = max(_rounded(L) or s.L or 1.0, s.L / 2)
            safe, stride = 1 / s.L, self._stride(s, _rounded(typical))
            if self.adds_momentum:
                s.momentum = max(1 - safe / stride, 0.0)
            if self.spec.local_steps > 1 and self.strides:
                safe /= max(MARGIN * self.edge, 1)  # past 1/L, local steps would overshoot by turns
            a = s.caution * min(safe, stride * (1 - s.momentum) / self.spec.local_steps)
            s.step = {"decay": a * s.gamma, "sqrt": min(1.0, a / self.root)}.get(self.schedule, a)
        elif self.spec.step != "theory":
            s.step = self.spec.step
        else:
            s.L = s.L or self.f.smoothness or L
            self._theory(s)

    def _stride(self, s: State, typical: float) -> float:
        """The stride t at which the slowest error falls fastest, where μ is the flattest curvature seen.

        Along μ it falls by tμ an iteration. Momentum raises t until that error is critically damped. But
        tracking evens out the nodes by only (1 − λ)²/(tL) an iteration, so t stops where the two meet.
        """
        safe = 1 / s.L
        if not (s.mu and typical):
            return safe
        stride = safe
        if self.strides:
            stride = max(safe, min(math.sqrt(safe / s.mu) / 2, safe * (1 + s.node.k / RAMP)))
        gap = 1 - max((real for real, _ in self.mesh.spectrum), default=0.0)
        if s.node.k * gap < 2:  # news has not crossed the network yet, so μ says little
            return safe
        return min(stride, BALANCE * gap / math.sqrt(s.mu * typical))

    def flattest(self, s: State, gradient: Array) -> float:
        """At the root: the least curvature of F along any move between two checks, or 0 if none is known."""
        if not (self.automatic and self.plan.exact and np.isfinite(gradient).all()):
            return 0.0
        before, s.seen = vars(s).get("seen"), [s.x, gradient]
        if before is None:
            return s.mu
        move = s.x - before[0]
        length, bend = float(move @ move), float(move @ (gradient - before[1]))
        if bend <= 0 or length < self.plan.eps**1.2 * (1 + float(s.x @ s.x)):
            return s.mu
        return _rounded(min(bend / length, FORGET * s.mu or math.inf))

    def _theory(self, s: State) -> None:
        lam, n = self.mesh.lam, self.mesh.n
        if self.plan.estimator is estimators.sarah:
            if self.schedule != "constant":
                raise InputError("the talk's step for gt-sarah is constant")
            s.step = theory.gt_sarah_step(s.L, lam, n, self.plan.inner)
        elif self.schedule == "decay":
            mu = self.f.pl_constant
            if not mu:
                raise InputError(
                    "the talk's decaying step needs μ: use --objective pl, or --l2 and no intercept"
                )
            s.step, s.gamma = theory.pl_step(mu, lam, theory.gt_dsgd_step(s.L, lam))
        elif self.schedule == "sqrt":
            if self.plan.iterations < (least := theory.sqrt_step_horizon(s.L, lam, n)):
                raise InputError(f"the talk allows the step √(n/K) only from {least:,} iterations here")
            s.step = 1.0
        else:
            s.step = theory.gt_dsgd_step(s.L, lam)


def _rounded(value: float) -> float:
    """Up to an eighth of an octave, so that the last bits of a measurement change nothing; 0 if useless."""
    return 2.0 ** (math.ceil(8 * math.log2(value) - 0.01) / 8) if 1e-300 < value < 1e300 else 0.0


def _has_theorem(plan: Plan) -> bool:
    return plan.estimator in (estimators.full, estimators.stochastic, estimators.sarah)


def power_method(
    f: Objective, x: Array, gradient: Array, sample: Sample | None, probe: Array | None, times: int
) -> tuple[Array, Array]:
    """Each node's largest curvature at x, and its direction. Hv is a difference of two gradients."""
    fresh = np.cos(np.arange(1, x.shape[1] + 1, dtype=x.dtype)) * x.shape[1] ** -0.5
    v = fresh + _unit(gradient) if probe is None else probe + fresh / 100
    reach = np.finfo(x.dtype).eps ** 0.4 * (1 + np.abs(x).max())
    for _ in range(times):
        v = (f.gradient(x + reach * _unit(v), sample) - gradient) / reach
    return np.linalg.norm(v, axis=1).astype(float), _unit(v)


def _unit(v: Array) -> Array:
    return v / np.maximum(np.linalg.norm(v, axis=1, keepdims=True), np.finfo(v.dtype).tiny)
