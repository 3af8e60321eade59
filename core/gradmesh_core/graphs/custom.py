"""The user's own graph, as data from outside: every part of it is checked."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.arcs import Arcs, Graph
from gradmesh_core.graphs.checks import check_links, node_names, unbalanced
from gradmesh_core.graphs.turns import MATRICES, Weighted
from gradmesh_core.graphs.weights import sinkhorn

TOPOLOGY_FORMS = (
    'a name, {"edges": [[a, b], ...], "directed": true or false}, {"matrix": [[...], ...]} or a list of those'
)
LARGEST_ROUNDING = 0.03  # the most by which rounded decimals may make a sum miss 1


def from_edges(spec: dict[str, Any], names: list[str]) -> Graph:
    """[a, b] lets a send to b, and b to a unless the graph is directed. Self-loops are dropped."""
    import networkx as nx

    edges = spec.get("edges")
    directed = spec.get("directed", False)
    unknown = set(spec) - {"nodes", "edges", "directed"}
    if unknown or not isinstance(edges, list | tuple) or type(directed) is not bool:
        raise InputError(f"a topology must be {TOPOLOGY_FORMS}")
    check_links(len(edges), "custom")
    for k, edge in enumerate(edges, 1):
        if not isinstance(edge, list | tuple) or len(edge) != 2 or {*map(type, edge)} - {str, int}:
            raise InputError(f"link {k} of the graph must be a pair of site names or positions")
    ends = list(dict.fromkeys(end for edge in edges for end in edge))
    node = _labelled(spec["nodes"], ends, names) if "nodes" in spec else _nodes(ends, names)
    graph = nx.empty_graph(len(names), nx.DiGraph if directed else nx.Graph)
    graph.add_edges_from((node[a], node[b]) for a, b in edges if node[a] != node[b])
    return graph


def _labelled(labels: Any, ends: list[str | int], names: list[str]) -> dict[str | int, int]:
    """For a graph that lists its own nodes. They are the sites of those names, or else the sites in order."""
    if not isinstance(labels, list | tuple) or {*map(type, labels)} - {str, int} or set(ends) - set(labels):
        raise InputError("a graph's nodes must be a list of names or numbers, with both ends of every link")
    labels = list(dict.fromkeys(labels))
    by_name = {name: i for i, name in enumerate(names)}
    strangers = [label for label in labels if str(label) not in by_name]
    if not strangers:
        return {label: by_name[str(label)] for label in labels}
    if any(label in by_name for label in labels):
        raise InputError(
            f"the graph's nodes are sites' names, but for {repr(strangers[0])[:60]}; "
            f"the sites are {node_names(names, range(len(names)))}"
        )
    if len(labels) != len(names):
        raise InputError(f"the graph has {len(labels):,} nodes, but there are {len(names):,} sites")
    return {label: i for i, label in enumerate(labels)}


def _nodes(ends: list[str | int], names: list[str]) -> dict[str | int, int]:
    """The node that each end of a link means. The text "2" is a position, unless a site has that name."""
    by_name: dict[str | int, int] = {name: i for i, name in enumerate(names)}
    by_position = {form: i for i in range(len(names)) for form in (i + 1, str(i + 1))}
    nodes = by_position | by_name
    for end in ends:
        if end not in nodes:
            raise InputError(
                f"the graph has a link to {repr(end)[:60]}, which is neither a site "
                f"({node_names(names, range(len(names)))}) nor a position from 1 to {len(names)}"
            )
    if any(isinstance(end, str) and end not in by_name for end in ends):
        for end in ends:
            if by_position.get(end, nodes[end]) != nodes[end]:
                raise InputError(f"in the graph, {end} is one site's name and another's position; use names")
    return nodes


def from_matrix(spec: dict[str, Any], names: list[str]) -> tuple[Graph, Weighted, str]:
    """The graph, its weights, and why they are not doubly stochastic if only rows or columns sum to 1.

    The weights are rescaled if rounded decimals make their sums miss 1.
    """
    import networkx as nx

    if set(spec) != {"matrix"}:
        raise InputError(f"a topology must be {TOPOLOGY_FORMS}")
    matrix = _entries(spec["matrix"], names)
    row_fault = _wrong_sums(matrix, "row", names)
    column_fault = _wrong_sums(matrix.T, "column", names)
    if row_fault and column_fault:
        raise InputError(f"{row_fault}; correct it")
    if row_fault:
        matrix /= matrix.sum(axis=0)
    elif column_fault:
        matrix /= matrix.sum(axis=1, keepdims=True)
    graph = nx.empty_graph(len(names), nx.DiGraph)
    graph.add_edges_from((j, i) for i, j in np.argwhere(matrix).tolist() if i != j)
    arcs = Arcs.of(graph)
    given = replace(arcs, values=matrix[arcs.rows, arcs.columns], diagonal=matrix.diagonal().copy())
    if fault := row_fault or column_fault:
        return graph, Weighted(given, ["column" if row_fault else "row"]), fault
    if fault := unbalanced(graph, names):  # only rounding let its sums pass
        return graph, Weighted(arcs, []), fault
    return graph, Weighted(sinkhorn(given, graph), list(MATRICES)), ""


def _wrong_sums(lines: Array, line: str, names: list[str]) -> str:
    sums = lines.sum(axis=1)
    slack = np.minimum(_rounding_error(lines).sum(axis=1), LARGEST_ROUNDING)
    wrong = np.flatnonzero(abs(sums - 1) > slack + 1e-6)
    if not len(wrong):
        return ""
    return (
        f"the weight matrix is not doubly stochastic: the {line} does not sum to 1 for "
        f"{node_names(names, wrong)} (the first sums to {sums[wrong[0]]:.7g})"
    )


def _entries(rows: Any, names: list[str]) -> Array:
    n = len(names)
    if not isinstance(rows, list | tuple) or len(rows) != n:
        raise InputError(f"the weight matrix must be a list of {n} rows, one for each site")
    check_links(n * (n - 1) // 2, "matrix")
    for name, row in zip(names, rows, strict=True):
        if not isinstance(row, list | tuple) or len(row) != n:
            raise InputError(f"the row of {name} in the weight matrix must have {n} entries")
        if not all((isinstance(w, float) or type(w) is int) and 0 <= w <= 1 for w in row):
            raise InputError(f"the row of {name} in the weight matrix must hold only numbers from 0 to 1")
    return np.array(rows, dtype=float)


def _rounding_error(matrix: Array) -> Array:
    """How far rounding may have moved each entry: half its last decimal place. Tenths count as exact."""
    slack = np.zeros_like(matrix)
    for places in range(7, 0, -1):
        slack[matrix.round(places) == matrix] = 0.5 * 10.0**-places if places > 1 else 0
    return slack
