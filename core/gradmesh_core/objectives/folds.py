"""A linear model's objective on the rows outside one fold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.penalty import Penalty
from gradmesh_core.objectives.supervised import LinearModel

NEAR = 0.01  # if no standardised coefficient has moved further, a Hessian still serves Newton's method


class Fold(NamedTuple):
    """The local sites' part. A loss that is a sum over rows is the whole's less that of the held-out rows,
    which saves a copy of the rest. Any other, such as Cox's, has an objective on the rest.
    """

    part: LinearModel | None  # None if it has no local rows
    is_held_out: bool  # whether `part` is of the held-out rows, or of the rest
    share: float  # of all sites' rows, that it trains on


WHOLE = Fold(None, True, 1.0)


@dataclass
class Start:
    """The point from which the folds set out, so that they share the work of its derivatives."""

    f: LinearModel
    x: Array
    _loss: Array | None = None
    _hessian: Array | None = None

    def loss(self, x: Array) -> Array:
        if not np.array_equal(x, self.x):
            return total_loss(self.f, x)
        self._loss = total_loss(self.f, x) if self._loss is None else self._loss
        return self._loss

    def hessian(self, x: Array) -> Array:
        if not np.array_equal(x, self.x):
            return self.f.hessian(x)
        self._hessian = self.f.hessian(x) if self._hessian is None else self._hessian
        return self._hessian


class Training(LinearModel):
    """The mean loss of a fold's training rows, plus a penalty. The local nodes count as one."""

    def __init__(self, start: Start, fold: Fold, penalty: Penalty) -> None:
        vars(self).update(vars(start.f))
        self.penalty = penalty
        self.optimum = None
        self.start = start.x
        self._whole = start
        self._fold = fold
        self._last: tuple[Array, Array] | None = None  # a point, and the Hessian there

    def loss(self, x: Array) -> tuple[Array, Array]:
        total = self._total(x[0]) / self._fold.share
        return total[:1], total[None, 1:]

    def hessian(self, x: Array) -> Array:
        if self._last is None or (np.abs(x - self._last[0]) * self.column_scale).max() > NEAR:
            part, is_held_out, share = self._fold
            own = part.hessian(x) if part else np.zeros((len(x), len(x)))
            self._last = x, (self._whole.hessian(x) - own if is_held_out else own) / share
        return self._last[1]

    @property
    def column_scale(self) -> Array:
        return np.tile(self.column_sizes, self.factor_size)

    def held_out_loss(self, x: Array) -> float:
        """What the held-out rows add to the loss. For Cox, that is Verweij and van Houwelingen's (1993)."""
        part, is_held_out, _ = self._fold
        own = total_loss(part, x)[0] if part else 0.0
        return float(own if is_held_out else self._whole.loss(x)[0] - own)

    def _total(self, x: Array) -> Array:
        part, is_held_out, _ = self._fold
        own = total_loss(part, x) if part else np.zeros(len(x) + 1)
        return self._whole.loss(x) - own if is_held_out else own


def total_loss(f: LinearModel, x: Array) -> Array:
    """The loss of all the local nodes at one point, and then its gradient."""
    values, gradients = f.loss(np.broadcast_to(x, (len(f.design.rows), len(x))))
    return np.append(values.sum(), gradients.sum(axis=0))
