"""Runs a job with all its nodes in this process: Mix is a matrix product, and Sum a plain total."""

import math
import time
from collections.abc import Callable, Mapping
from itertools import repeat
from typing import Any, TypeVar

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.graphs.network import Network
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.context import Models
from gradmesh_core.jobs.link_options import at_sites
from gradmesh_core.jobs.network_of import network_of
from gradmesh_core.jobs.result import Result
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.protocol.clock import Clock
from gradmesh_core.protocol.requests import (
    AllReduce,
    Check,
    Done,
    Gather,
    Mix,
    Routine,
    SparseMix,
    Sum,
    advance,
)

T = TypeVar("T")
OnCheck = Callable[[Check], None]


def simulate(
    spec: Spec,
    sites: dict[str, Any],
    methods: Mapping[str, Method] = {},
    watch: OnCheck | None = None,
    models: Models | None = None,
) -> Result:
    """`sites` has each node's Table or LocalObjective by name, and is emptied. `watch` sees every check."""
    network = network_of(spec, list(sites))
    job = kinds.run(spec, network.mesh, sites, methods=methods, models=models, clock=_clock(spec, network))
    began = time.perf_counter()
    result = drive(job, network, watch)
    return result.stamped(time.perf_counter() - began, time.time())


def _clock(spec: Spec, network: Network) -> Clock | None:
    if not (spec.latency or spec.bandwidth):
        return None
    names = network.mesh.names
    latency = at_sites("latency", spec.latency, names, otherwise=0.0)
    bandwidth = at_sites("bandwidth", spec.bandwidth, names, otherwise=math.inf)
    parents = [network.place(i).parent for i in range(len(names))]
    return Clock(network.mesh, network.arcs, parents, latency, bandwidth)


@np.errstate(all="ignore")  # the checks deal with numbers that overflow
def drive(routine: Routine[T], network: Network | Matrix, watch: OnCheck | None = None) -> T:
    """Answer each request of a routine that has all the nodes. A bare matrix is the W of every Mix."""
    fixed: Any = network  # the usual W, looked up once
    if isinstance(network, Network):
        fixed = None if network.mesh.changes or network.mesh.no_doubly else network.operator()

    def weights(turn: int, matrix: str) -> Matrix:
        return network.operator(turn, matrix) if isinstance(network, Network) else network

    answer: Any = None
    while not isinstance(request := advance(routine, answer), Done):
        if isinstance(request, Mix):
            arrays = request.arrays
            if fixed is not None and request.matrix == "doubly":
                answer = tuple(map(_mix, repeat(fixed), arrays))
            else:
                matrices = {name: weights(request.turn, name) for name in set(request.matrices)}
                answer = tuple(map(_mix, [matrices[name] for name in request.matrices], arrays))
            answer = answer[0] if len(arrays) == 1 else answer
        elif isinstance(request, SparseMix):
            answer = _mix(weights(request.turn, request.matrix), _dense(request))
        elif isinstance(request, Sum):
            totals = [array.sum(axis=0, dtype=float) for array in request.arrays]
            if not all(np.isfinite(total).all() for total in totals):
                totals = [total * np.nan for total in totals]
            answer = request.answer(totals, 0.0 if request.peak is None else float(request.peak.max()))
        elif isinstance(request, AllReduce):
            answer = request.integers.sum(axis=0, dtype=request.integers.dtype)
        elif isinstance(request, Gather):
            answer = request.then(request.items)
        elif isinstance(request, Check):
            answer = watch and watch(request)
        else:  # an interlude
            answer = None
    return request.value


def _mix(weights: Matrix, array: Array) -> Array:
    if array.ndim > 2:
        return _mix(weights, array.reshape(len(array), -1)).reshape(array.shape)
    return (weights @ array).astype(array.dtype, copy=False)


def _dense(request: SparseMix) -> Array:
    vectors = np.zeros((len(request.values), request.size), request.values.dtype)
    np.put_along_axis(vectors, request.indices, request.values, axis=1)
    return vectors
