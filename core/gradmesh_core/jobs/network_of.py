"""The network that a job's options ask for."""

from collections.abc import Collection

from gradmesh_core.errors import InputError
from gradmesh_core.graphs import Network, build
from gradmesh_core.jobs.choice import may_train_network
from gradmesh_core.jobs.gossip_needs import matrices_of
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.mixing import is_repeated
from gradmesh_core.wording import option


def network_of(spec: Spec, names: list[str], closed: Collection[int] = ()) -> Network:
    """`closed` are the nodes that accept no connections."""
    network = build(
        names,
        spec.topology,
        spec.weights,
        spec.seed,
        closed,
        dense=may_train_network(spec),
        loss=spec.link_loss,
        matrices=matrices_of(spec.algorithm),
    )
    if network.mesh.changes and is_repeated(spec.mixing):
        raise InputError(
            "Chebyshev mixing is tuned to one fixed graph, and this one changes; leave out "
            + option("mixing")
        )
    return network
