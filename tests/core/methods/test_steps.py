"""With no tuning, the gossip methods reach the pooled answer; with a bad step, they say so."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import support
from gradmesh_core import theory
from gradmesh_core.data.readers import read
from gradmesh_core.errors import InputError
from small_jobs import HEART, Logistic, final_state, fit, heart, sites_of

REDUCED = ["gt-saga", "gt-svrg", "gt-sarah"]
SORTED = {"nodes": 8, "split": "label"}


def cancer():
    return read(load_breast_cancer(return_X_y=True))


@pytest.mark.parametrize("topology", ["ring", "auto"])
@pytest.mark.parametrize(("load", "options"), [(heart, HEART), (cancer, SORTED)], ids=["heart", "cancer"])
def test_the_automatic_step_is_near_the_best_fixed_one(load, options, topology):
    data, job = load(), options | {"algorithm": "gt", "topology": topology}
    automatic, plain = fit(data, **job), fit(data, momentum=0, **job)
    grid = [fit(data, step=2.0**power, iterations=plain.iterations, **job) for power in range(7)]
    best = min(run.iterations for run in grid if run.status == "converged")
    assert automatic.status == plain.status == "converged"
    assert grid[0].status == "not_converged" and grid[-1].status != "converged"  # the grid spans the best
    assert automatic.iterations <= 1.5 * best
    assert plain.iterations <= 3 * best


def test_tracking_reaches_scikit_learns_answer_and_reports_its_momentum():
    X, y = load_breast_cancer(return_X_y=True)
    wanted = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(StandardScaler().fit_transform(X), y)
    result = fit(cancer(), algorithm="gt", topology="ring", **SORTED)
    assert_allclose(result.parameters[1:] * X.std(axis=0), wanted.coef_[0], atol=1e-6)
    assert 0 < result.settings["momentum"] < 1


@pytest.mark.parametrize("algorithm", REDUCED)
def test_variance_reduction_reaches_the_pooled_heart_answer(algorithm):
    pooled = [
        -5.8353891, 0.0188864, 0.9737254, 0.7341266, 0.0037542, -0.0039143, 0.5006509,
        0.1212193, -0.0095217, 1.0747267, 0.5398681, 0.2936221, 0.9888220, 0.2767763,
    ]  # fmt: skip
    assert_allclose(fit(heart(), algorithm=algorithm, **HEART).parameters, pooled, rtol=0, atol=1e-6)


def random_job(seed, algorithms, hard):
    """Sites, the model's options and the method's. A hard job has correlated columns and large counts."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    family, n = pick("linear", "logistic", "poisson", "softmax"), pick(1, 3, 20)
    X = rng.normal(size=(360, 3)) + hard * rng.normal(size=(360, 1))
    z = X @ rng.normal(size=3) / 2
    y = {
        "linear": (z + rng.normal(size=360)) * pick(1, 1000) + 5,
        "logistic": z + rng.logistic(size=360) > 0,
        "poisson": rng.poisson(np.exp(z / 2) * pick(0.3, 3, 100 if hard else 10)),
        "softmax": np.digitize(z + rng.logistic(size=360), [-1, 1]),
    }[family].astype(float)
    topology = pick("auto", "ring", "star", "exponential", "directed-ring" if n < 20 else "grid")
    model = {"family": family, "min_count": 1} | pick({}, {}, {"l1": 0.02}, {"standardize": False})
    method = {"algorithm": pick(*algorithms), "topology": topology, "seed": seed} | pick(
        {},
        {"momentum": pick(0, 0.5, 0.9)},
        {"form": pick("cta", "semi-atc", "atc")},
        {} if "l1" in model else {"local_steps": pick(2, 8)},
        {} if topology in ("exponential", "directed-ring") else {"mixing": "chebyshev"},
    )
    if "standardize" in model:
        X = X * rng.uniform(0.5, 2, 3) + 0.5
    order = pick(np.arange(360), np.argsort(y, kind="stable"))
    shares = np.cumsum([pick(1, 100), *[1] * (n - 1)])
    sizes = np.diff(np.round(shares / shares[-1] * 360).astype(int), prepend=0)
    return sites_of(X[order], y[order], sizes), model, method


