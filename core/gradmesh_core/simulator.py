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
    weights = network.operator if isinstance(network, Network) else lambda turn, matrix: network

    def mix(array: Array, turn: int, matrix: str) -> Array:
        mixed = weights(turn, matrix) @ (array if array.ndim <= 2 else array.reshape(len(array), -1))
        return mixed.reshape(array.shape).astype(array.dtype, copy=False)

    answer: Any = None
    while not isinstance(request := advance(routine, answer), Done):
        if isinstance(request, Mix):
            if len(request.arrays) == 1:
                answer = mix(request.arrays[0], request.turn, request.matrices[0])
            else:
                answer = tuple(map(mix, request.arrays, repeat(request.turn), request.matrices))
        elif isinstance(request, SparseMix):
            answer = mix(_dense(request), request.turn, request.matrix)
        elif isinstance(request, Sum):
            totals = [array.sum(axis=0, dtype=float) for array in request.arrays]
            if not all(np.isfinite(total).all() for total in totals):
                totals = [total * np.nan for total in totals]
            answer = request.answer(totals, 0.0 if request.peak is None else float(request.peak.max()))
        elif isinstance(request, AllReduce):
            answer = request.integers.sum(axis=0, dtype=request.integers.dtype)
        elif isinstance(request, Gather):
            answer = request.then(request.items)
        else:
            answer = watch and watch(request)
    return request.value


def _dense(request: SparseMix) -> Array:
    vectors = np.zeros((len(request.values), request.size), request.values.dtype)
    np.put_along_axis(vectors, request.indices, request.values, axis=1)
    return vectors
