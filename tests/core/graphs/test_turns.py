"""Graphs that change, and row- and column-stochastic weights, against their definitions as dense matrices."""

from collections import Counter
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gradmesh_core.errors import InputError
from gradmesh_core.graphs import MATRICES, build
from gradmesh_core.graphs.files import read_graph
from gradmesh_core.jobs.gossip_needs import check_gossip
from gradmesh_core.jobs.network_of import network_of
from gradmesh_core.jobs.policy import STANDING, Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.requests import Mix, SparseMix

ARCS = [[1, 2], [2, 3], [3, 4], [4, 5], [5, 1], [1, 3], [1, 4], [2, 4]]
DIGRAPH = {"edges": ARCS, "directed": True}
HALVES = {"sequence": [{"edges": [[1, 2], [3, 4]]}, {"edges": [[2, 3], [4, 5]]}]}
ONE_WAY = {"sequence": [{"edges": [arc], "directed": True} for arc in ARCS[:5]]}
ROWS_ONLY = [[0.5, 0.5, 0], [0, 0.25, 0.75], [0.1, 0, 0.9]]


def names(n):
    return [f"s{i}" for i in range(n)]


def make(topology, n=5, matrices=MATRICES, **options):
    return build(names(n), topology, matrices=matrices, **options)


def off_diagonal(W):
    return W - np.diag(W.diagonal())


@pytest.mark.parametrize("n", [2, 3, 5, 8, 12, 16])
def test_one_peer_sends_half_to_the_node_a_power_of_two_ahead(n):
    net = make("one-peer", n)
    period = int(np.ceil(np.log2(n)))
    for k in range(2 * period):
        expected = (np.eye(n) + np.roll(np.eye(n), 2 ** (k % period), axis=0)) / 2
        for matrix in MATRICES:
            assert_array_equal(net.operator(k, matrix), expected)


@pytest.mark.parametrize("bits", [1, 2, 3, 6])
def test_one_peer_averages_exactly_in_log_n_turns_from_any_start(bits):
    net = make("one-peer", 2**bits)
    for start in range(3):
        product = reduce(np.matmul, [net.operator(start + k) for k in range(bits)])
        assert (product == 2.0**-bits).all()


@pytest.mark.parametrize("n", [4, 5])
def test_a_matching_averages_pairs_and_all_pairs_are_as_likely(n):
    net = make("matching", n)
    met = Counter()
    for k in range(1500):
        pairs = [(i, j) for i, j in zip(*net.arcs(k), strict=True) if i < j]
        assert len({node for pair in pairs for node in pair}) == 2 * len(pairs) == n - n % 2
        expected = np.eye(n)
        for pair in pairs:
            expected[np.ix_(pair, pair)] = 0.5
        assert_array_equal(net.operator(k), expected)
        met.update(pairs)
    assert len(met) == n * (n - 1) // 2 and stats.chisquare(list(met.values())).pvalue > 1e-3


def test_a_list_goes_round_and_only_its_union_need_be_connected():
    net = make({"sequence": ["ring", "star", DIGRAPH]})
    for k, topology in enumerate(["ring", "star", DIGRAPH] * 2):
        for matrix in MATRICES:
            assert_array_equal(net.operator(k, matrix), make(topology).operator(0, matrix))
    assert make(HALVES).links == [(0, 1), (1, 2), (2, 3), (3, 4)]
    assert not make({"sequence": ["ring"]}).mesh.changes


def test_a_graph_of_a_list_is_balanced_in_each_of_its_parts():
    """Sinkhorn's sweeps do not settle on long, thin parts."""
    ring = [[i + 1, (i + 1) % 60 + 1] for i in range(60)] + [[1, 3], [10, 40]]
    two_rings = {"edges": ring + [[a + 60, b + 60] for a, b in ring], "directed": True}
    W = make({"sequence": [two_rings, "ring"]}, 120, ["doubly"]).operator(0).toarray()
    assert max(abs(W.sum(0) - 1).max(), abs(W.sum(1) - 1).max()) < 1e-13 and W.min() >= 0


