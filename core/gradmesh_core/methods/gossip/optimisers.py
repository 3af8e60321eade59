"""What turns a gradient estimate v into the direction that an update rule follows."""

from abc import ABC, abstractmethod
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array

S = TypeVar("S")


class Optimiser(ABC, Generic[S]):
    @abstractmethod
    def init(self, v: Array) -> S: ...

    @abstractmethod
    def update(self, s: S, v: Array, momentum: float) -> Array:
        """`momentum` is this iteration's β, which the step rule sets."""


class Plain(Optimiser[None]):
    """The estimate itself."""

    def init(self, v: Array) -> None:
        return None

    def update(self, s: None, v: Array, momentum: float) -> Array:
        return v


class HeavyBallState(Struct, tag=True):
    velocity: Array


class HeavyBall(Optimiser[HeavyBallState]):
    """m⁺ = βm + (1 − β)v;  m₀ = 0. With the step a/(1 − β), this is Polyak's heavy ball."""

    def init(self, v: Array) -> HeavyBallState:
        return HeavyBallState(np.zeros_like(v))

    def update(self, s: HeavyBallState, v: Array, momentum: float) -> Array:
        s.velocity = momentum * s.velocity + (1 - momentum) * v
        return s.velocity


OptimiserState: TypeAlias = HeavyBallState | None
