"""The talk's theorems on GT-DSGD for any smooth function. Coordinates are trials."""

import math
from functools import cache
from typing import Any

import numpy as np

from gradmesh.present.figures import FAINT, INK, curve, describe, panels
from gradmesh.reproduce.claims import Claim, Outcome, power_claim, speedup_claims
from gradmesh.reproduce.drawing import log_axis
from gradmesh.reproduce.runs import Runner, exponent, graph_lambda, tuned
from gradmesh_core import theory
from gradmesh_core.arrays import Array
from gradmesh_core.objectives.functions import FUNCTIONS, PL, Nonconvex

GAP = "mean ‖∇F(xᵢ)‖² over K iterations"


def bound(runner: Runner) -> Outcome:
    """Each run lasts until the bound is well under the gap at the start, which standing still would keep."""
    n = runner.size(8, 4)
    noise = 0.25
    F = PL([0], 1, 1, 0)
    parts = PL(range(n), n, 1, 1)
    L = parts.smoothness
    assert L
    excess = F.values(F.start).item()
    at_start = F.loss_gradient(F.start).item() ** 2
    given = {"excess": excess, "variance": noise**2, "gradients": np.mean(parts.loss_gradient(F.start) ** 2)}
    graphs = runner.size(("complete", "exponential", "ring"), ("exponential",))
    claims = []
    farthest = []
    figure, axes = panels(len(graphs), "The explicit bound of the non-convex theorem holds")
    for graph, panel in zip(graphs, axes, strict=True):
        lam = graph_lambda(graph, n)
        step = theory.gt_dsgd_step(L, lam)
        last = math.ceil(16 * excess / (step * at_start))  # the bound's first term is then at_start/4
        job = {"nodes": n, "topology": graph, "noise": noise, "step": step, "iterations": last}
        K, measured, reach = _mean_gaps(runner, "pl", math.ceil(0.05 / step), dimension=100, **job)
        farthest.append(reach)
        allowed = np.array([theory.gt_dsgd_bound(L, lam, n, k, step=step, **given) for k in K.tolist()])
        curve(panel, K, measured, "measured")
        curve(panel, K, allowed, "the theorem's bound")
        panel.axhline(at_start, color=INK, linestyle=":", label="a method that never steps")
        panel.set_xscale("log")
        describe(panel, f"{graph}: λ = {lam:.2f}, step {step:.2g}", "K", GAP)
        claims += [
            Claim(f"{graph}: gap over bound, at its worst K", (measured / allowed).max(), at_most=1),
            Claim(f"{graph}: the last bound over the gap at the start", allowed[-1] / at_start, at_most=0.5),
        ]
    return figure, [*claims, Claim("the runs stay where L holds: largest |x|", max(farthest), at_most=4)]


def rate(runner: Runner) -> Outcome:
    sizes = np.array(runner.size([1, 2, 4, 8], [1, 2]))
    lengths = np.array(runner.size([2_048, 8_192, 32_768], [4_096, 16_384]))
    middle = runner.size(4, 2)
    longest = lengths[-1]
    L = Nonconvex([0], 1, 1, 1).smoothness
    assert L
    farthest = []

    @cache
    def gap(n: int, K: int, factor: float) -> float:
        stride = math.ceil(0.25 / (factor * math.sqrt(n / K)))
        job = {"nodes": n, "step": factor, "schedule": "sqrt", "iterations": K}
        # A rare trial crosses to the deeper minimum and adds much to the mean, so there must be many.
        _, gaps, reach = _mean_gaps(runner, "nonconvex", stride, dimension=400, **job)
        farthest.append(reach)
        return float(gaps[-1])

    by_length = np.array([gap(middle, K, 1) for K in lengths])
    by_size = np.array([gap(n, longest, 1) for n in sizes])
    reach = max(farthest)
    best = tuned(lambda factor: gap(1, longest, factor))
    # A gap that falls as 1/√K takes r² times the iterations to become r times smaller.
    gains = (by_size[0] / by_size) ** 2
    against_tuned = (best / by_size) ** 2

    figure, (left, centre, right) = panels(3, "The step √(n/K) gives the rate 1/√(nK)")
    for panel, x, gaps, name in ((left, lengths, by_length, "K"), (centre, sizes, by_size, "n")):
        curve(panel, x, gaps, "GT-DSGD")
        curve(panel, x, gaps[0] * np.sqrt(x[0] / x), f"∝ 1/√{name}", color=INK, linestyle=":", marker="")
        log_axis(panel, x)
    describe(left, f"an exponential graph of {middle}", "iterations K", GAP)
    describe(centre, f"exponential graphs, K = {longest:,}", "nodes n")
    right.plot(sizes, gains, marker="o", fillstyle="none", label="SGD has the theorem's step")
    right.plot(sizes, against_tuned, color=FAINT, linestyle="--", marker=".", label="SGD's step is tuned")
    right.plot(sizes, sizes, color=INK, linestyle=":", label="n")
    right.set(xticks=sizes, ylim=(0, None))
    describe(right, "iterations saved, from the gaps' ratio squared", "nodes n", "speed-up over SGD")

    horizon = max(
        theory.sqrt_step_horizon(L, graph_lambda("exponential", n), n) / K
        for n, K in ((middle, lengths[0]), (sizes[-1], longest))
    )
    claims = [
        power_claim("the gap falls as K to this power", exponent(lengths, by_length), -0.5),
        power_claim("the gap falls as n to this power", exponent(sizes, by_size), -0.5),
    ]
    for n, gain, sterner in zip(sizes[1:], gains[1:], against_tuned[1:], strict=True):
        theorem = "over SGD with the theorem's step 1/√K", gain
        claims += speedup_claims("GT-DSGD", n, theorem, ("over SGD with a tuned step", sterner))
    return figure, [
        *claims,
        Claim("the runs are long enough for the theorem: its least K over ours", horizon, at_most=1),
        Claim("the runs stay where L holds: largest |x|", reach, at_most=6),
    ]


def _mean_gaps(runner: Runner, function: str, stride: int, **job: Any) -> tuple[Array, Array, float]:
    """Each K, the mean of ‖∇F(xᵢ)‖² over nodes, trials and the first K iterations, and the largest |x|.

    A check costs several iterations, so one stands for `stride` of them, in which x moves little.
    """
    F = FUNCTIONS[function]([0], 1, 1, 0)
    job |= {"objective": function, "check_every": stride}
    k, seen = runner.observe(lambda x: (np.mean(F.loss_gradient(x) ** 2), np.abs(x).max()), **job)
    gaps, reach = seen.T
    return k[1:], np.cumsum(gaps[:-1] * np.diff(k)) / k[1:], float(reach.max())
