"""A model of rows: the mean loss of a score model, plus a penalty."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.families.base import Family
from gradmesh_core.families.negative_binomial import NegativeBinomial
from gradmesh_core.objectives.base import Objective, Sample
from gradmesh_core.objectives.blocks import Block
from gradmesh_core.objectives.design import Design
from gradmesh_core.objectives.penalty import TINY_RIDGE, Penalty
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
        self.holdout: Design | None = None  # the local nodes' validation rows
        self._taken: tuple[Sample, list[Block]] | None = None

    def forward(self, x: Array, block: Block) -> tuple[Array, Callable[[Array], Array]]:
        """As `scores`, with the rows' offsets added."""
        s, back = self.scores(x, block)
        return (s if block.offset is None else s + block.offset), back

    def loss(self, x: Array) -> tuple[Array, Array]:
        return self._loss(x, None)

    def sample_loss(self, x: Array, sample: Sample) -> tuple[Array, Array]:
        return self._loss(x, self._take(sample))

    def _loss(self, x: Array, sampled: list[Block] | None) -> tuple[Array, Array]:
        def both(block: Block) -> Array:
            s, back = self.forward(x[block.nodes], block)
            losses = self.family.loss(s, block.y)
            if isinstance(block.weight, float):
                values = losses.sum(axis=2) * block.weight
            else:
                values = (losses * block.weight).sum(axis=2)
            return np.hstack([values, back(self.family.slope(s, block.y) * block.weight)])

        totals = self.design.total(both, sampled)
        return totals[:, 0], totals[:, 1:]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return list(self.scores.shapes)

    def values(self, x: Array) -> Array:
        def value(block: Block) -> Array:
            s, _ = self.forward(x[block.nodes], block)
            return (self.family.loss(s, block.y) * block.weight).sum(axis=(1, 2))[:, None]

        return self.design.total(value)[:, 0]

    def held_out(self, x: Array) -> Iterator[tuple[Array, Array]]:
        """The scores (c, m) and targets (m,) of the validation rows, a block at a time; first of none."""
        yield np.zeros((self.scores.shapes[-1][0], 0)), np.zeros(0)
        for block in self.holdout.blocks if self.holdout else []:
            scores, _ = self.forward(np.broadcast_to(x, (len(block.y), len(x))), block)
            yield np.hstack(list(scores)), block.y.ravel()

    def validate(self, x: Array) -> Array:
        """The loss, and then the family's tally without its histograms."""
        family = self.family
        centre = self.design.scaling.target.centre
        parts = [
            np.append(family.loss(s, y[None]).sum(), family.tally(s, y, centre)) for s, y in self.held_out(x)
        ]
        return np.sum(parts, axis=0)[: len(parts[0]) - 2 * family.score_bins]

    def validation_scores(self, totals: Array) -> dict[str, float]:
        loss, rows = totals[:2].tolist()
        if not rows > 0:
            return {}
        scores = self.family.scores(totals[1:], self.unit)
        return {"loss": loss / rows * self.unit**2} | {
            k: v for k, v in scores.items() if k not in ("rows", "log_loss")
        }

    def loss_gradient(self, x: Array, sample: Sample | None = None) -> Array:
        def gradient(block: Block) -> Array:
            s, back = self.forward(x[block.nodes], block)
            return back(self.family.slope(s, block.y) * block.weight)

        if sample is None or sample.rows is None:
            return self.design.total(gradient)
        return self.design.total(gradient, self._take(sample))

    def _take(self, sample: Sample) -> list[Block]:
        """Estimators use one sample at two points, so the last one's rows are kept."""
        if self._taken is None or self._taken[0] is not sample:
            assert sample.rows is not None and sample.weights is not None
            self._taken = sample, self.design.take(sample.rows, sample.weights)
        return self._taken[1]


