"""The run loop of the exact solvers: a descent in which a trial point counts only if F fell there.

One Sum an iteration carries the loss and its derivatives at the trial point up to the root, and the next
trial point comes down.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.exact.lbfgs import LBFGSState
from gradmesh_core.methods.exact.newton import NewtonState
from gradmesh_core.methods.exact.solver import Point, Solver, Stop
from gradmesh_core.methods.measures import Status, measures
from gradmesh_core.objectives.base import Objective
from gradmesh_core.objectives.supervised import LinearModel, square, triangle
from gradmesh_core.protocol.requests import Check, Routine, Sum

ARMIJO = 1e-4  # the share of the predicted fall that a trial point must achieve
SHORTEST = 1e-30  # of a step, as a share of its direction


@dataclass(frozen=True)
class SolverPlan:
    solver: Solver[Any]
    tol: float
    iterations: int


class SearchState(Struct):
    """The root's alone."""

    solver: NewtonState | LBFGSState
    accepted: Point | None = None
    direction: Array | None = None
    length: float = 1.0  # of the trial step, as a share of the direction
    armijo_term: float = 0.0  # the fall in F that its slope predicts for the trial point


class SolverState(Struct, tag=True):
    x: Array  # the trial point, and at the end the answer
    k: int = 0
    status: Status | None = None
    measures: dict[str, float] = {}
    root: SearchState | None = None
    tolerances: list[float] = []  # the smaller ones that it went on with, having stopped too far away


class Trial(Struct, tag=True, frozen=True):
    """From the root to every site, after each iteration."""

    x: Array
    status: Status | None
    measures: dict[str, float]


class LineSearch:
    def __init__(self, plan: SolverPlan, f: Objective, local_nodes: list[int], rows: list[int]) -> None:
        self.plan = plan
        self.f = f
        self.local_count = len(local_nodes)
        self.n = len(rows)
        self.cost = max(sum(rows) / len(rows), 1)  # component gradients in an iteration

    def init(self) -> SolverState:
        return SolverState(self.f.start)

    def run(self, s: SolverState) -> Routine[None]:
        """Train until `s.status` is set. The answer is then `s.x`."""
        while s.status is None:
            trial: Trial = yield Sum(*self._derivatives(s.x), then=partial(self._search, s), reply=Trial)
            s.k += 1
            s.x = trial.x
            s.status = trial.status
            s.measures = trial.measures
            yield Check(s.k, s.status is not None, s.measures | {"gradients": s.k * self.cost}, s)

    def _derivatives(self, x: Array) -> list[Array]:
        f = self.f
        found = list(f.loss(np.broadcast_to(x, (self.local_count, len(x)))))
        if self.plan.solver.needs_hessian:
            assert isinstance(f, LinearModel)
            found.append(triangle(f.hessian(x)))
        return found

    def _search(self, s: SolverState, loss: Array, gradient: Array, hessian: Array | None = None) -> Trial:
        """At the root, with the totals at the trial point."""
        f = self.f
        plan = self.plan
        root = s.root = s.root or SearchState(plan.solver.init())
        value = float(loss) / self.n + f.penalty.value(s.x)
        gradient /= self.n
        gradient = f.penalty.added_to(gradient, s.x)
        if root.accepted is None and not math.isfinite(value):
            return Trial(s.x, "diverged", measures(f, 1, s.x, value, value))

        if self._fell(root, value, s.x):
            point = Point(s.x, value, gradient, f.penalty.stationarity(s.x, gradient))
            stop = self._accept(root, point, None if hessian is None else square(hessian) / self.n)
        else:
            stop = self._shorten(root, value)
        point = _accepted(root)
        if stop is None and s.k + 1 >= plan.iterations:
            stop = Stop("not_converged" if plan.tol else "completed", point.x)
        if stop is not None:
            return Trial(stop.x, stop.status, measures(f, s.k + 1, stop.x, point.value, point.norm))
        return Trial(self._next_point(root), None, measures(f, s.k + 1, point.x, point.value, point.norm))

    def _fell(self, root: SearchState, value: float, x: Array) -> bool:
        """Armijo's test. Near the optimum the fall is lost in rounding, so a rise within rounding passes."""
        rounding = 50 * np.finfo(x.dtype).eps * (abs(value) + 1e-3 * self.f.scale)
        if root.accepted is None or root.direction is None:  # the first point, or the first after a stop
            return True
        return value <= root.accepted.value + ARMIJO * root.armijo_term + rounding

    def _accept(self, root: SearchState, point: Point, hessian: Array | None) -> Stop | None:
        root.direction = None  # at a million parameters, every vector counts
        found = self.plan.solver.update(root.solver, self.f, point, root.accepted, hessian, self.plan.tol)
        root.accepted = point
        root.length = 1.0
        if isinstance(found, Stop):
            return found
        root.direction = found
        return None

    def _shorten(self, root: SearchState, value: float) -> Stop | None:
        """Go to the minimum of the parabola through what is known, within safe bounds."""
        point = _accepted(root)
        share = -root.armijo_term / (2 * (value - point.value - root.armijo_term))
        root.length *= min(max(share, 0.1), 0.5) if math.isfinite(share) else 0.01
        return Stop("not_converged", point.x) if root.length < SHORTEST and self.plan.tol else None

    def _next_point(self, root: SearchState) -> Array:
        point = _accepted(root)
        penalty = self.f.penalty
        assert root.direction is not None
        x = self.plan.solver.project(root.solver, point.x + root.length * root.direction)
        x = x.astype(self.f.start.dtype, copy=False)
        change = float(point.gradient @ (x - point.x)) + penalty.l1_value(x) - penalty.l1_value(point.x)
        root.armijo_term = min(change, 0.0)
        return x


def _accepted(root: SearchState) -> Point:
    assert root.accepted is not None, "the first finite point is always accepted"
    return root.accepted
