"""What a job's gossip will ask of the network, as far as its options show."""

from gradmesh_core.errors import InputError
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.graphs.turns import MATRICES
from gradmesh_core.jobs.choice import may_gossip, may_train_network
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS


def check_gossip(spec: Spec, mesh: Mesh, policy: Policy) -> None:
    """Refuse before any data is read what the gate is sure to refuse. Only set-up shows what `auto` sends."""
    if spec.algorithm in GOSSIP and may_gossip(spec.algorithm) and not may_train_network(spec):
        sparse = spec.compress.startswith("topk")
        if objection := policy.gossip_objection(mesh, matrices_of(spec.algorithm), sparse):
            raise InputError(objection)


def matrices_of(algorithm: str) -> tuple[str, ...]:
    """The weights that a method may mix with. A plug-in may name any."""
    if algorithm == "push-pull":
        return ("row", "column")
    return ("doubly",) if algorithm in ("auto", *SOLVERS, *GOSSIP) else MATRICES