class LinearModel(Supervised):
    """A linear score: a row's gradient is the row times its slopes, and the Hessian is at hand."""

    scale_is_unknown = False
    column_sizes: Array  # of the design's columns, to a power of two; 1 if they are standardised
    total_rows: int  # at all sites

    def combined(self, matrix: Array) -> "LinearModel":
        """The unpenalised model of these combinations of the columns. An intercept must stay the first."""
        scores = Scores(matrix.shape[1], [], self.factor_size)
        f = LinearModel(self.design.combined(matrix), scores, self.family, Penalty(), seed=0)
        f.column_sizes = np.ones(matrix.shape[1])
        f.total_rows = self.total_rows
        f.start[0] = self.start[0]
        return f

    @cached_property
    def sizes(self) -> Array:
        sizes = np.tile(self.column_sizes, self.factor_size)
        return np.sqrt(sizes**2 + self.penalty.ridge / self.scale)

    @property
    def convexity(self) -> float:
        """The ridge. The intercept has none, but is held at least as firmly as by one row."""
        penalised = np.broadcast_to(self.penalty.scale, len(self.start)) > 0
        if self.penalty.nonconvex or not penalised.any():
            return 0.0
        return min(float((self.penalty.ridge / self.sizes**2)[penalised].min()), self.scale / self.total_rows)

    @property
    def buffers(self) -> Array | None:
        """A negative binomial's α, which a checkpoint must keep."""
        return None if self.family.alpha is None else np.array([[self.family.alpha]])

    def set_buffers(self, values: Array) -> None:
        self.family = NegativeBinomial(float(values[0, 0]))

    @property
    def may_have_no_minimum(self) -> bool:
        return self.family.can_separate and not self.penalty

    def relative_error(self, step: Array, x: Array, value: float) -> float:
        """The largest of the standardised coefficients', each relative to itself unless it is small."""
        scaling = self.design.scaling
        error, w = (np.abs(scaling.standardised(v.reshape(self.factor_size, -1))) for v in (step, x))
        # What the rounding of the columns leaves undecided is no error of the method's.
        rounding = 0.0 if scaling.basis is None else 1e-14 * np.linalg.norm(scaling.basis, axis=1)
        small = self._small(value) / self.column_sizes
        return float((np.maximum(error - rounding, 0) / np.maximum(w, small)).max())

    def error_bound(self, length: float, value: float) -> float:
        basis = self.design.scaling.basis
        return length / self._small(value) * (1.0 if basis is None else float(np.linalg.norm(basis)))

    def _small(self, value: float) -> float:
        """A coefficient of no account. Where the noise is estimated, a close fit makes small ones count."""
        if not self.family.estimates_dispersion:
            return 1.0
        deviation = self.design.scaling.target.deviation
        return min(max(math.sqrt(2 * value), 1e-4 * deviation), deviation)

    def pearson(self, x: Array) -> Array:
        """Each node's total of squared residuals over their variances, at one point x."""

        def total(block: Block) -> Array:
            s, _ = self.forward(np.broadcast_to(x, (len(block.y), len(x))), block)
            variances = np.maximum(self.family.curvature(s), 1e-30)
            return (self.family.slope(s, block.y) ** 2 / variances * block.weight).sum(axis=(1, 2))

        return self.design.total(total) * self.design.scaling.mean_weight / self.design.weight

    def margins(self, direction: Array) -> Iterator[Array]:
        """The family's, a block at a time. Far along a direction, no offset counts."""
        for block in self.design.blocks:
            scores, _ = self.scores(np.broadcast_to(direction, (len(block.y), len(direction))), block)
            yield self.family.margins(scores, block.y)

    def row_gradients(self, x: Array) -> Iterator[Array]:
        """The gradient of each local row's own loss, (m, P), a few rows at a time and in order.

        They have no weight of any kind. Robust and clustered errors are made of them.
        """
        design = self.design
        (w,) = self.scores.layers(x)
        for rows, X in design.row_chunks():
            slopes = self.family.slope(design.scores(w, rows, X), design.y[None, rows])
            yield (slopes.T[:, :, None] * X[:, None, :]).reshape(len(X), -1)

    @property
    def factor_size(self) -> int:
        return self.scores.shapes[0][0]

    def factors(self, x: Array, sample: Sample) -> Array:
        (block,) = self._take(sample)
        return self.family.slope(self.forward(x, block)[0], block.y).mT

    def expand(self, factors: Array, sample: Sample) -> Array:
        (block,) = self._take(sample)
        return block.rmatvec(factors.mT * block.weight).reshape(len(factors), -1)

    @cached_property
    def gram(self) -> Array:
        return self.design.gram()

    def hessian(self, x: Array) -> Array:
        """The total of the local nodes' loss Hessians, at one point x of shape (P,)."""
        if self.family.constant_curvature:
            return self.gram
        (w,) = self.scores.layers(x)
        c, p = w.shape
        H = np.zeros((c * p, c * p))
        design = self.design
        for rows, X in design.row_chunks():
            curvature = self.family.observed_curvature(design.scores(w, rows, X), design.y[None, rows])
            if design.case_weights is not None:
                X = X * np.sqrt(design.case_weights[rows, None])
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
        self.penalty.add_hessian(hessian)
        if c > 1:
            free = (ridge[:p] < TINY_RIDGE) & (np.broadcast_to(self.penalty.lasso, c * p)[:p] == 0)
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
