"""An agent's answer to a SparseMix. Its message is the weighted values and then their indices, unmasked."""

import zlib

import numpy as np

from gradmesh_agent.ledger import BrokenProtocol
from gradmesh_agent.link import Link
from gradmesh_agent.mixer import MIX, check_size
from gradmesh_agent.routes import Route
from gradmesh_core.arrays import Array
from gradmesh_core.protocol import wire
from gradmesh_core.protocol.requests import SparseMix
from gradmesh_proto import codec


async def sparse_mix(request: SparseMix, route: Route, round: int) -> Array:
    """Every node sends as many values as this one, and of the same type."""
    values = request.values[0].astype(request.values.dtype.newbyteorder("<"), copy=False)
    mixed = np.zeros(request.size, values.dtype)
    mixed[request.indices[0]] = route.own * values
    indices = request.indices[0].astype(wire.index_type(request.size))
    layout = zlib.crc32(repr(("sparse", len(values), values.dtype, request.size)).encode())
    for link, weight in zip(route.listeners, route.given, strict=True):
        message = (weight * values).astype(values.dtype).tobytes() + indices.tobytes()
        for payload, _ in codec.pieces(message):
            link.send({"kind": MIX, "round": round, "layout": layout, "payload": payload})
    for link in route.senders:
        message = await _receive(link, round, layout, values.nbytes + indices.nbytes)
        where = np.frombuffer(message, indices.dtype, offset=values.nbytes)
        if (where >= request.size).any() or len(np.unique(where)) < len(where):
            raise BrokenProtocol(link.neighbour, "its indices repeat, or lie outside the vector")
        mixed[where] += np.frombuffer(message, values.dtype, len(values))
    return mixed[None]


async def _receive(link: Link, round: int, layout: int, size: int) -> bytes:
    pieces = []
    for start in range(0, size or 1, codec.PIECE):
        _, payload = await link.receive(MIX, round, layout)
        check_size(link, payload, min(size - start, codec.PIECE))
        pieces.append(payload)
    return b"".join(pieces)
