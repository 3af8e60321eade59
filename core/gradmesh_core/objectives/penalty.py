"""The penalty (l2/2)‖w‖² + l1‖w‖₁ + nonconvex·Σ w²/(1+w²)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradmesh_core.arrays import Array

TINY_RIDGE = 1e-7  # under this, a ridge does too little for the conditioning of standardised columns


@dataclass(frozen=True)
class Penalty:
    """w = scale·x: the scale is 0 where a coordinate goes free, and undoes any scaling of our own."""

    l2: float = 0.0
    l1: float = 0.0
    nonconvex: float = 0.0
    scale: Array | float = 1.0

    def __bool__(self) -> bool:
        return bool(self.l2 or self.l1 or self.nonconvex)

    @cached_property
    def ridge(self) -> Array | float:
        """The diagonal of the squared term's Hessian."""
        return self.l2 * self.scale**2

    @cached_property
    def lasso(self) -> Array | float:
        return self.l1 * self.scale

    def value(self, x: Array) -> float:
        if not self:
            return 0.0
        w = self.scale * x
        bounded = self.nonconvex * np.sum(w * w / (1 + w * w)) if self.nonconvex else 0.0
        return float(self.l2 / 2 * np.vdot(w, w) + self.l1_value(x) + bounded)

    def l1_value(self, x: Array) -> float:
        """The L1 term, which has no gradient."""
        return float(np.sum(self.lasso * np.abs(x))) if self.l1 else 0.0

    def added_to(self, gradient: Array, x: Array) -> Array:
        """A loss's gradient plus that of the smooth terms."""
        if self.l2:
            ridge_gradient = self.ridge * x
            gradient = np.add(gradient, ridge_gradient, out=ridge_gradient)
        if self.nonconvex:
            w = self.scale * x
            gradient = gradient + 2 * self.nonconvex * self.scale * w / (1 + w * w) ** 2
        return gradient

    def prox(self, x: Array, step: float) -> Array:
        """Soft thresholding; its zeros are exact."""
        return x - np.clip(x, -step * self.lasso, step * self.lasso) if self.l1 else x

    def stationarity(self, x: Array, gradient: Array) -> float:
        """‖∇F‖ or, with L1, the proximal residual."""
        return float(np.linalg.norm(x - self.prox(x - gradient, 1.0) if self.l1 else gradient))

    def add_hessian(self, hessian: Array) -> None:
        """Add the squared term's."""
        hessian[np.diag_indices(len(hessian))] += self.ridge


@dataclass(frozen=True, kw_only=True)
class CombinedRidge(Penalty):
    """The squared term alone, on an orthogonalised design: it is ‖Rx‖²/2 for each class's weights x."""

    root: Array  # R

    def __bool__(self) -> bool:
        return True

    def value(self, x: Array) -> float:
        return float(np.square(x.reshape(-1, len(self.root)) @ self.root.T).sum() / 2)

    def added_to(self, gradient: Array, x: Array) -> Array:
        return gradient + (x.reshape(-1, len(self.root)) @ self.root.T @ self.root).reshape(x.shape)

    def add_hessian(self, hessian: Array) -> None:
        hessian += np.kron(np.eye(len(hessian) // len(self.root)), self.root.T @ self.root)
