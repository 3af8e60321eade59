"""Runs a job with all its nodes in this process: Mix is a matrix product, and Sum a plain total."""

import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.graphs import build
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.choice import may_train_network
from gradmesh_core.jobs.context import Models
from gradmesh_core.jobs.result import Result
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.protocol.requests import AllReduce, Check, Done, Gather, Mix, Routine, Sum, advance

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
    network = build(list(sites), spec.topology, spec.weights, spec.seed, dense=may_train_network(spec))
    weights = network.operator()
    began = time.perf_counter()
    result = drive(kinds.run(spec, network.mesh, sites, methods=methods, models=models), weights, watch)
    return result.stamped(time.perf_counter() - began, time.time())


@np.errstate(all="ignore")  # the checks deal with numbers that overflow
def drive(routine: Routine[T], weights: Matrix, watch: OnCheck | None = None) -> T:
    """Answer each request of a routine that has all the nodes."""

    def mix(array: Array) -> Array:
        mixed = weights @ array if array.ndim <= 2 else (weights @ array.reshape(len(array), -1))
        return mixed.reshape(array.shape).astype(array.dtype, copy=False)

    answer: Any = None
    while not isinstance(request := advance(routine, answer), Done):
        if isinstance(request, Mix):
            answer = mix(request.arrays[0]) if len(request.arrays) == 1 else tuple(map(mix, request.arrays))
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
