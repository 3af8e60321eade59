"""Doubly stochastic weights for a graph."""

from dataclasses import replace

import numpy as np

from gradmesh_core.errors import InputError
from gradmesh_core.graphs.arcs import Arcs, Graph

WEIGHTS = ("auto", "metropolis", "lazy-metropolis", "laplacian", "sinkhorn")
TOLERANCE = 1e-15  # on the sum of a row or a column


def weigh(graph: Graph, rule: str, names: list[str]) -> tuple[str, Arcs]:
    """W, and the rule's name once `auto` has chosen."""
    arcs = Arcs.of(graph)
    if rule == "auto":
        rule = "metropolis" if arcs.two_way else "sinkhorn"
    if rule == "sinkhorn":
        return rule, sinkhorn(arcs, graph)
    if not arcs.two_way:
        k = int(arcs.reverse.argmin())
        raise InputError(
            f"{rule} weights need two-way links, but {names[arcs.columns[k]]} sends to "
            f"{names[arcs.rows[k]]} and hears nothing back; use the weights `sinkhorn`"
        )
    degree = np.bincount(arcs.rows, minlength=arcs.n)
    if rule == "laplacian":  # W = I − L/(1 + largest degree)
        return rule, arcs.with_weights(arcs.values / (1 + degree.max()))
    metropolis = 1 / (1 + np.maximum(degree[arcs.rows], degree[arcs.columns]))
    return rule, arcs.with_weights(metropolis / 2 if rule == "lazy-metropolis" else metropolis)


def sinkhorn(arcs: Arcs, graph: Graph) -> Arcs:
    """Scale rows and columns in turn until both sum to 1. A symmetric matrix stays symmetric.

    On a long, thin graph that takes about n² sweeps, so they are limited and `_balance` does the rest.
    """
    w = arcs
    for _ in range(min(2_000, 100_000_000 // (len(w.values) + w.n))):
        columns = w.column_sums()
        if max(abs(columns - 1).max(), abs(w.row_sums() - 1).max()) <= TOLERANCE:
            break
        w = replace(w, values=w.values / columns[w.columns], diagonal=w.diagonal / columns)
        rows = w.row_sums()
        w = replace(w, values=w.values / rows[w.rows], diagonal=w.diagonal / rows)
    else:
        if not arcs.symmetric:
            return _balance(w, graph)
    if arcs.symmetric and w is not arcs:
        return _normalised(replace(w, values=(w.values + w.values[arcs.reverse]) / 2))
    return w


def _balance(w: Arcs, graph: Graph) -> Arcs:
    """Make each column's sum equal its row's, by adding weight on paths to and from a node of each part."""
    import networkx as nx

    values = w.values.copy()
    excess = w.row_sums() - w.column_sums()
    roots = [min(part) for part in nx.weakly_connected_components(graph)]
    for inward in (True, False):
        load = np.maximum(excess if inward else -excess, 0)
        edges = [edge for root in roots for edge in nx.bfs_edges(graph, root, reverse=inward)]
        for near, far in reversed(edges):
            load[near] += load[far]
        nears, fars = np.array(edges).T
        values[w.find(nears, fars) if inward else w.find(fars, nears)] += load[fars]
    return _normalised(replace(w, values=values))


def _normalised(w: Arcs) -> Arcs:
    """Turn a matrix whose every row sums to the same as its column into a doubly stochastic one."""
    return w.with_weights(w.values / w.row_sums().max())
