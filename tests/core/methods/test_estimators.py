"""Each gradient estimator against its equation, written out row by row, and the samples that it draws."""

from itertools import combinations, count
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import equations
from gradmesh_core.methods.gossip.sampling import Sampler
from small_jobs import Logistic, final_state, fit, weights

STEP, K, BATCH, T, BETA = 0.05, 40, 5, 6, 0.3


def sampler(sizes, batch, held=None, seed=0, noise=None):
    held = range(len(sizes)) if held is None else held
    return Sampler(SimpleNamespace(rows=np.array(sizes)[held], start=np.zeros(4)), held, seed, batch, noise)


# Each takes `rows(x)`, one node's per-row gradients, and turns (k, x, the sampled rows) into v.
def minibatch(rows):
    return lambda k, x, s: rows(x)[s].mean(0)


def saga(rows):
    table = rows(np.zeros(4))

    def estimate(k, x, s):
        v = rows(x)[s].mean(0) - table[s].mean(0) + table.mean(0)
        table[s] = rows(x)[s]
        return v

    return estimate


def svrg(rows):
    points = []

    def estimate(k, x, s):
        points.append(x)
        snapshot = points[k - k % T]
        return rows(x)[s].mean(0) - rows(snapshot)[s].mean(0) + rows(snapshot).mean(0)

    return estimate


def recursive(rows, restarts, beta):
    past = []

    def estimate(k, x, s):
        if restarts(k):
            v = rows(x).mean(0)
        else:
            before, earlier = past[-1]
            v = rows(x)[s].mean(0) + (1 - beta) * (earlier - rows(before)[s].mean(0))
        past.append((x, v))
        return v

    return estimate


def sarah(rows):
    return recursive(rows, lambda k: k % T == 0, 0)


def hybrid(rows):
    return recursive(rows, lambda k: k == 0, BETA)


ESTIMATORS = {
    "gt-dsgd": (minibatch, "atc"),
    "gt-saga": (saga, "cta"),
    "gt-svrg": (svrg, "cta"),
    "gt-sarah": (sarah, "cta"),
    "gt-hsgd": (hybrid, "atc"),
}


def job(algorithm):
    own = {"gt-svrg": {"inner": T}, "gt-sarah": {"inner": T}, "gt-hsgd": {"beta": BETA}}
    return {"algorithm": algorithm, "step": STEP, "batch": BATCH} | own.get(algorithm, {})


def estimates(problem, estimator):
    """v of all nodes, call after call. SAGA's table leaves out the ridge; the others' rows have it."""
    draw, calls = sampler(problem.sizes, BATCH), count()
    inside = estimator is not saga
    nodes = [
        estimator(lambda x, i=i: problem.row_gradients(i, x) + inside * problem.ridge(x))
        for i in range(problem.n)
    ]

    def gradients(x):
        sample = draw(k := next(calls))
        drawn = (rows[used > 0] for rows, used in zip(sample.rows, sample.weights, strict=True))
        v = [node(k, point, s) for node, point, s in zip(nodes, x, drawn, strict=True)]
        return v + (not inside) * problem.ridge(x)

    return gradients


@pytest.mark.parametrize("topology", ["ring", "exponential"])
@pytest.mark.parametrize("algorithm", ESTIMATORS)
def test_each_estimator_follows_its_equation(algorithm, topology):
    problem, (estimator, form) = Logistic(), ESTIMATORS[algorithm]
    W = weights(problem.n, topology)
    wanted = equations.tracking(form, W, estimates(problem, estimator), problem.start, STEP, K)
    assert_allclose(problem.state(K, topology=topology, **job(algorithm)).x, wanted, atol=1e-12)


def test_dsgd_follows_its_equation():
    problem = Logistic()
    wanted = equations.dgd(weights(problem.n, "ring"), estimates(problem, minibatch), problem.start, STEP, K)
    assert_allclose(problem.state(K, topology="ring", **job("dsgd")).x, wanted, atol=1e-12)


@pytest.mark.parametrize("algorithm", ESTIMATORS)
def test_one_node_is_the_centralized_method(algorithm):
    alone, x = Logistic([40]), np.zeros((1, 4))
    estimate = estimates(alone, ESTIMATORS[algorithm][0])
    for _ in range(K):
        x = x - STEP * estimate(x)
    assert_allclose(alone.state(K, **job(algorithm)).x, x, atol=1e-12)


@pytest.mark.parametrize("algorithm", ["gt-svrg", "gt-sarah"])
def test_an_inner_loop_can_end_at_its_average(algorithm):
    problem, loop = Logistic(), []

    def average_at_the_end(x):
        loop.append(x)
        return x if len(loop) % T else np.mean(loop[-T:], axis=0)

    W, v = weights(problem.n, "ring"), estimates(problem, ESTIMATORS[algorithm][0])
    wanted = equations.tracking("cta", W, v, problem.start, STEP, K, average_at_the_end)
    found = problem.state(K, topology="ring", inner_end="average", **job(algorithm)).x
    assert_allclose(found, wanted, atol=1e-12)


def test_sagas_table_has_one_number_a_row_for_a_linear_model():
    problem = Logistic()
    state = final_state(problem.sites, algorithm="gt-saga", tol=0, iterations=3, **problem.options)
    assert state.node.estimator.table.shape == (sum(problem.sizes), 1)


@pytest.mark.parametrize(
    ("algorithm", "spent"),
    [("gt-dsgd", 12 * 5), ("gt-saga", 40 + 12 * 5), ("gt-svrg", 3 * 40 + 10 * 10), ("gt-hsgd", 40 + 11 * 10)],
)
def test_component_gradients_are_counted(algorithm, spent):
    problem = Logistic([40, 40])
    result = fit(problem.sites, tol=0, iterations=12, **job(algorithm) | problem.options)
    assert result.trace["gradients"][-1] == spent


@pytest.mark.parametrize(("rows", "batch"), [(5, 2), (6, 5), (13, 3), (9, 2)])
def test_a_batch_is_a_uniform_subset(rows, batch):
    draw, subsets = sampler([rows], batch), dict.fromkeys(combinations(range(rows), batch), 0)
    for number in range(6_000):
        subsets[tuple(sorted(draw(number).rows[0]))] += 1  # a repeated row would be no key
    assert chisquare(list(subsets.values())).pvalue > 1e-3


def test_a_shard_smaller_than_the_batch_counts_each_row_once():
    sample = sampler([3, 50], 8)(0)
    assert sorted(sample.rows[0][sample.weights[0] > 0]) == [0, 1, 2]
    assert_allclose(sample.weights.sum(axis=1), 1)


def test_a_draw_depends_only_on_seed_site_and_number():
    sizes = [500, 500, 500]
    together = sampler(sizes, 9)
    drawn = [together(number).rows.copy() for number in range(700)]
    assert_array_equal(sampler(sizes, 9, held=[2])(699).rows[0], drawn[699][2])
    assert_array_equal(together(1).rows, drawn[1])
    assert not np.array_equal(drawn[0][0], drawn[0][1])
    assert not np.array_equal(sampler(sizes, 9, seed=1)(0).rows, drawn[0])


def test_online_noise_has_the_deviation_asked_for_over_the_batchs_root():
    job = {"objective": "pl", "dimension": 20_000, "spread": 0, "algorithm": "gt-dsgd", "step": 0.01}
    v = final_state({"a": None, "b": None}, noise=3, batch=4, tol=0, iterations=1, **job).rule.v
    assert v.mean(axis=1) == pytest.approx(4 + 3 * np.sin(4), abs=0.05)
    assert np.cov(v) == pytest.approx(1.5**2 * np.eye(2), abs=0.08)
