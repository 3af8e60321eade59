"""L-BFGS, and with L1 its orthant-wise form."""

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.exact.solver import Point, Solver, Stop
from gradmesh_core.objectives.base import Objective

HISTORY = 5_000_000  # numbers in each half of the history, which has from 5 to 50 pairs
MAX_IDLE = 200  # points in a row at which neither F nor its gradient fell by more than rounding


class LBFGSState(Struct, tag=True):
    moves: list[Array] = []  # of x, between accepted points
    changes: list[Array] = []  # of the gradient, along those moves
    orthant: Array | None = None  # with L1: the sign that each coordinate must keep, or 0 if it is free
    best_norm: float | None = None
    idle: int = 0


class LBFGS(Solver[LBFGSState]):
    """It stops when ‖∇F‖, or with L1 the proximal residual, is under tol."""

    max_iterations = 20_000

    def init(self) -> LBFGSState:
        return LBFGSState()

    def update(
        self,
        state: LBFGSState,
        f: Objective,
        point: Point,
        previous: Point | None,
        hessian: Array | None,
        tol: float,
    ) -> Array | Stop:
        x = point.x
        gradient = point.gradient
        penalty = f.penalty
        if previous and (move := x - previous.x) @ (change := gradient - previous.gradient) > 0:
            keep = min(max(HISTORY // len(x), 5), 50) - 1
            state.moves = [*state.moves[-keep:], move]
            state.changes = [*state.changes[-keep:], change]
        if point.norm < tol * f.scale:
            return Stop("converged", x)
        if state.best_norm is None or point.norm < state.best_norm:
            state.best_norm = point.norm
            state.idle = 0
        elif previous and previous.value - point.value < 1e-14 * abs(point.value):
            state.idle += 1
        if state.idle > MAX_IDLE and tol:
            return Stop("not_converged", x)
        pairs = list(zip(state.moves, state.changes, strict=True))
        # A standardised column's curvature is near 1, plus its share of the ridge.
        diagonal = 1 / (1 + penalty.ridge)
        if not penalty.l1:
            return -two_loop(gradient, pairs, diagonal)
        # The slope on the side that each coordinate can move to; one at zero stays there unless it pays.
        slope = np.where(x == 0, penalty.prox(gradient, 1.0), gradient + penalty.lasso * np.sign(x))
        free = (x != 0) | (slope != 0)
        state.orthant = np.where(x == 0, -np.sign(slope), np.sign(x)) * (penalty.lasso > 0)
        return -two_loop(slope, [(move * free, change * free) for move, change in pairs], diagonal)

    def project(self, state: LBFGSState, x: Array) -> Array:
        return x if state.orthant is None else np.where(x * state.orthant < 0, 0.0, x)


def two_loop(gradient: Array, pairs: list[tuple[Array, Array]], diagonal: Array | float) -> Array:
    """H⁻¹g, for the H that the pairs (move, change of gradient) imply. Nocedal, 1980."""
    usable = [(move, change, sy) for move, change in pairs if (sy := float(move @ change)) > 0]
    if not usable:
        norm = float(np.linalg.norm(gradient))
        tiny = 0 < norm < 1e-8  # as a step, it would be lost in rounding
        return diagonal * gradient / (norm if tiny else max(1.0, norm))
    q = gradient.copy()
    alphas = []
    for move, change, sy in reversed(usable):
        alphas.append(alpha := move @ q / sy)
        q -= alpha * change
    _, change, sy = usable[-1]
    q *= diagonal * (sy / (change @ (diagonal * change)))
    for (move, change, sy), alpha in zip(usable, reversed(alphas), strict=True):
        q += (alpha - change @ q / sy) * move
    return q
