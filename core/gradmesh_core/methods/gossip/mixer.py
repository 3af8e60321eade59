"""Between a method and the network: what is sent for each Mix that an iteration asks for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, TypeVar

from msgspec import Struct

from gradmesh_core.methods.gossip import mixing
from gradmesh_core.methods.gossip.compression import Compressor, Message, Reference
from gradmesh_core.protocol.requests import Mix, Routine, SparseMix, intercept

T = TypeVar("T")


class MixerState(Struct):
    references: dict[str, Reference] = {}  # for each array whose differences are compressed
    share: float = 1.0  # of the coordinates, in the sparsest message that a plug-in chose for itself


@dataclass(frozen=True)
class Mixer:
    compressor: Compressor | None = None  # the job's
    compresses: bool = False  # the job does, or its method may
    chebyshev_order: int = 1  # 1 for plain mixing
    lam: float = 0.0
    weights_change: bool = False

    def __call__(self, iteration: Routine[None], s: MixerState, turn: int) -> Routine[None]:
        """The same iteration, as the network sees it. Plain mixing on a fixed graph leaves it as it is."""
        if self.compresses:
            iteration = intercept(iteration, object, partial(self._send, s, turn, count()))
        if self.chebyshev_order > 1:
            iteration = mixing.accelerated(iteration, self.lam, self.chebyshev_order)
        return in_turn(iteration, turn) if self.weights_change else iteration

    def _send(self, s: MixerState, turn: int, positions: Iterator[int], request: Any) -> Routine[Any]:
        if isinstance(request, SparseMix):
            s.share = min(s.share, request.values.shape[1] / request.size)
        if not isinstance(request, Mix):
            return (yield request)
        arrays = request.arrays
        compressor = self.compressor if request.compress is None else request.compress
        if not isinstance(compressor, Compressor):
            return (yield Mix(*arrays, matrix=request.matrix))
        messages = [
            Message(z.reshape(len(z), -1), matrix, f"{next(positions)} {matrix} {z[0].size}")
            for z, matrix in zip(arrays, request.matrices, strict=True)
        ]
        mixed, share = yield from compressor.mix(messages, s.references, turn)
        if compressor is not self.compressor:
            s.share = min(s.share, share)
        answer = tuple(new.reshape(z.shape) for new, z in zip(mixed, arrays, strict=True))
        return answer[0] if len(answer) == 1 else answer


def in_turn(iteration: Routine[T], turn: int) -> Routine[T]:
    """The same iteration, with all its rounds on the graph of this turn."""

    def stamp(request: Any) -> Routine[Any]:
        if isinstance(request, Mix):
            request.turn = turn
        elif isinstance(request, SparseMix):
            request = replace(request, turn=turn)
        return (yield request)

    return intercept(iteration, object, stamp)
