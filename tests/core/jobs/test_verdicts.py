"""`aliased` and `converged` are true, whatever the columns' scales and correlations."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import gradmesh
from gradmesh_core import limits
from pooled import pooled, run

ALGORITHMS = ["newton", "lbfgs", "gt"]


def exact_least_squares(X, y, ridge=0.0):
    """The normal equations in rational numbers. The intercept comes first, and has no ridge."""
    rational = np.vectorize(Fraction, otypes=[object])
    A = rational(np.c_[np.ones(len(X)), X])
    penalty = np.diag(np.append(0, np.broadcast_to(ridge, X.shape[1])) * len(X))
    system = np.c_[A.T @ A + rational(penalty), A.T @ rational(y)]
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


def timestamps(rows=200):
    """Start, end and another column; and a score that depends on the duration."""
    rng = np.random.default_rng(0)
    start = rng.integers(1.6e9, 1.7e9, rows)
    duration = rng.integers(0, 60, rows)
    other = rng.normal(size=rows)
    return np.c_[start, start + duration, other], (duration - 30) / 20 + other / 2, rng


def response(family, score, rng):
    if family == "linear":
        return score + rng.normal(size=len(score))
    if family == "poisson":
        return rng.poisson(np.exp(score)) * 1.0
    return np.digitize(score + rng.logistic(size=len(score)), [0] if family == "logistic" else [-1, 1]) * 1.0


@pytest.mark.parametrize("layout", [np.array, csr_array])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_two_timestamps_are_close_but_not_aliased(family, algorithm, layout):
    X, score, rng = timestamps()
    y = response(family, score, rng)
    result = run([(layout(X), y)], nodes=3, family=family, l2=0, algorithm=algorithm)
    easy = np.c_[np.ones(len(X)), (X[:, 0] - 1.6e9) / 1e8, X[:, 1] - X[:, 0], X[:, 2]]
    kind = {"linear": "Gaussian", "logistic": "Binomial", "poisson": "Poisson"}[family]
    reference = sm.GLM(y, easy, getattr(sm.families, kind)()).fit(tol=1e-13)
    assert_allclose(result.parameters[2:], reference.params[2:], rtol=2e-6)
    assert_allclose(result.std_errors[2:], reference.bse[2:], rtol=2e-6)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("standardize", [True, False])
def test_a_tiny_ridge_on_close_columns(algorithm, standardize):
    X, score, rng = timestamps()
    y = response("linear", score, rng)
    l2 = 1e-13 if standardize else 10.0
    result = run([(X, y)], nodes=3, l2=l2, standardize=standardize, algorithm=algorithm)
    expected = exact_least_squares(X, y, l2 * (X.var(axis=0) if standardize else 1))
    assert_allclose(result.parameters, expected, rtol=2e-6)


def test_softmax_with_a_tiny_ridge_on_close_columns():
    X, score, rng = timestamps()
    y = response("softmax", score, rng)
    found = run([(X, y)], nodes=3, family="softmax", l2=1e-22).parameters.reshape(3, 4)
    easy = np.c_[np.ones(len(X)), (X[:, 0] - 1.6e9) / 1e8, X[:, 1] - X[:, 0], X[:, 2]]
    reference = sm.MNLogit(y, easy).fit(disp=0, tol=1e-13).params.T
    assert_allclose((found[1:] - found[0])[:, 2:], reference[:, 2:], rtol=1e-6)


def test_a_quartic_in_the_year():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2025, 150) * 1.0
    X = year[:, None] ** np.arange(1, 5)
    y = ((year - 2005) / 10) ** 4 + rng.normal(size=150)
    assert_allclose(run([(X, y)], nodes=4).parameters, exact_least_squares(X, y), rtol=1e-6)


@pytest.mark.parametrize("layout", [np.array, csr_array])
@pytest.mark.parametrize("offset", [0, 1e3, 1e9])
def test_columns_that_others_add_up_to_are_left_out(offset, layout):
    X, score, rng = timestamps()
    parts = rng.normal(size=(len(X), 3)) * [1, 100, 0.01] + offset
    dummies = np.eye(3)[rng.integers(0, 3, len(X))]
    X = np.c_[X, X[:, 1] - X[:, 0], parts, parts.sum(axis=1), dummies]
    X = np.char.mod("%.15g", X).astype(float)
    y = response("linear", score, rng)
    result = run([(layout(X), y)], nodes=3)
    kept = [0, 1, 2, 4, 5, 6, 8, 9]
    assert result.model.encoding.kept.tolist() == kept
    assert_allclose(result.parameters[1:], exact_least_squares(X[:, kept], y)[1:], rtol=1e-6)


def test_a_total_in_float32_is_aliased_but_close_whole_numbers_are_not():
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(200, 3)).astype(np.float32)
    whole = rng.integers(0, 1.6e7, 200)
    X = np.c_[parts, parts.sum(axis=1), whole, whole + rng.integers(0, 2, 200)].astype(np.float32)
    result = run([(X, rng.normal(size=200))], nodes=3)
    assert result.model.encoding.kept.tolist() == [0, 1, 2, 4, 5]


def test_a_wide_sparse_design_with_two_close_columns():
    close, score, rng = timestamps(1500)
    indicators = (rng.random((1500, 120)) < 0.03) * 1.0
    y = response("linear", score, rng)
    result = run([(csr_array(np.c_[indicators, close]), y)], nodes=3, algorithm="lbfgs")
    easy = np.c_[np.ones(1500), indicators, close[:, 0] / 1e8, close[:, 1] - close[:, 0], close[:, 2]]
    assert_allclose(result.parameters[-2:], np.linalg.lstsq(easy, y)[0][-2:], rtol=1e-5)


def hard_problem(seed, family):
    """Columns of any scale, offset and correlation, which are the combination M of easy ones."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(150, 4))
    rotations = [np.linalg.qr(rng.normal(size=(4, 4)))[0] for _ in range(2)]
    M = rotations[0] * np.logspace(0, -rng.uniform(0, 7), 4) @ rotations[1]
    M *= 10 ** (rng.uniform(-12, 9, 4) * rng.integers(2))
    X = (Z + rng.normal(size=4) * rng.choice([0, 3])) @ M
    y = response(family, Z @ rng.normal(size=4) / 2, rng)
    if family == "linear":
        y = (y + rng.choice([0, 1e6])) * rng.choice([1e-12, 1, 1e12])
        return X, y, exact_least_squares(X, y)[1:]
    return X, y, np.linalg.solve(M, pooled(family, np.linalg.solve(M.T, X.T).T, y, l2=1e-30)[1:])


