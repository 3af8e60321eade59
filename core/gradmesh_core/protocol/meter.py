"""Counts a run's rounds and bytes. In the simulator, a Mix counts as its arrays would with no masks."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.protocol import wire
from gradmesh_core.protocol.clock import Times, sparse_bytes, upward_bytes
from gradmesh_core.protocol.records import fields_of
from gradmesh_core.protocol.requests import AllReduce, Gather, Mix, SparseMix, Sum


class Meter(Struct):
    rounds: int = 0  # exchanges that had to happen one after another
    bytes: int = 0  # of arrays, sent by all nodes together
    times: Times | None = None  # on simulated links

    def count(self, mesh: Mesh, request: Mix | SparseMix | Sum | AllReduce | Gather, answer: Any) -> None:
        if isinstance(request, Mix):
            self._count_mix(mesh, request.arrays, mesh.messages(request.turn))
            return
        if isinstance(request, SparseMix):
            self.rounds += mesh.n > 1
            self.bytes += mesh.messages(request.turn) * sparse_bytes(request)
            return
        self.rounds += 2 * mesh.height
        if isinstance(request, AllReduce):
            self.bytes += 2 * (mesh.n - 1) * answer.nbytes
        elif isinstance(request, Sum):
            self.bytes += (mesh.n - 1) * (upward_bytes(request) + _array_bytes(answer))

    def _count_mix(self, mesh: Mesh, arrays: tuple[Array, ...], messages: int) -> None:
        self.rounds += mesh.n > 1
        if not mesh.on_agents:
            for array in arrays:
                self.bytes += messages * array.nbytes // len(array)
            return
        numbers = 0
        itemsize = 0
        for array in arrays:
            numbers += array.size
            itemsize = max(itemsize, array.itemsize)
        word = wire.mix_word(itemsize)
        if wire.is_all_reduce(mesh, numbers, word):
            self.rounds += 1
            self.bytes += messages * math.ceil(numbers / mesh.n) * (word + itemsize)
        else:
            self.bytes += messages * numbers * word


def _array_bytes(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes if value.ndim else 0
    value = fields_of(value) or value
    if isinstance(value, dict | list | tuple):
        return sum(map(_array_bytes, value.values() if isinstance(value, dict) else value))
    return 0
