"""Logistic regression: the loss is log(1 + eˢ) − ys."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.families.base import Classifier

BINS = 4096  # of the score, for the AUC; rows that share a bin count as tied


class Logistic(Classifier):
    ratio = "odds ratio"
    binary = True
    score_bins = BINS

    def loss(self, s: Array, y: Array) -> Array:
        return np.log1p(np.exp(-np.abs(s))) + (np.maximum(s, 0) - y * s)

    def mean(self, s: Array) -> Array:
        return 1 / (1 + np.exp(-s))  # an overflow to infinity gives the right answer, 0

    def curvature(self, s: Array) -> Array:
        e = np.exp(-np.abs(s))
        return e / (1 + e) ** 2

    def margins(self, s: Array, y: Array) -> Array:
        return (2 * y - 1) * s

    def likeliest(self, s: Array) -> Array:
        return s[0] > 0

    def classes(self, labels: list[str], positive: list[str]) -> list[str]:
        """The name of 0, and then that of 1."""
        negative = [label for label in labels if label not in positive]
        return [*negative, *positive] if len(labels) == 2 else ["0", "1"]

    def predictions(self, s: Array) -> Array:
        p = self.mean(s)[0]
        return np.stack([1 - p, p], axis=1)

    def tally(self, s: Array, y: Array, centre: float) -> Array:
        # Fine bins near 0, and ever wider ones out to any score.
        bins = np.minimum((s[0] / (3 + np.abs(s[0])) + 1) * (BINS / 2), BINS - 1).astype(int)
        histograms = np.bincount(bins + BINS * y.astype(int), minlength=2 * BINS)
        return np.concatenate([super().tally(s, y, centre), histograms])

    def scores(self, totals: Array, unit: float) -> dict[str, float]:
        found = super().scores(totals, unit)
        zeros, ones = totals[3:].reshape(2, len(totals[3:]) // 2)  # bins may be merged, or left out
        if pairs := zeros.sum() * ones.sum():
            found["auc"] = float(ones @ (np.cumsum(zeros) - zeros / 2) / pairs)
        return found


FAMILY = Logistic()
