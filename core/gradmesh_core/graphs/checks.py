"""Refusals that name the nodes at fault."""

from collections.abc import Collection, Iterable

from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.graphs.arcs import Graph
from gradmesh_core.wording import listed

LINKS = 2_000_000  # in one graph: a complete graph on 2,000 nodes, or an exponential one on 100,000


def some(names: list[str], nodes: Iterable[int]) -> str:
    """A few names, and a count of the rest."""
    return listed([names[i] for i in sorted(nodes)], 4)


def check_links(links: int, topology: str) -> None:
    if links > LINKS:
        raise InputError(
            f"this {topology} graph would have {links:,} links, and the limit is {LINKS:,}; "
            "choose a sparser one, such as `auto`"
        )


def check_connected(graph: Graph, names: list[str]) -> None:
    """Every node must reach every other, along the arcs."""
    import networkx as nx

    directed = graph.is_directed()
    main = max((nx.strongly_connected_components if directed else nx.connected_components)(graph), key=len)
    if len(main) == len(graph):
        return
    hub = min(main)
    deaf = set(graph) - main - nx.descendants(graph, hub)
    fault = (
        f"no path leads from {names[hub]} to {some(names, deaf)}"
        if deaf
        else f"no path leads from {some(names, set(graph) - main)} to {names[hub]}"
    )
    raise InputError(f"the graph is not {'strongly ' if directed else ''}connected: {fault}; add links")


def check_closed(links: list[tuple[int, int]], closed: Collection[int], names: list[str]) -> None:
    """One end of each link must accept connections."""
    shut = set(closed)
    for i, j in links:
        if i in shut and j in shut:
            other = ", or use the topology `auto`" if len(shut) < len(names) else ""
            raise NetworkError(
                f"the graph links {names[i]} and {names[j]}, but neither accepts connections; "
                f"let one of them listen{other}"
            )
