"""Newton's method, x⁺ = x − H⁻¹∇F, and with L1 the proximal Newton method."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.methods.exact.line_search import Descent
from gradmesh_core.objectives.supervised import LinearModel, square, triangle
from gradmesh_core.protocol.records import State


class Newton(Descent):
    """It stops when its step moves no coefficient by more than tol·max(1, |w|), and takes that step."""

    f: LinearModel
    most_iterations = 200

    def curvature(self, x: Array) -> list[Array]:
        return [triangle(self.f.hessian(x))]

    def advance(self, s: State, x: Array, gradient: Array, *curvature: Array) -> str | None:
        f, hessian = self.f, self.f.regular(square(curvature[0]) / self.n)
        if f.penalty.l1:
            step = lasso(hessian, gradient, x, np.broadcast_to(f.penalty.lasso, x.shape)) - x
        else:
            step = -solve(hessian, gradient)
        s.base, s.direction = x, step
        if relative_size(step, x) < self.tol:
            s.base = x + step
            return "converged"
        # Steps that no longer change the objective are rounding noise if tiny, and separation if large.
        gain = -float(gradient @ step) + f.penalty.sharp(x) - f.penalty.sharp(x + step)
        s.futile = getattr(s, "futile", 0) + 1 if gain < 1e-14 * f.scale else 0
        if s.futile >= 3 and self.tol:
            return "converged" if relative_size(step, x) < 1e-6 or f.penalty.l1 else "not_converged"
        return None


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
    z, slope = x.copy(), gradient.copy()
    for _ in range(100):
        before = np.sign(z)
        for j in np.flatnonzero((z != 0) | (np.abs(slope) > weights)).tolist():
            pulled = H[j, j] * z[j] - slope[j]
            new = np.sign(pulled) * max(abs(pulled) - weights[j], 0.0) / H[j, j]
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
