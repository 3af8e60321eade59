"""Separation is claimed just when a linear program on the pooled rows finds it, and of the fewest columns."""

import re
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import csr_array

from gradmesh_core import limits
from pooled import run

METHODS = [
    {"algorithm": "newton"},
    {"algorithm": "lbfgs"},
    {"algorithm": "gt", "iterations": 200},
    {"algorithm": "gt", "tol": 1e-2},
]


def separates(family, X, y):
    """Whether some direction has no negative margin, and a positive one."""
    A = np.c_[np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)]
    if family == "poisson":
        margins = np.vstack([-A, A[y > 0]])
    else:
        classes = np.eye(int(y.max()) + 1)
        margins = np.array(
            [np.kron(classes[int(k)] - other, a) for a, k in zip(A, y, strict=True) for other in classes]
        )
    return -linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-6


def named(result):
    found = re.match(r"separation: (.*) predicts? ", result.error or "")
    return [int(name) - 1 for name in found[1].split(", ")] if found else []


def table(family, seed):
    """With no separation; or one along up to three columns, complete or with ties."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(80, 2)), rng.integers(0, 3, (80, 2)), rng.random(80) < 0.15]
    y = rng.poisson(2, 80) if family == "poisson" else rng.integers(0, 2 + (family == "softmax"), 80)
    side = [np.zeros(80), X[:, 4], X[:, 0], X[:, 2] - X[:, 3], X[:, 0] + X[:, 1] - X[:, 2], X[:, 2] + X[:, 4]]
    side = side[seed % 6]
    y = np.where(side > 0, 0, np.where(side < 0, np.maximum(y, 1), y))
    return X * 10 ** rng.uniform(-3, 3, 5), y * 1.0


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", ["logistic", "softmax", "poisson"])
def test_the_verdict_and_the_columns_agree_with_a_linear_program(family, seed):
    X, y = table(family, seed)
    sets = (columns for size in range(1, 6) for columns in combinations(range(5), size))
    fewest = next((len(columns) for columns in sets if separates(family, X[:, columns], y)), 0)
    layout = csr_array if seed >= 6 else np.array
    for method in METHODS:
        result = run([(layout(X), y)], nodes=3, family=family, l2=0, min_count=1, **method)
        columns = named(result)
        assert len(columns) == fewest, (method, result.error)
        if fewest:
            assert result.status == "not_converged"
            assert separates(family, X[:, columns], y)


@pytest.mark.parametrize("method", [*METHODS, {"step": 0.1, "iterations": 100}])
@pytest.mark.parametrize("noise", [0, 10])
def test_close_columns_separate_only_if_their_difference_does(method, noise):
    rng = np.random.default_rng(0)
    start = rng.integers(1.6e9, 1.7e9, 120)
    duration = rng.integers(0, 60, 120)
    y = (duration + noise * rng.logistic(size=120) > 30) * 1.0
    result = run([(np.c_[rng.normal(size=120), start, start + duration], y)], nodes=3, l2=0, **method)
    assert named(result) == ([] if noise else [1, 2])


@pytest.mark.parametrize("method", [*METHODS, {"iterations": 8}])
def test_classes_that_barely_overlap_are_not_separated(method):
    x = np.append(np.linspace(-3, 3, 60), [1e-4, -1e-4])
    y = np.append(x[:60] > 0, [0, 1]) * 1.0
    assert named(run([(x[:, None], y)], nodes=2, l2=0, **method)) == []


def test_among_many_columns_the_two_that_separate_are_named():
    X = np.random.default_rng(0).normal(size=(300, 40))
    assert named(run([(X, (X[:, 7] > X[:, 30]) * 1.0)], nodes=2, l2=0)) == [7, 30]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_past_the_hessian_limit_it_is_never_called_converged(monkeypatch, seed):
    monkeypatch.setattr(limits, "HESSIAN_PARAMETERS", 2)
    result = run([table("logistic", seed)], nodes=2, l2=0, min_count=1, algorithm="lbfgs")
    assert result.status == "not_converged"
    assert "may predict the target perfectly" in result.error
