"""The negative binomial (NB2): counts with the mean μ = eˢ and the variance μ + αμ².

At a given α, the loss is (y + 1/α)·log(1 + αμ) − ys. At α = 0 it is Poisson's.
"""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.families.base import TargetScale
from gradmesh_core.families.poisson import Poisson
from gradmesh_core.wording import option

LARGE = 100  # from here on, the digamma function's series is exact to rounding
LARGEST_MEAN = 1e9  # past this, the loss is a small difference of terms too large to give it


class NegativeBinomial(Poisson):
    can_be_overdispersed = False
    alpha: float

    def __init__(self, alpha: float = 0.0) -> None:
        self.alpha = alpha

    def loss(self, s: Array, y: Array) -> Array:
        if not self.alpha:
            return super().loss(s, y)
        return (y + 1 / self.alpha) * np.log1p(self.alpha * np.exp(s)) - y * s

    def slope(self, s: Array, y: Array) -> Array:
        mu = np.exp(s)
        return (mu - y) / (1 + self.alpha * mu)

    def curvature(self, s: Array) -> Array:
        mu = np.exp(s)
        return mu / (1 + self.alpha * mu)

    def observed_curvature(self, s: Array, y: Array) -> Array:
        mu = np.exp(s)
        return mu * (1 + self.alpha * y) / (1 + self.alpha * mu) ** 2

    def target_scale(self, name: str, mean: float, deviation: float, may_centre: bool) -> TargetScale:
        if mean > LARGEST_MEAN:
            raise InputError(
                f"{name} averages {mean:.1e}, and the negative binomial takes up to 1e9; rescale it, or give "
                + option("family")
                + " poisson with "
                + option("se")
                + " robust"
            )
        return super().target_scale(name, mean, deviation, may_centre)

    def constants(self, y: Array, weights: Array | None = None) -> tuple[float, float]:
        perfect, factorials = super().constants(y, weights)
        if not self.alpha:
            return perfect, factorials
        from scipy.special import betaln, xlogy

        values, counts = self.counted(y, weights)
        r = 1 / self.alpha
        omitted = betaln(values, r) + np.log(values) + xlogy(values, r)  # −log(C(y + r − 1, y)·αʸ)
        return float(counts @ self.loss(np.log(values), values)), float(counts @ omitted)

    def alpha_derivatives(self, s: Array, y: Array) -> tuple[Array, Array, Array]:
        """Of each row's −log-likelihood ℓ, with t = log α: ∂ℓ/∂t, ∂²ℓ/∂t² and ∂²ℓ/∂t∂s."""
        r = 1 / self.alpha
        mu = np.exp(s)
        u = (y - mu) / (r + mu)
        values, positions = np.unique(y, return_inverse=True)
        first, second = (_digamma_less_log(values + r) - _digamma_less_log(np.array([r])))[:, positions]
        # Where y is far under a huge μ, 1 + u has lost its digits.
        log_ratio = np.where(u > -0.5, np.log1p(np.maximum(u, -0.5)), np.log((r + y) / (r + mu)))
        slope = r * (first + log_ratio - u)
        return slope, -slope - r**2 * (second + u**2 / (r + y)), r * mu * u / (r + mu)


def _digamma_less_log(x: Array) -> Array:
    """ψ(x) − log x, and its derivative. A series keeps the digits that subtracting would lose."""
    from scipy.special import digamma, polygamma

    z = 1 / x
    series = [
        -z / 2 - z**2 / 12 + z**4 / 120 - z**6 / 252,
        z**2 / 2 + z**3 / 6 - z**5 / 30 + z**7 / 42,
    ]
    return np.where(x < LARGE, [digamma(x) - np.log(x), polygamma(1, x) - z], series)


FAMILY = NegativeBinomial()