def check_convergence(seed, algorithms, hard):
    sites, model, method = random_job(seed, algorithms, hard)
    dampings = []
    result = fit(sites, lambda check: dampings.append(check.state.steps.damping), **model, **method)
    assert result.status == "converged", (model, method)
    pooled = fit(sites, **model)
    assert result.objective == pytest.approx(pooled.objective, rel=1e-9), (model, method)
    return min(dampings)


@pytest.mark.parametrize(("algorithms", "jobs"), [(["gt"], 60), (REDUCED, 20)], ids=["gt", "reduced"])
def test_random_jobs_converge_untuned_and_seldom_back_off(algorithms, jobs):
    dampings = np.array([check_convergence(seed, algorithms, hard=False) for seed in range(jobs)])
    assert (dampings < 1).mean() <= 0.1
    assert dampings.min() >= 1 / 4


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(100, 300))
def test_hard_random_jobs_converge_untuned(seed):
    assert check_convergence(seed, ["gt", "gt", *REDUCED], hard=True) >= 1 / 8


def test_a_long_ring_gets_a_smaller_step_and_is_faster_for_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_200, 2))
    table, job = read((X, X[:, 0] + rng.normal(size=len(X)))), {"algorithm": "gt", "topology": "ring"}
    automatic = fit(table, nodes=60, **job)
    assert automatic.status == "converged"
    largest = fit(table, nodes=60, step=automatic.trace["step"][0], iterations=automatic.iterations, **job)
    assert largest.status == "not_converged"


