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
from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh, Place
from gradmesh_core.protocol import wire
from gradmesh_proto import codec
from gradmesh_proto.v1.link_pb2 import Frame

MIX = Frame.KIND_MIX
WINDOW = 16  # pieces sent ahead of those received: enough to fill a long link, and a bound on memory


class Packing(NamedTuple):
    """How a request's arrays lie in one vector."""

    checksum: int  # of their shapes and types
    spans: list[tuple[slice, tuple[int, ...], Any]]
    word: int


class Mixer:
    """`links` is by node index."""

    def __init__(self, mesh: Mesh, place: Place, links: dict[int, Link], masker: Masker) -> None:
        self._mesh = mesh
        self._index = place.index
        self._own_weight = dict(place.row)[place.index]
        self._senders = {j: links[j] for j, _ in place.row if j != place.index}
        self._listeners = {i: links[i] for i in place.listeners}
        streams = [
            [masker.gossip_stream(mesh.names[j], outlet.listener) for j in outlet.partners]
            for outlet in place.outlets
        ]
        self._encoder = shares.Encoder([outlet.weight for outlet in place.outlets], streams)

    async def mix(self, arrays: tuple[Array, ...], round: int) -> Any:
        values = np.concatenate(arrays, axis=None)
        packing = packing_of(*[(array.shape, array.dtype) for array in arrays])
        if not self._senders:  # the only node
            pass
        elif wire.is_all_reduce(self._mesh, len(values), packing.word):
            values = await self._all_reduce(values, packing, round)
        elif len(values) * packing.word <= codec.PIECE:
            self._send(values, packing, round)
            await self._add_received(values, packing, round)
        else:
            await self._in_pieces(values, values, packing, round)
        parts = [
            values[span].reshape(shape).astype(dtype, copy=False) for span, shape, dtype in packing.spans
        ]
        return parts[0] if len(parts) == 1 else tuple(parts)

    def _send(self, values: Array, packing: Packing, round: int) -> None:
        payloads, overflow = self._encoder.encode(values, packing.word // shares.LIMB.itemsize)
        for link, payload in zip(self._listeners.values(), payloads, strict=True):
            link.send(
                {
                    "kind": MIX,
                    "round": round,
                    "layout": packing.checksum,
                    "payload": payload,
                    "flag": overflow,
                }
            )

    async def _add_received(self, own: Array, packing: Packing, round: int) -> None:
        """own = Wᵢᵢ·own + Σⱼ Wᵢⱼ·theirs"""
        payloads = []
        overflow = False
        for link in self._senders.values():
            frame, payload = await link.receive(MIX, round, packing.checksum)
            check_size(link, payload, len(own) * packing.word)
            payloads.append(payload)
            overflow |= frame.flag
        own *= self._own_weight
        own += np.nan if overflow else shares.decode(payloads, packing.word // shares.LIMB.itemsize)

    async def _in_pieces(self, outgoing: Array, own: Array, packing: Packing, round: int) -> None:
        pieces = _pieces(len(own), packing.word)
        for turn in range(len(pieces) + WINDOW):
            if turn < len(pieces):
                self._send(outgoing[..., pieces[turn]], packing, round)
                await asyncio.sleep(0)  # the links write, and health checks are answered
            if turn >= WINDOW:
                await self._add_received(own[pieces[turn - WINDOW]], packing, round)

    async def _all_reduce(self, values: Array, packing: Packing, round: int) -> Array:
        """A masked reduce-scatter, and then an all-gather of the means, which every node is to learn."""
        slices = np.zeros((self._mesh.n, math.ceil(len(values) / self._mesh.n)), values.dtype)
        slices.reshape(-1)[: len(values)] = values
        own = slices[self._index]
        await self._in_pieces(slices[list(self._listeners)], own, packing, round)
        pieces = _pieces(len(own), own.itemsize)
        for piece in pieces:
            frame = {"kind": MIX, "round": round, "layout": packing.checksum, "payload": own[piece].tobytes()}
            for link in self._listeners.values():
                link.send(frame)
        for piece in pieces:
            for j, link in self._senders.items():
                _, payload = await link.receive(MIX, round, packing.checksum)
                check_size(link, payload, own[piece].nbytes)
                slices[j, piece] = np.frombuffer(payload, values.dtype)
        return slices.reshape(-1)[: len(values)]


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
