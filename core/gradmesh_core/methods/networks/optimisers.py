"""What turns the tracked gradient g into the direction d of a step. Arrays have a row for each iterate."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.networks.tensors import Tensors

MUON_SIDE = 16  # a matrix with a shorter side has too few directions to be worth evening out
NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


class Moments(Struct):
    first: Array
    second: Array | None = None
    count: int = 0


@dataclass(frozen=True)
class Optimiser(ABC):
    default_step: ClassVar[float]

    tensors: Tensors
    momentum: float  # β

    def init(self, x: Array) -> Moments:
        return Moments(np.zeros_like(x))

    @abstractmethod
    def update(self, s: Moments, g: Array) -> Array: ...


class Sgd(Optimiser):
    """m⁺ = βm + g;  d = m⁺"""

    default_step = 0.1

    def update(self, s: Moments, g: Array) -> Array:
        s.first = self.momentum * s.first + g
        return s.first


class AdamW(Optimiser):
    """m⁺ = βm + (1 − β)g;  v⁺ = β₂v + (1 − β₂)g²;  d = m̂/(√v̂ + ε). Loshchilov and Hutter, 2019."""

    default_step = 0.01
    beta2 = 0.99
    epsilon = 1e-8

    def init(self, x: Array) -> Moments:
        return Moments(np.zeros_like(x), np.zeros_like(x))

    def update(self, s: Moments, g: Array) -> Array:
        assert s.second is not None
        s.count += 1
        s.first = self.momentum * s.first + (1 - self.momentum) * g
        s.second = self.beta2 * s.second + (1 - self.beta2) * g * g
        m = s.first / (1 - self.momentum**s.count)
        v = s.second / (1 - self.beta2**s.count)
        return m / (np.sqrt(v) + self.epsilon)


class Muon(AdamW):
    """For a hidden matrix, d = 0.2·√(longer side)·orthogonalised(βm⁺ + (1 − β)g). Jordan et al., 2024.

    That is as large as AdamW's d, which vectors, thin matrices and the last matrix take.
    """

    default_step = 0.02

    def update(self, s: Moments, g: Array) -> Array:
        d = super().update(s, g)
        matrices = [i for i, shape in enumerate(self.tensors.shapes) if min(shape) > 1]
        directions, moments, gradients = map(self.tensors.split, (d, s.first, g))
        for i in matrices[:-1]:
            shape = self.tensors.shapes[i]
            if min(shape) >= MUON_SIDE:
                ahead = self.momentum * moments[i] + (1 - self.momentum) * gradients[i]
                directions[i][:] = 0.2 * max(shape) ** 0.5 * orthogonalised(ahead)
        return d


def orthogonalised(M: Array) -> Array:
    """Each matrix with its singular values brought near 1, by five Newton-Schulz steps."""
    if M.shape[-2] > M.shape[-1]:
        return orthogonalised(M.mT).mT
    a, b, c = NEWTON_SCHULZ
    X = M / np.maximum(np.linalg.norm(M, axis=(-2, -1), keepdims=True), 1e-30)
    # Each step multiplies X by a polynomial in A = XXᵀ, so only those small matrices need be formed.
    A = X @ X.mT
    product = identity = np.eye(A.shape[-1], dtype=A.dtype)
    for _ in range(5):
        factor = a * identity + b * A + c * A @ A
        product = factor @ product
        A = factor @ A @ factor
    return product @ X


OPTIMISERS: dict[str, type[Optimiser]] = {"sgd": Sgd, "adamw": AdamW, "muon": Muon}
