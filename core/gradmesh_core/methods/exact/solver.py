"""What the line search needs of a solver: a direction from each accepted point."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.measures import Status
from gradmesh_core.objectives.base import Objective

S = TypeVar("S")


class Point(Struct):
    """A point that the line search has accepted, with F and the gradient of its smooth part there."""

    x: Array
    value: float
    gradient: Array
    norm: float  # ‖∇F‖ or, with L1, the proximal residual


class Stop(NamedTuple):
    status: Status
    x: Array


class Solver(ABC, Generic[S]):
    """Its state, of the type S, is at the root alone."""

    max_iterations: int
    needs_hessian = False

    @abstractmethod
    def init(self) -> S: ...

    @abstractmethod
    def update(
        self, state: S, f: Objective, point: Point, previous: Point | None, hessian: Array | None, tol: float
    ) -> Array | Stop:
        """The direction to search along, or the answer. `hessian` is that of the mean loss."""

    def project(self, state: S, x: Array) -> Array:
        """A point on the search line, moved to where the solver allows it."""
        return x
