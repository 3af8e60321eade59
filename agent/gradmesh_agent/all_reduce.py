"""An agent's answer to an AllReduce. Each site masks its own integers, and only their total has no mask."""

import numpy as np

from gradmesh_agent.link import Link
from gradmesh_agent.masks import Masker
from gradmesh_agent.mixer import check_size
from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh, Place
from gradmesh_proto import codec
from gradmesh_proto.v1.link_pb2 import Frame

SUM = Frame.KIND_SUM
ANSWER = Frame.KIND_ANSWER


class AllReducer:
    """`links` is by node index."""

    def __init__(self, mesh: Mesh, place: Place, links: dict[int, Link], masker: Masker) -> None:
        self._mesh = mesh
        self._place = place
        self._links = links
        self._masker = masker

    async def total(self, own: Array, round: int) -> Array:
        words = own.astype(own.dtype.newbyteorder("<"))
        self._masker.mask_integers(words)
        if self._mesh.is_complete:
            await self._by_slices(words, round)
        else:
            await self._over_the_tree(words, round)
        return words

    async def _by_slices(self, words: Array, round: int) -> None:
        """Each site adds up one slice, and passes it to all the others."""
        slices = np.array_split(words, self._mesh.n)
        own = slices[self._place.index]
        for j, link in self._links.items():
            _send(link, SUM, round, slices[j])
        for link in self._links.values():
            own += await _receive(link, SUM, round, own)
        for link in self._links.values():
            _send(link, ANSWER, round, own)
        for j, link in self._links.items():
            slices[j][:] = await _receive(link, ANSWER, round, slices[j])

    async def _over_the_tree(self, words: Array, round: int) -> None:
        children = [self._links[j] for j in self._place.children]
        for child in children:
            words += await _receive(child, SUM, round, words)
        if self._place.parent is not None:
            parent = self._links[self._place.parent]
            _send(parent, SUM, round, words)
            words[:] = await _receive(parent, ANSWER, round, words)
        for child in children:
            _send(child, ANSWER, round, words)


def _send(link: Link, kind: int, round: int, words: Array) -> None:
    for payload, _ in codec.pieces(words.tobytes()):
        link.send({"kind": kind, "round": round, "layout": words.itemsize, "payload": payload})


async def _receive(link: Link, kind: int, round: int, like: Array) -> Array:
    pieces = []
    for start in range(0, like.nbytes or 1, codec.PIECE):
        _, payload = await link.receive(kind, round, like.itemsize)
        check_size(link, payload, min(like.nbytes - start, codec.PIECE))
        pieces.append(payload)
    return np.frombuffer(b"".join(pieces), like.dtype)
