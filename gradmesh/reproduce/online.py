"""The talk's theorems on GT-DSGD, on test functions with unit Gaussian noise. Coordinates are trials."""

from typing import Any

import numpy as np

from gradmesh.present.figures import COLOURS, FAINT, INK, curve, describe, panels
from gradmesh.reproduce.claims import Claim, Outcome
from gradmesh.reproduce.runs import exponent, run
from gradmesh_core import theory
from gradmesh_core.arrays import Array
from gradmesh_core.objectives.functions import PL, Nonconvex
from gradmesh_core.protocol.requests import Check

NODES = 16
TRIALS = 200
GAP = "optimality gap  mean F(xᵢ) − F*"


def floor() -> Outcome:
    figure, (unlike, by_step, by_nodes) = panels(3, "Tracking removes the dissimilarity from the noise floor")
    spreads = np.array([0, 0.5, 1, 2, 4])
    steps = np.array([0.00125, 0.0025, 0.005, 0.01])
    sizes = 2 ** np.arange(2, 6)
    tracked, plain = (
        np.array([_floor(algorithm=name, topology="ring", spread=spread) for spread in spreads])
        for name in ("gt-dsgd", "dsgd")
    )
    curve(unlike, spreads, tracked, "GT-DSGD")
    curve(unlike, spreads, plain, "DSGD")
    describe(unlike, "a ring of 16, step 0.005", "dissimilarity: the largest |cᵢ|", f"floor of the {GAP}")

    with_step = np.array([_floor(step=step) for step in steps])
    with_nodes = np.array([_floor(nodes=n) for n in sizes])
    for panel, x, floors, ideal, name in (
        (by_step, steps, with_step, steps, "∝ a"),
        (by_nodes, sizes, with_nodes, 1 / sizes, "∝ 1/n"),
    ):
        curve(panel, x, floors, "GT-DSGD")
        curve(panel, x, ideal * floors[0] / ideal[0], name, color=INK, linestyle=":", marker="")
        panel.set_xscale("log")
        panel.set_xticks(x, [f"{value:g}" for value in x])
        panel.set_xticks([], minor=True)
    describe(by_step, "an exponential graph of 16", "step a")
    describe(by_nodes, "exponential graphs, step 0.005", "nodes n")
    return figure, [
        Claim("GT-DSGD's floor ignores dissimilarity: highest over lowest", _range(tracked), at_most=1.25),
        Claim("DSGD's floor grows with it: at spread 4 over spread 0", plain[-1] / plain[0], at_least=10),
        Claim("the floor goes as the step to this power", exponent(steps, with_step), 0.85, 1.15),
        Claim("the floor goes as n to this power", exponent(sizes, with_nodes), -1.15, -0.85),
    ]


def decay() -> Outcome:
    job = {"step": 1, "schedule": "decay:20", "iterations": 20_000, "check_every": 20}
    k = np.arange(20, 20_001, 20)
    central = _gaps(**job, nodes=1, batch=NODES, topology="auto")[1:].mean(axis=1)
    figure, (left, right) = panels(2, "Decaying steps give 1/k on any network")
    claims = []
    late = k >= 2_000
    last = k >= 10_000
    for graph in ("exponential", "ring"):
        gaps = _gaps(**job, topology=graph)[1:]
        mean = gaps.mean(axis=1)
        curve(left, k, mean, f"GT-DSGD, {graph}")
        slope = exponent(k[late], mean[late])
        ratio = float((mean / central)[last].mean())
        claims += [
            Claim(f"{graph}: the mean gap falls as k to this power", slope, -1.15, -0.85),
            Claim(f"{graph}: its gap over that of centralized minibatch SGD", ratio, at_most=1.5),
        ]
    curve(left, k, central, "centralized minibatch SGD", color=INK, linestyle=":")
    describe(left, f"mean of {TRIALS} runs, 16 nodes, step 1/(k + 20)", "iteration", GAP)

    worst = gaps.max(axis=1)  # no limit can be observed, but a curve above every single run can
    for trial in range(5):
        curve(right, k, gaps[:, trial], "" if trial else "five runs", color=FAINT, linestyle="-", lw=0.4)
    curve(right, k, worst, f"the worst of {TRIALS} at each k", color=COLOURS[1], linestyle="-")
    curve(right, k, 1 / k, "1/k", color=INK, linestyle=":")
    describe(right, "single runs on the ring", "iteration")
    for panel in (left, right):
        panel.set_xscale("log")
    text = f"single runs: the worst gap among {TRIALS} falls as k to this power"
    return figure, [*claims, Claim(text, exponent(k[late], worst[late]), at_most=-0.85)]


def bound() -> Outcome:
    K = np.arange(1, 2_001)
    reach = 6
    F = Nonconvex([0], 1, 1, 0)
    parts = Nonconvex(range(NODES), NODES, 1, 1)
    assert parts.smoothness
    start = {
        "excess": float(F.values(F.start).item() - F.values(np.linspace(-reach, reach, 10_001)).min()),
        "gradients": float(np.mean(parts.loss_gradient(F.start) ** 2)),
    }
    graphs = ("complete", "exponential", "ring")
    claims = []
    farthest = []
    figure, axes = panels(3, "The explicit bound of the non-convex theorem holds")
    for graph, panel in zip(graphs, axes, strict=True):
        gaps: list[float] = []

        def watch(check: Check, gaps: list[float] = gaps) -> None:
            gaps.append(np.mean(F.loss_gradient(check.state.rule.x) ** 2))
            farthest.append(np.abs(check.state.rule.x).max())

        job = {"objective": "nonconvex", "dimension": TRIALS, "nodes": NODES, "topology": graph}
        result = run(None, watch, algorithm="gt-dsgd", step="theory", iterations=K[-1], check_every=1, **job)
        step = result.trace["step"][0]
        lam = result.network["lambda"]
        measured = np.cumsum(gaps[:-1]) / K
        allowed = np.array(
            [
                theory.gt_dsgd_bound(parts.smoothness, lam, NODES, k, step=step, variance=1, **start)
                for k in K.tolist()
            ]
        )
        curve(panel, K, measured, "measured")
        curve(panel, K, allowed, "the theorem's bound")
        panel.set_xscale("log")
        describe(panel, f"{graph}: λ = {lam:.2f}, step {step:.2g}", "K", "mean ‖∇F(xᵢ)‖² over K iterations")
        claims.append(
            Claim(f"{graph}: gap over bound, at its worst K", (measured / allowed).max(), at_most=1)
        )
    return figure, [
        *claims,
        Claim("the runs stay where L and F* hold: largest |x|", max(farthest), at_most=reach),
    ]


def _gaps(**options: Any) -> Array:
    """On the PL problem: F(xᵢ) − F*, as a mean over the nodes, at each check (rows) of each trial."""
    F = PL([0], 1, TRIALS, 0)
    gaps = []
    job = {"objective": "pl", "dimension": TRIALS, "nodes": NODES, "topology": "exponential"}
    job |= {"algorithm": "gt-dsgd", "step": 0.005} | options
    run(None, lambda check: gaps.append(F.values(check.state.rule.x).mean(axis=0)), **job)
    return np.array(gaps)


def _floor(**options: Any) -> float:
    gaps = _gaps(iterations=4_000, check_every=50, **options)
    return float(gaps[len(gaps) // 2 :].mean())


def _range(values: Array) -> float:
    return float(values.max() / values.min())
