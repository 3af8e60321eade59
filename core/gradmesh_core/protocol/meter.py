"""Counts a run's rounds and bytes, and keeps its trace, the same in the simulator and in an agent."""

import math
from typing import Any, TypeVar

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.methods.measures import COLUMNS
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Check, Gather, Mix, Routine

T = TypeVar("T")
TRACE_ROWS = 20_000  # past this the trace is thinned, so a run of any length has a bounded one


def metered(talk: Routine[T], s: State, mesh: Mesh) -> Routine[T]:
    """Pass every request on, and keep `s.rounds`, `s.bytes` and `s.trace`."""
    s.rounds, s.bytes, s.trace = 0, 0, np.zeros((0, len(COLUMNS)))
    answer: Any = None
    while True:
        try:
            request = talk.send(answer)
        except StopIteration as stop:
            return stop.value
        answer = None  # it may be large, as may the request
        if isinstance(request, Mix):
            s.rounds += mesh.n > 1
            for array in request.arrays:
                s.bytes += mesh.arcs * array.nbytes // len(array)
        elif isinstance(request, Check):
            request.measures.update(rounds=s.rounds, bytes=s.bytes)
            row = [request.measures.get(name, math.nan) for name in COLUMNS]
            s.trace = np.vstack([s.trace[thinned(s.trace[:, 0], TRACE_ROWS)], row])
        else:
            s.rounds += 2 * mesh.height
        answer = yield request
        if not isinstance(request, Mix | Check | Gather):
            up = sum(a[0].size * (48 if request.wide or a.ndim == 1 else 16) for a in request.arrays)
            s.bytes += (mesh.n - 1) * (up + _array_bytes(answer))
        del request


def thinned(iterations: Array, most: int) -> Array:
    """Which of a curve's points to keep: all or, once there are `most`, half as many, evenly spread."""
    if len(iterations) < most:
        return np.arange(len(iterations))
    return np.unique(iterations * (most // 2) // (iterations[-1] + 1), return_index=True)[1]


def _array_bytes(value: Any) -> int:
    if isinstance(value, dict | list | tuple):
        return sum(map(_array_bytes, value.values() if isinstance(value, dict) else value))
    return int(getattr(value, "nbytes", 0)) if np.ndim(value) else 0
