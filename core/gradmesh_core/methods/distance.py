"""How far a point is from the minimum. A small gradient does not say: F may be flat, or tiny.

Near the minimum the way there is Newton's step, −H⁻¹∇F. With no Hessian at hand, conjugate gradients find it.
"""

import math

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.base import Objective
from gradmesh_core.protocol.requests import Routine, Sum

PUSH = 1e-12  # of the gradient's natural size


def distance(
    f: Objective, x: Array, value: float, local_count: int, sites: int, near: float, max_sums: int
) -> Routine[float]:
    """By `f.relative_error`. It ends once that is known to be under `near`, or is seen to be well over it.

    `value` is F(x). With L1, the coefficients at zero stay there. The search is in units of `f.sizes`.
    """
    eps = float(np.finfo(x.dtype).eps)
    lasso = f.penalty.lasso
    units = ((x != 0) | (lasso == 0)) / f.sizes
    buffers = f.buffers  # measuring must not move them

    def gradient(point: Array) -> Routine[Array]:
        point = point.astype(x.dtype, copy=False)
        _, local = f.loss(np.broadcast_to(point, (local_count, len(x))))
        if buffers is not None:
            f.set_buffers(buffers)
        total = yield Sum(local, wide=f.scale_is_unknown)
        return f.penalty.added_to(total / sites, point) * units

    here = yield from gradient(x)
    residual = -(here + lasso * np.sign(x) * units)
    if f.may_have_no_minimum and x.any():
        # Far along a direction of separation the gradient vanishes too, so a slight push must show the way.
        residual += PUSH * f.scale * x * f.sizes / np.linalg.norm(x * f.sizes)
    direction = residual
    step = np.zeros(len(x))
    reach = eps**0.4 * (1 + np.abs(x * f.sizes).max())
    steepest = 0.0
    found = 0.0
    for _ in range(max_sums):
        if not (squared := float(residual @ residual)):
            break
        length = float(np.linalg.norm(direction))
        there = yield from gradient(x + direction * (reach / length) * units)
        product = (there - here) * (length / reach)  # H times the direction
        steepest = max(steepest, float(np.linalg.norm(product)) / length)
        # With this much more curvature, the gradient's rounding is no distance along a truly flat direction.
        damping = eps**0.56 * steepest
        product += damping * direction
        bend = float(direction @ product)
        if not bend > 0:  # F is straight or curves down, which is a minimum only to within rounding
            return found if math.sqrt(squared) < near * damping else math.inf
        step += squared / bend * direction
        residual = residual - squared / bend * product
        found = f.relative_error(step * units, x, value)
        unexplored = f.error_bound(float(np.linalg.norm(residual)) / max(f.convexity, damping), value)
        if found > 1e3 * near or unexplored < max(near - found, found):
            break
        direction = residual + float(residual @ residual) / squared * direction
    return found
