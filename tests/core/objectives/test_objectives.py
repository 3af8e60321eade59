"""Gradients and Hessians against finite differences, and values against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp

from gradmesh_core.families import FAMILIES
from gradmesh_core.objectives import design
from gradmesh_core.objectives.base import Sample
from gradmesh_core.objectives.functions import FUNCTIONS
from small_jobs import objective, sites_of

SIZES = [40, 9, 9, 22]
families = pytest.mark.parametrize("family", [name for name in FAMILIES if name != "cox"])
layouts = pytest.mark.parametrize("layout", ["dense", "sparse"])


def rows(family):
    rng = np.random.default_rng(2)
    X = rng.normal(1, 2, (sum(SIZES), 20)) * (rng.random((sum(SIZES), 20)) < 0.08)
    X[np.arange(20), np.arange(20)] = 1.5
    y = rng.integers({"logistic": 2, "softmax": 3}.get(family, 6), size=len(X))
    return X, y.astype(float)


def model(family, layout, **options):
    X, y = rows(family)
    sites = sites_of(sparse.csr_array(X) if layout == "sparse" else X, y, SIZES)
    f = objective(sites, **{"family": family, "algorithm": "gt", "min_count": 1, "l2": 0.1} | options)
    assert f.design.sparse == (layout == "sparse")
    return f


def points(f, n=None):
    return np.random.default_rng(3).normal(0, 0.2, (n or len(SIZES), len(f.start)))


def slope_along(function, x, direction):
    return (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6


def check_gradient(f, x):
    def values(x):
        return f.loss(x)[0] + [f.penalty.value(point) for point in x]

    for direction in np.random.default_rng(4).normal(size=(4, *x.shape)):
        wanted = slope_along(values, x, direction)
        assert_allclose((f.gradient(x) * direction).sum(axis=1), wanted, rtol=1e-6, atol=1e-7)
    assert_allclose(f.loss(x)[1], f.loss_gradient(x), atol=1e-14)


@families
@layouts
@pytest.mark.parametrize(
    "options",
    [{}, {"hidden": "4,3"}, {"nonconvex": 0.3, "intercept": False}, {"standardize": False, "hidden": 2}],
    ids=["linear", "network", "nonconvex", "unscaled"],
)
def test_gradients_match_finite_differences(family, layout, options):
    f = model(family, layout, **options)
    check_gradient(f, points(f))


@families
@layouts
def test_hessians_match_finite_differences(family, layout):
    f = model(family, layout)
    x, direction = points(f, 2)
    wanted = slope_along(lambda x: f.loss_gradient(np.tile(x, (len(SIZES), 1))).sum(axis=0), x, direction)
    assert_allclose(f.hessian(x) @ direction, wanted, rtol=1e-6, atol=1e-7)


@layouts
@pytest.mark.parametrize("family", ["logistic", "poisson", "softmax"])
def test_the_nodes_mean_is_the_pooled_objective(family, layout):
    f, (X, y) = model(family, layout, nonconvex=0.3, l1=0.2), rows(family)
    x = points(f, 1)[0]
    w = x.reshape(-1, X.shape[1] + 1)
    s = w[:, 0] + (X - X.mean(axis=0)) / X.std(axis=0) @ w[:, 1:].T
    losses = {
        "logistic": lambda: np.logaddexp(0, s[:, 0]) - y * s[:, 0],
        "poisson": lambda: np.exp(s[:, 0]) - y * s[:, 0],
        "softmax": lambda: logsumexp(s, axis=1) - s[np.arange(len(y)), y.astype(int)],
    }[family]()
    w = w[:, 1:]
    wanted = losses.mean() + np.sum(0.05 * w**2 + 0.2 * np.abs(w) + 0.3 * w**2 / (1 + w**2))
    assert f.loss(np.tile(x, (len(SIZES), 1)))[0].mean() + f.penalty.value(x) == pytest.approx(wanted)


@families
@layouts
@pytest.mark.parametrize("hidden", [(), 3])
def test_a_sample_of_every_row_gives_the_full_gradient(family, layout, hidden):
    f, sizes = model(family, layout, hidden=hidden), np.array(SIZES)[:, None]
    x, place = points(f), np.arange(max(SIZES))
    everything = Sample(0, place % sizes, (place < sizes) / sizes)
    assert_allclose(f.gradient(x, everything), f.gradient(x), atol=1e-13)
    assert_allclose(f.expand(f.factors(x, everything), everything), f.loss_gradient(x), atol=1e-13)


def test_a_shard_in_several_blocks_gives_the_same_gradient(monkeypatch):
    rng = np.random.default_rng(5)
    sites = sites_of(rng.normal(size=(900, 2)), rng.normal(size=900), [700, 100, 100])
    whole = objective(sites, algorithm="gt")
    x = points(whole, 3)
    wanted = whole.loss(x)
    monkeypatch.setattr(design, "BLOCK", 1)
    pieces = objective(sites, algorithm="gt")
    assert len(pieces.design.blocks) > len(whole.design.blocks)
    for found, value in zip(pieces.loss(x), wanted, strict=True):
        assert_allclose(found, value, atol=1e-13)


@pytest.mark.parametrize("family", ["logistic", "softmax"])
def test_huge_scores_give_finite_losses(family):
    f = model(family, "dense")
    with np.errstate(over="ignore"):
        assert all(np.isfinite(part).all() for part in f.loss(1e4 * points(f)))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_test_functions_have_the_gradients_of_their_values(name):
    f = objective(dict.fromkeys("abcd"), objective=name, dimension=3, spread=2, nonconvex=0.1)
    check_gradient(f, 10 * points(f))


@pytest.mark.parametrize("spread", [0, 1, 4])
@pytest.mark.parametrize(
    ("name", "reach", "mean"),
    [("pl", 4, lambda x: x**2 + 3 * np.sin(x) ** 2), ("nonconvex", 6, lambda x: np.sin(x) * (x + x**2 / 10))],
)
def test_test_functions_are_the_talks_and_keep_their_constants(name, reach, mean, spread):
    f, x = FUNCTIONS[name](range(5), 5, 1, spread), np.linspace(-reach, reach, 4_000)
    assert_allclose(f.values(x).mean(axis=0), mean(x), atol=1e-12)
    assert np.abs(slope_along(f.loss_gradient, x, 1)).max() <= f.smoothness
    if f.pl_constant:
        assert (2 * f.pl_constant * mean(x) <= f.loss_gradient(x).mean(axis=0) ** 2).all()
