"""The run loop for networks. d is the optimiser's direction, a the step and w the weight decay.

With no compression, gossip tracks the gradient:   y⁺ = W(y + v − v⁻);  x⁺ = W(x − a(d(y⁺) + wx))
With it, all nodes get one mean, and share one x:  y⁺ = mean of the v;  x⁺ = x − a(d(y⁺) + wx)

A check takes no gradient. Its objective is the mean loss of the batches since the last one.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.sampling import Sampler
from gradmesh_core.methods.measures import FORWARD_COST, VALIDATION, Status, measures
from gradmesh_core.methods.networks.compression import Compressor, CompressorState
from gradmesh_core.methods.networks.optimisers import Moments, Optimiser
from gradmesh_core.objectives.base import Objective
from gradmesh_core.objectives.buffers import mean_buffers
from gradmesh_core.protocol.requests import Check, Mix, Routine, Sum


@dataclass(frozen=True)
class NetworkPlan:
    optimiser: Optimiser
    compressor: Compressor | None
    seed: int
    batch: int
    iterations: int
    step: float  # the largest; it rises to this in a straight line, and then falls to zero
    warmup: int  # iterations
    weight_decay: float
    clip: float  # the longest tracked gradient, or 0 for any
    check_every: int
    last_pass: float  # the cost of measuring the answer on all rows, or 0 if that is left out
    slack: float  # a rise in the loss that is no sign of divergence, however low it began
    chosen: dict[str, Any]  # the options that would ask for this optimiser, compressor and warm-up

    def options(self) -> dict[str, Any]:
        plain = "batch", "iterations", "step", "weight_decay", "clip"
        return self.chosen | {name: getattr(self, name) for name in plain}

    def step_at(self, k: int) -> float:
        if k < self.warmup:
            return self.step * (k + 1) / (self.warmup + 1)
        return self.step * (self.iterations - k) / (self.iterations - self.warmup)


class Tracker(Struct):
    y: Array
    v: Array  # the latest gradient


class Best(Struct):
    """The check with the least validation loss."""

    x: Array
    buffers: Array | None
    measures: dict[str, float]


class NetworkState(Struct, tag=True):
    x: Array  # the nodes' average at the last check, and at the end the answer
    iterates: Array  # a row for each local node, or with compression one for all
    moments: Moments
    tracker: Tracker | None
    compressor: CompressorState | None
    k: int = 0
    gradients: float = 0.0  # computed so far, as a mean over the nodes
    first_loss: float | None = None  # the mean over all nodes, at the start
    validation: list[dict[str, float]] = []  # the iteration and the validation measures of each check
    best: Best | None = None
    status: Status | None = None
    measures: dict[str, float] = {}


class NetworkTraining:
    def __init__(self, plan: NetworkPlan, f: Objective, local_nodes: list[int], rows: list[int]) -> None:
        self.plan = plan
        self.f = f
        self.shape = len(local_nodes), len(f.start)
        self.rows = rows
        self.n = len(rows)
        self.sampler = Sampler(f, local_nodes, plan.seed, plan.batch, None)
        self.batch_cost = float(np.minimum(rows, plan.batch).mean())
        self.check_cost = check_cost(f, rows)

    def init(self) -> NetworkState:
        start = self.f.start
        zero = np.zeros(self.shape, start.dtype)
        compressor = self.plan.compressor
        x = start[None] if compressor else start + zero
        tracker = None if compressor else Tracker(zero, zero)
        residuals = compressor.init(zero) if compressor else None
        return NetworkState(start, x, self.plan.optimiser.init(x), tracker, residuals)

    def run(self, s: NetworkState) -> Routine[None]:
        """Train until `s.status` is set. The answer is then `s.x`."""
        plan = self.plan
        while s.status is None:
            # The first check comes after one iteration, for the loss at the start.
            until = min((s.k // plan.check_every + 1) * plan.check_every if s.k else 1, plan.iterations)
            losses = np.zeros(self.shape[0])
            for k in range(s.k, until):
                loss, y_squared = yield from self._iterate(s, k, is_checked=k + 1 == until)
                losses += loss / (until - s.k)
            s.gradients += (until - s.k) * self.batch_cost + self.check_cost
            s.gradients += plan.last_pass * (until == plan.iterations)
            s.k = until
            yield from self._check(s, losses, y_squared)
        if s.status == "completed" and plan.last_pass:
            f = self.f
            loss = yield Sum(f.values(np.broadcast_to(s.x, self.shape)), wide=True)
            objective = (float(loss) / self.n + f.penalty.value(s.x)) * f.unit**2
            s.measures = s.measures | {"objective": objective}

    def _iterate(self, s: NetworkState, k: int, is_checked: bool) -> Routine[tuple[Array, Array]]:
        """Returns each local node's loss on its batch and, for a check, ‖y‖²."""
        plan = self.plan
        x = np.broadcast_to(s.iterates, self.shape)
        loss, v = self.f.sample_loss(x, self.sampler(k))
        loss = loss.copy()  # as a view, it would keep the gradients beside it alive
        v = self.f.penalty.added_to(v, x)
        if not np.isfinite(v).all():  # integers cannot carry it, so the next check does
            loss = loss + np.nan
            v = np.zeros_like(v)
        if s.tracker:
            y = s.tracker.y = yield Mix(s.tracker.y + (v - s.tracker.v), turn=k)
            s.tracker.v = v
        else:
            assert plan.compressor and s.compressor
            mean = plan.compressor.mean(s.compressor, v)
            del v  # the residuals have it now, and a large model needs its room
            y = (yield from mean)[None]
        y_squared = self._squares(y) if is_checked else np.zeros(0)
        y = _clipped(y, plan.clip)
        d = plan.optimiser.update(s.moments, y)
        s.iterates = s.iterates - plan.step_at(k) * (d + plan.weight_decay * self.f.decays * s.iterates)
        if s.tracker:
            s.iterates = yield Mix(s.iterates, turn=k)
        return loss, y_squared

    def _squares(self, vectors: Array) -> Array:
        """The squared length for each local node, also where they share one vector."""
        return np.square(vectors).sum(axis=1, dtype=float) + np.zeros(self.shape[0])

    def _check(self, s: NetworkState, losses: Array, y_squared: Array) -> Routine[None]:
        f = self.f
        if s.tracker:
            s.x = yield Sum(s.iterates, then=lambda total: (total / self.n).astype(s.iterates.dtype))
        else:
            s.x = s.iterates[0]
        if not f.has_sample_loss:
            losses = losses + f.values(np.broadcast_to(s.x, self.shape))
        squares = y_squared, self._squares(s.iterates - s.x)
        tally = yield from self._validate(s.x)
        s.measures = yield Sum(
            losses, *squares, tally[None], wide=True, then=partial(self._measures, s), reply=dict[str, float]
        )
        if scores := {name: value for name, value in s.measures.items() if name.startswith(VALIDATION)}:
            s.validation.append({"iteration": float(s.k)} | scores)
        self._judge(s)
        extras = {"step": self.plan.step_at(s.k) if s.status is None else 0.0, "gradients": s.gradients}
        extras["share_done"] = s.k / self.plan.iterations
        yield Check(s.k, s.status is not None, s.measures | extras, s)
        if s.status == "completed" and s.best:
            s.x = s.best.x
            if s.best.buffers is not None:
                f.set_buffers(s.best.buffers)

    def _validate(self, x: Array) -> Routine[Array]:
        """With the mean of the sites' buffers, as the model that is kept will have."""
        f = self.f
        own = f.buffers
        if own is None or not f.validation_rows:
            return f.validate(x)
        f.set_buffers(np.zeros_like(own) + (yield from mean_buffers(f, self.rows)))
        tally = f.validate(x)
        f.set_buffers(own)
        return tally

    def _measures(
        self, s: NetworkState, loss: Array, y: Array, apart: Array, tally: Array
    ) -> dict[str, float]:
        """At the root, with the totals."""
        f = self.f
        objective = float(loss) / self.n + f.penalty.value(s.x)
        found = measures(f, s.k, s.x, objective, (float(y) / self.n) ** 0.5, float(apart) / self.n)
        return found | {VALIDATION + name: value for name, value in f.validation_scores(tally).items()}

    def _judge(self, s: NetworkState) -> None:
        """Every node has the same measures, and so comes to the same verdict."""
        objective = s.measures["objective"]
        if s.first_loss is None:
            s.first_loss = objective
        loss = s.measures.get("validation_loss", math.inf)
        if loss < (s.best.measures["validation_loss"] if s.best else math.inf):
            s.best = Best(s.x, self.f.buffers, s.measures)
        if not math.isfinite(objective):
            s.status = "diverged"
        elif s.k == self.plan.iterations:
            worse = objective - s.first_loss > max(abs(s.first_loss), self.plan.slack * self.f.unit**2)
            s.status = "diverged" if worse else "completed"


def check_cost(f: Objective, rows: list[int]) -> float:
    """In gradients of one row, as a mean over the nodes."""
    return FORWARD_COST * (f.validation_rows + (0 if f.has_sample_loss else sum(rows))) / len(rows)


def _clipped(y: Array, longest: float) -> Array:
    return y / np.maximum(np.linalg.norm(y, axis=1, keepdims=True) / longest, 1) if longest else y
