"""The named graphs."""

import math
import random
from collections.abc import Callable, Iterator
from itertools import count, islice

import numpy as np

from gradmesh_core.errors import InputError
from gradmesh_core.graphs.arcs import Graph
from gradmesh_core.graphs.checks import check_links
from gradmesh_core.graphs.turns import CHANGING

TOPOLOGIES = (
    *("auto", "ring", "path", "star", "grid", "torus", "hypercube", "complete"),
    *("random[:P]", "geometric[:R]", "expander[:DEGREE]", "directed-ring", "exponential"),
    *CHANGING,
)
DEGREE = 4  # of the default expander
EXPANDER_TRIES = 3


def named_graph(topology: str, n: int, seed: int) -> tuple[str, Graph]:
    """The graph and its usual name, for any fixed topology but `auto`."""
    import networkx as nx

    rng = random.Random(seed)
    kind, colon, text = topology.partition(":")
    number = _parameter(topology, text) if colon else None
    match kind, number:
        case "ring", None:
            graph = nx.cycle_graph(n)
        case "path", None:
            graph = nx.path_graph(n)
        case "star", None:
            graph = nx.star_graph(n - 1)
        case "grid" | "torus", None:
            graph = _lattice(n, wrap=kind == "torus")
        case "hypercube", None:
            graph = _hypercube(n)
        case "complete", None:
            check_links(n * (n - 1) // 2, topology)
            graph = nx.complete_graph(n)
        case "random", _:
            p = 2 * math.log(n) / n if number is None else number
            if p > 1:
                raise InputError(f"in the topology {topology!r}, P is the chance of each link: 1 at most")
            graph = _draw_connected(
                lambda: nx.fast_gnp_random_graph(n, p, rng), p * n * (n - 1) / 2, number, kind
            )
        case "geometric", _:
            r = math.sqrt(2 * math.log(n) / (math.pi * n)) if number is None else min(number, 2.0)
            links = min(math.pi * r * r, 1) * n * (n - 1) / 2
            graph = _draw_connected(lambda: _geometric(n, r, rng), links, number, kind)
        case "expander", _:
            graph = _expander(n, DEGREE if number is None else number, rng)
        case "directed-ring", None:
            graph = nx.cycle_graph(n, nx.DiGraph)
        case "exponential" | "directed-exponential", None:
            topology = "exponential"
            graph = nx.empty_graph(n, nx.DiGraph)
            graph.add_edges_from((i, (i + 2**k) % n) for i in range(n) for k in range((n - 1).bit_length()))
        case _:
            raise InputError(f"there is no topology {topology[:60]!r}; choose from {', '.join(TOPOLOGIES)}")
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return topology, graph


def _parameter(topology: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(f"the topology {topology[:60]!r} needs a positive number after its colon")
    return number


def automatic_graphs(n: int, seed: int, closed: set[int]) -> Iterator[tuple[str, Graph]]:
    """What `auto` may pick, by name, the most wanted first: expanders, and then the densest graph there is.

    No link may join two closed nodes. Where one would, the listening nodes form the expander, and the rest
    join it.
    """
    import networkx as nx

    rng = random.Random(seed)
    listening = [i for i in range(n) if i not in closed]
    for _ in range(EXPANDER_TRIES):
        graph = _expander(n, DEGREE, rng)
        if not listening or not any(i in closed and j in closed for i, j in graph.edges):
            yield "complete" if n <= DEGREE + 1 else "expander", graph
            continue
        graph = nx.empty_graph(n)
        graph.add_edges_from(
            (listening[i], listening[j]) for i, j in _expander(len(listening), DEGREE, rng).edges
        )
        links_each = min(len(listening), 3)
        for turn, i in enumerate(sorted(closed)):
            graph.add_edges_from(
                (i, listening[(turn * links_each + k) % len(listening)]) for k in range(links_each)
            )
        yield "auto", graph
    graph = nx.empty_graph(n)
    graph.add_edges_from((i, j) for i in listening for j in range(n) if i != j)
    yield "complete" if len(closed) < 2 else "auto", graph


def _lattice(n: int, wrap: bool) -> Graph:
    """A grid or a torus. With no rectangle of sides within 1:2, the last row is short.

    The torus then winds each row on to the next, as a helix.
    """
    import networkx as nx

    height = max(k for k in range(1, math.isqrt(n) + 1) if n % k == 0)
    rectangular = n <= 2 * height**2
    width = n // height if rectangular else math.isqrt(n - 1) + 1
    graph = nx.empty_graph(n)
    for i in range(n):
        right = i - i % width + (i + 1) % width if rectangular else i + 1
        if wrap:
            graph.add_edges_from([(i, right % n), (i, (i + width) % n)])
        else:
            ends = [i + 1, i + width] if (i + 1) % width else [i + width]
            graph.add_edges_from((i, j) for j in ends if j < n)
    return graph


def _hypercube(n: int) -> Graph:
    import networkx as nx

    bits = n.bit_length() - 1
    if n != 2**bits:
        raise InputError(
            f"a hypercube needs a power of two nodes, such as {2**bits} or {2 ** (bits + 1)}, and there are "
            f"{n}; `expander` and `exponential` mix as well on any number"
        )
    graph = nx.empty_graph(n)
    graph.add_edges_from((i, i | 2**k) for i in range(n) for k in range(bits) if not i & 2**k)
    return graph


def _geometric(n: int, radius: float, rng: random.Random) -> Graph:
    """Points in the unit square, linked within `radius`. (The one in networkx imports SciPy.)"""
    import networkx as nx

    points = np.array([complex(rng.random(), rng.random()) for _ in range(n)])
    order = np.argsort(points)
    points = points[order]
    graph = nx.empty_graph(n)
    for k, end in enumerate(np.searchsorted(points.real, points.real + radius, side="right")):
        near = order[k + 1 : end][abs(points[k + 1 : end] - points[k]) <= radius]
        graph.add_edges_from((int(order[k]), j) for j in near.tolist())
    return graph


def _draw_connected(draw: Callable[[], Graph], links: float, parameter: float | None, kind: str) -> Graph:
    """The first connected draw. A user's parameter may never give one, so its tries are limited."""
    import networkx as nx

    check_links(round(links), kind)
    for tries in count(1):
        graph = draw()
        if nx.is_connected(graph) or (parameter and tries >= min(100, 100_000 / (len(graph) + links))):
            break
    return graph


def _expander(n: int, degree: float, rng: random.Random) -> Graph:
    """A random regular graph. Small ones vary, so they are the best of several."""
    import networkx as nx

    d = min(int(degree), n - 1)
    if degree != int(degree) or d < min(3, n - 1) or n * d % 2:
        raise InputError(
            f"no expander on {n} nodes has degree {degree:g}; give a whole number from 3 up, "
            "and an even one if the number of nodes is odd"
        )
    check_links(n * d // 2, "expander")

    def draw() -> Graph:
        graph = nx.empty_graph(n)
        graph.add_edges_from(nx.random_regular_graph(min(d, n - 1 - d), n, rng).edges)
        return graph if 2 * d < n else nx.complement(graph)  # dense ones are slow to draw directly

    def second_eigenvalue(graph: Graph) -> float:
        others = np.linalg.eigvalsh(nx.to_numpy_array(graph) + np.eye(n))[:-1]
        return round(float(abs(others).max()), 9)  # rounding error must not decide a tie

    draws = filter(nx.is_connected, (draw() for _ in count()))
    return min(islice(draws, 16), key=second_eigenvalue) if d + 1 < n <= 64 else next(draws)
