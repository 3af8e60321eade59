"""The spanning tree that sums travel on."""

import numpy as np

from gradmesh_core import limits
from gradmesh_core.graphs.arcs import Graph

LARGE_GRAPH_SEARCHES = 12


def spanning_tree(graph: Graph) -> tuple[list[int | None], int]:
    """Each node's parent, and the height: a breadth-first tree from a centre of the undirected graph."""
    import networkx as nx

    root, height = _centre(graph)
    parents = dict(nx.bfs_predecessors(graph, root, sort_neighbors=sorted))
    return [parents.get(i) for i in range(len(graph))], height


def _centre(graph: Graph) -> tuple[int, int]:
    """A node of least eccentricity, which is the distance to its farthest node, and that distance.

    A breadth-first search from one node gives a lower bound on every other node's eccentricity. Searches
    alternate between the node with the least bound and the node farthest from it. A graph larger than the
    limit on agents gets only a few searches, so the best node found may not be a centre.
    """
    import networkx as nx

    n = len(graph)
    lower_bound = np.zeros(n, dtype=int)
    distance = np.zeros(n, dtype=int)
    searched: set[int] = set()
    root = 0
    height = n
    for turn in range(n if n <= limits.AGENTS else LARGE_GRAPH_SEARCHES):
        node = int(distance.argmax())
        if turn % 2 == 0 or node in searched:
            node = int(lower_bound.argmin())
        searched.add(node)
        found = nx.single_source_shortest_path_length(graph, node)
        distance[list(found)] = list(found.values())
        eccentricity = int(distance.max())
        if eccentricity < height:
            root = node
            height = eccentricity
        lower_bound = np.maximum(lower_bound, np.maximum(distance, eccentricity - distance))
        if lower_bound.min() >= height:
            break
    return root, height
