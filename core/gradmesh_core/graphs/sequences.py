"""From a topology to the weighted graphs that its turns go through. A fixed graph is a sequence of one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gradmesh_core import limits
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.arcs import Arcs, Graph
from gradmesh_core.graphs.checks import check_connected, check_links, check_primitive, unbalanced
from gradmesh_core.graphs.custom import TOPOLOGY_FORMS, from_edges, from_matrix
from gradmesh_core.graphs.topologies import named_graph
from gradmesh_core.graphs.turns import CHANGING, Weighted
from gradmesh_core.graphs.weights import weigh


class Sequence(NamedTuple):
    label: str
    union: Graph  # every arc that some turn may use
    graphs: list[Weighted]
    rule: str  # of the doubly stochastic weights
    fault: str  # why there are no such weights; empty if there are
    shuffled: bool = False


def sequence_of(topology: str | dict[str, Any], names: list[str], rule: str, seed: int) -> Sequence:
    """For any topology but `auto`."""
    if topology == "matching":
        return _matchings(names, rule)
    if topology == "one-peer":
        return _joined(topology, [of_graph(topology, hop, names, rule) for hop in _hops(len(names))], names)
    if isinstance(topology, dict) and "sequence" in topology:
        return _joined("sequence", list(_listed(topology, names, rule, seed)), names)
    return _joined(None, [_single(topology, names, rule, seed)], names)


def of_graph(label: str, graph: Graph, names: list[str], rule: str) -> Sequence:
    if fault := unbalanced(graph, names):
        return Sequence(label, graph, [Weighted(Arcs.of(graph), [])], rule, fault)
    rule, w = weigh(graph, rule, names)
    return Sequence(label, graph, [Weighted(w, ["doubly"])], rule, "")


def _single(topology: Any, names: list[str], rule: str, seed: int) -> Sequence:
    if isinstance(topology, str):
        return of_graph(*named_graph(topology, len(names), seed), names, rule)
    if not isinstance(topology, dict):
        raise InputError(f"a topology must be {TOPOLOGY_FORMS}")
    if "matrix" not in topology:
        return of_graph("custom", from_edges(topology, names), names, rule)
    if rule != "auto":
        raise InputError(f"a weight matrix sets its own weights; leave out the weights `{rule}`")
    graph, weighted, fault = from_matrix(topology, names)
    return Sequence("custom", graph, [weighted], "given", fault)


def _listed(topology: dict[str, Any], names: list[str], rule: str, seed: int) -> Iterator[Sequence]:
    items = topology["sequence"]
    if set(topology) != {"sequence"} or not isinstance(items, list | tuple):
        raise InputError(f"a topology must be {TOPOLOGY_FORMS}")
    if not 1 <= len(items) <= limits.GRAPHS:
        raise InputError(f"a list of graphs has from 1 to {limits.GRAPHS:,} of them, not {len(items):,}")
    size = 0
    for k, item in enumerate(items):
        try:
            if item in ("auto", *CHANGING) or (isinstance(item, dict) and "sequence" in item):
                raise InputError("it must be one fixed graph, and not `auto`")
            part = _single(item, names, rule, seed + k)
        except InputError as error:
            raise InputError(f"graph {k + 1} of the list: " + error.message) from None
        size += len(names) + part.union.number_of_edges()
        if size > limits.LINKS:
            raise InputError(f"a list of graphs has {limits.LINKS:,} nodes and links in all, at most")
        yield part._replace(fault=part.fault and f"in graph {k + 1} of the list, {part.fault}")


def _joined(label: str | None, parts: list[Sequence], names: list[str]) -> Sequence:
    """Only the union of the parts need be connected."""
    import networkx as nx

    whole = parts[0]
    if len(parts) > 1:
        union = nx.empty_graph(len(names), nx.DiGraph)
        graphs = [part.graphs[0] for part in parts]
        for graph in graphs:
            union.add_edges_from(zip(graph.arcs.columns.tolist(), graph.arcs.rows.tolist(), strict=True))
        rule = whole.rule if all(part.rule == whole.rule for part in parts) else "auto"
        whole = Sequence("", union, graphs, rule, next((part.fault for part in parts if part.fault), ""))
    check_connected(whole.union, names)
    if not any(graph.arcs.diagonal.any() for graph in whole.graphs):
        check_primitive(whole.union, names)
    return whole._replace(label=label or whole.label)


def _hops(n: int) -> Iterator[Graph]:
    """The one-peer exponential graphs: in turn k, i sends to i + 2ᵏ alone."""
    import networkx as nx

    for k in range(max((n - 1).bit_length(), 1)):
        graph = nx.empty_graph(n, nx.DiGraph)
        graph.add_edges_from((i, (i + 2**k) % n) for i in range(n) if n > 1)
        yield graph


def _matchings(names: list[str], rule: str) -> Sequence:
    """One matching, whose nodes are shuffled in each turn. So any two nodes may meet."""
    import networkx as nx

    n = len(names)
    check_links(n * (n - 1) // 2, "matching")
    pairs = nx.empty_graph(n)
    pairs.add_edges_from((i, i + 1) for i in range(0, n - 1, 2))
    return of_graph("matching", pairs, names, rule)._replace(union=nx.complete_graph(n), shuffled=n > 2)
