"""An agent's answers to a job's requests, over its links."""

import zlib
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import numpy as np

from gradmesh_agent.all_reduce import AllReducer
from gradmesh_agent.ledger import BrokenProtocol
from gradmesh_agent.link import Link
from gradmesh_agent.masks import Masker
from gradmesh_agent.mixer import Mixer
from gradmesh_agent.sparse_mixer import sparse_mix
from gradmesh_agent.words import Words
from gradmesh_agent.worker import Worker
from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh, Place
from gradmesh_core.protocol.records import as_record
from gradmesh_core.protocol.requests import Gather, Mix, SparseMix, Sum
from gradmesh_proto import codec
from gradmesh_proto.v1.link_pb2 import Frame

SUM = Frame.KIND_SUM
GATHER = Frame.KIND_GATHER
ANSWER = Frame.KIND_ANSWER


class Exchange:
    """`links` is by node index. The root asks `wants_checkpoint` for each answer, and all obey."""

    def __init__(
        self,
        mesh: Mesh,
        place: Place,
        links: dict[int, Link],
        masker: Masker,
        worker: Worker,
        wants_checkpoint: Callable[[], bool],
    ) -> None:
        self.index = place.index
        self.sites = mesh.n
        self.masker = masker
        self.worker = worker
        self.mixer = Mixer(mesh, place, links, masker)
        self.all_reducer = AllReducer(mesh, place, links, masker)
        self.children = {j: links[j] for j in place.children}
        self.parent = None if place.parent is None else links[place.parent]
        self.wants_checkpoint = wants_checkpoint
        self.checkpoint_due = False
        self.round = 0

    def mix(self, request: Mix) -> Awaitable[Any]:
        self.round += 1
        return self.mixer.mix(request, self.round)

    def sparse_mix(self, request: SparseMix) -> Awaitable[Array]:
        self.round += 1
        return sparse_mix(request, self.mixer.routes.at(request.turn, (request.matrix,)), self.round)

    def all_reduce(self, integers: Array) -> Awaitable[Array]:
        self.round += 1
        return self.all_reducer.total(integers[0], self.round)

    async def sum(self, request: Sum) -> Any:
        self.round += 1
        layout = zlib.crc32(repr([(array.shape, request.wide) for array in request.arrays]).encode())
        words = await self.worker.run(Words, request, self.masker)
        peak = 0.0 if request.peak is None else float(request.peak[0])
        for child in self.children.values():
            for offset in range(0, words.size, codec.PIECE):
                frame, payload = await child.receive(SUM, self.round, layout)
                if len(payload) != min(words.size - offset, codec.PIECE):
                    raise BrokenProtocol(child.neighbour, "its frame has the wrong size")
                words.add(offset, payload)
                words.flag |= frame.flag
                peak = float(np.maximum(peak, frame.peak))
        if self.parent is None:
            return await self._announce(lambda: request.answer(words.totals(self.sites), peak), request.reply)
        self._send([self.parent], words.tobytes(), kind=SUM, layout=layout, flag=words.flag, peak=peak)
        return await self._value(self.parent, ANSWER, request.reply, self.children.values())

    async def gather(self, request: Gather) -> Any:
        self.round += 1
        kind: Any = list[tuple[int, request.item]]  # type: ignore[name-defined]
        items = as_record(codec.unpack(codec.pack([(self.index, request.items[0])])), kind)
        by_index = dict(items)
        for index, child in self.children.items():
            theirs = await self._value(child, GATHER, kind, [])
            indices = {i for i, _ in theirs if 0 <= i < self.sites and i not in by_index}
            if len(indices) < len(theirs) or index not in indices:
                raise BrokenProtocol(child.neighbour, "its message does not name the right sites")
            by_index.update(theirs)
        if self.parent is None:
            if len(by_index) < self.sites:
                senders = " or ".join(child.neighbour for child in self.children.values())
                raise BrokenProtocol(senders, "its message leaves out a site")
            return await self._announce(
                lambda: request.then([by_index[i] for i in range(self.sites)]), request.reply
            )
        self._send([self.parent], codec.pack(list(by_index.items())), kind=GATHER)
        return await self._value(self.parent, ANSWER, request.reply, self.children.values())

    async def _announce(self, decide: Callable[[], Any], reply: Any) -> Any:
        """The root takes its own answer from the same bytes as everyone else."""
        packed = await self.worker.run(lambda: codec.pack(decide()))
        self.checkpoint_due |= self.wants_checkpoint()
        self._send(self.children.values(), packed, kind=ANSWER, flag=self.checkpoint_due)
        return as_record(codec.unpack(packed), reply)

    async def _value(self, link: Link, kind: int, record: Any, onward: Iterable[Link]) -> Any:
        """A packed value of the type `record` and of any size, passed on piece by piece as it comes."""
        packed = bytearray()
        more = True
        while more:
            frame, payload = await link.receive(kind, self.round)
            more = frame.more
            packed += payload
            if len(packed) > codec.LARGEST or (more and len(payload) != codec.PIECE):
                raise BrokenProtocol(link.neighbour, "its frame has the wrong size")
            self.checkpoint_due |= kind == ANSWER and frame.flag
            for child in onward:
                child.send(
                    {"kind": kind, "round": self.round, "payload": payload, "more": more, "flag": frame.flag}
                )
        try:
            return as_record(codec.unpack(packed), record)
        except ValueError:
            raise BrokenProtocol(link.neighbour, "its message cannot be read") from None

    def _send(self, links: Iterable[Link], data: bytes | memoryview, **fields: Any) -> None:
        """Queue a message on each link."""
        for payload, more in codec.pieces(data):
            frame = dict(fields, round=self.round, payload=payload, more=more)
            for link in links:
                link.send(frame)
