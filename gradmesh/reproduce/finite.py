"""GT-SAGA and GT-SVRG on logistic regression: figure 12 of the talk, and shards of unequal size."""

import math
from functools import partial
from typing import Any

import numpy as np

from gradmesh.present.figures import INK, MEASURES, curve, describe, panels
from gradmesh.reproduce.claims import Claim, Outcome
from gradmesh.reproduce.drawing import log_axis
from gradmesh.reproduce.rows import generated_rows
from gradmesh.reproduce.runs import Runner, straightness, tuned
from gradmesh_core.arrays import Array

TOL = 1e-6
MAX_PASSES = 60
PASSES = "component gradients a node, in passes over its rows"


def variance(runner: Runner) -> Outcome:
    rows = runner.rows
    n = runner.size(16, 8)
    passes = MAX_PASSES
    job = rows.convex | {"nodes": n, "topology": "exponential", "split": "label", "find_optimum": True}
    step = rows.step(n, 2)
    decaying = {"step": 1 / rows.mu, "schedule": f"decay:{1 / (rows.mu * step)}"}
    runs = {
        "GT-SAGA": {"algorithm": "gt-saga", "step": step},
        "GT-SVRG": {"algorithm": "gt-svrg", "step": step},
        "GT-DSGD, decaying step": {"algorithm": "gt-dsgd", **decaying},
    }
    if not runner.small:
        runs |= {
            "DSGD, decaying step": {"algorithm": "dsgd", **decaying},
            "GT-DSGD, constant step": {"algorithm": "gt-dsgd", "step": step / 4},
            "DSGD, constant step": {"algorithm": "dsgd", "step": step / 4},
        }
    curves = {name: by_passes(runner, "residual", passes, **job | own) for name, own in runs.items()}
    figure, (panel,) = panels(1, "Variance reduction is linear and exact (figure 12)")
    for name, (spent, residual) in curves.items():
        curve(panel, spent, residual, name, linestyle="--" if name.startswith("DSGD") else "-")
    alone = job | {"algorithm": "gt-saga", "step": step / n, "nodes": 1}
    spent, residual = by_passes(runner, "residual", passes / n, **alone)
    label = "centralized SAGA, step/n"
    curve(panel, spent * n, residual, label, color=INK, linestyle=":", marker="")
    panel.set_xlim(0, passes)
    describe(panel, f"{rows.name}, sorted by label over {n} nodes", PASSES, MEASURES["residual"])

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


def unequal(runner: Runner) -> Outcome:
    """With M rows at the largest node and m at the smallest, the theorems' costs at a node are

    GT-SAGA:  max{M, (M/m)·κ²/(1 − λ)²}·log(1/ε)
    GT-SVRG:  (M + κ² log κ/(1 − λ²)²)·log(1/ε)
    """
    n = runner.size(8, 4)
    rows = generated_rows(runner.size(4_096, 256), runner.rows.mu)
    total = len(rows.y)
    inner = rows.epoch(n)
    shares = [np.geomspace(1, ratio, n) for ratio in runner.size((1, 4, 16, 64), (1, 16))]
    cuts = [np.round(total * np.cumsum(share)[:-1] / share.sum()).astype(int) for share in shares]
    splits = [np.split(np.arange(total), cut) for cut in cuts]
    largest = np.array([len(parts[-1]) for parts in splits])
    imbalance = largest / np.array([len(parts[0]) for parts in splits])

    def cost(algorithm: str, parts: list[Array], factor: float) -> float:
        """Gradients at the largest node, for which the others wait."""
        M = len(parts[-1])
        job = rows.convex | {"algorithm": algorithm, "nodes": n, "topology": "exponential", "tol": TOL}
        job |= {"step": factor / (rows.mu * M), "iterations": MAX_PASSES * M // 2, "check_every": inner // 8}
        result = runner.attempt([rows.table.take(part) for part in parts], **job)
        if result.status != "converged":
            return math.nan
        full_gradients = 1 + (result.iterations // inner if algorithm == "gt-svrg" else 0)
        return float(result.trace["gradients"][-1] + full_gradients * (M - total / n))

    saga, svrg = (
        np.array([tuned(partial(cost, algorithm, parts)) for parts in splits])
        for algorithm in ("gt-saga", "gt-svrg")
    )
    figure, (panel,) = panels(1, "GT-SAGA against GT-SVRG on shards of unequal size")
    panel.plot(imbalance, saga, marker="o", label="GT-SAGA")
    panel.plot(imbalance, svrg, marker="s", label="GT-SVRG")
    panel.plot(imbalance, svrg[0] * largest / largest[0], color=INK, linestyle=":", label="∝ M")
    log_axis(panel, imbalance.round())
    panel.set_ylim(0, None)
    title = f"{total:,} rows over {n} nodes, to ‖∇F‖ = {TOL:g}, with tuned steps"
    describe(panel, title, "largest shard over smallest, M/m", "gradients at the largest node")

    saga_growth = (saga / saga[0])[1:]
    svrg_growth = (svrg / svrg[0])[1:]
    with_imbalance = (saga_growth / imbalance[1:]).max()
    with_largest = (svrg_growth / (largest / largest[0])[1:]).max()
    order = f"GT-SAGA's cost over GT-SVRG's at M/m = {imbalance[-1]:.0f}"
    caveat = "The theorems give upper bounds, which suggest this order of the methods but do not prove it."
    return figure, [
        Claim("GT-SAGA's cost grows no faster than M/m: its growth over that", with_imbalance, at_most=1.25),
        Claim("GT-SVRG's cost grows no faster than M: its growth over that", with_largest, at_most=1.25),
        Claim("GT-SAGA's cost over GT-SVRG's on equal shards", saga[0] / svrg[0], at_most=1, caveat=caveat),
        Claim(order, saga[-1] / svrg[-1], at_least=1, caveat=caveat),
    ]


def by_passes(runner: Runner, measure: str, passes: float, **job: Any) -> tuple[Array, Array]:
    """A measure against the passes spent, up to so many."""
    rows = runner.rows
    epoch = rows.epoch(job["nodes"])
    shard = rows.table.rows / job["nodes"]
    loops = passes // 3 + 1 if job["algorithm"] in ("gt-svrg", "gt-sarah") else passes  # a loop costs three
    trace = runner.run(rows.table, iterations=int(loops * epoch), check_every=epoch // 2, **job).trace
    spent = trace["gradients"] / shard
    return spent[spent <= passes + 1], trace[measure][spent <= passes + 1]
