"""What a family of models must say of itself.

Its loss is pointwise: of a target y, (h, 1, m), and its scores s, (h, c, m), for h nodes with m rows each.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array


class TargetScale(NamedTuple):
    """Methods see the target (y − offset)/unit. The other fields are on that scale."""

    offset: float = 0.0
    unit: float = 1.0
    centre: float = 0.0  # a value near the target's mean, about which squares are summed
    gradient: float = 1.0  # the gradient's natural size, to which tolerances are relative
    intercept: float = 0.0  # where a solver starts it
    deviation: float = 1.0


class Likelihood(NamedTuple):
    log_likelihood: float
    deviance: float
    dispersion: float


class Family(ABC):
    """The loss is the negative log-likelihood of an exponential family, so its slope is mean(s) − y."""

    ratio: str | None = None  # what exp(coefficient) is called, where it means something
    classifies = False  # the target is labels, not numbers
    binary = False  # some of those labels count as 1, and the rest as 0
    score_bins = 0  # `tally` ends with two histograms of the score, for the 0s and the 1s, of so many bins
    constant_curvature = False  # the Hessian is the same at every point
    can_separate = True  # the likelihood may have no maximum
    can_be_overdispersed = False  # its variance is fixed by its mean, which the data may belie
    alpha: float | None = None  # the negative binomial's: its variance is μ + αμ²
    estimates_dispersion = False  # so its tests use Student's t, not the normal distribution

    @abstractmethod
    def loss(self, s: Array, y: Array) -> Array: ...

    @abstractmethod
    def mean(self, s: Array) -> Array:
        """The prediction: a probability, a rate or the score itself."""

    @abstractmethod
    def curvature(self, s: Array) -> Array:
        """The loss's second derivative."""

    def observed_curvature(self, s: Array, y: Array) -> Array:
        """Where the second derivative depends on the target, `curvature` is only its expected value."""
        return self.curvature(s)

    def slope(self, s: Array, y: Array) -> Array:
        return self.mean(s) - y

    def margins(self, s: Array, y: Array) -> Array:
        """For scores that grow as s without end: positive where the loss falls, negative where it grows.

        This is for a family with a positive mean, in which only a target of 0 can be fitted ever better.
        """
        return np.where(y > 0, -np.abs(s), -s)

    def overdispersion(self, name: str, pearson: float, residual_df: float) -> list[str]:
        """Warnings, from Pearson's statistic at the fit, if the family `can_be_overdispersed`."""
        return []

    def cluster_factor(self, clusters: int, cases: float, free: int) -> float:
        """The small-sample factor of a clustered covariance: G/(G − 1) · (N − 1)/(N − k)."""
        return clusters / (clusters - 1) * (cases - 1) / (cases - free) if cases > free else math.nan

    def outputs(self, labels: list[str]) -> int:
        """c, the number of scores for each row."""
        return 1

    def check_target(self, name: str, y: Array) -> None:  # noqa: B027 - most families take any number
        """At a site: raise InputError for numbers that this family cannot model."""

    def target_scale(self, name: str, mean: float, deviation: float, may_centre: bool) -> TargetScale:
        """From the target's pooled mean and deviation."""
        return TargetScale()

    def constants(self, y: Array, weights: Array | None = None) -> tuple[float, float]:
        """The total loss of a perfect fit, and the total that the loss leaves out of −log-likelihood."""
        return 0.0, 0.0

    def likelihood(self, loss: float, perfect: float, omitted: float, rows: float, free: int) -> Likelihood:
        """From the total loss and `constants` over all rows, for a model with `free` parameters."""
        return Likelihood(-loss - omitted, 2 * (loss - perfect), 1.0)

    def classes(self, labels: list[str], positive: list[str]) -> list[str]:
        """What each column of `predictions` is the probability of."""
        return labels

    def predictions(self, s: Array) -> Array:
        """From scores (c, m): expected targets, (m,); or for a classifier, probabilities (m, classes)."""
        return self.mean(s)[0]

    def tally(self, s: Array, y: Array, centre: float) -> Array:
        """Totals over rows that add up across sites, and from which `scores` follow. s is (c, m)."""
        errors = self.mean(s)[0] - y
        spread = y - centre
        return np.array([len(y), errors @ errors, spread.sum(), spread @ spread])

    def scores(self, totals: Array, unit: float) -> dict[str, float]:
        """How well the model predicts the rows tallied, of which there is at least one."""
        rows, errors, first, second = totals.tolist()
        spread = second - first**2 / rows
        r2 = 1 - errors / spread if spread > 0 else math.nan
        return {"rows": int(rows), "rmse": unit * math.sqrt(errors / rows), "r2": r2}


class Classifier(Family):
    """A family whose target is the position of a class."""

    classifies = True

    @abstractmethod
    def likeliest(self, s: Array) -> Array:
        """Each row's likeliest class, from scores (c, m)."""

    def tally(self, s: Array, y: Array, centre: float) -> Array:
        return np.array([len(y), np.count_nonzero(self.likeliest(s) == y), self.loss(s, y[None]).sum()])

    def scores(self, totals: Array, unit: float) -> dict[str, float]:
        rows, right, loss = totals[:3].tolist()
        return {"rows": int(rows), "accuracy": right / rows, "log_loss": loss / rows}
