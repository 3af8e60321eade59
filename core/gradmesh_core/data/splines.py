"""The columns of a curve in one number. Each is missing where the number is."""

import numpy as np

from gradmesh_core.arrays import Array


def powers(x: Array, degree: int) -> list[Array]:
    """x, x², and so on."""
    return [x**power for power in range(1, degree + 1)]


def b_splines(x: Array, knots: list[float], degree: int) -> list[Array]:
    """The B-spline basis without its first function, as `bs` has it. `knots` has the two bounds too.

    The outer polynomials go on past the bounds, so the curves that it spans do not depend on those.
    """
    from scipy.interpolate import BSpline

    padded = [knots[0]] * degree + knots + [knots[-1]] * degree
    count = len(padded) - degree - 1
    return list(BSpline(padded, np.eye(count)[:, 1:], degree)(x).T)


def natural_splines(x: Array, knots: list[float]) -> list[Array]:
    """Harrell's restricted cubic spline: x, and a column for each knot but the last two."""
    *others, last_but_one, last = knots

    def cube(knot: float) -> Array:
        return np.maximum(x - knot, 0) ** 3

    def bend(knot: float) -> Array:
        tail = cube(last_but_one) * (last - knot) - cube(last) * (last_but_one - knot)
        return (cube(knot) - tail / (last - last_but_one)) / (last - knots[0]) ** 2

    return [x, *map(bend, others)]
