"""Figures 11 and 12 of the talk, and GT-SARAH: variance reduction on logistic regression."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gradmesh.present.figures import FAINT, INK, MEASURES, curve, describe, panels
from gradmesh.reproduce.claims import Claim, Outcome
from gradmesh.reproduce.rows import Rows
from gradmesh.reproduce.runs import attempt, level, run, straightness
from gradmesh_core.arrays import Array
from gradmesh_core.graphs import build

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MU = 0.01
TOL = 1e-6
MAX_PASSES = 60
CONVEX = {"l2": MU, "intercept": False}
NONCONVEX = {"nonconvex": MU, "intercept": False}
PASSES = "component gradients a node, in passes over its rows"


def variance(rows: Rows) -> Outcome:
    n = 16
    passes = MAX_PASSES
    job = CONVEX | {"nodes": n, "topology": "exponential", "split": "label", "find_optimum": True}
    step = _step(rows, n, 2)
    decaying = {"step": 1 / MU, "schedule": f"decay:{1 / (MU * step)}"}
    runs = {
        "GT-SAGA": {"algorithm": "gt-saga", "step": step},
        "GT-SVRG": {"algorithm": "gt-svrg", "step": step},
        "DSGD, decaying step": {"algorithm": "dsgd", **decaying},
        "GT-DSGD, decaying step": {"algorithm": "gt-dsgd", **decaying},
        "DSGD, constant step": {"algorithm": "dsgd", "step": step / 4},
        "GT-DSGD, constant step": {"algorithm": "gt-dsgd", "step": step / 4},
    }
    curves = {name: _curve(rows, "residual", passes, **job | own) for name, own in runs.items()}
    figure, (panel,) = panels(1, "Variance reduction is linear and exact (figure 12)")
    for name, (spent, residual) in curves.items():
        curve(panel, spent, residual, name, linestyle="--" if name.startswith("GT-DSGD") else "-")
    alone = job | {"algorithm": "gt-saga", "step": step / n, "nodes": 1}
    spent, residual = _curve(rows, "residual", passes / n, **alone)
    curve(panel, spent * n, residual, "centralized SAGA", color=INK, linestyle=":", marker="")
    panel.set_xlim(0, passes)
    describe(panel, f"{rows.name}, sorted by label over 16 nodes", PASSES, MEASURES["residual"])

    claims = []
    marks = np.arange(passes // 4, passes + 1)
    at = {name: np.exp(np.interp(marks, spent, np.log(y))) for name, (spent, y) in curves.items()}
    rival = np.min([values for name, values in at.items() if "DSGD" in name], axis=0)
    for name in ("GT-SAGA", "GT-SVRG"):
        lead = float((rival / at[name]).min())
        claims += [
            Claim(f"{name} is linear: R² of log residual", straightness(*curves[name], 1e-22), at_least=0.98),
            Claim(f"{name} is exact: its residual after {passes} passes", at[name][-1], at_most=1e-16),
            Claim(f"{name}'s least lead over DSGD and GT-DSGD, from {marks[0]} passes on", lead, at_least=10),
        ]
    return figure, claims


def speedup(rows: Rows) -> Outcome:
    figure, axes = panels(2, "With big data the speed-up is linear, on any graph (figure 11)")
    claims = []
    for name, panel in zip(("gt-saga", "gt-svrg"), axes, strict=True):
        job = CONVEX | {"algorithm": name}
        claims += _speedups(panel, rows, (4, 8, 16), ("ring", "exponential", "complete"), 1, job)
    return figure, claims


def sarah(rows: Rows) -> Outcome:
    sizes = (2, 4, 8)
    graphs = ("hypercube", "exponential", "complete")
    figure, (left, right) = panels(2, "GT-SARAH on a non-convex finite sum")
    job = NONCONVEX | {
        "nodes": 8,
        "topology": "exponential",
    }
    gaps = {}
    for name, pace in (("gt-sarah", 8), ("dsgd", 8), ("dsgd", 1)):
        step = _step(rows, 8, pace)
        spent, gaps[name] = _curve(rows, "stationary_gap", MAX_PASSES, algorithm=name, step=step, **job)
        curve(left, spent, gaps[name], f"{name.upper()}, step {step:.2g}")
    describe(left, f"{rows.name} over 8 nodes", PASSES, MEASURES["stationary_gap"])

    below = gaps["gt-sarah"][-1] / level(gaps["dsgd"])
    regime = max(
        n / (rows.epoch(1) ** 0.5 * (1 - build([str(i) for i in range(n)], graph).mesh.lam) ** 3)
        for n in sizes
        for graph in graphs
    )
    return figure, [
        Claim("GT-SARAH's stationary gap over DSGD's lower floor, for equal gradients", below, at_most=1e-3),
        Claim("the graphs are in the talk's regime: largest n / (√N (1 − λ)³)", regime, at_most=1),
        *_speedups(right, rows, sizes, graphs, 4, NONCONVEX | {"algorithm": "gt-sarah"}),
    ]


def _curve(rows: Rows, measure: str, passes: float, **job: Any) -> tuple[Array, Array]:
    """A measure against the passes spent, up to so many."""
    epoch = rows.epoch(job["nodes"])
    shard = rows.table.rows / job["nodes"]
    loops = passes // 3 + 1 if job["algorithm"] in ("gt-svrg", "gt-sarah") else passes  # a loop costs three
    trace = run(
        rows.table, batch=rows.batch, iterations=int(loops * epoch), check_every=epoch // 2, **job
    ).trace
    spent = trace["gradients"] / shard
    return spent[spent <= passes + 1], trace[measure][spent <= passes + 1]


def _speedups(
    panel: "Axes",
    rows: Rows,
    sizes: tuple[int, ...],
    graphs: tuple[str, ...],
    pace: float,
    job: dict[str, Any],
) -> list[Claim]:
    """Gradients that the centralized method needs, over those that a node needs, with steps ∝ n.

    The panel also shows a sterner comparison than the talk's, in which every run tunes its own step.
    """
    name = job["algorithm"].upper()
    n = np.array(sizes)

    @cache
    def cost(nodes: int, graph: str, pace: float) -> float:
        epoch = rows.epoch(nodes)
        own = {"nodes": nodes, "topology": graph, "split": "random", "batch": rows.batch, "tol": TOL}
        own |= {
            "step": _step(rows, nodes, pace),
            "iterations": MAX_PASSES * epoch,
            "check_every": epoch // 8,
        }
        result = attempt(rows.table, **job | own)
        return result.trace["gradients"][-1] if result.status == "converged" else math.nan

    def tuned_cost(nodes: int, graph: str, pace: float) -> float:
        while cost(nodes, graph, 2 * pace) < cost(nodes, graph, pace):
            pace *= 2
        return cost(nodes, graph, pace)

    gains = cost(1, "auto", pace) / np.array(
        [[cost(size, graph, pace) for size in sizes] for graph in graphs]
    )
    tuned = tuned_cost(1, "auto", pace) / np.array([tuned_cost(size, "exponential", pace) for size in sizes])
    for graph, gain, marker in zip(graphs, gains, "os^", strict=True):
        panel.plot(n, gain, marker=marker, fillstyle="none", label=graph)
    panel.plot(
        n, tuned, color=FAINT, linestyle="--", marker=".", label="exponential, steps tuned for each run"
    )
    panel.plot(n, n, color=INK, linestyle=":", label="n")
    panel.set(xticks=n, ylim=(0, None))
    axis = f"speed-up over centralized {name.removeprefix('GT-')}"
    describe(panel, f"{name} to ‖∇F‖ = {TOL:g}, {rows.name}", "nodes n", axis)
    spread = float((gains.max(axis=0) / gains.min(axis=0)).max())
    return [
        *(
            Claim(f"{name}'s speed-up on {size} nodes, on its worst graph", worst, at_least=0.8 * size)
            for size, worst in zip(sizes, gains.min(axis=0), strict=True)
        ),
        Claim(f"{name}'s cost on its worst graph over that on its best", spread, at_most=1.25),
    ]


def _step(rows: Rows, nodes: int, pace: float) -> float:
    """The step at which a pass shrinks an error along the curvature μ by e to the `pace`. It is ∝ n."""
    return pace / (MU * rows.epoch(nodes))
