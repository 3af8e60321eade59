"""The simulator as users call it: from any shards, with as few BLAS threads as an agent has."""

from collections.abc import Mapping
from typing import Any

from threadpoolctl import threadpool_limits

from gradmesh.inputs.options import models_of
from gradmesh.inputs.sites import read_all
from gradmesh_core import simulator
from gradmesh_core.jobs.result import Result
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.node import Method


def simulate(
    spec: Spec,
    sites: dict[str, Any],
    *,
    methods: Mapping[str, Method] = {},
    threads: int = 1,
    watch: simulator.OnCheck | None = None,
) -> Result:
    """`sites` is from `sites.gather`, and is emptied, so that the tables go once the design is built."""
    tables = dict(read_all(sites, spec))
    sites.clear()
    with threadpool_limits(threads, "blas"):
        return simulator.simulate(spec, tables, methods, watch, models_of(spec))
