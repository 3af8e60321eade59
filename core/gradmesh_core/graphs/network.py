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
from gradmesh_core.graphs.checks import check_closed
from gradmesh_core.graphs.isolation import isolating_pair
from gradmesh_core.graphs.mesh import Mesh, Outlet, Place, ring_partners
from gradmesh_core.graphs.rates import doubly_rate, push_pull_rate
from gradmesh_core.graphs.sequences import of_graph, sequence_of
from gradmesh_core.graphs.topologies import automatic_graphs
from gradmesh_core.graphs.tree import spanning_tree
from gradmesh_core.graphs.turns import Turns
from gradmesh_core.graphs.weights import WEIGHTS, weigh

CHECKED_NODES = 256  # a larger expander is like a tree around each node, where no share passes 0.5
DENSE_SITES = 32
NO_CLOSER = (
    "with these weights a round may bring the sites no closer (λ = 1); give every site weight of its own, "
    "on the diagonal, and no link a vanishing one"
)


class Network:
    """The whole network. `links` are the pairs i < j that ever carry anything, in either direction."""

    def __init__(
        self, mesh: Mesh, turns: Turns, union: Arcs, links: list[tuple[int, int]], parents: list[int | None]
    ) -> None:
        self.mesh = mesh
        self.links = links
        self._turns = turns
        self._w = union
        self._parents = parents
        self._operators: dict[tuple[int, str], Matrix] = {}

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

    def operator(self, turn: int = 0, matrix: str = "doubly") -> Matrix:
        """The `doubly`, `row` or `column` stochastic W of this iteration, for `W @ X`."""
        turns = self._turns
        if turns.is_random:
            return turns.weights(turn, matrix).operator()
        key = turn % len(turns.graphs), matrix
        if key not in self._operators:
            self._operators[key] = turns.weights(turn, matrix).operator()
        return self._operators[key]

    def arcs(self, turn: int = 0) -> tuple[Array, Array]:
        """The sender and the listener of each message of this iteration, whatever the matrix."""
        pattern = self._turns.pattern(turn)
        return pattern.columns, pattern.rows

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
    loss: float = 0.0,
    matrices: Collection[str] = ("doubly",),
) -> Network:
    """The network of these sites. `closed` are the nodes that accept no connections.

    With `dense`, `auto` is complete where it can be, as an all-reduce then takes the fewest rounds.
    `loss` is the chance that a link is lost in a turn, and `matrices` are the weights that may be used.

    >>> round(build(list("abcdefgh"), "ring").mesh.lam, 4)
    0.8047
    """
    import networkx as nx

    n = len(names)
    if not 1 <= n <= limits.SIMULATED_NODES:
        raise InputError(f"a graph has from 1 to {limits.SIMULATED_NODES:,} nodes, not {n:,}")
    if weights not in WEIGHTS:
        raise InputError(f"there are no weights {repr(weights)[:60]}; choose from {', '.join(WEIGHTS)}")
    if topology == "auto" and dense and n <= DENSE_SITES and len(closed) < 2:
        topology = "complete"
    if topology == "auto":
        sequence = of_graph(*_automatic(names, weights, seed, closed), names, weights)
    else:
        sequence = sequence_of(topology, names, weights, seed)
    turns = Turns(sequence.graphs, seed, loss if n > 1 else 0.0, sequence.shuffled)
    union = Arcs.of(sequence.union) if turns.changes else turns.graphs[0].arcs
    links = union.links()
    check_closed(links, closed, names)

    graph = sequence.union
    if graph.is_directed():
        graph = nx.empty_graph(n)
        graph.add_edges_from(links)
    parents, height = spanning_tree(graph)
    mesh = Mesh(
        list(names),
        sequence.label,
        sequence.rule,
        height=height,
        arcs=len(union.values),
        root=parents.index(None),
        turns=turns if turns.changes else None,
        **_mixing(turns, sequence.fault, matrices),
    )
    return Network(mesh, turns, union, links, parents)


def _mixing(turns: Turns, fault: str, matrices: Collection[str]) -> dict[str, Any]:
    """The fields of a Mesh that say which weights there are, and how fast they mix."""
    symmetric = all(graph.arcs.symmetric for graph in turns.graphs)
    if turns.loss and not (fault or symmetric):
        fault = "once a link is lost, only symmetric weights can stay doubly stochastic, and these are not"
    if fault:
        fault += "; change the graph, or use the algorithm `push-pull`"
    else:
        lam, eigenvalues = doubly_rate(turns)
        if lam > 1 - 1e-14:
            fault = NO_CLOSER
    push_pull = None
    if set(matrices) != {"doubly"}:
        rate, push_pull = push_pull_rate(turns)
        if fault or "doubly" not in matrices:
            lam, eigenvalues = rate
            symmetric = symmetric and push_pull.are_doubly
        if lam > 1 - 1e-14:
            raise InputError(NO_CLOSER)
    elif fault:
        raise InputError(fault)
    return {
        "lam": lam,
        "spectrum": eigenvalues,
        "symmetric": symmetric,
        "no_doubly": fault,
        "push_pull": push_pull,
    }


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
