"""Figure 11 of the talk: the gradients that the centralized method needs, over those that a node needs."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gradmesh.present.figures import FAINT, INK, describe, panels
from gradmesh.reproduce.claims import Claim, Outcome, speedup_claims
from gradmesh.reproduce.finite import MAX_PASSES, TOL
from gradmesh.reproduce.runs import Runner, tuned

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def speedup(runner: Runner) -> Outcome:
    figure, axes = panels(2, "With big data the speed-up is linear, on any graph (figure 11)")
    sizes = runner.size((4, 8, 16), (4,))
    graphs = runner.size(("ring", "exponential", "complete"), ("exponential", "complete"))
    claims = []
    for name, panel in zip(("gt-saga", "gt-svrg"), axes, strict=True):
        claims += speedups(runner, panel, sizes, graphs, 1, runner.rows.convex | {"algorithm": name})
    return figure, claims


def speedups(
    runner: Runner,
    panel: "Axes",
    sizes: tuple[int, ...],
    graphs: tuple[str, ...],
    pace: float,
    job: dict[str, Any],
) -> list[Claim]:
    """The theorems' steps are ∝ n, which slows the centralized method. So it is also run with its best."""
    rows = runner.rows
    name = job["algorithm"].upper()
    central = name.removeprefix("GT-")
    n = np.array(sizes)

    @cache
    def cost(nodes: int, graph: str, factor: float) -> float:
        epoch = rows.epoch(nodes)
        own = {"nodes": nodes, "topology": graph, "split": "random", "tol": TOL}
        own |= {"step": rows.step(nodes, factor * pace), "iterations": MAX_PASSES * epoch}
        result = runner.attempt(rows.table, check_every=epoch // 8, **job | own)
        return result.trace["gradients"][-1] if result.status == "converged" else math.nan

    def tuned_cost(nodes: int, graph: str) -> float:
        return tuned(lambda factor: cost(nodes, graph, factor))

    costs = np.array([[cost(size, graph, 1) for size in sizes] for graph in graphs])
    gains = cost(1, "auto", 1) / costs
    best = tuned_cost(1, "auto")
    baseline_tuned = best / costs[graphs.index("exponential")]
    both_tuned = best / np.array([tuned_cost(size, "exponential") for size in sizes])
    for graph, gain, marker in zip(graphs, gains, "os^", strict=False):
        panel.plot(n, gain, marker=marker, fillstyle="none", label=f"{graph}, steps ∝ n as in the theorem")
    panel.plot(n, both_tuned, color=INK, linestyle="--", marker=".", label="exponential, both steps tuned")
    panel.plot(n, baseline_tuned, color=FAINT, linestyle="-.", marker=".", label=f"only {central}'s tuned")
    panel.plot(n, n, color=INK, linestyle=":", label="n")
    panel.set(xticks=n, ylim=(0, 1.4 * n[-1]))
    describe(
        panel, f"{name} to ‖∇F‖ = {TOL:g}, {rows.name}", "nodes n", f"speed-up over centralized {central}"
    )

    claims = []
    for size, worst, both, one in zip(sizes, gains.min(axis=0), both_tuned, baseline_tuned, strict=True):
        theorem = f"over {central} with a step {size} times smaller, as in the theorem", worst
        sterner = f"over a tuned {central} ({one:.2g} before tuning its own step too)", both
        claims += speedup_claims(name, size, theorem, sterner)
    spread = float((gains.max(axis=0) / gains.min(axis=0)).max())
    return [*claims, Claim(f"{name}'s cost on its worst graph over that on its best", spread, at_most=1.25)]
