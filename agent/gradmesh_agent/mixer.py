"""An agent's answer to a Mix. It can decode only the weighted sum of what its neighbours send.

Each sender weighs its own values and masks them, so no method or plug-in has a part in this.
"""

import asyncio
import math
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gradmesh_agent import shares
from gradmesh_agent.ledger import BrokenProtocol
from gradmesh_agent.link import Link
from gradmesh_agent.masks import Masker
from gradmesh_agent.routes import Routes
from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh, Place
from gradmesh_core.protocol import wire
from gradmesh_core.protocol.requests import Mix
from gradmesh_proto import codec
from gradmesh_proto.v1.link_pb2 import Frame

MIX = Frame.KIND_MIX
ALL = slice(None)
WINDOW = 16  # pieces sent ahead of those received: enough to fill a long link, and a bound on memory


class Packing(NamedTuple):
    """How a request's arrays lie in one vector."""

    checksum: int  # of their shapes and types
    spans: list[tuple[slice, tuple[int, ...], Any]]
    word: int


class Round(NamedTuple):
    """Where one Mix goes. With no `matrix`, `own` is one number and the encoder has the other weights."""

    senders: list[Link]
    listeners: list[Link]
    encoder: shares.Encoder
    own: Any
    given: Any = None
    matrix: Array | None = None  # for each number of the vector, an index into `own` and each row of `given`


class Mixer:
    """`links` is by node index."""

    def __init__(self, mesh: Mesh, place: Place, links: dict[int, Link], masker: Masker) -> None:
        self._mesh = mesh
        self._place = place
        self.routes = Routes(mesh, place, links, masker)
        self._usual = None  # the round of a fixed W, which is worked out once
        if weights := place.weights.get("doubly"):
            self._usual = Round(
                [links[j] for j in place.senders],
                [links[i] for i in place.listeners],
                shares.Encoder(weights.given, self.routes.streams(place.outlets)),
                weights.own,
            )
        self._has_one_matrix = mesh.has_one_matrix

    async def mix(self, request: Mix, round: int) -> Any:
        values = np.concatenate(request.arrays, axis=None)
        packing = packing_of(*[(array.shape, array.dtype) for array in request.arrays])
        way = self._way(request)
        if not (way.senders or way.listeners):  # the only node, or one that sits this turn out
            pass
        elif wire.is_all_reduce(self._mesh, len(values), packing.word):
            values = await self._all_reduce(way, values, packing, round)
        elif len(values) * packing.word <= codec.PIECE:
            _send(way, values, ALL, packing, round)
            await _add_received(way, values, ALL, packing, round)
        else:
            await _in_pieces(way, values, values, packing, round)
        parts = [
            values[span].reshape(shape).astype(dtype, copy=False) for span, shape, dtype in packing.spans
        ]
        return parts[0] if len(parts) == 1 else tuple(parts)

    def _way(self, request: Mix) -> Round:
        if self._usual and (self._has_one_matrix or request.matrix == "doubly"):
            return self._usual
        names = tuple(dict.fromkeys(request.matrices))
        route = self.routes.at(request.turn, names)
        by_array = np.array([names.index(name) for name in request.matrices], np.uint8)
        matrix = np.repeat(by_array, [array.size for array in request.arrays])
        return Round(route.senders, route.listeners, route.encoder, route.own, route.given, matrix)

    async def _all_reduce(self, way: Round, values: Array, packing: Packing, round: int) -> Array:
        """A masked reduce-scatter, and then an all-gather of the means, which every node is to learn."""
        slices = np.zeros((self._mesh.n, math.ceil(len(values) / self._mesh.n)), values.dtype)
        slices.reshape(-1)[: len(values)] = values
        own = slices[self._place.index]
        await _in_pieces(way, slices[self._place.listeners], own, packing, round)
        pieces = _pieces(len(own), own.itemsize)
        for piece in pieces:
            frame = {"kind": MIX, "round": round, "layout": packing.checksum, "payload": own[piece].tobytes()}
            for link in way.listeners:
                link.send(frame)
        for piece in pieces:
            for j, link in zip(self._place.senders, way.senders, strict=True):
                _, payload = await link.receive(MIX, round, packing.checksum)
                check_size(link, payload, own[piece].nbytes)
                slices[j, piece] = np.frombuffer(payload, values.dtype)
        return slices.reshape(-1)[: len(values)]


def _send(way: Round, values: Array, piece: slice, packing: Packing, round: int) -> None:
    values = values[..., piece]
    if way.matrix is not None:
        values = values * way.given[:, way.matrix[piece]]
    payloads, overflow = way.encoder.encode(values, packing.word // shares.LIMB.itemsize)
    for link, payload in zip(way.listeners, payloads, strict=True):
        link.send(
            {"kind": MIX, "round": round, "layout": packing.checksum, "payload": payload, "flag": overflow}
        )


async def _add_received(way: Round, values: Array, piece: slice, packing: Packing, round: int) -> None:
    """own = Wᵢᵢ·own + Σⱼ Wᵢⱼ·theirs"""
    own = values[piece]
    payloads = []
    overflow = False
    for link in way.senders:
        frame, payload = await link.receive(MIX, round, packing.checksum)
        check_size(link, payload, len(own) * packing.word)
        payloads.append(payload)
        overflow |= frame.flag
    own *= way.own if way.matrix is None else way.own[way.matrix[piece]]
    if payloads:
        own += np.nan if overflow else shares.decode(payloads, packing.word // shares.LIMB.itemsize)


async def _in_pieces(way: Round, outgoing: Array, own: Array, packing: Packing, round: int) -> None:
    pieces = _pieces(len(own), packing.word)
    for k in range(len(pieces) + WINDOW):
        if k < len(pieces):
            _send(way, outgoing, pieces[k], packing, round)
            await asyncio.sleep(0)  # the links write, and health checks are answered
        if k >= WINDOW:
            await _add_received(way, own, pieces[k - WINDOW], packing, round)


def _pieces(numbers: int, word: int) -> Sequence[slice]:
    step = codec.PIECE // word
    return [slice(start, start + step) for start in range(0, numbers, step)]


def check_size(link: Link, payload: bytes, size: int) -> None:
    if len(payload) != size:
        raise BrokenProtocol(link.neighbour, "its frame has the wrong size")


@lru_cache(maxsize=64)
def packing_of(*arrays: tuple[tuple[int, ...], Any]) -> Packing:
    """From each array's shape and type."""
    ends = pairwise(accumulate((math.prod(shape) for shape, _ in arrays), initial=0))
    spans = [(slice(*span), *array) for span, array in zip(ends, arrays, strict=True)]
    word = wire.mix_word(max(dtype.itemsize for _, dtype in arrays))
    return Packing(zlib.crc32(repr(arrays).encode()), spans, word)
