"""Methods on digraphs and changing graphs, and with compressed messages."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer

import equations
import gradmesh
from federation import HEART_ANSWER
from gradmesh_core.errors import InputError
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.context import Checkpoint
from gradmesh_core.jobs.network_of import network_of
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.compression import RandK
from gradmesh_core.protocol.records import as_record
from gradmesh_core.simulator import drive
from gradmesh_proto import codec
from pooled import pooled
from small_jobs import HEART, Logistic, fit, heart, sites_of, weights

P = Logistic()
START = np.zeros((P.n, 4))
STEP = 0.1
K = 50


def digraph(n):
    """A one-way ring whose first node also sends to most others, so its degrees are far from balanced."""
    ring = [[i + 1, (i + 1) % n + 1] for i in range(n)]
    return {"edges": ring + [[1, j] for j in range(3, n)], "directed": True}


def row_and_column(graph):
    hears = np.zeros((P.n, P.n))
    for sender, listener in graph["edges"]:
        hears[listener - 1, sender - 1] = 1
    return equations.row_and_column(hears)


def network(**options):
    return network_of(Spec.of(options), list(P.sites))


def follows(mix_x, mix_y, **options):
    wanted = equations.mixed_tracking(mix_x, mix_y, P.gradients, START, STEP, K)
    assert_allclose(P.state(K, step=STEP, **options).x, wanted, rtol=0, atol=1e-12)


def name_of(options):
    return "-".join(next(iter(v)) if isinstance(v, dict) else str(v) for v in options.values())


def test_push_pull_follows_its_equations():
    R, C = row_and_column(digraph(P.n))
    follows(lambda k, z: R @ z, lambda k, z: C @ z, algorithm="push-pull", topology=digraph(P.n))


def test_push_pull_follows_its_equations_as_links_are_lost():
    job = {"algorithm": "push-pull", "topology": digraph(P.n), "link_loss": 0.3}
    W = network(**job).operator
    follows(lambda k, z: W(k, "row") @ z, lambda k, z: W(k, "column") @ z, **job)


def test_exact_diffusion_follows_the_papers_equations():
    found = P.state(K, algorithm="exact-diffusion", step=STEP, topology="path").x
    wanted = equations.exact_diffusion(weights(P.n, "path"), P.gradients, P.start, STEP, K)
    assert_allclose(found, wanted, rtol=0, atol=1e-12)


def test_tracking_follows_the_hops_of_one_peer():
    def mix(k, z):
        return (z + np.roll(z, 2 ** (k % 3), axis=0)) / 2

    follows(mix, mix, topology="one-peer")


def test_tracking_follows_a_list_of_graphs():
    def mix(k, z):
        return weights(P.n, ["path", "star"][k % 2]) @ z

    follows(mix, mix, topology={"sequence": ["path", "star"]})


@pytest.mark.parametrize(
    "job", [{"topology": "matching"}, {"topology": "ring", "link_loss": 0.3}], ids=name_of
)
def test_tracking_follows_random_graphs(job):
    W = network(**job, seed=3).operator
    assert len({W(k).tobytes() for k in range(K)}) > 5
    follows(lambda k, z: W(k) @ z, lambda k, z: W(k) @ z, **job, seed=3)


@pytest.mark.parametrize("topology", ["path", "matching"])
def test_randk_mixes_only_the_coordinates_that_it_draws(topology):
    W = network(topology=topology, seed=3).operator

    def mix(k, z):
        return np.where(np.isin(range(4), RandK(0.5, 3).coordinates(4, k)), W(k) @ z, z)

    follows(mix, mix, compress="randk:0.5", topology=topology, seed=3)


def test_randk_deals_every_coordinate_in_each_deck_and_follows_the_seed():
    def decks(seed):
        return np.array([RandK(0.1, seed).coordinates(31, k) for k in range(80)]).reshape(10, 8 * 4)

    assert all(set(deck) == set(range(31)) for deck in decks(0))
    assert len({deck.tobytes() for deck in np.vstack([decks(0), decks(1)])}) == 20


def test_topk_is_choco_gossip():
    W = weights(P.n, "path")
    follows(equations.choco_gossip(W, 2), equations.choco_gossip(W, 2), compress="topk:0.5", topology="path")


def test_topk_keeps_push_pulls_two_matrices_apart():
    R, C = row_and_column(digraph(P.n))
    job = {"algorithm": "push-pull", "compress": "topk:0.5", "topology": digraph(P.n)}
    follows(equations.choco_gossip(R, 2), equations.choco_gossip(C, 2), **job)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"algorithm": "gt"}, 2 * 40 * 8),
        ({"algorithm": "push-pull"}, 2 * 40 * 8),
        ({"algorithm": "exact-diffusion"}, 40 * 8),
        ({"algorithm": "gt", "compress": "randk:0.1"}, 2 * 4 * 8),
        ({"algorithm": "gt", "compress": "topk:0.1"}, 2 * 4 * (8 + 1)),
    ],
)
def test_an_iteration_is_one_round_of_the_bytes_that_are_sent(job, message):
    ring = {"objective": "pl", "dimension": 40, "nodes": 5, "topology": "ring", "step": 0.01, "tol": 0}
    short, long = (gradmesh.simulate(**ring, **job, iterations=k, check_every=9).trace for k in (3, 4))
    assert long["rounds"][-1] - short["rounds"][-1] == 1
    assert long["bytes"][-1] - short["bytes"][-1] == 10 * message


def jobs(n):
    return [
        {"algorithm": "push-pull", "topology": digraph(n)},
        {"algorithm": "push-pull", "topology": digraph(n), "link_loss": 0.3},
        {"algorithm": "exact-diffusion", "topology": "ring"},
        {"topology": "one-peer"},
        {"topology": "matching"},
        {"topology": {"sequence": ["ring", "star"]}},
        {"topology": "ring", "link_loss": 0.3},
        {"compress": "randk:0.1"},
        {"compress": "topk:0.1"},
    ]


@pytest.mark.parametrize("job", jobs(4), ids=name_of)
def test_heart_reaches_the_pooled_fit_with_no_step(job):
    result = fit(heart(), **HEART, **job)
    assert (result.status, result.algorithm) == ("converged", job.get("algorithm", "gt"))
    assert result.settings.get("compress") == job.get("compress")
    assert_allclose(result.parameters, list(HEART_ANSWER.values()), rtol=0, atol=1e-6)
    assert result.iterations < 700


@cache
def cancer():
    X, y = load_breast_cancer(return_X_y=True)
    order = np.argsort(y, kind="stable")
    return X[order], y[order], pooled("logistic", X, y)


@pytest.mark.parametrize("job", jobs(8), ids=name_of)
def test_breast_cancer_reaches_the_pooled_fit_with_no_step(job):
    X, y, answer = cancer()
    result = fit(sites_of(X, y, [72] + [71] * 7), **job)
    assert result.status == "converged"
    assert_allclose(result.parameters, answer, rtol=0, atol=1e-6)
    assert result.iterations < 5_000


@pytest.mark.parametrize(
    "job",
    [{"algorithm": "exact-diffusion", "l1": 0.02}]
    + [
        {"compress": compress} | job
        for compress in ("randk:0.3", "topk:0.3")
        for job in ({"l1": 0.02}, {"form": "atc"}, {"local_steps": 3}, {"algorithm": "gt-saga"})
    ],
    ids=name_of,
)
def test_other_options_still_reach_the_optimum(job):
    wanted = fit(P.sites, **P.options, l1=job.get("l1")).parameters
    assert_allclose(fit(P.sites, **P.options, **job, topology="ring").parameters, wanted, rtol=0, atol=1e-7)


class Bowl:
    start = np.zeros(50, np.float32)
    rows = 10
    curvature = np.geomspace(0.03, 1, 50, dtype=np.float32)

    def __init__(self, centre):
        self.centre = centre

    def value(self, x):
        return (self.curvature * (x - self.centre) ** 2).sum() / 2

    def gradient(self, x, sample):
        return self.curvature * (x - self.centre)


def test_rounding_does_not_take_topk_away_from_the_optimum_in_float32():
    centres = np.random.default_rng(0).normal(0, 3, (6, 50)).astype(np.float32)
    result = gradmesh.simulate(list(map(Bowl, centres)), compress="topk", topology="ring")
    assert result.parameters.dtype == np.float32
    assert_allclose(result.parameters, centres.mean(axis=0), atol=1e-3)


@pytest.mark.parametrize("job", jobs(P.n), ids=name_of)
def test_resuming_gives_the_same_bits(job):
    spec = Spec.of(P.options | job | {"iterations": 60, "tol": 0, "check_every": 13})
    graph = network_of(spec, list(P.sites))
    states = []

    def run(watch=None, saved=None):
        return drive(kinds.run(spec, graph.mesh, dict(P.sites), saved=saved), graph, watch)

    whole = run(watch=lambda check: states.append(codec.pack(check.checkpoint)))
    resumed = run(saved=as_record(codec.unpack(states[2]), Checkpoint))
    assert_array_equal(resumed.parameters, whole.parameters)
    assert_array_equal(resumed.history, whole.history)


def test_an_optimizer_with_whole_messages_follows_a_changing_graph():
    def trained(topology):
        job = {"hidden": 2, "optimizer": "adamw", "compress": "none", "iterations": 12, "min_count": 1}
        return fit(P.sites, topology=topology, **job).parameters

    assert_array_equal(trained({"sequence": ["path", "path"]}), trained("path"))
    assert np.abs(trained({"sequence": ["path", "star"]}) - trained("path")).max() > 1e-4


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"algorithm": "exact-diffusion", "topology": "directed-ring"}, "symmetric weights"),
        ({"algorithm": "exact-diffusion", "topology": "matching"}, "this graph changes"),
        ({"algorithm": "exact-diffusion", "link_loss": 0.1}, "this graph changes"),
        ({"algorithm": "exact-diffusion", "compress": "randk"}, "--compress changes them"),
        ({"algorithm": "exact-diffusion", "local_steps": 2}, "one gradient a round"),
        ({"algorithm": "push-pull", "form": "atc"}, "one recursion"),
        ({"algorithm": "push-pull", "l1": 0.1}, "steps of different sizes"),
        ({"algorithm": "push-pull", "mixing": "chebyshev"}, "push-pull has its own"),
        ({"compress": "topk", "link_loss": 0.1}, "same links in every round"),
        ({"compress": "randk", "mixing": "chebyshev"}, "whole messages"),
        ({"compress": "randk", "step": "theory"}, "whole messages on a fixed graph"),
        ({"compress": "randk", "algorithm": "newton"}, "newton never does"),
        ({"compress": "topk", "algorithm": "fedavg"}, "fedavg never does"),
        ({"compress": "randk", "hidden": 2, "optimizer": "adamw"}, "this job has an optimizer"),
        ({"compress": "lowrank", "algorithm": "gt"}, "no optimizer"),
        ({"link_loss": 0.1, "algorithm": "lbfgs"}, "--link-loss is for the gossip methods"),
        ({"link_loss": 0.1, "hidden": 2, "compress": "int8"}, "averaged exactly"),
        ({"topology": "one-peer", "algorithm": "newton"}, "newton adds up over one tree"),
        ({"topology": "matching", "hidden": 2, "optimizer": "muon"}, "averaged over one tree"),
    ],
)
def test_what_cannot_be_right_is_refused(job, cause):
    with pytest.raises(InputError, match=cause):
        fit(P.sites, **P.options | job)
