"""What a job can ask of the network. A job is a generator that yields these requests and does no I/O.

The simulator answers with matrix products, and an agent over gRPC. Arrays have one row for each local node:
all n in the simulator, one in an agent. A Sum also takes one row that is the local nodes' total.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

from gradmesh_core.arrays import Array
from gradmesh_core.protocol.wire import NARROW_WORD, WIDE_WORD

T = TypeVar("T")


class Mix:
    """One round with the neighbours. The answer is Wa for one array a, and a tuple for several.

    `matrix` says which of the graph's weights W is, for all the arrays or for each: the `doubly`
    stochastic ones, or those whose every `row` or every `column` adds up to 1. `compress` names a
    compressor in place of the job's; the gossip loop turns such a Mix into the messages that are sent.
    The loop also stamps `turn` with its count of iterations, which picks W if the graph changes.
    """

    __slots__ = ("arrays", "compress", "matrix", "turn")

    def __init__(
        self, *arrays: Array, matrix: str | tuple[str, ...] = "doubly", compress: Any = None, turn: int = 0
    ) -> None:
        self.arrays = arrays
        self.matrix = matrix
        self.compress = compress
        self.turn = turn

    @property
    def matrices(self) -> tuple[str, ...]:
        """One for each array."""
        return (self.matrix,) * len(self.arrays) if isinstance(self.matrix, str) else self.matrix


@dataclass(frozen=True)
class SparseMix:
    """A Mix of vectors that are zero but for `values` at `indices`, which each node chooses for itself.

    The answer is dense, with `size` columns. No mask can hide such a message.
    """

    values: Array
    indices: Array
    size: int
    matrix: str = "doubly"
    turn: int = 0


class Sum:
    """The masked total of each array over all nodes, up and down the spanning tree.

    The answer is the total for one array, and a tuple for several. With `then`, only the root sees the
    totals, and everyone gets `then(*totals)`: a record of the type `reply`, or else arrays and JSON values.
    If any node's value is not finite or overflows, every total is NaN.

    `wide` is for values of unknown scale. `peak` has one number for each node; its maximum, which no mask
    can hide, comes after the totals.
    """

    __slots__ = ("arrays", "peak", "reply", "then", "wide")

    def __init__(
        self,
        *arrays: Array,
        then: Callable[..., Any] | None = None,
        reply: Any = Any,
        wide: bool = False,
        peak: Array | None = None,
    ) -> None:
        self.arrays = arrays
        self.then = then
        self.reply = reply
        self.wide = wide
        self.peak = peak

    def word(self, array: Array) -> int:
        """The bytes for each of an array's numbers. One number for each node, such as a loss, is wide."""
        return WIDE_WORD if self.wide or array.ndim == 1 else NARROW_WORD

    def answer(self, totals: list[Array], peak: float) -> Any:
        """What the root makes of the totals."""
        values = totals if self.peak is None else [*totals, peak]
        if self.then is not None:
            return self.then(*values)
        return values[0] if len(values) == 1 else tuple(values)


@dataclass(frozen=True)
class AllReduce:
    """The masked total of rows of int16 or int32, which must fit that type. Every node gets it.

    Its words are a quarter of a Sum's or less, and on a complete graph no link carries more than its share.
    """

    integers: Array


@dataclass(frozen=True)
class Gather:
    """Unmasked records of the type `item`, one for each local node.

    The root calls `then` on all n, in order, and everyone gets its answer, of the type `reply`.
    """

    items: list[Any]
    then: Callable[[list[Any]], Any]
    item: Any
    reply: Any


@dataclass
class Check:
    """Every node has just ended the same check. Nothing is sent, and there is no answer."""

    iteration: int
    final: bool  # whether training ends here
    measures: dict[str, float]
    state: Any  # the method's own record
    checkpoint: Any = None  # the whole job's, to resume from; the gate adds it


class Interlude:
    """A break in a long local computation, at which its driver can stop it or do other work.

    Nothing is sent, there is no answer, and nodes need not take theirs together.
    """


Request: TypeAlias = Mix | SparseMix | Sum | AllReduce | Gather | Check | Interlude
Routine: TypeAlias = Generator[Request, Any, T]


@dataclass(frozen=True)
class Done(Generic[T]):
    """A routine has ended with this value."""

    value: T


def advance(routine: Routine[T], answer: Any) -> Request | Done[T]:
    """Give a routine the answer to its last request, or None to start it, and get what comes next."""
    try:
        return routine.send(answer)
    except StopIteration as stop:
        return Done(stop.value)


def intercept(routine: Routine[T], kind: type, handle: Callable[[Any], Routine[Any]]) -> Routine[T]:
    """The same routine, with each request of this kind answered by `handle`, which may make its own."""
    answer = None
    while not isinstance(request := advance(routine, answer), Done):
        del answer  # answers and requests may be large, so neither outlives its turn
        answer = (yield from handle(request)) if isinstance(request, kind) else (yield request)
        del request
    return request.value


def unchecked(routine: Routine[T]) -> Routine[T]:
    """The same routine with no checks, for a search that is no part of the trace or of a checkpoint."""

    def skip(check: Check) -> Routine[None]:
        yield from ()

    return intercept(routine, Check, skip)


def together(routines: list[Routine[T]], reply: Any) -> Routine[list[T]]:
    """Run routines side by side, in the rounds of the longest. They ask only for Sums of the type `reply`."""

    def answer(sums: list[Sum], *totals: Array) -> list[Any]:
        rest = iter(totals)
        return [part.answer([next(rest) for _ in part.arrays], 0.0) for part in sums]

    latest: list[Any] = [advance(routine, None) for routine in routines]
    while sums := {i: request for i, request in enumerate(latest) if not isinstance(request, Done)}:
        arrays = [array for part in sums.values() for array in part.arrays]
        wide = any(part.wide for part in sums.values())
        answers = yield Sum(*arrays, then=partial(answer, list(sums.values())), reply=list[reply], wide=wide)
        for i, found in zip(sums, answers, strict=True):
            latest[i] = advance(routines[i], found)
    return [done.value for done in latest]
