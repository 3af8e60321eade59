"""Simulated time: when each site would have the answer to each request, if only its links took any time.

The messages are those of real agents. A site sends all of an exchange's messages at once, sharing its uplink
among them. Each is then under way for the greater latency of its two ends, and queues for the receiver's
downlink. A site goes on when all that it waits for has come, so sites drift apart and catch up.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.protocol import wire
from gradmesh_core.protocol.records import fields_of
from gradmesh_core.protocol.requests import AllReduce, Gather, Mix, SparseMix, Sum

FRAME_BYTES = 76  # around a message: the frame's own fields (about 40), gRPC (5), HTTP/2 (9) and TLS (22)
PACKET_BYTES = 1448  # of TCP's stream, in an Ethernet packet
PACKET_HEADERS = 66  # Ethernet (14), IPv4 (20) and TCP with time stamps (32)
ARRAY_HEADER = 28  # about, for an array's place, type and shape in a packed value


class Times(NamedTuple):
    """For each site, in seconds from the job's start."""

    ready: Array  # when it has all that it has waited for
    sent: Array  # when its uplink is next free
    received: Array  # and its downlink

    @property
    def seconds(self) -> float:
        """Until the last site is ready."""
        return float(self.ready.max())


class Clock:
    """`arcs` gives the senders and listeners of a turn. The lists have an item for each site."""

    def __init__(
        self,
        mesh: Mesh,
        arcs: Callable[[int], tuple[Array, Array]],
        parents: Sequence[int | None],  # in the spanning tree
        latency: Sequence[float],  # in seconds
        bandwidth: Sequence[float],  # in bits a second
    ) -> None:
        n = self.n = mesh.n
        self._mesh = mesh
        self._arcs = arcs
        self._latency = np.array(latency)
        self._byte_seconds = 8 / np.array(bandwidth)
        self._parents = np.array([-1 if parent is None else parent for parent in parents])
        self._levels = []  # the nodes at each depth below the root
        level = np.flatnonzero(self._parents < 0)
        while len(level := np.flatnonzero(np.isin(self._parents, level))):
            self._levels.append(level)
        self.start = Times(np.zeros(n), np.zeros(n), np.zeros(n))

    def after(self, times: Times, request: Mix | SparseMix | Sum | AllReduce | Gather, answer: Any) -> Times:
        """The times once this request has this answer."""
        if isinstance(request, Mix):
            return self._mix(times, request)
        if isinstance(request, SparseMix):
            return self._exchange(times, *self._arcs(request.turn), sparse_bytes(request))
        if isinstance(request, AllReduce):
            if self._mesh.is_complete:
                part = math.ceil(answer.size / self.n) * answer.itemsize
                return self._all_to_all(self._all_to_all(times, part), part)
            return self._down_the_tree(self._up_the_tree(times, answer.nbytes), answer.nbytes)
        if isinstance(request, Sum):
            times = self._up_the_tree(times, upward_bytes(request))
        else:
            times = self._gather(times, list(map(packed_bytes, request.items)))
        return self._down_the_tree(times, packed_bytes(answer))

    def _mix(self, times: Times, request: Mix) -> Times:
        numbers = sum(array[0].size for array in request.arrays)
        itemsize = max(array.itemsize for array in request.arrays)
        word = wire.mix_word(itemsize)
        if wire.is_all_reduce(self._mesh, numbers, word):
            part = math.ceil(numbers / self.n)
            return self._all_to_all(self._all_to_all(times, part * word), part * itemsize)
        return self._exchange(times, *self._arcs(request.turn), numbers * word)

    def _exchange(self, times: Times, senders: Array, receivers: Array, payload: Array | int) -> Times:
        """After one message from each of `senders` to the receiver in the same place, with these bytes."""
        ready, sent, received = times
        size = np.broadcast_to(on_the_wire(payload), senders.shape)
        latency = np.maximum(self._latency[senders], self._latency[receivers])

        start = np.maximum(ready, sent)[senders]
        end = start + (np.bincount(senders, size, self.n) * self._byte_seconds)[senders]
        sent = sent.copy()
        sent[senders] = end

        # A downlink is clear when, since each message's first bit, it has taken that and all later ones.
        order = np.lexsort((-(start + latency), receivers))
        queues = receivers[order]
        incoming = np.bincount(receivers, size, self.n)
        behind = np.cumsum(size[order]) - (np.cumsum(incoming) - incoming)[queues]
        received = received + incoming * self._byte_seconds
        np.maximum.at(received, queues, (start + latency)[order] + behind * self._byte_seconds[queues])

        ready = ready.copy()
        np.maximum.at(ready, receivers, np.maximum(end + latency, received[receivers]))
        return Times(ready, sent, received)

    def _all_to_all(self, times: Times, payload: int) -> Times:
        senders, receivers = np.nonzero(~np.eye(self.n, dtype=bool))
        return self._exchange(times, senders, receivers, payload)

    def _up_the_tree(self, times: Times, payload: int) -> Times:
        """Each site waits for its children, and sends its parent one total."""
        for level in reversed(self._levels):
            times = self._exchange(times, level, self._parents[level], payload)
        return times

    def _gather(self, times: Times, payloads: Sequence[int]) -> Times:
        """Each site waits for its children, and sends its parent their bytes with its own."""
        subtree = np.array(payloads)
        for level in reversed(self._levels):
            times = self._exchange(times, level, self._parents[level], subtree[level])
            np.add.at(subtree, self._parents[level], subtree[level])
        return times

    def _down_the_tree(self, times: Times, payload: int) -> Times:
        for level in self._levels:
            times = self._exchange(times, self._parents[level], level, payload)
        return times


def sparse_bytes(request: SparseMix) -> int:
    """What a site sends to each listener: bare floats, and an index for each."""
    return request.values.shape[1] * (request.values.itemsize + wire.index_type(request.size).itemsize)


def upward_bytes(request: Sum) -> int:
    """What each site but the root sends to its parent."""
    return sum(array[0].size * request.word(array) for array in request.arrays)


def on_the_wire(payload: Array | int) -> Array:
    """A message's bytes, with every header.

    >>> int(on_the_wire(100)), int(on_the_wire(1_000_000))
    (242, 1045682)
    """
    framed = payload + FRAME_BYTES
    return framed + PACKET_HEADERS * np.ceil(framed / PACKET_BYTES)


def packed_bytes(value: Any) -> int:
    """About the size of a record as agents pack it: its arrays as they are, and the rest as JSON."""
    if isinstance(value, np.ndarray):
        return value.nbytes + ARRAY_HEADER
    if (fields := value if isinstance(value, dict) else fields_of(value)) is not None:
        return len('{"map": }') + packed_bytes(list(fields.items()))
    if isinstance(value, list | tuple):
        return sum(packed_bytes(item) + len(", ") for item in value)
    return len(str(value)) + 2 * isinstance(value, str)
