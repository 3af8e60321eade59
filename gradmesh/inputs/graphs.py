"""A topology as a user gives it, as data: a job names no file and holds no object."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

from gradmesh_core.errors import InputError


def is_networkx(value: Any) -> bool:
    return hasattr(value, "is_directed") and hasattr(value, "adjacency")


def as_data(topology: Any, folder: Path) -> Any:
    """Anything that is no graph at all is left for the Spec to refuse."""
    if isinstance(topology, str) and "," in topology and not os.path.isfile(folder / topology):
        topology = [part.strip() for part in topology.split(",")]
    if not isinstance(topology, list | tuple):
        return _single(topology, folder, _labels([topology]))
    labels = _labels(topology)
    graphs = []
    for item in topology:
        graph = _single(item, folder, labels)
        if not isinstance(graph, str | dict):
            raise InputError(
                f"a list as a topology holds graphs, one for each iteration, not {item!r:.40}; "
                'give links as {"edges": [...]}, or weights as {"matrix": [...]}'
            )
        graphs.append(graph)
    return {"sequence": graphs}


def _single(topology: Any, folder: Path, labels: dict[Any, str | int]) -> Any:
    if is_networkx(topology):
        return _from_networkx(topology, labels)
    if getattr(topology, "ndim", None) == 2 and hasattr(topology, "tolist"):
        return {"matrix": topology.tolist()}
    if not isinstance(topology, str | os.PathLike):
        return topology
    from gradmesh_core.graphs import TOPOLOGIES
    from gradmesh_core.graphs.files import read_graph

    name = os.fspath(topology)
    if name.partition(":")[0] in {known.partition("[")[0] for known in TOPOLOGIES}:
        return name
    looks_like_a_file = os.path.isfile(folder / name) or Path(name).suffix or Path(name).name != name
    return read_graph(folder / name) if looks_like_a_file else name


def _labels(topologies: list[Any] | tuple[Any, ...]) -> dict[Any, str | int]:
    """The nodes of all these networkx graphs, in the order of the sites, and what the job calls each.

    The graphs of a list share them, as each may leave out the nodes that it does not link.
    """
    nodes = list(dict.fromkeys(node for graph in topologies if is_networkx(graph) for node in graph))
    if all(isinstance(node, str) for node in nodes):
        return {node: str(node) for node in nodes}
    try:
        nodes.sort()
    except TypeError:
        raise InputError(
            "the graph's nodes are of several kinds; label all by site name or by number"
        ) from None
    return {node: int(node) if isinstance(node, Integral) else k for k, node in enumerate(nodes)}


def _from_networkx(graph: Any, labels: dict[Any, str | int]) -> dict[str, Any]:
    if any(a == b and weight != 1 for a, b, weight in graph.edges(data="weight", default=1)):
        raise InputError(
            "this graph has weights on its self-loops, but only a graph's links are used; "
            "to mix with those weights, give the matrix: networkx.to_numpy_array(graph).T"
        )
    return {
        "nodes": list(labels.values()),
        "edges": [[labels[a], labels[b]] for a, b in graph.edges()],
        "directed": graph.is_directed(),
    }
