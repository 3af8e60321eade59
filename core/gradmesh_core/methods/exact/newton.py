"""Newton's method, x⁺ = x − H⁻¹∇F, and with L1 the proximal Newton method."""

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.exact.solver import Point, Solver, Stop
from gradmesh_core.objectives.base import Objective
from gradmesh_core.objectives.supervised import LinearModel

MAX_FLAT_STEPS = 3


class NewtonState(Struct, tag=True):
    flat_steps: int = 0  # in a row, that promised no fall in F beyond rounding


class Newton(Solver[NewtonState]):
    """It stops when its step moves no coefficient by more than tol·max(1, |w|), and takes that step."""

    max_iterations = 200
    needs_hessian = True

    def init(self) -> NewtonState:
        return NewtonState()

    def update(
        self,
        state: NewtonState,
        f: Objective,
        point: Point,
        previous: Point | None,
        hessian: Array | None,
        tol: float,
    ) -> Array | Stop:
        assert isinstance(f, LinearModel) and hessian is not None
        x = point.x
        hessian = f.penalised_hessian(hessian)
        if f.penalty.l1:
            step = lasso(hessian, point.gradient, x, np.broadcast_to(f.penalty.lasso, x.shape)) - x
        else:
            step = -solve(hessian, point.gradient)
        if relative_size(step, x) < tol:
            return Stop("converged", x + step)
        # Steps that no longer change the objective are rounding noise if tiny, and separation if large.
        fall = -float(point.gradient @ step) + f.penalty.l1_value(x) - f.penalty.l1_value(x + step)
        curvature = f.scale / (1 + (f.family.alpha or 0) * f.scale)  # a negative binomial's is at most 1/α
        if fall < 1e-12 * curvature and relative_size(step, x) > 1e-3 and tol and not f.penalty:
            return Stop("not_converged", x)
        state.flat_steps = state.flat_steps + 1 if fall < 1e-14 * f.scale else 0
        if state.flat_steps >= MAX_FLAT_STEPS and tol:
            rounding = 1e-5 if f.penalty.l1 else 1e-6  # aliased columns leave a lasso's step less exact
            return Stop("converged" if relative_size(step, x) < rounding else "not_converged", x)
        return step


def relative_size(step: Array, x: Array) -> float:
    return float((np.abs(step) / np.maximum(1, np.abs(x))).max())


def solve(hessian: Array, vector: Array) -> Array:
    """H⁻¹v, with just enough damping that a flat direction gives a finite step."""
    damped = hessian.copy()
    diagonal = np.diag_indices(len(hessian))
    damped[diagonal] += 1e-14 * hessian[diagonal] + 1e-18
    return np.linalg.solve(damped, vector)


def lasso(hessian: Array, gradient: Array, x: Array, weights: Array) -> Array:
    """The z that minimises g·(z − x) + ½(z − x)ᵀH(z − x) + Σ weightⱼ|zⱼ|.

    A sweep of coordinate descent finds the signs; a solve with those signs then goes to the minimum, or to
    the first zero on the way there. Each lowers the objective, and the solve makes the answer exact.
    """
    H = hessian + np.diag(1e-10 * np.diag(hessian) + 1e-18)  # aliased columns have no single answer
    z = x.copy()
    slope = gradient.copy()
    for _ in range(100):
        before = np.sign(z)
        for j in np.flatnonzero((z != 0) | (np.abs(slope) > weights)).tolist():
            unshrunk = H[j, j] * z[j] - slope[j]
            new = np.sign(unshrunk) * max(abs(unshrunk) - weights[j], 0.0) / H[j, j]
            slope += H[j] * (new - z[j])
            z[j] = new
        settled = np.array_equal(before, np.sign(z))
        while len(on := np.flatnonzero((z != 0) | (weights == 0))):
            move = -solve(H[np.ix_(on, on)], slope[on] + weights[on] * np.sign(z[on]))
            reach = np.where((z[on] * move < 0) & (weights[on] > 0), -z[on] / move, np.inf)
            z[on] += min(reach.min(), 1.0) * move
            z[on[reach <= min(reach.min(), 1.0)]] = 0.0
            slope = gradient + H @ (z - x)
            if reach.min() > 1:
                break
        if settled and (np.abs(slope) <= weights * (1 + 1e-9) + 1e-15)[z == 0].all():
            break
    return z
