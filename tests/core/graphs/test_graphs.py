"""Graphs, weights and trees, against dense algebra, networkx and closed forms."""

import itertools
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.graphs import TOPOLOGIES, WEIGHTS, build
from gradmesh_core.graphs.files import read_graph
from gradmesh_core.graphs.turns import CHANGING
from gradmesh_core.theory import stable_step

KINDS = [name.partition("[")[0] for name in TOPOLOGIES if name not in CHANGING]
ABC = ["a", "b", "c"]


def make(topology, n, weights="auto", seed=0, closed=()):
    return build([f"s{i}" for i in range(n)], topology, weights, seed, closed)


def dense(net):
    W = net.operator()
    return W if isinstance(W, np.ndarray) else W.toarray()


def edges_of(graph):
    return {"edges": [[a + 1, b + 1] for a, b in graph.edges], "directed": graph.is_directed()}


def digraph(n, chords, seed):
    """A directed ring with random chords."""
    graph = nx.cycle_graph(n, nx.DiGraph)
    graph.add_edges_from(np.random.default_rng(seed).integers(n, size=(chords, 2)).tolist())
    return edges_of(graph)


def check(net):
    """Every promise of a network, from its places alone."""
    mesh, n = net.mesh, net.mesh.n
    places = [net.place(i) for i in range(n)]
    W = np.zeros((n, n))
    for place in places:
        own, given = place.weights["doubly"]
        W[[place.index, *place.listeners], place.index] = [own, *given]
    assert np.array_equal(W, dense(net)) and W.min() >= 0
    assert max(abs(W.sum(0) - 1).max(), abs(W.sum(1) - 1).max()) < 1e-14
    assert mesh.lam == pytest.approx(np.linalg.norm(W - 1 / n, 2), abs=1e-11) and mesh.lam < 1
    assert mesh.symmetric == np.array_equal(W, W.T)
    assert len(mesh.spectrum) <= 64 and bool(mesh.spectrum) == (n > 1)
    off = W - np.diag(W.diagonal())
    assert mesh.arcs == np.count_nonzero(off)
    assert net.links == list(map(tuple, np.argwhere(np.triu(off + off.T)).tolist()))
    tree = nx.empty_graph(n)
    for place in places:
        assert place.listeners == np.flatnonzero(off[:, place.index]).tolist()
        assert place.senders == np.flatnonzero(off[place.index]).tolist()
        assert place.children == [other.index for other in places if other.parent == place.index]
        assert set(place.children) <= set(place.neighbours)
        tree.add_edges_from((place.index, child) for child in place.children)
    (root,) = [place.index for place in places if place.parent is None]
    assert nx.is_tree(tree)
    assert nx.eccentricity(tree, root) == mesh.height == nx.radius(nx.from_numpy_array(off + off.T))
    return W


@pytest.mark.parametrize("kind", KINDS)
def test_every_topology_at_every_small_size(kind):
    for n in [1, 2, 4, 8, 32] if kind == "hypercube" else [*range(1, 14), 23]:
        check(make(kind, n, seed=n))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", ["path", "star", "geometric"])
def test_every_weight_rule(kind, weights):
    for n in (1, 2, 14):
        net = make(kind, n, weights)
        check(net)
        assert net.mesh.symmetric


def test_weights_follow_their_formulas():
    graph = nx.lollipop_graph(4, 3)
    metropolis = check(make(edges_of(graph), 7))
    assert [metropolis[0, 1], metropolis[3, 4], metropolis[5, 6]] == [1 / 4, 1 / 5, 1 / 3]
    assert np.allclose(check(make(edges_of(graph), 7, "lazy-metropolis")), (np.eye(7) + metropolis) / 2)
    A = nx.to_numpy_array(graph)
    assert np.allclose(check(make(edges_of(graph), 7, "laplacian")), np.eye(7) - (np.diag(A.sum(1)) - A) / 5)
    W = check(make(edges_of(graph), 7, "sinkhorn"))
    assert np.allclose(W, (A + np.eye(7)) * np.sqrt(np.outer(W.diagonal(), W.diagonal())))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("ring", {8: 0.8047, 10: 0.8727, 16: 0.9493, 100: 0.9987}),
        ("directed-ring", {8: 0.9239, 10: 0.9511, 16: 0.9808, 100: 0.9995}),
        ("directed-exponential", {8: 0.5, 10: 0.6, 16: 0.6, 100: 0.75}),
        ("grid", {16: 0.8686, 100: 0.9795}),
        ("complete", {7: 0, 100: 0}),
    ],
)
def test_known_lambdas(kind, expected):
    assert {n: round(make(kind, n).mesh.lam, 4) for n in expected} == expected


