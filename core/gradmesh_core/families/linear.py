"""Least squares: the loss is (s − y)²/2."""

import math

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.families.base import Family, Likelihood, TargetScale


class Linear(Family):
    constant_curvature = True
    can_separate = False
    estimates_dispersion = True

    def loss(self, s: Array, y: Array) -> Array:
        return (s - y) ** 2 / 2

    def mean(self, s: Array) -> Array:
        return s

    def curvature(self, s: Array) -> Array:
        return np.ones_like(s)

    def target_scale(self, name: str, mean: float, deviation: float, may_centre: bool) -> TargetScale:
        offset = mean if may_centre else 0.0
        size = math.hypot(deviation, mean - offset) or 1.0
        unit = 2.0 ** round(math.log2(size))  # a power of two changes no digit
        return TargetScale(offset, unit, deviation=deviation / unit or 1.0)

    def likelihood(self, loss: float, perfect: float, omitted: float, rows: float, free: int) -> Likelihood:
        deviance = 2 * loss
        dispersion = deviance / (rows - free) if rows > free else math.nan
        if not deviance > 0:
            return Likelihood(math.inf, deviance, dispersion)
        return Likelihood(-rows / 2 * (math.log(2 * math.pi * deviance / rows) + 1), deviance, dispersion)


FAMILY = Linear()
