"""What a method needs from the functions fᵢ of the local nodes. F is the mean of all n."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.penalty import Penalty


@dataclass(slots=True)
class Sample:
    """One draw at each node: rows of its shard, or an online measurement."""

    number: int
    rows: Array | None = None  # (h, b), counted within each shard
    weights: Array | None = None  # (h, b): 1/b, and 0 for the padding of a shard with under b rows
    noise: Array | None = None  # (h, P)


class Objective(ABC):
    """fᵢ is node i's mean loss times n·mᵢ/N, plus the penalty. Points x have shape (h, P)."""

    start: Array  # (P,), the same at every node
    rows: Array | None = None  # (h,) shard sizes; None for an online objective
    penalty = Penalty()
    noise: float | None = None  # the deviation of its online measurements, unless the job gives one
    optimum: tuple[Array, float] | None = None  # x* and F*, where they are known
    pl_constant: float | None = None  # μ in 2μ(F − F*) ≤ ‖∇F‖², where it is known
    smoothness: float | None = None  # a bound L on every fᵢ's curvature, where it is known
    scale = 1.0  # the gradient's natural size, to which tolerances are relative
    unit = 1.0  # x is in this unit of the target, and F in its square
    # True of a network that classifies: its slopes are bounded, and it flattens to suit its step.
    tolerates_large_steps = False
    scale_is_unknown = True  # so a masked sum of its gradients near the minimum must be wide

    has_sample_loss = True  # whether `sample_loss` gives the loss as well as the gradient
    wants_optimizer = False  # even if it is small
    validation_rows = 0  # at all sites together

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of the tensors that x holds, in order."""
        return [self.start.shape]

    @cached_property
    def decays(self) -> Array | float:
        """1 for each parameter that weight decay shrinks: those of matrices, if x has any."""
        is_matrix = [len(shape) > 1 or len(self.shapes) == 1 for shape in self.shapes]
        if all(is_matrix):
            return 1.0
        return np.repeat(is_matrix, [math.prod(shape) for shape in self.shapes]).astype(self.start.dtype)

    def sample_loss(self, x: Array, sample: Sample) -> tuple[Array, Array]:
        """Each node's loss on a sample, or 0 if that is not known; and its gradient."""
        return np.zeros(len(x)), self.loss_gradient(x, sample)

    def values(self, x: Array) -> Array:
        """Each node's loss, with no gradient where that saves work."""
        return self.loss(x)[0]

    def validate(self, x: Array) -> Array:
        """Totals over the local nodes' validation rows, at the one point x, which add up across sites."""
        return np.zeros(0)

    def validation_scores(self, totals: Array) -> dict[str, float]:
        """From all sites' `validate`. If there are any, one is the `loss`."""
        return {}

    @property
    def sizes(self) -> Array | float:
        """What each coordinate is multiplied by for all to have about the same curvature."""
        return 1.0

    @property
    def convexity(self) -> float:
        """A lower bound on F's curvature near its minimum, in units of `sizes`; or 0."""
        return self.penalty.l2

    @property
    def may_have_no_minimum(self) -> bool:
        """Whether F is of a kind that can keep falling as x grows."""
        return False

    def relative_error(self, step: Array, x: Array, value: float) -> float:
        """How wrong x is, if the minimum is this step away. `value` is F(x)."""
        return float((np.abs(step) / np.maximum(1, np.abs(x))).max())

    def error_bound(self, length: float, value: float) -> float:
        """The largest `relative_error` of a step of this length, in units of `sizes`."""
        return length

    @abstractmethod
    def loss(self, x: Array) -> tuple[Array, Array]:
        """Each node's loss (h,) and its gradient (h, P), with no penalty."""

    @abstractmethod
    def loss_gradient(self, x: Array, sample: Sample | None = None) -> Array:
        """The loss's gradient, on a sample or in full."""

    def gradient(self, x: Array, sample: Sample | None = None) -> Array:
        """∇fᵢ(xᵢ), or its unbiased estimate from a sample."""
        gradient = self.penalty.added_to(self.loss_gradient(x, sample), x)
        return gradient if sample is None or sample.noise is None else gradient + sample.noise

    def factors(self, x: Array, sample: Sample) -> Array:
        """What gives back each sampled row's gradient, (h, b, ·): here, that gradient itself."""
        assert sample.rows is not None
        alone = np.ones((len(x), 1))
        singles = (Sample(sample.number, rows[:, None], alone) for rows in sample.rows.T)
        return np.stack([self.loss_gradient(x, single) for single in singles], axis=1)

    def expand(self, factors: Array, sample: Sample) -> Array:
        """The mean gradient, (h, P), of the sampled rows with these factors."""
        assert sample.weights is not None
        return np.einsum("hb,hbp->hp", sample.weights.astype(factors.dtype), factors)

    @property
    def factor_size(self) -> int:
        return len(self.start)

    @property
    def buffers(self) -> Array | None:
        """(h, B) numbers that evaluation changes but no gradient moves, such as batch-norm statistics."""
        return None

    def set_buffers(self, values: Array) -> None:
        raise NotImplementedError("only an objective with buffers can have them set")
