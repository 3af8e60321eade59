"""The update rules against a dense transcription of their equations, and what every run must keep."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import equations
from gradmesh_core.errors import InputError
from gradmesh_core.graphs import build
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.context import Checkpoint
from gradmesh_core.jobs.policy import STANDING
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS
from gradmesh_core.protocol.records import as_record
from gradmesh_core.simulator import drive
from gradmesh_proto import codec
from small_jobs import Logistic, fit, weights

P, STEP, K = Logistic(), 0.1, 50
FORMS = ["cta", "semi-atc", "atc"]
graphs = pytest.mark.parametrize("topology", ["path", "exponential"])


def same(found, wanted):
    assert_allclose(found, wanted, rtol=0, atol=1e-12)


@graphs
@pytest.mark.parametrize("form", FORMS)
def test_tracking_follows_its_equations(form, topology):
    found = P.state(K, algorithm="gt", form=form, step=STEP, topology=topology).x
    same(found, equations.tracking(form, weights(P.n, topology), P.gradients, P.start, STEP, K))


@graphs
@pytest.mark.parametrize(
    ("schedule", "step"),
    [("constant", STEP), ("decay:3", lambda k: STEP / (k + 3)), ("sqrt", STEP * (P.n / K) ** 0.5)],
)
def test_dgd_follows_its_equation_under_each_schedule(schedule, step, topology):
    found = P.state(K, algorithm="dgd", step=STEP, schedule=schedule, topology=topology).x
    same(found, equations.dgd(weights(P.n, topology), P.gradients, P.start, step, K))


def test_local_descent_never_mixes():
    same(
        P.state(K, algorithm="local", step=STEP).x, equations.dgd(np.eye(P.n), P.gradients, P.start, STEP, K)
    )


@graphs
@pytest.mark.parametrize("algorithm", ["gt", "dgd"])
def test_local_steps_follow_their_equations(algorithm, topology):
    found = P.state(K, algorithm=algorithm, local_steps=3, step=STEP, topology=topology).x
    W = weights(P.n, topology)
    same(found, equations.local_tracking(W, P.gradients, P.start, STEP, K, 3, corrected=algorithm == "gt"))


@graphs
@pytest.mark.parametrize(("given", "local_steps"), [(None, 10), (1, 1), (3, 3)])
def test_fedavg_follows_its_equation_on_any_graph(given, local_steps, topology):
    """A batch as large as the largest shard is every site's whole shard."""
    x = P.start
    for _ in range(5):
        ends = []
        for X, y in zip(P.X, P.y, strict=True):
            own = x
            for _ in range(local_steps):
                own = own - STEP * (X.T @ (1 / (1 + np.exp(-X @ own)) - y) / len(y) + P.ridge(own))
            ends.append(own)
        x = np.average(ends, axis=0, weights=P.sizes)
    job = {"algorithm": "fedavg", "local_steps": given, "step": STEP, "batch": max(P.sizes)}
    same(P.state(5, topology=topology, **Spec.of(job).changes()).x, np.tile(x, (P.n, 1)))


def test_fedavg_makes_the_passes_that_it_is_asked_for():
    even = Logistic([40] * 3)
    result = fit(even.sites, algorithm="fedavg", epochs=6, batch=4, **even.options)
    assert result.iterations == 6
    assert result.trace["gradients"][-1] == 6 * 40
    assert result.job["options"]["local_steps"] == 10


def test_fedavg_passes_a_standing_sites_rules_on_a_graph_where_gossip_does_not():
    sites = Logistic([60] * 4).sites
    network = build(list(sites), "path")

    def run(algorithm):
        spec = Spec.of({"algorithm": algorithm, "epochs": 5, "topology": "path"})
        mesh = network.mesh_on_agents(repeated_mixing=False)
        return drive(kinds.run(spec, mesh, dict(sites), policy=STANDING), network.operator())

    assert run("fedavg").status == "completed"
    with pytest.raises(InputError, match="could isolate"):
        run("dsgd")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("mixing", "order"), [("chebyshev:2", 2), ("chebyshev:5", 5), ("chebyshev", 3)])
def test_chebyshev_mixing_is_the_polynomial(mixing, order, form):
    W = equations.chebyshev(weights(P.n, "path"), order)
    found = P.state(K, algorithm="gt", form=form, step=STEP, topology="path", mixing=mixing).x
    same(found, equations.tracking(form, W, P.gradients, P.start, STEP, K))


@pytest.mark.parametrize("form", FORMS)
def test_momentum_is_a_heavy_ball_on_the_gradient(form):
    m = np.zeros((P.n, 4))

    def with_momentum(x):
        m[:] = 0.6 * m + P.gradients(x)
        return m.copy()

    found = P.state(K, algorithm="gt", form=form, step=STEP, momentum=0.6, topology="ring").x
    same(found, equations.tracking(form, weights(P.n, "ring"), with_momentum, P.start, STEP, K))