def test_rows_come_from_in_degrees_and_columns_from_out_degrees():
    A = np.eye(5)
    for sender, listener in ARCS:
        A[listener - 1, sender - 1] = 1
    R = A / A.sum(axis=1, keepdims=True)
    C = A / A.sum(axis=0)
    net = make(DIGRAPH, matrices=["row", "column"])
    assert_array_equal(net.operator(0, "row"), R)
    assert_array_equal(net.operator(0, "column"), C)
    u = np.linalg.matrix_power(R, 500)[0]
    v = np.linalg.matrix_power(C, 500)[:, 0]
    lams = [np.sort(abs(np.linalg.eigvals(M)))[-2] for M in (R, C)]
    facts = net.mesh.push_pull
    assert_allclose([facts.row_lam, facts.column_lam, net.mesh.lam], [*lams, max(lams)])
    assert_allclose([facts.overlap, facts.largest_share], [5 * u @ v, 5 * v.max()])


def test_a_large_graphs_estimates_are_near_the_true_values():
    net = make("random", 600, ["row", "column"])
    R = net.operator(0, "row").toarray()
    u = 1 / R.diagonal() / (1 / R.diagonal()).sum()  # on two-way links, both vectors follow the degrees
    assert net.mesh.push_pull.overlap == pytest.approx(600 * u @ u)
    assert net.mesh.push_pull.row_lam == pytest.approx(np.sort(abs(np.linalg.eigvals(R)))[-2], rel=0.01)


def test_a_given_matrix_serves_as_what_it_is():
    M = np.array(ROWS_ONLY)
    for given, own, other in ((M, "row", "column"), (M.T, "column", "row")):
        net = make({"matrix": given.tolist()}, 3)
        assert_allclose(net.operator(0, own), given)
        assert_allclose(net.operator(0, other), (given > 0) / 2)
        assert net.mesh.matrices == ["row", "column"]


@pytest.mark.parametrize(
    "topology", ["ring", "star", "complete", "matching", "one-peer", DIGRAPH, HALVES, ONE_WAY]
)
def test_a_lost_links_weight_goes_to_the_diagonal(topology):
    whole = make(topology)
    lossy = make(topology, loss=0.3)
    sent = 0
    offered = 0
    for k in range(300):
        senders, listeners = lossy.arcs(k)
        kept = np.zeros((5, 5), bool)
        kept[listeners, senders] = True
        for matrix in lossy.mesh.matrices:
            full = off_diagonal(whole.operator(k, matrix))
            expected = full * kept
            expected += np.diag(1 - expected.sum(axis=0 if matrix == "column" else 1))
            assert_allclose(lossy.operator(k, matrix), expected, atol=1e-15)
            assert matrix != "doubly" or (expected == expected.T).all()
        assert (kept == kept.T)[full * full.T > 0].all()
        assert lossy.mesh.messages(k) == np.count_nonzero(full * kept) == len(senders)
        sent += len(senders)
        offered += whole.mesh.messages(k)
    assert sent / offered == pytest.approx(0.7, abs=0.06)


@pytest.mark.parametrize(("topology", "loss"), [("matching", 0), ("complete", 0.5)])
def test_the_draws_follow_the_seed_and_the_turn_alone(topology, loss):
    def drawn(seed, turns):
        net = make(topology, 8, seed=seed, loss=loss)
        return {k: net.operator(k).tobytes() for k in turns}

    assert drawn(1, range(20)) == drawn(1, reversed(range(20))) != drawn(2, range(20))
    assert len(set(drawn(1, range(20)).values())) > 10


