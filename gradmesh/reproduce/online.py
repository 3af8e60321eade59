"""The talk's theorems on GT-DSGD under the PL condition, with Gaussian noise. Coordinates are trials."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gradmesh.present.figures import COLOURS, FAINT, INK, curve, describe, panels
from gradmesh.reproduce.claims import Claim, Outcome, power_claim
from gradmesh.reproduce.drawing import log_axis
from gradmesh.reproduce.runs import Runner, exponent, graph_lambda, max_over_min, straightness
from gradmesh_core import theory
from gradmesh_core.arrays import Array
from gradmesh_core.objectives.functions import PL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GAP = "optimality gap  mean F(xᵢ) − F*"
F = PL([0], 1, 1, 0)
MU = PL.pl_constant
L = PL([0], 1, 1, 1).smoothness or math.nan  # of every node's loss, at the default spread
KAPPA = L / MU


def floor(runner: Runner) -> Outcome:
    figure, (unlike, by_step, by_nodes) = panels(3, "Tracking removes the dissimilarity from the noise floor")
    spreads = np.array(runner.size([0, 0.5, 1, 2, 4], [0, 4]))
    steps = np.array(runner.size([0.00125, 0.0025, 0.005, 0.01], [0.0025, 0.005]))
    sizes = np.array(runner.size([4, 8, 16, 32], [4, 16]))

    @cache
    def height(nodes: int = 16, step: float = 0.005, **job: Any) -> float:
        K = runner.size(4_000, round(6 / step))
        k, gaps = _gaps(runner, nodes=nodes, step=step, iterations=K, check_every=50, **job)
        return float(gaps[k >= K / 2].mean())

    tracked, plain = (
        np.array([height(algorithm=name, topology="ring", spread=spread) for spread in spreads])
        for name in ("gt-dsgd", "dsgd")
    )
    curve(unlike, spreads, tracked, "GT-DSGD")
    curve(unlike, spreads, plain, "DSGD")
    describe(unlike, "a ring of 16, step 0.005", "dissimilarity: the largest |cᵢ|", f"floor of the {GAP}")

    with_step = np.array([height(16, step) for step in steps])
    with_nodes = np.array([height(n, 0.005) for n in sizes])
    for panel, x, floors, ideal, name in (
        (by_step, steps, with_step, steps, "∝ a"),
        (by_nodes, sizes, with_nodes, 1 / sizes, "∝ 1/n"),
    ):
        curve(panel, x, floors, "GT-DSGD")
        curve(panel, x, ideal * floors[0] / ideal[0], name, color=INK, linestyle=":", marker="")
        log_axis(panel, x)
    describe(by_step, "an exponential graph of 16", "step a")
    describe(by_nodes, "exponential graphs, step 0.005", "nodes n")
    change = max_over_min(tracked)
    return figure, [
        Claim("GT-DSGD's floor ignores dissimilarity: highest over lowest", change, at_most=1.25),
        Claim("DSGD's floor grows with it: at spread 4 over spread 0", plain[-1] / plain[0], at_least=10),
        power_claim("the floor goes as the step to this power", exponent(steps, with_step), 1),
        power_claim("the floor goes as n to this power", exponent(sizes, with_nodes), -1),
    ]


def linear(runner: Runner) -> Outcome:
    """The theorem hides its constants. Both are taken as 1, which is enough for centralized SGD."""
    n = runner.size(8, 4)
    step = theory.gt_dsgd_step(L, graph_lambda("exponential", n))
    K = math.ceil(math.log(runner.size(1e9, 1e7)) / (MU * step))  # the theorem's curve falls by so much
    figure, (left, right) = panels(2, "Under the PL condition the gap falls linearly to a ball")
    claims = []
    for noise, colour in zip(runner.size((1, 0.01, 0), (1, 0)), COLOURS, strict=False):
        k, gaps = _gaps(runner, nodes=n, step=step, noise=noise, iterations=K, check_every=10)
        gap = gaps.mean(axis=1)
        allowed = gap[0] * (1 - MU * step) ** k + step * KAPPA * noise**2 / n
        curve(left, k[1:], gap[1:], f"ν = {noise}", color=colour, linestyle="-")
        curve(left, k[1:], allowed[1:], "" if noise else "the theorem's", color=colour, linestyle=":")
        text = f"ν = {noise}: gap over (1 − μa)ᵏ·gap₀ + aκν²/n, at its worst k"
        claims.append(Claim(text, (gap / allowed)[1:].max(), at_most=1))
    left.set(xscale="log", ylim=(1e-12, 1e2))
    describe(left, f"an exponential graph of {n}, step {step:.2g}", "iteration", GAP)

    x = np.linspace(-4, 4, 801)
    own = PL(range(n), n, 1, 1).values(x)
    right.plot(x, own.T, color=FAINT, linestyle="-", lw=0.6)[0].set_label("the nodes' own losses")
    right.plot(x, F.values(x)[0], color=COLOURS[0], linestyle="-", label="their mean F")
    describe(right, "F obeys the condition; some nodes' losses do not", "x")
    minima = ((own[:, 1:-1] < own[:, :-2]) & (own[:, 1:-1] < own[:, 2:])).sum(axis=1).max()
    near = gap < 1  # before that the run crosses the function's shoulder, at another rate
    return figure, [
        *claims,
        Claim("ν = 0 is linear: R² of log gap, below 1", straightness(k[near], gap[near], 1e-24), 0.98),
        Claim("a node's own loss is not PL: the most local minima of one", minima, at_least=2),
    ]


def decay(runner: Runner) -> Outcome:
    n = runner.size(16, 4)
    K = runner.size(20_000, 2_000)
    job = {"step": 1, "schedule": "decay:20", "iterations": K, "check_every": 20}
    central = _gaps(runner, nodes=1, batch=n, **job)[1].mean(axis=1)
    figure, (left, right) = panels(2, "Decaying steps give 1/k on any network")
    claims = []
    for graph in ("exponential", "ring"):
        k, gaps = _gaps(runner, nodes=n, topology=graph, **job)
        curve(left, k[1:], gaps[1:].mean(axis=1), f"GT-DSGD, {graph}")
        late = k >= K / 10
        slope = exponent(k[late], gaps[late].mean(axis=1))
        claims += [
            power_claim(f"{graph}: the mean gap falls as k to this power", slope, -1),
            _matches_centralized(graph, gaps.mean(axis=1), central),
        ]
    curve(left, k[1:], central[1:], "centralized minibatch SGD", color=INK, linestyle=":")
    left.set_xscale("log")
    describe(left, f"mean of {gaps.shape[1]} runs, {n} nodes, step 1/(k + 20)", "iteration", GAP)
    claims.append(_single_runs(right, k, gaps, "single runs: the worst gap"))
    describe(right, "single runs on the ring", "iteration")
    return figure, claims


def pl_step(runner: Runner) -> Outcome:
    n = runner.size(8, 2)
    lam = graph_lambda("exponential", n)
    size, gamma = theory.pl_step(MU, lam, theory.gt_dsgd_step(L, lam))
    K = round(runner.size(12, 4) * gamma)
    job = {"step": size, "schedule": f"decay:{gamma}", "iterations": K, "check_every": 50}
    k, gaps = _gaps(runner, nodes=n, **job)
    gap = gaps.mean(axis=1)
    central = _gaps(runner, nodes=1, batch=n, **job)[1].mean(axis=1)
    late = k >= gamma
    allowed = KAPPA**2 * gap[0] / k[late] ** 2 + KAPPA / (n * MU * k[late])

    figure, (panel,) = panels(1, "The theorem's step 6/(μ(k + γ)) gives 1/k")
    curve(panel, k[1:], gap[1:], "GT-DSGD")
    curve(panel, k[1:], central[1:], "centralized minibatch SGD", color=INK, linestyle=":")
    curve(panel, k[late], allowed, "the theorem's rate")
    panel.set_xscale("log")
    describe(panel, f"an exponential graph of {n}, μ = {MU}, γ = {gamma:,.0f}", "iteration", GAP)
    return figure, [
        power_claim("the mean gap falls as k + γ to this power", exponent(k[late] + gamma, gap[late]), -1),
        Claim("gap over κ²·gap₀/k² + κν²/(nμk), at its worst k ≥ γ", (gap[late] / allowed).max(), at_most=1),
        _matches_centralized("exponential", gap, central),
    ]


def agreement(runner: Runner) -> Outcome:
    n = runner.size(16, 4)
    job = {"objective": "pl", "dimension": _trials(runner), "nodes": n, "step": 1, "schedule": "decay:1"}
    job |= {"iterations": runner.size(20_000, 2_000), "check_every": 20}
    k, seen = runner.observe(lambda x: (np.ptp(x, axis=0) ** 2, F.values(x).max(axis=0)), **job)
    figure, (left, right) = panels(2, "With the step 1/(k + 1), every single run agrees and converges")
    claims = [
        _single_runs(left, k, seen[:, 0], "the worst ‖xᵢ − xⱼ‖²"),
        _single_runs(right, k, seen[:, 1], "the worst F(xᵢ) − F*"),
    ]
    describe(left, f"an exponential graph of {n}", "iteration", "largest ‖xᵢ − xⱼ‖²")
    describe(right, "the same runs", "iteration", "largest F(xᵢ) − F*")
    return figure, claims


def _single_runs(panel: "Axes", k: Array, runs: Array, what: str) -> Claim:
    """No almost-sure limit can be observed, but a curve above every single run can."""
    k = k[1:]
    runs = runs[1:]
    trials = runs.shape[1]
    worst = runs.max(axis=1)
    for trial in range(5):
        curve(panel, k, runs[:, trial], "" if trial else "five runs", color=FAINT, linestyle="-", lw=0.4)
    curve(panel, k, worst, f"the worst of {trials} at each k", color=COLOURS[1], linestyle="-")
    curve(panel, k, 1 / k, "1/k", color=INK, linestyle=":")
    panel.set_xscale("log")
    late = k >= k[-1] / 10
    text = f"{what} among {trials} runs falls as k to this power"
    return Claim(text, exponent(k[late], worst[late]), at_most=-0.85)


def _matches_centralized(graph: str, gap: Array, central: Array) -> Claim:
    ratio = float((gap / central)[len(gap) // 2 :].mean())
    return Claim(f"{graph}: its gap over that of centralized minibatch SGD", ratio, at_most=1.5)


def _trials(runner: Runner) -> int:
    return runner.size(200, 50)


def _gaps(runner: Runner, **job: Any) -> tuple[Array, Array]:
    """The checks' iterations, and F(xᵢ) − F* as a mean over the nodes, at each check (rows) of each trial."""
    return runner.observe(
        lambda x: F.values(x).mean(axis=0), objective="pl", dimension=_trials(runner), **job
    )
