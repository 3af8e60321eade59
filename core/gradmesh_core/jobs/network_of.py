"""The network that a job's options ask for."""

from collections.abc import Collection

from gradmesh_core.errors import InputError
from gradmesh_core.graphs import Network, build
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs.choice import compresses_gossip, may_train_network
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


def mesh_on_agents(spec: Spec, network: Network) -> Mesh:
    """Tracking's test of isolation needs one Mix in each iteration. Compression skips some, and Chebyshev's
    mixing makes several, so both are held to the test for any power of W.
    """
    is_chebyshev = (
        is_repeated(spec.mixing) and network.mesh.symmetric
    )  # on other weights it is refused anyway
    return network.mesh_on_agents(repeated_mixing=is_chebyshev or compresses_gossip(spec))
