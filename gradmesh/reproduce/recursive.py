"""The talk's theorems on GT-SARAH, on logistic regression with a non-convex penalty."""

import math
from typing import Any

import numpy as np

from gradmesh.present.figures import INK, MEASURES, curve, describe, panels
from gradmesh.reproduce.claims import Claim, Outcome, power_claim
from gradmesh.reproduce.drawing import log_axis
from gradmesh.reproduce.finite import MAX_PASSES, PASSES, TOL, by_passes
from gradmesh.reproduce.rows import Rows, generated_rows
from gradmesh.reproduce.runs import Runner, exponent, graph_lambda, level, max_over_min
from gradmesh.reproduce.speedups import speedups
from gradmesh_core import theory

MAX_LOOPS = 100


def sarah(runner: Runner) -> Outcome:
    rows = runner.rows
    sizes = runner.size((2, 4, 8), (4,))
    graphs = runner.size(("hypercube", "exponential", "complete"), ("exponential", "complete"))
    n = sizes[-1]
    pace = runner.size(4, 2)
    figure, (left, right) = panels(2, "GT-SARAH on a non-convex finite sum")
    job = rows.nonconvex | {"nodes": n, "topology": "exponential"}
    gaps = {}
    for name, factor in (("gt-sarah", 2), ("dsgd", 2), ("dsgd", 1 / 4)):
        step = rows.step(n, factor * pace)
        passes = runner.size(MAX_PASSES, 20)
        spent, gaps[name] = by_passes(runner, "stationary_gap", passes, algorithm=name, step=step, **job)
        curve(left, spent, gaps[name], f"{name.upper()}, step {step:.2g}")
    describe(left, f"{rows.name} over {n} nodes", PASSES, MEASURES["stationary_gap"])

    below = gaps["gt-sarah"][-1] / level(gaps["dsgd"])
    return figure, [
        Claim("GT-SARAH's stationary gap over DSGD's lower floor, for equal gradients", below, at_most=1e-3),
        _in_regime(rows.epoch(1), sizes, graphs),
        *speedups(runner, right, sizes, graphs, pace, rows.nonconvex | {"algorithm": "gt-sarah"}),
    ]


def sarah_cost(runner: Runner) -> Outcome:
    """Each larger N repeats the same rows. F then stays the same, so only N can change the cost."""
    n = runner.size(4, 2)
    totals = np.array(runner.size([8_192, 16_384, 32_768], [1_024, 2_048]))
    rows = generated_rows(totals[0], runner.size(0.01, 0.04))
    L = 1 / 4 + 2 * rows.mu  # of a row of length 1, with the penalty
    lam = graph_lambda("exponential", n)
    costs = []
    for N in totals.tolist():
        step = theory.gt_sarah_step(L, lam, n, N // n)
        repeated = rows.take(np.random.default_rng(5).permutation(N) % len(rows.y))
        costs.append(_cost(runner, repeated, n, step=step, tol=TOL))

    figure, (panel,) = panels(1, "With the theorem's step, GT-SARAH's cost grows as √N")
    curve(panel, totals, np.array(costs), "GT-SARAH")
    for power, name, dashes in ((0.5, "∝ √N", ":"), (1, "∝ N", "--")):
        curve(panel, totals, costs[0] * (totals / totals[0]) ** power, name, color=INK, ls=dashes, marker="")
    log_axis(panel, totals)
    describe(panel, f"an exponential graph of {n}, to ‖∇F‖ = {TOL:g}", "rows N", "gradients at all nodes")
    return figure, [
        power_claim("the gradients needed grow as N to this power", exponent(totals, np.array(costs)), 0.5),
        _in_regime(totals[0], (n,), ("exponential",)),
    ]


def dissimilar(runner: Runner) -> Outcome:
    n = runner.size(8, 4)
    rows = generated_rows(runner.size(8_192, 512), runner.rows.mu)
    chance = np.random.default_rng(3).uniform(size=len(rows.y))
    costs = []
    zetas = []
    for sorting in runner.size((0, 0.1, 0.3, 1), (0, 1)):  # at 1, the rows are sorted by label
        dealt = rows.take(np.argsort(chance + sorting * rows.y))
        at_zero = ((0.5 - dealt.y)[:, None] * dealt.X).reshape(n, len(dealt.y) // n, -1).mean(axis=1)
        zetas.append(at_zero.var(axis=0).sum())
        costs.append(_cost(runner, dealt, n, step=rows.step(n, 2), tol=TOL))

    figure, (panel,) = panels(1, "GT-SARAH's cost ignores how the nodes differ")
    passes = np.array(costs) / len(rows.y)
    panel.plot(zetas, passes, marker="o", label="GT-SARAH")
    panel.set_xscale("log")
    panel.margins(y=10)
    panel.set_ylim(0, None)
    title = f"{len(rows.y):,} rows over {n} nodes, from shuffled to sorted by label"
    describe(panel, title, "dissimilarity: mean ‖∇fᵢ(0) − ∇F(0)‖²", f"passes to ‖∇F‖ = {TOL:g}")
    return figure, [
        Claim("its cost ignores dissimilarity: highest over lowest", max_over_min(passes), at_most=1.25),
        Claim("the splits differ: dissimilarity, sorted over shuffled", zetas[-1] / zetas[0], at_least=10),
    ]


def _cost(runner: Runner, rows: Rows, n: int, **own: Any) -> float:
    """GT-SARAH's gradients at all nodes, one row at a time, with inner loops as long as a shard."""
    shard = len(rows.y) // n
    job = rows.nonconvex | {"algorithm": "gt-sarah", "nodes": n, "topology": "exponential", "batch": 1}
    job |= {"iterations": MAX_LOOPS * shard, "check_every": shard // 16}
    result = runner.attempt(rows.table, **job | own)
    return n * result.trace["gradients"][-1] if result.status == "converged" else math.nan


def _in_regime(N: int, sizes: tuple[int, ...], graphs: tuple[str, ...]) -> Claim:
    worst = max(n / (N**0.5 * (1 - graph_lambda(graph, n)) ** 3) for n in sizes for graph in graphs)
    return Claim("the graphs are in the talk's regime: largest n / (√N (1 − λ)³)", worst, at_most=1)
