"""A graph, its weights and its spanning tree, put together."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

from gradmesh_core import limits
from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.arcs import Arcs, Graph
from gradmesh_core.graphs.checks import check_closed
from gradmesh_core.graphs.isolation import isolating_pair
from gradmesh_core.graphs.mesh import Mesh, Outlet, Place
from gradmesh_core.graphs.places import LocalViews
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
        self._union = union
        self._parents = parents
        self._operators: dict[tuple[int, str], Matrix] = {}

    def place(self, i: int) -> Place:
        """What node i needs to know: whom it hears and tells, its weights, and its place in the tree."""
        views = self._views
        senders = views.senders(i)
        outlets = views.outlets(i)
        weights = {}
        if self.mesh.changes:
            outlets = [Outlet(listener, self._possible_partners(i, listener)) for listener, _ in outlets]
        else:
            weights = {name: views.weights(i, self._turns.weights(0, name)) for name in self.mesh.matrices}
        neighbours = {*senders, *(outlet.listener for outlet in outlets)}
        children = sorted(j for j in neighbours if self._parents[j] == i)
        return Place(i, senders, outlets, weights, self._parents[i], children)

    def mesh_on_agents(self, repeated_mixing: bool) -> Mesh:
        """`mesh`, with what sites need to know before they send their gradients over it."""
        mesh = replace(self.mesh, on_agents=True)
        if mesh.changes:
            size = sum(len(graph.arcs.values) + mesh.n for graph in self._turns.graphs)
            if size > limits.CHANGING_ARCS:
                raise InputError(
                    f"on agents, a graph that changes has {limits.CHANGING_ARCS:,} nodes and arcs in all, "
                    f"at most, and this one has {size:,}; use fewer or sparser graphs, or simulate it"
                )
        if mesh.changes or mesh.no_doubly:  # the test covers neither, so `masked_only` refuses both
            return mesh
        pair = isolating_pair(self._union.dense(), repeated_mixing and mesh.lam > 0)
        return replace(mesh, isolation=pair and (mesh.names[pair[0]], mesh.names[pair[1]]))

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

    def _possible_partners(self, i: int, listener: int) -> list[int]:
        """On a graph that changes, any two senders that a listener hears at once may share masks for it."""
        if self._turns.shuffled:  # in a matching it hears only one
            return []
        heard = (views.senders(listener) for views in self._views_by_turn)
        return sorted({j for senders in heard if i in senders for j in senders} - {i})

    @cached_property
    def _views(self) -> LocalViews:
        return LocalViews(self._union)

    @cached_property
    def _views_by_turn(self) -> list[LocalViews]:
        return [LocalViews(graph.arcs) for graph in self._turns.graphs]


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
        sequence.rule if "doubly" in matrices or sequence.rule == "given" else "auto",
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
