"""Who talks to whom, and with what weights. Only `build` imports networkx, and only large graphs SciPy."""

from gradmesh_core.graphs.network import Network, build
from gradmesh_core.graphs.topologies import TOPOLOGIES
from gradmesh_core.graphs.turns import MATRICES
from gradmesh_core.graphs.weights import WEIGHTS

__all__ = ["MATRICES", "TOPOLOGIES", "WEIGHTS", "Network", "build"]
