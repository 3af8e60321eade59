"""L-BFGS, and with L1 its orthant-wise form. Only the root keeps the history."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.methods.exact.line_search import Descent
from gradmesh_core.protocol.records import State

HISTORY = 5_000_000  # numbers in each half of the history, which has from 5 to 50 pairs


class LBFGS(Descent):
    """It stops when ‖∇F‖, or with L1 the proximal residual, is under tol."""

    most_iterations = 20_000

    def advance(self, s: State, x: Array, gradient: Array, *curvature: Array) -> str | None:
        s.direction = None  # at a million parameters, every vector held counts
        if "base" not in s:
            s.moves, s.changes = [], []
        elif (move := x - s.base) @ (change := gradient - s.gradient) > 0:
            keep = min(max(HISTORY // len(x), 5), 50) - 1
            s.moves, s.changes = [*s.moves[-keep:], move], [*s.changes[-keep:], change]
        s.base = x
        if s.norm < self.tol * self.f.scale:
            return "converged"
        pairs, penalty = list(zip(s.moves, s.changes, strict=True)), self.f.penalty
        # A standardised column's curvature is near 1, plus its share of the ridge.
        diagonal = 1 / (1 + penalty.ridge)
        if not penalty.l1:
            s.direction = -two_loop(gradient, pairs, diagonal)
            return None
        # The slope on the side that each coordinate can move to; one at zero stays there unless it pays.
        slope = np.where(x == 0, penalty.prox(gradient, 1.0), gradient + penalty.lasso * np.sign(x))
        free = (x != 0) | (slope != 0)
        s.direction = -two_loop(slope, [(move * free, change * free) for move, change in pairs], diagonal)
        s.orthant = np.where(x == 0, -np.sign(slope), np.sign(x)) * (penalty.lasso > 0)
        return None

    def trial(self, s: State) -> Array:
        x = super().trial(s)
        return np.where(x * s.orthant < 0, 0.0, x) if self.f.penalty.l1 else x


def two_loop(gradient: Array, pairs: list[tuple[Array, Array]], diagonal: Array | float) -> Array:
    """H⁻¹g, for the H that the pairs (move, change of gradient) imply. Nocedal, 1980."""
    usable = [(move, change, sy) for move, change in pairs if (sy := float(move @ change)) > 0]
    if not usable:
        return diagonal * gradient / max(1.0, float(np.linalg.norm(gradient)))
    q, alphas = gradient.copy(), []
    for move, change, sy in reversed(usable):
        alphas.append(alpha := move @ q / sy)
        q -= alpha * change
    _, change, sy = usable[-1]
    q *= diagonal * (sy / (change @ (diagonal * change)))
    for (move, change, sy), alpha in zip(usable, reversed(alphas), strict=True):
        q += (alpha - change @ q / sy) * move
    return q
