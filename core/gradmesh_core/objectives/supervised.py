"""A model of rows: the mean loss of a score model, plus a penalty."""

from functools import cached_property

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.families.base import Family
from gradmesh_core.objectives.base import Objective, Sample
from gradmesh_core.objectives.blocks import Block
from gradmesh_core.objectives.design import Design
from gradmesh_core.objectives.penalty import Penalty
from gradmesh_core.objectives.scores import Scores


class Supervised(Objective):
    def __init__(self, design: Design, scores: Scores, family: Family, penalty: Penalty, seed: int) -> None:
        self.design = design
        self.scores = scores
        self.family = family
        self.penalty = penalty
        self.rows = design.rows
        self.start = scores.start(seed)
        self.unit = design.scaling.target.unit
        self.scale = design.scaling.target.gradient
        self.tolerates_large_steps = family.classifies and not scores.linear
        self._taken: tuple[Sample, Block] | None = None

    def loss(self, x: Array) -> tuple[Array, Array]:
        def both(block: Block) -> Array:
            s, back = self.scores(x[block.nodes], block)
            values = self.family.loss(s, block.y).sum(axis=2) * block.weight
            return np.hstack([values, back(self.family.slope(s, block.y) * block.weight)])

        totals = self.design.total(both)
        return totals[:, 0], totals[:, 1:]

    def loss_gradient(self, x: Array, sample: Sample | None = None) -> Array:
        def gradient(block: Block) -> Array:
            s, back = self.scores(x[block.nodes], block)
            return back(self.family.slope(s, block.y) * block.weight)

        if sample is None or sample.rows is None:
            return self.design.total(gradient)
        return gradient(self._take(sample))

    def _take(self, sample: Sample) -> Block:
        """Estimators use one sample at two points, so the last one's rows are kept."""
        if self._taken is None or self._taken[0] is not sample:
            assert sample.rows is not None and sample.weights is not None
            self._taken = sample, self.design.take(sample.rows, sample.weights)
        return self._taken[1]


class LinearModel(Supervised):
    """A linear score: a row's gradient is the row times its slopes, and the Hessian is at hand."""

    @property
    def factor_size(self) -> int:
        return self.scores.shapes[0][0]

    def factors(self, x: Array, sample: Sample) -> Array:
        block = self._take(sample)
        return self.family.slope(self.scores(x, block)[0], block.y).mT

    def expand(self, factors: Array, sample: Sample) -> Array:
        block = self._take(sample)
        return block.rmatvec(factors.mT * block.weight).reshape(len(factors), -1)

    @cached_property
    def gram(self) -> Array:
        """XᵀX over all local rows, weighted as the loss is."""
        return sum((X.T @ X for X in self.design.dense_chunks()), np.zeros(1)) * self.design.weight

    def hessian(self, x: Array) -> Array:
        """The total of the local nodes' loss Hessians, at one point x of shape (P,)."""
        if self.family.constant_curvature:
            return self.gram
        (w,) = self.scores.layers(x)
        c, p = w.shape
        H = np.zeros((c * p, c * p))
        for X in self.design.dense_chunks():
            curvature = self.family.curvature(w @ X.T)
            for k in range(c):
                root = X * np.sqrt(curvature[k])[:, None]
                H[k * p : (k + 1) * p, k * p : (k + 1) * p] += root.T @ root
            if c > 1:
                outer = (curvature.T[:, :, None] * X[:, None, :]).reshape(len(X), -1)
                H -= outer.T @ outer
        return H * self.design.weight

    def penalised_hessian(self, hessian: Array) -> Array:
        """F's Hessian from the mean loss's, made definite along the shifts that softmax cannot see.

        The gradient has no part along such a shift, so Newton's steps keep the classes' weights centred.
        """
        c, p = self.scores.shapes[0]
        ridge = np.broadcast_to(self.penalty.ridge, c * p)
        hessian[np.diag_indices(c * p)] += ridge
        if c > 1:
            free = (ridge[:p] == 0) & (np.broadcast_to(self.penalty.lasso, c * p)[:p] == 0)
            hessian += np.kron(np.full((c, c), 1 / c), np.diag(free.astype(float)))
        return hessian


def triangle(matrix: Array) -> Array:
    """A symmetric matrix as one row for a Sum."""
    return matrix[np.tri(len(matrix), dtype=bool)][None]


def square(row: Array) -> Array:
    """The symmetric matrix with this triangle."""
    size = int((2 * len(row)) ** 0.5)
    lower = np.tri(size, dtype=bool)
    matrix = np.empty((size, size))
    matrix[lower] = matrix.T[lower] = row
    return matrix