def assert_near(result, X, y, expected):
    spread = X.std(axis=0) / (y.std() if result.family == "linear" else 1)
    assert_allclose(result.parameters[1:] * spread, expected * spread, rtol=2e-6, atol=2e-6)


@pytest.mark.parametrize("seed", range(24))
def test_any_scales_and_correlations_converge_to_the_pooled_optimum(seed):
    family = ("linear", "logistic", "poisson")[seed % 3]
    X, y, expected = hard_problem(seed, family)
    for algorithm in ALGORITHMS:
        result = run([(X, y)], nodes=3, family=family, l2=0, algorithm=algorithm, standardize=seed % 2 == 0)
        assert result.status == "converged", result.error
        assert_near(result, X, y, expected)


@pytest.mark.parametrize("algorithm", ["lbfgs", "gt"])
def test_past_the_hessian_limit_converged_is_still_right(monkeypatch, algorithm):
    monkeypatch.setattr(limits, "HESSIAN_PARAMETERS", 2)
    statuses = set()
    for seed in range(18):
        family = ("linear", "logistic", "poisson")[seed % 3]
        X, y, expected = hard_problem(seed, family)
        result = run([(X, y)], nodes=2, family=family, l2=0, algorithm=algorithm, iterations=1500)
        statuses.add(result.status)
        if result.status == "converged":
            assert_near(result, X, y, expected)
    assert "converged" in statuses


@pytest.mark.parametrize("l2", [0, 1e-30])
def test_a_given_step_that_cannot_reach_a_tiny_column_has_not_converged(l2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    y = X @ [1, -1] + rng.normal(size=90)
    result = run([(X * [1e-12, 1], y)], nodes=3, standardize=False, step=0.2, l2=l2)
    assert result.status == "not_converged"
    assert "different scales; leave out --step" in result.error


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_tiny_lasso_on_close_columns_is_right_or_not_converged(algorithm):
    X, score, rng = timestamps()
    y = response("linear", score, rng)
    result = run([(X, y)], nodes=2, l1=1e-16, algorithm=algorithm, iterations=1000)
    if result.status != "not_converged":
        assert_near(result, X, y, exact_least_squares(X, y)[1:])


class Bowl:
    def __init__(self, centre, curvatures, start=0.0):
        self.centre = np.array(centre)
        self.curvatures = np.array(curvatures)
        self.start = np.full(2, start)

    def value(self, x):
        return self.curvatures @ (x - self.centre) ** 2 / 2

    def gradient(self, x, sample):
        return self.curvatures * (x - self.centre)


@pytest.mark.parametrize("algorithm", ["lbfgs", "gt"])
@pytest.mark.parametrize("size", [1e-14, 1e-11, 1, 1e3])
def test_an_objective_of_any_size_reaches_its_minimum(algorithm, size):
    bowls = [Bowl(centre, [size, 3 * size]) for centre in ([1.0, 2.0], [3.0, -4.0])]
    assert_allclose(gradmesh.simulate(bowls, algorithm=algorithm).parameters, [2, -1], rtol=2e-6)


@pytest.mark.parametrize("algorithm", ["lbfgs", "gt"])
def test_an_objective_that_starts_at_its_minimum_has_converged(algorithm):
    bowls = [Bowl([centre, centre], [1.0, 0.0], start=0.2) for centre in (0.1, 0.3)]
    result = gradmesh.simulate(bowls, algorithm=algorithm)
    assert result.status == "converged"
    assert result.iterations <= 1


@pytest.mark.parametrize("spread", [0, 1])
def test_overdispersed_counts_are_warned_of(spread):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = rng.poisson(np.exp(1 + X[:, 0] / 2 + spread * rng.normal(size=400))) * 1.0
    warnings = run([(X, y)], nodes=3, family="poisson").warnings
    reference = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()
    assert len(warnings) == spread
    assert all(f"varies {reference.pearson_chi2 / reference.df_resid:.1f} times" in text for text in warnings)
