"""A graph, its weights and its spanning tree, put together."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.arcs import Arcs
from gradmesh_core.graphs.checks import check_closed, check_connected
from gradmesh_core.graphs.custom import TOPOLOGY_FORMS, from_edges, from_matrix
from gradmesh_core.graphs.mesh import Mesh, Place
from gradmesh_core.graphs.spectrum import spectrum
from gradmesh_core.graphs.topologies import named_graph
from gradmesh_core.graphs.tree import spanning_tree
from gradmesh_core.graphs.weights import WEIGHTS, weigh


class Network:
    """The whole network. `links` are the pairs i < j that carry anything, in either direction."""

    def __init__(self, mesh: Mesh, links: list[tuple[int, int]], w: Arcs, parents: list[int | None]) -> None:
        self.mesh = mesh
        self.links = links
        self._w = w
        self._parents = parents

    def place(self, i: int) -> Place:
        """What node i needs to know: its row of W, who it sends to, and its place in the tree."""
        w = self._w
        incoming = slice(*np.searchsorted(w.rows, [i, i + 1]))
        row = list(zip(w.columns[incoming].tolist(), w.values[incoming].tolist(), strict=True))
        listeners = self._listeners[i].tolist()
        neighbours = {*listeners, *(j for j, _ in row)}
        children = sorted(j for j in neighbours if self._parents[j] == i)
        return Place(i, sorted([*row, (i, float(w.diagonal[i]))]), listeners, self._parents[i], children)

    def operator(self) -> Matrix:
        """W, for `W @ X`: an array while that is the faster, and a SciPy CSR array beyond."""
        w = self._w
        return w.dense() if w.n <= 64 or 8 * len(w.values) >= w.n**2 else w.sparse()

    @cached_property
    def _listeners(self) -> list[Array]:
        w = self._w
        order = np.argsort(w.columns, kind="stable")
        return np.split(w.rows[order], np.searchsorted(w.columns[order], np.arange(1, w.n)))


def build(
    names: list[str],
    topology: str | dict[str, Any] = "auto",
    weights: str = "auto",
    seed: int = 0,
    closed: Collection[int] = (),
) -> Network:
    """The network of these sites. `closed` are the nodes that accept no connections.

    >>> round(build(list("abcdefgh"), "ring").mesh.lam, 4)
    0.8047
    """
    import networkx as nx

    n = len(names)
    if not 1 <= n <= limits.SIMULATED_NODES:
        raise InputError(f"a graph has from 1 to {limits.SIMULATED_NODES:,} nodes, not {n:,}")
    if weights not in WEIGHTS:
        raise InputError(f"there are no weights {repr(weights)[:60]}; choose from {', '.join(WEIGHTS)}")
    if not isinstance(topology, str | dict):
        raise InputError(f"a topology must be {TOPOLOGY_FORMS}")
    if isinstance(topology, dict) and "matrix" in topology:
        if weights != "auto":
            raise InputError(f"a weight matrix sets its own weights; leave out the weights `{weights}`")
        label = "custom"
        weights = "given"
        graph, w = from_matrix(topology, names)
    else:
        if isinstance(topology, dict):
            label = "custom"
            graph = from_edges(topology, names)
        else:
            label, graph = named_graph(topology, n, seed, closed)
        check_connected(graph, names)
        weights, w = weigh(graph, weights, names)

    links = w.links()
    check_closed(links, closed, names)
    lam, eigenvalues = spectrum(w)
    if lam > 1 - 1e-14:
        raise InputError(
            "with these weights a round may bring the sites no closer (λ = 1); give every site weight of "
            "its own, on the diagonal, and no link a vanishing one"
        )
    if graph.is_directed():
        graph = nx.empty_graph(n)
        graph.add_edges_from(links)
    parents, height = spanning_tree(graph)
    mesh = Mesh(list(names), label, weights, lam, w.symmetric, height, len(w.values), eigenvalues)
    return Network(mesh, links, w, parents)