def test_shapes_are_those_of_networkx():
    for kind, n, graph in [
        ("grid", 12, nx.grid_2d_graph(3, 4)),
        ("torus", 20, nx.grid_2d_graph(4, 5, periodic=True)),
        ("hypercube", 16, nx.hypercube_graph(4)),
    ]:
        assert nx.is_isomorphic(nx.Graph(make(kind, n).links), graph)
    for n, degree in [(10, 3), (9, 6), (30, 28)]:
        assert {d for _, d in nx.Graph(make(f"expander:{degree}", n).links).degree} == {degree}


@pytest.mark.parametrize("kind", ["auto", "random", "random:0.3", "geometric", "geometric:0.5", "expander:3"])
def test_the_seed_decides(kind):
    assert make(kind, 20, seed=1).links == make(kind, 20, seed=1).links != make(kind, 20, seed=2).links


@pytest.mark.parametrize(("n", "chords"), [(3, 1), (9, 4), (30, 60), (150, 2), (150, 200)])
def test_sinkhorn_on_any_strongly_connected_digraph(n, chords):
    net = make(digraph(n, chords, seed=n), n)
    values = np.linalg.eigvals(check(net))
    others = [(z.real, z.imag) for z in np.delete(values, values.real.argmax())]
    for form in ("cta", "semi-atc", "atc", "dgd"):
        assert stable_step(form, net.mesh.spectrum) == pytest.approx(stable_step(form, others), rel=0.01)


@pytest.mark.parametrize("topology", ["grid", "star", "expander", "path", digraph(520, 300, seed=0)])
def test_large_graphs_agree_with_dense_algebra(topology):
    net = make(topology, 520)
    W = net.operator().toarray()
    assert abs(W.sum(0) - 1).max() < 1e-13
    assert net.mesh.lam == pytest.approx(np.linalg.norm(W - 1 / 520, 2), abs=1e-10)
    if net.mesh.symmetric:
        assert [re for re, _ in net.mesh.spectrum] == pytest.approx(np.linalg.eigvalsh(W)[[0, -2]], abs=1e-9)
    else:
        values = np.linalg.eigvals(W)
        others = [(z.real, z.imag) for z in np.delete(values, values.real.argmax())]
        assert 0 < stable_step("cta", net.mesh.spectrum) <= stable_step("cta", others)


def test_tiny_gaps_are_accurate():
    n = 10_000
    assert 1 - make("ring", n).mesh.lam == pytest.approx(4 / 3 * np.sin(np.pi / n) ** 2, rel=1e-6)
    assert 1 - make("path", n).mesh.lam == pytest.approx(4 / 3 * np.sin(np.pi / 2 / n) ** 2, rel=1e-6)
    n = 3_000
    order = (np.random.default_rng(0).permutation(n) + 1).tolist()
    shuffled = make({"edges": list(itertools.pairwise(order))}, n).mesh
    assert 1 - shuffled.lam == pytest.approx(4 / 3 * np.sin(np.pi / 2 / n) ** 2, rel=1e-6)
    assert shuffled.height == n // 2


