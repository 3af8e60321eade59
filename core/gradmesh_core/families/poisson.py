"""Poisson regression: the loss is eˢ − ys."""

import math

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.families.base import Family, TargetScale
from gradmesh_core.wording import option

OVERDISPERSED = 1.5  # times the model's variance: standard errors are then over a fifth too small
SMALLEST_MEAN = 1e-12  # under this, the Hessian is lost beside the damping of Newton's step


class Poisson(Family):
    ratio = "rate ratio"
    can_be_overdispersed = True

    def loss(self, s: Array, y: Array) -> Array:
        return np.exp(s) - y * s

    def mean(self, s: Array) -> Array:
        return np.exp(s)

    def curvature(self, s: Array) -> Array:
        return np.exp(s)

    def check_target(self, name: str, y: Array) -> None:
        if y.min() < 0:
            raise InputError("this " + option("family") + f" needs counts, but {name} has negative values")

    def target_scale(self, name: str, mean: float, deviation: float, may_centre: bool) -> TargetScale:
        if not mean:
            raise InputError(f"{name} is 0 in every row")
        if mean < SMALLEST_MEAN:
            raise InputError(f"{name} averages {mean:.1e}, which is too small for counts; rescale it")
        return TargetScale(centre=mean, gradient=mean, intercept=math.log(mean))

    def overdispersion(self, name: str, pearson: float, residual_df: float) -> list[str]:
        """Under the model, the statistic has the mean df and a variance of about 2·df."""
        if residual_df < 1:
            return []
        ratio = pearson / residual_df
        if not ratio > max(OVERDISPERSED, 1 + 4 * math.sqrt(2 / residual_df)):
            return []
        return [
            f"{name} is overdispersed: it varies {ratio:,.1f} times as much as Poisson counts would, so the "
            f"standard errors and p-values are too small; give "
            + option("family")
            + " negative-binomial, or "
            + option("se")
            + " robust"
        ]

    def constants(self, y: Array, weights: Array | None = None) -> tuple[float, float]:
        values, counts = self.counted(y, weights)
        factorials = np.array([math.lgamma(value + 1) for value in values.tolist()])
        return float(counts @ (values - values * np.log(values))), float(counts @ factorials)

    @staticmethod
    def counted(y: Array, weights: Array | None) -> tuple[Array, Array]:
        """Each value above 0, and the cases that have it."""
        if weights is None:
            return np.unique(y[y > 0], return_counts=True)
        values, positions = np.unique(y[y > 0], return_inverse=True)
        return values, np.bincount(positions, weights[y > 0])


FAMILY = Poisson()
