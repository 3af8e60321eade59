"""Figures 4 to 8 of the talk: least squares, with and without tracking."""

from typing import Any

import numpy as np

from gradmesh.present.figures import COLOURS, FAINT, INK, MEASURES, curve, describe, panels
from gradmesh.reproduce.claims import Claim, Outcome, power_claim
from gradmesh.reproduce.runs import Runner, exponent, flatness, level, straightness
from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import read
from gradmesh_core.data.table import Table

ROUNDING = 1e-24  # a squared distance: twelve digits
RESIDUAL = MEASURES["residual"]


def local(runner: Runner) -> Outcome:
    n = 5
    t, y = _points(40, seed=4)
    job = {"nodes": n, "topology": "ring", "iterations": 40_000}
    alone = _lines(runner, t, y, algorithm="local", step=0.5, **job)
    tracked = _lines(runner, t, y, algorithm="gt", **job)
    parts = np.split(np.arange(len(t)), n)
    own = np.array([_line(t[part], y[part]) for part in parts])
    pooled = _line(t, y)

    figure, axes = panels(2, "Local descent reaches no agreement (figure 4)")
    titles = "local GD: each node fits its own points", "gradient tracking: five equal lines"
    for panel, lines, title in zip(axes, (alone, tracked), titles, strict=True):
        for colour, line, part in zip(COLOURS, lines, parts, strict=False):
            panel.scatter(t[part], y[part], s=14, color=colour)
            panel.plot(t, line[0] + line[1] * t, color=colour, linestyle="-")
        panel.plot(t, pooled[0] + pooled[1] * t, color=INK, linestyle="--", label="pooled fit")
        panel.set_ylim(y.min() - 1, y.max() + 1)
        describe(panel, title, "input", "output")
    return figure, [
        Claim("local GD: largest distance from a node's own best line", _worst(alone, own), at_most=1e-6),
        Claim(
            "local GD disagrees: largest distance from the mean", _worst(alone, alone.mean(0)), at_least=0.1
        ),
        Claim("tracking: largest distance from the pooled line", _worst(tracked, pooled), at_most=1e-8),
    ]


def dgd(runner: Runner) -> Outcome:
    table = _regression(200, 5, seed=6)
    job = {"algorithm": "dgd", "nodes": 20, "topology": "random", "family": "linear", "find_optimum": True}
    figure, (left, right) = panels(2, "DGD is either slow or inexact (figure 6)")

    K = runner.size(20_000, 3_000)
    decaying = runner.run(table, step=4, schedule="decay:40", iterations=K, check_every=20, **job).trace
    k = decaying["iteration"]
    late = k >= K / 10
    curve(left, k[1:], decaying["residual"][1:], "step 4/(k + 40)")
    left.set_xscale("log")
    describe(left, "a decaying step: exact, but sublinear", "iteration", RESIDUAL)

    for step in runner.size((0.05, 0.015, 0.005), (0.005,)):
        constant = runner.run(table, step=step, iterations=3_000, check_every=10, **job).trace
        curve(right, constant["iteration"], constant["residual"], f"step {step}")
    describe(right, "a constant step: linear, but inexact", "iteration")
    residual = constant["residual"]
    rate = straightness(constant["iteration"], residual, 10 * level(residual))
    slope = exponent(k[late], decaying["residual"][late] ** 0.5)
    return figure, [
        Claim("constant step, linear at first: R² of log residual against k", rate, at_least=0.98),
        *_stalls("constant step", residual),
        power_claim("decaying step, sublinear: the distance to x* falls as k to this power", slope, -1),
    ]


