"""Multinomial logistic regression, with a score for each class: the loss is log Σₖ exp(sₖ) − s_y."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.families.base import Classifier


class Softmax(Classifier):
    def loss(self, s: Array, y: Array) -> Array:
        s = s - s.max(axis=-2, keepdims=True)
        return np.log(np.exp(s).sum(axis=-2, keepdims=True)) - np.take_along_axis(s, y.astype(int), axis=-2)

    def mean(self, s: Array) -> Array:
        e = np.exp(s - s.max(axis=-2, keepdims=True))
        return e / e.sum(axis=-2, keepdims=True)

    def slope(self, s: Array, y: Array) -> Array:
        return self.mean(s) - (y == np.arange(s.shape[-2])[:, None])

    def curvature(self, s: Array) -> Array:
        """The p of the second derivative diag(p) − ppᵀ."""
        return self.mean(s)

    def margins(self, s: Array, y: Array) -> Array:
        return np.take_along_axis(s, y.astype(int), axis=-2) - s

    def outputs(self, labels: list[str]) -> int:
        return len(labels)

    def likeliest(self, s: Array) -> Array:
        return s.argmax(axis=0)

    def predictions(self, s: Array) -> Array:
        return self.mean(s).T


FAMILY = Softmax()