@pytest.mark.parametrize("form", FORMS)
def test_the_prox_comes_last_so_zeros_are_exact(form):
    def prox(x):
        return np.sign(x) * np.maximum(np.abs(x) - STEP * 0.1 * np.array([0, 1, 1, 1]), 0)

    found = P.state(K, algorithm="gt", form=form, step=STEP, l1=0.1, topology="ring").x
    same(found, equations.tracking(form, weights(P.n, "ring"), P.gradients, P.start, STEP, K, prox))
    assert (found == 0).any()


@graphs
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("algorithm", [name for name in GOSSIP if name.startswith("gt")])
def test_the_trackers_mean_is_the_estimates_mean(algorithm, form, topology):
    s = P.state(23, algorithm=algorithm, form=form, topology=topology)
    same(s.y.mean(axis=0), s.v.mean(axis=0))
    assert np.abs(s.y - s.v).max() > 1e-3


@pytest.mark.parametrize("algorithm", ["local", "dgd", "gt"])
def test_one_node_is_centralized_gradient_descent(algorithm):
    alone, x = Logistic([40]), np.zeros((1, 4))
    for _ in range(K):
        x = x - STEP * alone.gradients(x)
    result = fit(alone.sites, algorithm=algorithm, step=STEP, tol=0, iterations=K, **alone.options)
    same(result.parameters, x[0])
    assert result.rounds == 0
    assert any("centralized GD" in note for note in result.notes)


def test_the_trace_has_the_talks_measures():
    job = {"algorithm": "gt", "step": STEP, "topology": "ring", "find_optimum": True}
    s, best = P.state(K, **job), fit(P.sites, **P.options).parameters
    trace = fit(P.sites, tol=0, iterations=K, **job | P.options).trace
    mean = s.x.mean(axis=0)
    wanted = {
        "iteration": K,
        "gradients": (K + 1) * np.mean(P.sizes),
        "stationary_gap": np.sum(P.gradients(np.tile(mean, (P.n, 1))).mean(axis=0) ** 2),
        "agreement_error": s.x.var(axis=0).sum(),
        "tracking_error": s.y.var(axis=0).sum(),
        "residual": np.sum((s.x - best) ** 2) / P.n,
        "optimality_gap": trace["objective"][-1] - fit(P.sites, **P.options).objective,
    }
    assert {name: trace[name][-1] for name in wanted} == pytest.approx(wanted, rel=1e-8)


@pytest.mark.parametrize(
    "options",
    [{"algorithm": name} for name in (*GOSSIP, *SOLVERS)]
    + [
        {"algorithm": "gt", "local_steps": 3},
        {"algorithm": "gt", "mixing": "chebyshev", "l1": 0.01},
        {"algorithm": "gt-svrg", "inner_end": "average", "inner": 7, "momentum": 0.5},
        {"algorithm": "gt-dsgd", "noise": 0.1, "hidden": 3},
        {"algorithm": "gt", "family": "poisson", "l2": 0, "form": "cta"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_resuming_from_any_check_gives_the_same_bits(options):
    spec = Spec.of(P.options | {"topology": "ring", "iterations": 90, "tol": 0} | options)
    network, states = build(list(P.sites), "ring"), []

    def run(watch=None, saved=None):
        return drive(kinds.run(spec, network.mesh, dict(P.sites), saved=saved), network.operator(), watch)

    whole = run(watch=lambda check: states.append(codec.pack(check.checkpoint)))
    assert whole.status == "completed"
    for state in (states[0], states[3], states[-2], states[-1]):
        resumed = run(saved=as_record(codec.unpack(state), Checkpoint))
        assert_array_equal(resumed.parameters, whole.parameters)
        assert_array_equal(resumed.history, whole.history)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"algorithm": "dgd", "form": "cta"}, "has no tracker"),
        ({"algorithm": "gt", "batch": 4}, "full gradients"),
        ({"algorithm": "gt-saga", "noise": 1}, "needs rows"),
        ({"local_steps": 2, "l1": 0.1}, "--local-steps"),
        ({"algorithm": "fedavg", "l1": 0.1}, "cannot go with fedavg"),
        ({"algorithm": "fedavg", "mixing": "chebyshev"}, "fedavg never does"),
        ({"local_steps": 2, "form": "cta"}, "semi-atc"),
        ({"mixing": "chebyshev", "topology": "directed-ring"}, "symmetric"),
        ({"algorithm": "gt-saga", "step": "theory"}, "only for"),
    ],
)
def test_options_that_cannot_work_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        fit(P.sites, **P.options | options)