@pytest.mark.parametrize("n", [2, 3, 5, 8, 20])
def test_auto_never_links_two_closed_nodes(n):
    for count in {1, n // 2, n - 1}:
        closed = set(np.random.default_rng(count).permutation(n)[:count].tolist())
        net = make("auto", n, closed=closed)
        check(net)
        assert not any({i, j} <= closed for i, j in net.links)


def test_a_link_between_closed_nodes_is_refused():
    with pytest.raises(NetworkError, match="s0 and s4"):
        make("directed-ring", 5, closed=[0, 4])
    with pytest.raises(NetworkError, match="s0 and s1"):
        make("auto", 3, closed=[0, 1, 2])
    assert make("ring", 4, closed=[0, 2]).links == make("ring", 4).links


@pytest.mark.parametrize(
    ("topology", "n", "weights", "message"),
    [
        ("hypercube", 6, "auto", "power of two"),
        ("rnig", 3, "auto", "choose from"),
        ("ring:2", 3, "auto", "choose from"),
        ("ring", 3, "even", "choose from"),
        ("ring", 0, "auto", "from 1 to"),
        ("random:nan", 3, "auto", "positive number"),
        ("random:2", 3, "auto", "1 at most"),
        ("random:0.001", 30, "auto", "not connected.* more"),
        ("expander:3", 7, "auto", "even"),
        ("expander:1", 8, "auto", "from 3 up"),
        ("complete", 10_000, "auto", "limit"),
        ("geometric:1e300", 10_000, "auto", "limit"),
        ("directed-ring", 4, "metropolis", "s3 sends to s0"),
        (None, 2, "auto", "must be"),
        ({}, 2, "auto", "must be"),
        ({"edges": [[1, 2]], "directed": "no"}, 2, "auto", "must be"),
        ({"edges": [[1, 2]], "matrix": [[1]]}, 2, "auto", "must be"),
        ({"edges": [[1, 2], [1, True]]}, 2, "auto", "link 2"),
        ({"edges": [[1, [2]]]}, 2, "auto", "link 1"),
        ({"edges": ["12"]}, 2, "auto", "link 1"),
        ({"edges": [[0, 1]]}, 2, "auto", "position from 1 to 2"),
        ({"edges": [["s0", "s9"]]}, 2, "auto", "'s9'"),
        ({"edges": [[1, 2], [2, 3]]}, 4, "auto", "to s3"),
        ({"edges": [[1, 2], [2, 1], [2, 3]], "directed": True}, 3, "auto", "strongly.*from s2 to s0"),
        ({"edges": [[1, 2], [2, 1], [3, 2]], "directed": True}, 3, "auto", "strongly.*from s0 to s2"),
        ({"matrix": [[1]]}, 2, "auto", "2 rows"),
        ({"matrix": [[1]]}, 1, "sinkhorn", "its own weights"),
        ({"matrix": [[0.5, 0.5], [1]]}, 2, "auto", "row of s1"),
        ({"matrix": [[0.5, 0.5], [0.5, float("nan")]]}, 2, "auto", "row of s1"),
        ({"matrix": [[0.5, "0.5"], [0.5, 0.5]]}, 2, "auto", "row of s0"),
        ({"matrix": [[1.5, -0.5], [-0.5, 1.5]]}, 2, "auto", "row of s0"),
        ({"matrix": [[0.5, 0.5], [0.5, 0.4]]}, 2, "auto", "row .* s1"),
        ({"matrix": [[0.5, 0.5], [0.4, 0.6]]}, 2, "auto", "column .* s0, s1"),
        ({"matrix": [[0.333, 0.333, 0.331]] * 3}, 3, "auto", "row .* s0, s1, s2"),
        ({"matrix": [[1, 0], [0, 1]]}, 2, "auto", "connected.*s1"),
        ({"matrix": [[0, 1], [1, 0]]}, 2, "auto", "not primitive.*s0, s1"),
        ({"matrix": [[0.5, 0.5, 0], [0, 0, 1], [0.5, 0.5, 0]]}, 3, "auto", "λ = 1"),
    ],
)
def test_refusals(topology, n, weights, message):
    with pytest.raises(InputError, match=message):
        make(topology, n, weights)


def test_digits_are_names_before_they_are_positions():
    assert build(["3", "1", "2"], {"edges": [["3", "1"], ["3", "2"]]}).links == [(0, 1), (0, 2)]
    assert build(["3", "1", "2"], {"edges": [[3, 1], [3, 2]]}).links == [(0, 2), (1, 2)]
    with pytest.raises(InputError, match="name and another's position"):
        build(["2", "5", "7"], {"edges": [["1", "2"], ["2", "3"]]})


def test_an_exact_matrix_is_used_as_it_is():
    for W in ([[0.5, 0.3, 0.2], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]], (1 - np.eye(3)) / 2):
        assert np.array_equal(check(make({"matrix": np.asarray(W).tolist()}, 3)), W)