def test_a_step_that_blows_up_at_the_start_backs_off_and_recovers():
    """From 0, a Poisson model's curvature is 1; at its optimum, about the mean count."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    table = read((X, rng.poisson(200 * np.exp(X[:, 0] / 5)).astype(float)))
    result = fit(table, nodes=3, family="poisson", algorithm="gt")
    assert result.status == "converged"
    assert not (result.trace["objective"] < 2).all()
    assert result.trace["step"][-1] > 0.5 / 200


class Deceptive:
    """log cosh(30(x − 1))/30: flat wherever a large step lands, and steep only at its minimum."""

    start = np.zeros(1)

    def value(self, x):
        return np.logaddexp(30 * (x - 1), 30 * (1 - x)).sum() / 30

    def gradient(self, x, sample=None):
        return np.tanh(30 * (x - 1))


def test_a_step_that_the_curvature_misleads_backs_off():
    result = fit({"a": Deceptive(), "b": Deceptive()}, objective="own", algorithm="gt")
    assert result.status == "converged"
    assert result.parameters == pytest.approx([1])


@pytest.mark.parametrize("stop", [{}, {"tol": 0, "iterations": 1_000}], ids=["to-tol", "exactly-K"])
@pytest.mark.parametrize("step", [16, 64, 1e4, 1e200])
@pytest.mark.parametrize("algorithm", ["gt", "dgd", "gt-saga", "gt-sarah"])
def test_a_fixed_step_that_swings_is_reported_soon(algorithm, step, stop):
    result = fit(heart(), algorithm=algorithm, step=step, topology="ring", **HEART | stop)
    assert result.status == "diverged"
    assert result.iterations <= 1_500
    assert "smaller --step" in result.error
    assert len(result.parameters) == 0


@pytest.mark.parametrize("check_every", [1, None])
@pytest.mark.parametrize("algorithm", ["gt", "gt-saga", "dgd", "local"])
def test_a_slow_fixed_step_is_not_taken_for_a_swing(algorithm, check_every):
    job = {"step": 0.01, "iterations": 1_500, "check_every": check_every, "topology": "ring"}
    result = fit(heart(), algorithm=algorithm, **HEART | job)
    assert result.iterations == 1_500
    assert result.status == ("not_converged" if algorithm.startswith("gt") else "completed")


def test_local_fits_whose_average_is_poor_have_not_diverged():
    sites, model, _ = random_job(224, ["local"], hard=False)
    result = fit(sites, algorithm="local", **model)
    assert result.status == "completed"
    assert result.objective > 2 * result.trace["objective"][0]


def test_a_hopeless_job_stops_long_before_its_budget_unless_the_budget_is_the_users():
    job = {"algorithm": "gt", "step": 1e-5} | HEART
    result = fit(heart(), **job)
    assert result.status == "not_converged"
    assert result.iterations < 5_000
    assert fit(heart(), iterations=6_000, **job).iterations == 6_000


def test_float32_parameters_get_a_tolerance_that_they_can_reach():
    class Bowl:
        start = np.zeros(50, np.float32)

        def __init__(self, seed):
            self.centre = np.random.default_rng(seed).normal(size=50).astype(np.float32)

        def value(self, x):
            return np.sum((x - self.centre) ** 2) / 2

        def gradient(self, x, sample=None):
            return x - self.centre

    sites = {str(seed): Bowl(seed) for seed in range(6)}
    result = fit(sites, objective="own", algorithm="gt", topology="ring")
    assert result.status == "converged"
    assert_allclose(result.parameters, np.mean([site.centre for site in sites.values()], axis=0), atol=1e-4)


def test_the_theorys_steps_are_the_talks():
    sites, L, lam = dict.fromkeys("abcdefgh"), 14, 0.5
    job = {"objective": "pl", "topology": "exponential", "step": "theory", "iterations": 20}
    largest = min(1, (1 - lam**2) / (3 * lam), (1 - lam**2) ** 2 / (4 * 3**0.5 * lam**2)) / (2 * L)
    assert fit(sites, **job).trace["step"] == pytest.approx(largest)
    decaying, mu = fit(sites, schedule="decay", **job).trace, 0.175
    assert decaying["step"] == pytest.approx(6 / (mu * (decaying["iteration"] + 6 / (mu * largest))))
    with pytest.raises(InputError, match="only from"):
        fit(sites, schedule="sqrt", **job)


def test_the_theorys_step_measures_the_smoothness_of_a_model():
    P = Logistic()
    hessians = (X.T @ X * P.n / (4 * sum(P.sizes)) + np.diag(P.ridge(np.ones(4))) for X in P.X)
    L = max(np.linalg.eigvalsh(hessian)[-1] for hessian in hessians)
    s = final_state(P.sites, algorithm="gt-sarah", step="theory", inner=7, iterations=1, **P.options)
    assert s.steps.size == pytest.approx(theory.gt_sarah_step(L, 0, P.n, 7), rel=0.02)


@pytest.mark.soak
def test_one_digit_a_node_on_a_ring_trains_as_well_as_all_in_one_place():
    """Every model is scored on the same rows: two draws of 1,000 differ by a point from chance alone."""
    digits = np.loadtxt(support.data("mnist-5k/mnist_5k.csv.gz"), delimiter=",")
    X, y, held = digits[:, :-1], digits[:, -1], np.arange(len(digits)) % 5 == 0
    train, test = read((X[~held], y[~held])), read((X[held], y[held]))

    def accuracy(nodes):
        result = fit(train, nodes=nodes, split="label", topology="ring", family="softmax", hidden=64)
        assert result.algorithm == "gt-dsgd"
        return result.model.judge(test, result.model.scores(test))["accuracy"]

    outside = make_pipeline(StandardScaler(), MLPClassifier([64], activation="tanh", random_state=0))
    on_a_ring = accuracy(10)
    assert on_a_ring >= accuracy(1) - 0.015
    assert on_a_ring >= outside.fit(X[~held], y[~held]).score(X[held], y[held]) - 0.015
