"""The stable step against the recursions themselves, and the talk's bounds against runs and hand values."""

import math

import numpy as np
import pytest

from gradmesh_core import theory
from gradmesh_core.graphs import build

FORMS = ["cta", "semi-atc", "atc", "dgd"]


def network(topology, n=16):
    return build([f"s{i}" for i in range(n)], topology, "auto", 0)


def growth(form, W, s):
    """The spectral radius of one iteration on the losses x²/2, over disagreeing (x, y)."""
    n = len(W)
    W = W - 1 / n
    if form == "dgd":
        return abs(np.linalg.eigvals(W - s * (np.eye(n) - 1 / n))).max()
    x, y = np.split(np.kron(np.eye(2), np.eye(n) - 1 / n), 2)
    new_x = W @ x - s * y if form == "cta" else W @ (x - s * y)
    new_y = W @ (y + new_x - x) if form == "atc" else W @ y + new_x - x
    return abs(np.linalg.eigvals(np.vstack([new_x, new_y]))).max()


@pytest.mark.parametrize(
    ("topology", "expected", "digits"),
    [
        ("ring", [0.22, 2.0, 2.0], 2),
        ("grid", [0.16, 1.89, 0.87], 2),
        ("exponential", [0.28, 2.0, 1.67], 2),
        ("directed-ring", [0.006, 0.005, 0.004], 3),
    ],
)
def test_known_stable_steps(topology, expected, digits):
    spectrum = network(topology).mesh.spectrum
    assert [round(theory.stable_step(form, spectrum), digits) for form in FORMS[:3]] == expected


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("topology", ["star", "complete", "random", "torus", "directed-ring", "exponential"])
def test_the_stable_step_is_the_edge_of_the_whole_recursion(topology, form):
    net = network(topology, 11)
    s = theory.stable_step(form, net.mesh.spectrum)
    assert all(growth(form, net.operator(), part * s) < 1 for part in (0.1, 0.5, 0.999))
    assert s == 2 or growth(form, net.operator(), 1.001 * s) > 1


def test_one_node_is_gradient_descent():
    assert [theory.stable_step(form, []) for form in FORMS] == [2.0] * 4


def test_a_slow_undirected_graph_costs_no_step():
    assert theory.stable_step("atc", [(-1 / 3, 0), (1 - 1e-10, 0)]) == pytest.approx(2)


def test_bounds_by_hand():
    lam = math.sqrt(0.5)
    assert theory.gt_dsgd_step(2, 0) == 0.25
    assert theory.gt_dsgd_step(2, 0.31) == pytest.approx((1 - 0.31**2) / 0.93 / 4)
    assert theory.gt_dsgd_step(2, lam) == pytest.approx(1 / (32 * math.sqrt(3)))
    bound = theory.gt_dsgd_bound(2, lam, 4, 100, step=0.01, excess=3, variance=5, gradients=7)
    assert bound == pytest.approx(12 + 0.05 + 2.56 + 0.003584)
    assert theory.sqrt_step_horizon(2, 0, 4) == 64
    assert theory.sqrt_step_horizon(2, lam, 4) == pytest.approx(64 * 192, abs=1)
    assert theory.pl_step(0.5, 0, 0.1) == (12, 120)
    assert theory.pl_step(0.5, lam, 10) == pytest.approx((12, 16))
    assert theory.gt_sarah_step(2, 0, 4, 10) == pytest.approx(1 / (16 * math.sqrt(42)))
    assert theory.gt_sarah_step(2, 0, 4, 800) == pytest.approx((8 / 9612) ** 0.25 / 24)
    assert theory.gt_sarah_step(2, 0, 1, 60_000) == pytest.approx(1 / 2400)


@pytest.mark.parametrize("topology", ["complete", "exponential", "ring"])
def test_gt_dsgd_obeys_its_bound(topology):
    """On fᵢ(x) = x² + 3 sin²x + cᵢx, which has L = 8, with unit noise."""
    n, K, net, rng = 8, 2_000, network(topology, 8), np.random.default_rng(0)
    W, c, a = net.operator(), np.linspace(-2, 2, n)[:, None], theory.gt_dsgd_step(8, net.mesh.lam)
    x, y, old, gap = np.full((n, 20), 3.0), 0, 0, 0
    for _ in range(K):
        slope = 2 * x + 3 * np.sin(2 * x)
        gap += np.mean(slope**2) / K
        v = slope + c + rng.standard_normal(x.shape)
        y, old = W @ (y + v - old), v
        x = W @ (x - a * y)
    start = {"excess": 9 + 3 * np.sin(3) ** 2, "gradients": np.mean((6 + 3 * np.sin(6) + c) ** 2)}
    bound = theory.gt_dsgd_bound(8, net.mesh.lam, n, K, step=a, variance=1, **start)
    assert bound / 100 < gap < bound