def tracking(runner: Runner) -> Outcome:
    n = runner.size(500, 100)
    table = _regression(5 * n, 10, seed=7)
    job = {"nodes": n, "topology": "random", "family": "linear", "find_optimum": True}
    job |= {"step": 0.05, "iterations": 1_500, "check_every": 10}
    tracked, plain = (runner.run(table, algorithm=name, **job).trace for name in ("gt", "dgd"))
    central = runner.run(table, algorithm="gt", **job | {"nodes": 1, "topology": "auto"}).trace

    figure, (panel,) = panels(1, "Tracking is linear and exact (figure 7)")
    curve(panel, tracked["iteration"], tracked["residual"], "gradient tracking")
    curve(panel, plain["iteration"], plain["residual"], "DGD")
    curve(panel, central["iteration"], central["residual"], "centralized GD", color=INK, linestyle=":")
    describe(panel, f"{n} nodes of a random graph, step 0.05", "iteration", RESIDUAL)
    rate = straightness(tracked["iteration"], tracked["residual"], ROUNDING)
    return figure, [
        Claim("tracking is linear: R² of log residual against k", rate, at_least=0.98),
        Claim("tracking reaches rounding level: its residual", level(tracked["residual"]), at_most=ROUNDING),
        *_stalls("DGD", plain["residual"]),
    ]


def line(runner: Runner) -> Outcome:
    t, y = _points(100, seed=8)
    K = runner.size(3_000, 1_000)
    job = {"nodes": 100, "topology": "random", "step": 0.1}
    figure, (left, right) = panels(2, "100 nodes with one point each learn a line (figure 8)")
    for iterations, colour in ((3, "#cccccc"), (20, COLOURS[4]), (K, COLOURS[0])):
        lines = _lines(runner, t, y, algorithm="gt", iterations=iterations, **job)
        drawn = left.plot(t, lines[:, 0] + np.outer(t, lines[:, 1]), color=colour, linestyle="-", lw=0.6)
        drawn[0].set_label(f"after {iterations:,} iterations")
    left.scatter(t, y, s=8, color=FAINT)
    describe(left, "every node's line", "input", "output")

    table = read((t[:, None], y))
    job |= {"family": "linear", "find_optimum": True, "iterations": K, "check_every": 5}
    exact = runner.run(table, algorithm="gt", **job).trace
    noisy = runner.run(table, algorithm="gt-dsgd", noise=0.5, **job).trace
    curve(right, exact["iteration"], exact["residual"], "GT-DGD: full gradients")
    curve(right, noisy["iteration"], noisy["residual"], "GT-DSGD: noisy gradients")
    describe(right, "tracking leaves the noise", "iteration", RESIDUAL)
    return figure, [
        Claim("largest distance of a node from the pooled line", _worst(lines, _line(t, y)), at_most=1e-8),
        Claim("GT-DGD has no floor: its residual", level(exact["residual"]), at_most=ROUNDING),
        *_stalls("GT-DSGD", noisy["residual"], slack=0.5),
    ]


def _stalls(who: str, residual: Array, slack: float = 0.01) -> list[Claim]:
    return [
        Claim(f"{who} stays off the optimum: its residual", level(residual), at_least=1e-8),
        Claim(f"{who} has stalled: last quarter over third quarter", flatness(residual), at_least=1 - slack),
    ]


def _points(count: int, seed: int) -> tuple[Array, Array]:
    """Noisy points on a line, in order, so that each node sees only a stretch of it."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(-1.5, 1.5, count))
    return t, 0.5 + t + rng.normal(0, 0.4, count)


def _regression(rows: int, columns: int, seed: int) -> Table:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return read((X, X @ rng.normal(size=columns) + rng.normal(size=rows)))


def _line(t: Array, y: Array) -> Array:
    """The least-squares intercept and slope, by NumPy."""
    return np.polyfit(t, y, 1)[::-1]


def _lines(runner: Runner, t: Array, y: Array, **job: Any) -> Array:
    """Every node's intercept and slope at the end of a run."""
    seen: list[Array] = []
    result = runner.run(
        read((t[:, None], y)), lambda check: seen.append(check.state.rule.x), family="linear", **job
    )
    return seen[-1] * result.parameters / seen[-1].mean(axis=0)  # nodes work in a unit of the target


def _worst(lines: Array, wanted: Array) -> float:
    return float(np.linalg.norm(lines - wanted, axis=1).max())
