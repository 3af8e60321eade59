"""What every kind of job is given, and the checkpoint that it keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct, field

from gradmesh_core.arrays import Array
from gradmesh_core.disclosure.differencing import RowMemory
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.exact.line_search import SolverState
from gradmesh_core.methods.gossip.loop import GossipState
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.methods.measures import empty_trace
from gradmesh_core.methods.networks.loop import NetworkState
from gradmesh_core.protocol.clock import Clock
from gradmesh_core.protocol.meter import Meter
from gradmesh_core.protocol.records import State


class Checkpoint(Struct):
    """All that a run remembers. Set-up is not in it, as that runs again."""

    meter: Meter = field(default_factory=Meter)
    trace: Array = field(default_factory=empty_trace)
    training: GossipState | SolverState | NetworkState | None = None
    buffers: Array | None = None  # the objective's


class Models(Protocol):
    """The earlier models at hand, as `warm_start` names them. A dict is one."""

    def get(self, name: str, /) -> Array | None: ...

    def __setitem__(self, name: str, numbers: Array, /) -> None: ...


@dataclass
class Job:
    spec: Spec
    mesh: Mesh
    local_sites: list[str]
    policy: Policy
    methods: Mapping[str, Method]  # the plug-ins at hand
    models: Models
    state: Checkpoint
    saved: Checkpoint | State | None = None  # to resume from; a State is a checkpoint of version 1
    secret: int = 0  # the site's, which joins the seed wherever rows are drawn; 0 for none
    memories: Sequence[RowMemory] = ()  # of each local site, if it has rules
    clock: Clock | None = None  # if the links are simulated ones, of a given speed

    @property
    def sample_seed(self) -> int:
        """For batches and holdouts. With a secret, no other party can tell which rows they hold."""
        return self.spec.seed + (self.secret << 64)

    @property
    def local_nodes(self) -> list[int]:
        index = {name: position for position, name in enumerate(self.mesh.names)}
        return [index[name] for name in self.local_sites]
