"""The run loop of `newton` and `lbfgs`, which use exact totals in place of gossip.

One Sum an iteration carries the loss and its derivatives at a trial point up to the root, and the next trial
point comes down. Only the root searches, so only its state holds the last accepted point.
"""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.measures import measures
from gradmesh_core.objectives.base import Objective
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Check, Routine, Sum

ARMIJO = 1e-4


class Descent(ABC):
    """A safeguarded descent: a trial point counts only if the objective fell there."""

    most_iterations: int

    def __init__(self, spec: Spec, f: Objective, held: int, rows: list[int]) -> None:
        self.f, self.held, self.n, self.cost = f, held, len(rows), max(sum(rows) / len(rows), 1)
        self.tol = 1e-8 if spec.tol is None else spec.tol
        self.iterations = spec.iterations or self.most_iterations

    def curvature(self, x: Array) -> list[Array]:
        """What the nodes send beside the loss and its gradient."""
        return []

    @abstractmethod
    def advance(self, s: State, x: Array, gradient: Array, *curvature: Array) -> str | None:
        """At the root, from a newly accepted x: set `s.direction`, or return a status and set `s.base`."""

    def trial(self, s: State) -> Array:
        return s.base + s.length * s.direction

    def run(self, s: State) -> Routine[None]:
        """Train until `s.status` is set. The answer is then `s.x`."""
        if "k" not in s:
            s.k, s.x, s.status = 0, self.f.start, None
        while s.status is None:
            values, gradients = self.f.loss(np.broadcast_to(s.x, (self.held, len(s.x))))
            said = yield Sum(values, gradients, *self.curvature(s.x), then=partial(self._search, s))
            s.k, s.x, s.status, s.measures = s.k + 1, said["x"], said["status"], said["measures"]
            del gradients  # or there would be two while the next is computed
            yield Check(s, s.measures | {"gradients": s.k * self.cost})

    def _search(self, s: State, loss: Array, gradient: Array, *curvature: Array) -> dict[str, Any]:
        x, penalty, status = s.x, self.f.penalty, None
        gradient /= self.n
        value, gradient = float(loss) / self.n + penalty.value(x), penalty.added_to(gradient, x)
        if s.k == 0 and not math.isfinite(value):
            return {"x": x, "status": "diverged", "measures": measures(self.f, 1, x, value, value)}
        # Near the optimum the objective's fall is lost in rounding, so a rise within rounding passes.
        rounding = 50 * np.finfo(x.dtype).eps * (abs(value) + 1e-3 * self.f.scale)
        if s.k == 0 or value <= s.value + ARMIJO * s.promise + rounding:
            s.norm = penalty.stationarity(x, gradient)
            status = self.advance(s, x, gradient, *curvature)
            s.value, s.gradient, s.length = value, gradient, 1.0
        else:
            parabola = -s.promise / (2 * (value - s.value - s.promise))  # its minimum, as a share of the step
            s.length *= min(max(parabola, 0.1), 0.5) if math.isfinite(parabola) else 0.01
            if s.length < 1e-30 and self.tol:
                status = "not_converged"
        if status is None and s.k + 1 >= self.iterations:
            status = "not_converged" if self.tol else "completed"
        x = s.base if status else self.trial(s).astype(x.dtype, copy=False)
        s.promise = min(float(s.gradient @ (x - s.base)) + penalty.sharp(x) - penalty.sharp(s.base), 0.0)
        return {"x": x, "status": status, "measures": measures(self.f, s.k + 1, s.base, s.value, s.norm)}