@pytest.mark.parametrize("places", [2, 3, 6])
@pytest.mark.parametrize("topology", ["grid", "path", digraph(9, 6, seed=1)])
def test_a_rounded_matrix_is_made_exact(topology, places):
    exact = make(topology, 9)
    net = make({"matrix": dense(exact).round(places).tolist()}, 9)
    assert abs(check(net) - dense(exact)).max() < 10.0**-places
    assert (net.links, net.mesh.symmetric) == (exact.links, exact.mesh.symmetric)


def from_text(tmp_path, text, names=ABC):
    (tmp_path / "graph").write_text(text, encoding="utf-8")
    return build(names, read_graph(tmp_path / "graph"))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("a b\nb   c", "path"),
        ("\ufeffSource,Target\r\na, b\r\n\r\nb,c\r\nb,a\r\n", "path"),
        ("# links\na\tb  # first\nb;c", "path"),
        ('"a" -- "b";\nb - c', "path"),
        ("1 2 {}\n2 3 {}", "path"),
        ("1 1\n1 2\n2 3", "path"),
        ("0 1 0\n1 0 1\n0 1 0", "path"),
        ("2/3, 1/3, 0\n1/3, 1/3, 1/3\n0, 1/3, 2/3", "path"),
        ("a <-> b\nb -> c\nb <- c", "path"),
        ("a -> b\nb->c\nc --> a", "directed-ring"),
        ("1 -> 2 -> 3 -> 1", "directed-ring"),
        ("[[0.5, 0, 0.5],\n [0.5, 0.5, 0],\n [0, .5, 5e-1]]", "directed-ring"),
        ("0.333 0.333 0.333\n" * 3, "complete"),
    ],
)
def test_files_as_people_type_them(tmp_path, text, kind):
    assert np.allclose(check(from_text(tmp_path, text)), dense(make(kind, 3)), rtol=0, atol=1e-15)


def test_names_with_spaces_and_hyphens(tmp_path):
    names = ["long beach", "st-gallen", "c"]
    for text in ("long beach,st-gallen\nst-gallen,c", '"long beach" st-gallen\nst-gallen c'):
        assert from_text(tmp_path, text, names).links == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "empty"),
        ("a b\nc", "line 2"),
        ("a b\nb ->", "line 2"),
        ("a -> b\nb c", "line 2.*arrows"),
        ("1 2 0.5\n2 3 0.5\n3 1 0.5", "line 1.*no weight"),
        (",a,b\na,0.5,0.5\nb,0.5,0.5", "no labels"),
        ("0.5 0.5 0\n0.5 1/0 0.5\n0 0.5 0.5", "line 2"),
        ("0.5 0.5 0\n0.5 0.5 0", "square"),
        ("0 1 0\n0 0 1\n1 0 0", "either way"),
        ("0 1\n1 2", "position from 1"),
    ],
)
def test_unclear_files_get_a_message(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text)


def test_unreadable_files(tmp_path):
    (tmp_path / "binary").write_bytes(b"\xff\xfe\x00")
    for name, message in [("missing", "cannot read"), ("binary", "UTF-8")]:
        with pytest.raises(InputError, match=message):
            read_graph(tmp_path / name)


@pytest.mark.processes
def test_imports_stay_light():
    code = f"""
import sys, gradmesh_core.graphs.files, gradmesh_core.theory
assert "networkx" not in sys.modules
for kind in {KINDS}:
    gradmesh_core.graphs.build(list(map(str, range(16))), kind).operator()
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
