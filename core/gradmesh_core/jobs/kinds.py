"""A whole job, from tables to a result, as one generator. The simulator and the agents both run this."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gradmesh_core.disclosure.differencing import RowMemory
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs.context import Checkpoint, Job, Models
from gradmesh_core.jobs.findings import study_named
from gradmesh_core.jobs.fit import fit
from gradmesh_core.jobs.gate import gated
from gradmesh_core.jobs.link_options import refuse_simulated_links
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.protocol.clock import Clock
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Routine

NO_RULES = Policy()


def run(
    spec: Spec,
    mesh: Mesh,
    sites: dict[str, Any],
    *,
    methods: Mapping[str, Method] = {},
    models: Models | None = None,
    policy: Policy = NO_RULES,
    secret: int = 0,
    memories: Sequence[RowMemory] = (),
    saved: Checkpoint | State | None = None,
    clock: Clock | None = None,
) -> Routine[Any]:
    """Run a job for the local nodes. A fit gives a Result, and any other kind Findings.

    `sites` has the Table or LocalObjective of each by name, and is emptied, to free the tables. With
    `saved`, set-up runs again and training goes on from that checkpoint.
    """
    if mesh.on_agents:
        refuse_simulated_links(spec.changes())
    job = Job(
        spec, mesh, list(sites), policy, methods, models or {}, Checkpoint(), saved, secret, memories, clock
    )
    return gated(_timed(job, sites), job)


def _timed(job: Job, sites: dict[str, Any]) -> Routine[Any]:
    kind = job.spec.kind
    result = yield from (fit if kind == "fit" else study_named(kind).run)(job, sites)
    times = job.state.meter.times
    return replace(result, simulated_seconds=times.seconds) if times else result
