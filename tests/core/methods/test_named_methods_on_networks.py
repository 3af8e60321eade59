"""On a network, the talk's recursions need no tuning, and their checks are cheap and counted."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gradmesh_core.data.readers import read
from gradmesh_core.objectives.custom import TRIAL_ROWS
from gradmesh_core.objectives.user_code import OnePass
from small_jobs import HEART, fit, heart

X, Y = load_digits(return_X_y=True)
HELD = np.arange(len(Y)) % 5 == 0
NETWORK = {"nodes": 5, "split": "label", "family": "softmax", "hidden": 32, "min_count": 1, "tol": 0}
JOBS = [
    {"algorithm": "gt-svrg"},
    {"algorithm": "gt-sarah"},
    {"algorithm": "gt-hsgd"},
    {"algorithm": "gt-dsgd", "momentum": 0.9},
    {"algorithm": "gt-dsgd", "local_steps": 5},
    {"algorithm": "fedavg"},
]


def name_of(job):
    return "-".join(map(str, job.values()))


@pytest.fixture(scope="module")
def centralized():
    network = MLPClassifier([32], activation="tanh", learning_rate_init=0.01, random_state=0)
    return make_pipeline(StandardScaler(), network).fit(X[~HELD], Y[~HELD]).score(X[HELD], Y[HELD])


@pytest.mark.parametrize("job", JOBS, ids=name_of)
def test_the_automatic_step_is_as_good_as_a_tuned_one_and_near_scikit_learn(job, centralized):
    test = read((X[HELD], Y[HELD]))

    def accuracy(**options):
        model = fit(
            read((X[~HELD], Y[~HELD])), iterations=150, topology="ring", **NETWORK | job | options
        ).model
        return model.judge(test, model.scores(test))["accuracy"] if model else 0

    automatic = accuracy()
    assert automatic >= max(accuracy(step=step) for step in (0.05, 0.2, 0.8)) - 0.015
    assert automatic >= centralized - 0.03


@pytest.mark.parametrize(("algorithm", "seed"), [("gt-sarah", 0), ("gt-hsgd", 1)])
def test_a_step_that_saturates_the_units_is_lowered(algorithm, seed):
    """With these seeds the first step is too large, though the objective never doubles."""
    job = {"hidden": 16, "iterations": 200, "tol": 0, "topology": "ring", "check_every": 20, "seed": seed}
    result = fit(heart(), algorithm=algorithm, **HEART | job)
    assert result.objective < 1.1 * fit(heart(), **HEART).objective


class Counted(OnePass):
    """Least squares in two matrices, which counts the rows that it is asked for."""

    start = np.zeros(4)
    shapes = ((1, 2), (2, 1))
    buffers = None

    def __init__(self, seed, rows=400):
        rng = np.random.default_rng(seed)
        self.rows = rows
        self.X = rng.normal(size=(rows, 4))
        self.y = self.X.sum(axis=1) + rng.normal(size=rows)
        self.asked = 0

    def trained(self, result):
        return result.parameters

    def batch_norm_inputs(self, x, rows):
        return []

    def layout(self):
        return ""

    def evaluate(self, x, rows, seed, share):
        X, y = (self.X, self.y) if rows is None else (self.X[rows], self.y[rows])
        self.asked += len(y)
        return share * np.mean((X @ x - y) ** 2) / 2, share * X.T @ (X @ x - y) / len(y)


def counted_fit(**options):
    """The result, the rows that a site was asked for by each check, and the sites."""
    sites = {str(seed): Counted(seed) for seed in range(3)}
    asked = []
    result = fit(sites, lambda check: asked.append(sites["0"].asked), objective="own", **options)
    return result, np.array(asked), sites


# The work of K iterations, with 400 rows, batches of 20 and a full gradient every 20 estimates.
@pytest.mark.parametrize("iterations", [160, 1_000])
@pytest.mark.parametrize(
    ("job", "work"),
    [
        ({"algorithm": "gt-dsgd"}, lambda K: 20 * K),
        ({"algorithm": "gt-dsgd", "step": 0.1}, lambda K: 20 * K),
        ({"algorithm": "fedavg"}, lambda K: 200 * K),
        ({"algorithm": "gt-hsgd"}, lambda K: 400 + 40 * (K - 1)),
        ({"algorithm": "gt-svrg"}, lambda K: (400 + 19 * 40) * K / 20),
        ({"algorithm": "gt"}, lambda K: 400 * (K + 1)),
    ],
)
def test_checks_are_counted_and_cost_under_a_tenth_of_the_training(job, work, iterations):
    result, asked, _ = counted_fit(tol=0, iterations=iterations, **job)
    assert result.status == "completed"
    assert result.trace["gradients"] == pytest.approx(asked - TRIAL_ROWS)
    assert 0 < result.trace["gradients"][-1] - work(iterations) < work(iterations) / 10


@pytest.mark.parametrize("job", [{}, {"tol": 0, "iterations": 300, "check_every": 100}], ids=["tol", "gap"])
def test_a_tolerance_or_a_given_gap_gets_the_true_measures(job):
    result, asked, sites = counted_fit(algorithm="gt-svrg", **job)
    X = np.vstack([site.X for site in sites.values()])
    y = np.hstack([site.y for site in sites.values()])
    assert result.parameters == pytest.approx(np.linalg.lstsq(X, y)[0], abs=1e-6)
    assert result.trace["objective"][0] == pytest.approx(np.mean(y**2) / 2)
    assert result.objective == pytest.approx(np.mean((X @ result.parameters - y) ** 2) / 2)
    assert result.trace["gradients"] == pytest.approx(asked - TRIAL_ROWS)


class FlatAtFirst(Counted):
    """The same rows fitted by cubes: products of small factors, as a deep network is at its start."""

    start = np.full(4, 0.01)

    def evaluate(self, x, rows, seed, share):
        value, gradient = super().evaluate(x**3, rows, seed, share)
        return value, 3 * x**2 * gradient


def test_a_start_that_is_far_flatter_than_the_rest_is_recovered_from():
    sites = {str(seed): FlatAtFirst(seed) for seed in range(3)}
    result = fit(sites, objective="own", algorithm="gt-dsgd", tol=0, iterations=1_000)
    assert not (result.trace["objective"] < 2 * result.trace["objective"][0]).all()
    assert result.parameters**3 == pytest.approx(np.ones(4), abs=0.15)
