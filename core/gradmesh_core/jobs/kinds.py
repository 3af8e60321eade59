"""A whole job, from tables to a result, as one generator. The simulator and the agents both run this."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gradmesh_core.disclosure.differencing import RowMemory
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs.context import Checkpoint, Job, Models
from gradmesh_core.jobs.fit import fit
from gradmesh_core.jobs.gate import gated
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.result import Result
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Routine

KINDS: dict[str, Callable[[Job, dict[str, Any]], Routine[Result]]] = {"fit": fit}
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
) -> Routine[Result]:
    """Run a job for the local nodes.

    `sites` has the Table or LocalObjective of each by name, and is emptied, to free the tables. With
    `saved`, set-up runs again and training goes on from that checkpoint.
    """
    job = Job(spec, mesh, list(sites), policy, methods, models or {}, Checkpoint(), saved, secret, memories)
    return gated(KINDS[spec.kind](job, sites), job)
