"""Refusals that name the nodes at fault."""

from collections.abc import Collection, Iterable

from gradmesh_core import limits
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.graphs.arcs import Graph
from gradmesh_core.wording import listed


def node_names(names: list[str], nodes: Iterable[int]) -> str:
    """A few names, and a count of the rest."""
    return listed([names[i] for i in sorted(nodes)], 4)


def check_links(links: int, topology: str) -> None:
    if links > limits.LINKS:
        raise InputError(
            f"this {topology} graph would have {links:,} links, and the limit is {limits.LINKS:,}; "
            "choose a sparser one, such as `auto`"
        )


def check_connected(graph: Graph, names: list[str]) -> None:
    """Every node must reach every other, along the arcs."""
    import networkx as nx

    directed = graph.is_directed()
    components = nx.strongly_connected_components if directed else nx.connected_components
    largest = max(components(graph), key=len)
    if len(largest) == len(graph):
        return
    source = min(largest)
    unreached = set(graph) - largest - nx.descendants(graph, source)
    fault = (
        f"no path leads from {names[source]} to {node_names(names, unreached)}"
        if unreached
        else f"no path leads from {node_names(names, set(graph) - largest)} to {names[source]}"
    )
    raise InputError(f"the graph is not {'strongly ' if directed else ''}connected: {fault}; add links")


def check_primitive(graph: Graph, names: list[str]) -> None:
    """For a matrix with nothing on its diagonal."""
    import networkx as nx

    if not nx.is_aperiodic(graph):
        raise InputError(
            f"the weight matrix is not primitive: values cycle among {node_names(names, graph)} and never "
            "settle; give a site some weight of its own, on the diagonal"
        )


def unbalanced(graph: Graph, names: list[str]) -> str:
    """Why no doubly stochastic matrix has these arcs; empty if one has, as every arc is on a cycle."""
    import networkx as nx

    if not graph.is_directed():
        return ""
    part = {i: k for k, nodes in enumerate(nx.strongly_connected_components(graph)) for i in nodes}
    for i, j in graph.edges:
        if part[i] != part[j]:
            return f"no weights are doubly stochastic: {names[i]} sends to {names[j]}, with no path back"
    return ""


def check_closed(links: list[tuple[int, int]], closed: Collection[int], names: list[str]) -> None:
    """One end of each link must accept connections."""
    closed_nodes = set(closed)
    for i, j in links:
        if i in closed_nodes and j in closed_nodes:
            alternative = ", or use the topology `auto`" if len(closed_nodes) < len(names) else ""
            raise NetworkError(
                f"the graph links {names[i]} and {names[j]}, but neither accepts connections; "
                f"let one of them listen{alternative}"
            )
