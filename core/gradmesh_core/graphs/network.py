"""A graph, its weights and its spanning tree, put together."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.arcs import Arcs, Graph
from gradmesh_core.graphs.checks import check_closed, check_connected
from gradmesh_core.graphs.custom import TOPOLOGY_FORMS, from_edges, from_matrix
from gradmesh_core.graphs.isolation import isolating_pair
from gradmesh_core.graphs.mesh import Mesh, Outlet, Place, ring_partners
from gradmesh_core.graphs.spectrum import spectrum
from gradmesh_core.graphs.topologies import automatic_graphs, named_graph
from gradmesh_core.graphs.tree import spanning_tree
from gradmesh_core.graphs.weights import WEIGHTS, weigh

CHECKED_NODES = 256  # a larger expander is like a tree around each node, where no share passes 0.5
DENSE_SITES = 32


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
        incoming = self._incoming(i)
        row = list(zip(w.columns[incoming].tolist(), w.values[incoming].tolist(), strict=True))
        outgoing = self._outgoing[i]
        outlets = [
            Outlet(listener, weight, self._co_senders(listener, arc))
            for listener, weight, arc in zip(
                w.rows[outgoing].tolist(), w.values[outgoing].tolist(), outgoing.tolist(), strict=True
            )
        ]
        neighbours = {*(outlet.listener for outlet in outlets), *(j for j, _ in row)}
        children = sorted(j for j in neighbours if self._parents[j] == i)
        return Place(i, sorted([*row, (i, float(w.diagonal[i]))]), outlets, self._parents[i], children)

    def mesh_on_agents(self, repeated_mixing: bool) -> Mesh:
        """`mesh`, with what sites need to know before they send their gradients over it."""
        names = self.mesh.names
        pair = isolating_pair(self._w.dense(), repeated_mixing and self.mesh.symmetric and self.mesh.lam > 0)
        return replace(self.mesh, on_agents=True, isolation=pair and (names[pair[0]], names[pair[1]]))

    def operator(self) -> Matrix:
        """W, for `W @ X`: an array while that is the faster, and a SciPy CSR array beyond."""
        w = self._w
        return w.dense() if w.n <= 64 or 8 * len(w.values) >= w.n**2 else w.sparse()

    def _incoming(self, i: int) -> slice:
        """The arcs into node i, which lie together in order of their senders."""
        return slice(self._row_starts[i], self._row_starts[i + 1])

    def _co_senders(self, listener: int, arc: int) -> list[int]:
        """The senders next to this arc's, in the ring of those that the listener hears."""
        senders = self._w.columns[self._incoming(listener)]
        place = arc - self._row_starts[listener]
        near = senders[[place - 1, place, (place + 1) % len(senders)]].tolist()
        return ring_partners(set(near), near[1])

    @cached_property
    def _row_starts(self) -> list[int]:
        return np.searchsorted(self._w.rows, np.arange(self._w.n + 1)).tolist()

    @cached_property
    def _outgoing(self) -> list[Array]:
        """For each node, the arcs out of it."""
        w = self._w
        order = np.argsort(w.columns, kind="stable")
        return np.split(order, np.searchsorted(w.columns[order], np.arange(1, w.n)))


def build(
    names: list[str],
    topology: str | dict[str, Any] = "auto",
    weights: str = "auto",
    seed: int = 0,
    closed: Collection[int] = (),
    dense: bool = False,
) -> Network:
    """The network of these sites. `closed` are the nodes that accept no connections.

    With `dense`, `auto` is complete where it can be, as an all-reduce then takes the fewest rounds.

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
        elif topology == "auto" and dense and n <= DENSE_SITES and len(closed) < 2:
            label, graph = named_graph("complete", n, seed)
        elif topology == "auto":
            label, graph = _automatic(names, weights, seed, closed)
        else:
            label, graph = named_graph(topology, n, seed)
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
    mesh = Mesh(
        list(names), label, weights, lam, w.symmetric, height, len(w.values), eigenvalues, parents.index(None)
    )
    return Network(mesh, links, w, parents)


def _automatic(names: list[str], weights: str, seed: int, closed: Collection[int]) -> tuple[str, Graph]:
    """The first graph on offer on which no site can isolate another's gradient, or else the first."""
    offers = automatic_graphs(len(names), seed, set(closed))
    first = next(offers)
    if len(names) > CHECKED_NODES and not closed:
        return first
    for label, graph in chain([first], offers):
        if len(names) > limits.AGENTS or not isolating_pair(weigh(graph, weights, names)[1].dense()):
            return label, graph
    return first
