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
    t = [knots[0]] * degree + knots + [knots[-1]] * degree
    interval = np.clip(np.searchsorted(knots, x, side="right") - 1, 0, len(knots) - 2) + degree

    def ramp(j: int, d: int) -> Array | float:
        return (x - t[j]) / (t[j + d] - t[j]) if t[j + d] > t[j] else 0.0

    # The Cox-de Boor recursion. SciPy has it, but takes longer to import than a whole fit does to run.
    basis = [interval == j for j in range(len(t) - 1)]
    for d in range(1, degree + 1):
        basis = [ramp(j, d) * basis[j] + (1 - ramp(j + 1, d)) * basis[j + 1] for j in range(len(basis) - 1)]
    return basis[1:]


def natural_splines(x: Array, knots: list[float]) -> list[Array]:
    """Harrell's restricted cubic spline: x, and a column for each knot but the last two."""
    *others, last_but_one, last = knots

    def cube(knot: float) -> Array:
        return np.maximum(x - knot, 0) ** 3

    def bend(knot: float) -> Array:
        tail = cube(last_but_one) * (last - knot) - cube(last) * (last_but_one - knot)
        return (cube(knot) - tail / (last - last_but_one)) / (last - knots[0]) ** 2

    return [x, *map(bend, others)]
