"""What a plug-in method has at hand, and what is said of its answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import equations
from federation import HEART_ANSWER
from gradmesh import Mix, SparseMix
from gradmesh.inputs.plugins import load_plugins
from gradmesh_core.errors import InputError
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.context import Checkpoint
from gradmesh_core.jobs.network_of import network_of
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.records import as_record
from gradmesh_core.protocol.requests import Sum, intercept
from gradmesh_core.simulator import drive
from gradmesh_proto import codec
from own_methods import choco, extra, largest, nids, plain_dgd, sarah, storm, tracking
from small_jobs import HEART, Logistic, fit, heart, weights
from support import ROOT

P = Logistic()
FIXED = {"step": 0.1, "tol": 0, "iterations": 40, "topology": "path"}


def run(method, sites=None, watch=None, saved=None, policy=Policy(), **options):  # noqa: B008
    spec = Spec.of({"algorithm": "mine"} | (HEART if sites else P.options) | options)
    sites = dict(sites or P.sites)
    network = network_of(spec, list(sites))
    job = kinds.run(spec, network.mesh, sites, methods={spec.algorithm: method}, saved=saved, policy=policy)
    return drive(job, network, watch)


@pytest.mark.parametrize("method", [extra, nids])
def test_textbook_methods_reach_the_pooled_fit_with_no_step(method):
    result = run(method, heart(), topology="ring", tol=0, iterations=300)
    assert_allclose(result.parameters, list(HEART_ANSWER.values()), rtol=0, atol=1e-6)
    assert not any("pooled" in note for note in result.notes)
    assert run(method, heart(), topology="ring").status == "converged"


@pytest.mark.parametrize("job", [{}, {"batch": 8}, {"batch": 8, "hidden": 3}])
def test_the_automatic_step_changes_only_with_a_fresh_start(job):
    steps = []

    def watched(s, node):
        steps.append(node.step)
        s.first = s.first if s.k else node.step
        assert node.step == s.first
        yield from nids(s, node)

    run(watched, heart(), tol=0, iterations=400, check_every=20, **job)
    assert len(set(steps)) > 1
    assert len(steps) == 400


def test_a_method_with_no_exact_limit_is_not_passed_off_as_the_pooled_fit():
    result = run(plain_dgd, heart(), topology="ring", tol=0, iterations=2_000)
    assert result.settings == {}
    assert f"this is not the pooled fit: mine ended where ‖∇F‖ = {result.gradient_norm:.2g}" in result.notes
    assert len(set(result.trace["step"][5:])) == 1  # coming to rest is no reason for a smaller step
    result = run(plain_dgd, heart(), topology="ring")
    assert result.status == "not_converged"
    assert "if it has no exact limit" in result.error


def test_sarah_as_a_plugin_is_the_built_in_one_when_each_sample_is_a_whole_shard():
    job = FIXED | {"batch": max(P.sizes)}
    wanted = fit(P.sites, algorithm="gt-sarah", inner=5, **job, **P.options)
    found = run(sarah, **job)
    assert_allclose(found.parameters, wanted.parameters, rtol=0, atol=1e-12)
    assert_array_equal(found.trace["gradients"], wanted.trace["gradients"])


def test_sarah_as_a_plugin_reaches_the_pooled_fit_on_minibatches():
    result = run(sarah, heart(), batch=16, form="cta")
    assert result.status == "converged"
    assert_allclose(result.parameters, list(HEART_ANSWER.values()), rtol=0, atol=1e-6)
    assert not any("pooled" in note for note in result.notes)


@pytest.mark.parametrize("job", [{"batch": 2}, {"noise": 0.5}])
def test_a_sample_is_the_same_at_every_point_and_never_drawn_again(job):
    def draws(seed):
        seen = []

        def method(s, node):
            for _ in range(2):
                sample = node.sample()
                seen.append(node.gradient(s.x, sample))
                assert_array_equal(node.gradient(s.x, sample), seen[-1])
                seen.append(node.gradient(s.x))
            yield Mix(s.x)

        result = run(method, **FIXED, **job, seed=seed)
        assert result.trace["gradients"][-1] == 40 * 6 * job.get("batch", 1)
        return np.array(seen)

    first = draws(0)
    assert len({draw.tobytes() for draw in first}) == len(first)
    assert_allclose(first.mean(axis=0), P.gradients(np.zeros((P.n, 4))), atol=0.2)
    assert_array_equal(draws(0), first)
    assert not np.array_equal(draws(1), first)


def test_a_sample_needs_a_batch_that_the_site_allows():
    with pytest.raises(InputError, match=r"`node.sample` needs .* give --batch"):
        run(storm)
    with pytest.raises(InputError, match="a gradient needs 5 rows"):
        run(storm, heart(), batch=4, policy=Policy(min_count=5))


def test_each_node_knows_its_index():
    def method(s, node):
        s.x = s.x * 0 + (yield Sum(node.index[:, None] ** 2.0)) / 1000
        assert node.index.tolist() == list(range(P.n))

    assert_allclose(run(method, **FIXED).parameters, 0.03)


@pytest.mark.parametrize(
    ("how", "job", "built_in"),
    [
        ({"matrix": ("row", "column")}, {}, {"algorithm": "push-pull"}),
        ({"compress": "randk:0.5"}, {}, {"compress": "randk:0.5"}),
        ({"compress": largest}, {}, {"compress": "topk:0.25"}),
        ({}, {"compress": "topk:0.25"}, {"compress": "topk:0.25"}),
        ({"compress": "none"}, {"compress": "topk"}, {}),
        ({}, {"topology": "matching"}, {"topology": "matching"}),
    ],
)
def test_a_mix_that_names_its_matrix_or_compressor_is_the_built_in_one(how, job, built_in):
    found = run(tracking(**how), **FIXED | job)
    wanted = fit(P.sites, **FIXED | built_in, **P.options)
    assert_array_equal(found.parameters, wanted.parameters)
    assert_array_equal(np.diff(found.trace["bytes"]), np.diff(wanted.trace["bytes"]))


def test_a_method_may_send_sparse_messages_itself():
    mix = equations.choco_gossip(weights(P.n, "path"), 1)
    x = np.zeros((P.n, 4))
    for k in range(40):
        x = mix(k, x - 0.1 * P.gradients(x))
    assert_allclose(run(choco, **FIXED).parameters, x.mean(axis=0), rtol=0, atol=1e-12)


def test_a_sparse_message_follows_a_changing_graph():
    def method(s, node):
        z = s.x - node.step * node.gradient(s.x)
        s.x = yield SparseMix(z, np.tile(np.arange(4), (len(z), 1)), 4)

    def dense(s, node):
        s.x = yield Mix(s.x - node.step * node.gradient(s.x))

    job = FIXED | {"topology": "one-peer"}
    assert_array_equal(run(method, **job).parameters, run(dense, **job).parameters)


def test_the_automatic_step_allows_for_a_methods_own_compressor():
    result = run(tracking(compress=largest), heart(), topology="ring", iterations=3_000)
    assert_allclose(result.parameters, list(HEART_ANSWER.values()), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("method", "job"), [(storm, {"batch": 3}), (storm, {"noise": 0.1}), (tracking(compress=largest), {})]
)
def test_resuming_gives_the_same_bits(method, job):
    job = job | {"tol": 0, "iterations": 90, "topology": "ring"}
    states = []
    whole = run(method, watch=lambda check: states.append(codec.pack(check.checkpoint)), **job)
    for state in states[1:-1]:
        resumed = run(method, saved=as_record(codec.unpack(state), Checkpoint), **job)
        assert_array_equal(resumed.parameters, whole.parameters)
        assert_array_equal(resumed.history, whole.history)


def sending(indices, size=4):
    def method(s, node):
        s.x = yield SparseMix(s.x[:, :2], np.tile(indices, (P.n, 1)), size)

    return method


@pytest.mark.parametrize(
    ("method", "job", "cause"),
    [
        (tracking(matrix="rows"), {}, "`matrix` as doubly, row or column"),
        (tracking(matrix=("row",)), {}, "one for each array"),
        (tracking(compress="topk:2"), {}, "`compress` as none"),
        (tracking(compress="randk:many"), {}, "`compress` as none"),
        (tracking(compress=lambda z: z), {}, r"must return \(values, indices\)"),
        (tracking(compress=lambda z: 1 / 0), {}, "compressor raised ZeroDivisionError"),
        (tracking(compress=largest), {"link_loss": 0.1}, "same links in every round"),
        (tracking(compress="randk"), {"mixing": "chebyshev"}, "cannot go with --mixing"),
        (tracking(matrix="row"), {"mixing": "chebyshev"}, "cannot go with --mixing"),
        (sending([0, 0]), {}, "distinct indices from 0 to 3"),
        (sending([0, 4]), {}, "distinct indices from 0 to 3"),
        (sending([0.0, 1.0]), {}, "integer indices"),
    ],
)
def test_a_faulty_message_is_refused_with_the_cause(method, job, cause):
    with pytest.raises(InputError, match=f"the method mine.*{cause}"):
        run(method, **FIXED | job)


def test_a_sites_plugin_wins_over_a_built_in_that_took_its_name():
    _, methods = load_plugins([f"exact-diffusion={ROOT}/tests/helpers/own_methods.py:plain_dgd"])
    result = run(methods["exact-diffusion"], algorithm="exact-diffusion", **FIXED)
    assert result.algorithm == "own-exact-diffusion"
    assert_array_equal(result.parameters, run(plain_dgd, **FIXED).parameters)


def test_sites_that_differ_on_such_a_name_are_refused():
    spec = Spec.of(P.options | {"algorithm": "push-pull"})
    network = network_of(spec, list(P.sites))

    def at_two_sites(request):
        return (yield Sum(request.arrays[0][:2]))

    job = kinds.run(spec, network.mesh, dict(P.sites), methods={"push-pull": plain_dgd})
    with pytest.raises(InputError, match="2 of the 5 sites have a plug-in named push-pull"):
        drive(intercept(job, Sum, at_two_sites), network)