@pytest.mark.parametrize(
    ("topology", "loss"), [("one-peer", 0), ("matching", 0), ("matching", 0.4), ("star", 0.4), (HALVES, 0.2)]
)
def test_lam_is_the_root_mean_square_contraction(topology, loss):
    net = make(topology, loss=loss)
    square = np.mean([W.T @ W for W in map(net.operator, range(3000))], axis=0)
    assert net.mesh.lam == pytest.approx(np.linalg.norm(square - 1 / 5, 2) ** 0.5, abs=0.015)


def test_lam_of_one_peer_has_its_closed_form_on_a_large_graph():
    assert make("one-peer", 1024, ["doubly"]).mesh.lam == pytest.approx((1 - 1 / 10) ** 0.5)


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"topology": "one-peer", "link_loss": 0.1}, "only symmetric weights.*push-pull"),
        ({"topology": ONE_WAY}, "graph 1 of the list.*s0 sends to s1.*push-pull"),
        ({"topology": {"sequence": HALVES["sequence"][:1] * 2}}, "not strongly connected"),
        ({"topology": {"sequence": []}}, "from 1 to 1,000"),
        ({"topology": {"sequence": ["ring"] * 1001}}, "from 1 to 1,000"),
        ({"topology": {"sequence": "ring"}}, "a topology must be"),
        ({"topology": {"sequence": ["ring", 3]}}, "graph 2 of the list: a topology must be"),
        ({"topology": {"sequence": ["ring", "matching"]}}, "graph 2 of the list.*fixed"),
        ({"topology": {"sequence": [HALVES]}}, "graph 1 of the list.*fixed"),
        ({"topology": "matching", "mixing": "chebyshev"}, "this one changes"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cause(options, fault):
    with pytest.raises(InputError, match=fault):
        network_of(Spec.of({"algorithm": "gt"} | options), names(5))


def test_a_list_too_large_to_send_to_agents_is_refused():
    with pytest.raises(InputError, match=r"on agents.*25,000"):
        make({"sequence": ["complete"] * 3}, 100, ["doubly"]).mesh_on_agents(False)


def test_a_file_holds_a_list_between_lines_of_dashes(tmp_path):
    (tmp_path / "turns.txt").write_text("1 2\n3 4\n---\n# the odd links\n2 -- 3\n4 -- 5\n---\n")
    net = make(read_graph(tmp_path / "turns.txt"))
    for k in range(3):
        assert_array_equal(net.operator(k), make(HALVES).operator(k))


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"topology": "one-peer"}, "a graph that changes"),
        ({"topology": "matching"}, "a graph that changes"),
        ({"topology": {"sequence": ["complete", "ring"]}}, "a graph that changes"),
        ({"link_loss": 0.01}, "leave out --link-loss"),
        ({"compress": "topk:0.5"}, "picks for itself"),
        ({"algorithm": "push-pull", "topology": DIGRAPH}, "all degrees are equal"),
        ({"algorithm": "push-pull", "topology": "directed-ring"}, "could isolate"),
    ],
)
def test_a_default_site_refuses_at_the_start_and_at_the_gate(options, fault):
    spec = Spec.of({"algorithm": "gt"} | options)
    mesh = network_of(spec, names(5)).mesh_on_agents(False)
    x = np.zeros((1, 1))
    request = SparseMix(x, x, 1) if "compress" in options else Mix(x, matrix=mesh.matrices[-1])
    with pytest.raises(InputError, match=fault):
        check_gossip(spec, mesh, STANDING)
    assert fault in STANDING.objection(request, mesh)
    assert Policy().objection(request, mesh) is None


def test_a_plugin_that_asks_for_weights_that_do_not_exist_is_told_why():
    mesh = network_of(Spec(algorithm="mine", topology={"matrix": ROWS_ONLY}), names(3)).mesh
    assert "column does not sum to 1" in Policy().objection(Mix(np.zeros(3)), mesh)
    assert Policy().objection(Mix(np.zeros(3), matrix="row"), mesh) is None
