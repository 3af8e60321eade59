"""The talk's test functions. They need no data, and each coordinate is a problem of its own."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.base import Objective, Sample


class Tilted(Objective):
    """fᵢ(x) = F(x) + cᵢ·tilt(x), with the cᵢ evenly spaced in ±spread. They sum to 0, so the mean is F."""

    noise = 1.0

    def __init__(self, local_nodes: Sequence[int], n: int, dimension: int, spread: float) -> None:
        self.c = (np.linspace(-spread, spread, n) if n > 1 else np.zeros(1))[list(local_nodes), None]
        self.start = np.full(dimension, 2.0)

    @abstractmethod
    def values(self, x: Array) -> Array: ...

    def loss(self, x: Array) -> tuple[Array, Array]:
        return self.values(x).sum(axis=1), self.loss_gradient(x)


class PL(Tilted):
    """fᵢ(x) = x² + 3 sin²x + cᵢ x cos x. F is not convex, but obeys the Polyak-Łojasiewicz condition."""

    pl_constant = 0.175  # the least of F′²/2F is 0.1755, near |x| = 2.2

    def __init__(self, local_nodes: Sequence[int], n: int, dimension: int, spread: float) -> None:
        super().__init__(local_nodes, n, dimension, spread)
        self.optimum = np.zeros(dimension), 0.0
        self.smoothness = 8 + 6 * spread  # for |x| ≤ 4; the tilt's curvature grows with |x|

    def values(self, x: Array) -> Array:
        return x * x + 3 * np.sin(x) ** 2 + self.c * x * np.cos(x)

    def loss_gradient(self, x: Array, sample: Sample | None = None) -> Array:
        sin = np.sin(x)
        cos = np.cos(x)
        return 2 * x + 6 * sin * cos + self.c * (cos - x * sin)


class Nonconvex(Tilted):
    """fᵢ(x) = sin(x)(x + x²/10) + cᵢ sin x: the talk's sin(ax)(x + bx²), which has many local minima."""

    def __init__(self, local_nodes: Sequence[int], n: int, dimension: int, spread: float) -> None:
        super().__init__(local_nodes, n, dimension, spread)
        self.smoothness = 9 + spread  # for |x| ≤ 6, which holds the two minima next to the start

    def values(self, x: Array) -> Array:
        return np.sin(x) * (x + x * x / 10 + self.c)

    def loss_gradient(self, x: Array, sample: Sample | None = None) -> Array:
        return np.cos(x) * (x + x * x / 10 + self.c) + np.sin(x) * (1 + x / 5)


FUNCTIONS: dict[str, type[Tilted]] = {"pl": PL, "nonconvex": Nonconvex}
