"""The ways to talk. Methods are generators that yield these requests; they do no I/O themselves.

The simulator answers with matrix products, and an agent over gRPC. Arrays have one row for each node
held here: all n in the simulator, one in an agent. A Sum also takes one row that is those nodes' total.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from gradmesh_core.arrays import Array
from gradmesh_core.protocol.records import State

T = TypeVar("T")


class Mix:
    """One round with the neighbours. The answer is Wa for one array a, and a tuple for several."""

    __slots__ = ("arrays",)

    def __init__(self, *arrays: Array) -> None:
        self.arrays = arrays


class Sum:
    """The masked total of each array over all nodes, up and down the spanning tree.

    The answer is the total for one array, and a tuple for several. With `then`, only the root sees the
    totals, and everyone gets `then(*totals)`: arrays and JSON values, in lists and dicts. If any node's
    value is not finite or overflows, every total is NaN.

    `wide` takes 384-bit words in place of 128-bit ones, for values of unknown scale; an array with one
    number for each node always gets them. `peak` has one number
    for each node; its maximum, which no mask can hide, comes after the totals.
    """

    __slots__ = ("arrays", "peak", "then", "wide")

    def __init__(
        self,
        *arrays: Array,
        then: Callable[..., Any] | None = None,
        wide: bool = False,
        peak: Array | None = None,
    ) -> None:
        self.arrays, self.then, self.wide, self.peak = arrays, then, wide, peak

    def answer(self, totals: list[Array], peak: float) -> Any:
        """What the root makes of the totals."""
        values = totals if self.peak is None else [*totals, peak]
        if self.then is not None:
            return self.then(*values)
        return values[0] if len(values) == 1 else tuple(values)


@dataclass(frozen=True)
class Gather:
    """Unmasked descriptions, one for each node held here. Everyone gets `then` of all n, in order."""

    items: list[Any]
    then: Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Check:
    """Every node has just ended the same check. Here are its measures, and a state to resume from."""

    state: State
    measures: dict[str, float]


Request: TypeAlias = Mix | Sum | Gather | Check
Routine: TypeAlias = Generator[Request, Any, T]


def intercept(talk: Routine[T], kind: type, handle: Callable[[Any], Routine[Any]]) -> Routine[T]:
    """The same talk, with each request of this kind answered by `handle`, which may talk itself."""
    answer = None
    while True:
        try:
            request = talk.send(answer)
        except StopIteration as stop:
            return stop.value
        answer = (yield from handle(request)) if isinstance(request, kind) else (yield request)
