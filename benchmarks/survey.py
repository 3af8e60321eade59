"""every method, family, format and command, small and large, beside its plain NumPy or pandas cost"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets, linear_model, neural_network, preprocessing

import gradmesh
from benchmarks import jobs
from benchmarks.harness import GRADMESH, wall
from gradmesh_core.data.readers import read
from gradmesh_core.methods.recipes import GOSSIP

SITES = 4
SIZES = {"small": (2_000, 12), "large": (300_000, 70)}


def seconds(work: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """The quicker of two calls."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        work(*arguments, **options)
        times.append(time.perf_counter() - began)
    return min(times)


def show(what: str, ours: float, plain: float, against: str, unit: str = "s") -> None:
    print(f"  {what:34} {ours:9.3g} {unit}  {ours / plain:6.2f}× {against}", flush=True)


def run(folder: Path) -> None:
    for size, (rows, columns) in SIZES.items():
        print(f"{size}: {rows:,} rows of {columns} columns, at {SITES} sites")
        X, y = jobs.gaussian(rows, columns, 7)
        methods(X, y)
        families(X, y)
        formats(folder, X, y)
        commands(folder, X, y)


def methods(X: np.ndarray, y: np.ndarray) -> None:
    """An iteration, checks included, beside a plain loop that only computes as many component gradients."""
    rng = np.random.default_rng(0)
    m = len(y) // SITES
    Xs = X.reshape(SITES, m, -1)
    ys = y.reshape(SITES, 1, m)
    w = np.zeros((SITES, 1, X.shape[1]))

    def gradients(count: int, batch: int | None) -> None:
        for _ in range(count):
            rows = np.arange(SITES)[:, None] * m + rng.integers(m, size=(SITES, batch)) if batch else None
            A, b = (Xs, ys) if rows is None else (X[rows], y[rows][:, None])
            (1 / (1 + np.exp(-(w @ A.mT))) - b) @ A

    for name in GOSSIP:
        job = {"nodes": SITES, "algorithm": name, "tol": 0}
        count = 150 if name in ("local", "dgd", "gt") and m > 1000 else 3000
        result, first = (gradmesh.simulate([(X, y)], iterations=k, **job) for k in (count, 1))
        batch = result.settings.get("batch")
        plain = seconds(gradients, round(result.trace["gradients"][-1] / (batch or m)), batch)
        show(
            name,
            1000 * (result.seconds - first.seconds) / count,
            1000 * plain / count,
            "its gradients alone",
            "ms",
        )


def families(X: np.ndarray, y: np.ndarray) -> None:
    rng = np.random.default_rng(1)
    exact = {"solver": "newton-cholesky", "tol": 1e-10}
    classes = (X[:, :4] + rng.gumbel(size=(len(y), 4))).argmax(axis=1)
    network = neural_network.MLPClassifier(
        32, "tanh", solver="sgd", batch_size=int((len(y) / SITES) ** 0.5) * SITES, max_iter=10
    )
    lasso = linear_model.Lasso(0.01, tol=1e-10)
    for what, target, model, options in (
        ("logistic", y, linear_model.LogisticRegression(**exact), {}),
        ("logistic, lbfgs", y, linear_model.LogisticRegression(tol=1e-8), {"algorithm": "lbfgs"}),
        ("linear", X[:, 0] + y, linear_model.LinearRegression(), {}),
        ("lasso", X[:, 0] + y, lasso, {"l1": 0.01}),
        (
            "poisson",
            rng.poisson(np.exp(X[:, 0] / 2)),
            linear_model.PoissonRegressor(alpha=0, **exact),
            {"family": "poisson"},
        ),
        ("softmax", classes, linear_model.LogisticRegression(**exact), {"family": "softmax"}),
        ("network, 10 passes", y, network, {"hidden": 32, "iterations": 10 * len(y) // network.batch_size}),
    ):
        ours = seconds(gradmesh.simulate, [(X, target)], nodes=SITES, **options)
        plain = seconds(lambda model, target: model.fit(preprocessing.scale(X), target), model, target)
        show(what, ours, plain, "pooled scikit-learn")


def formats(folder: Path, X: np.ndarray, y: np.ndarray) -> None:
    """The part `reading` has CSV and Parquet."""
    csv = jobs.csv_file(folder / "rows.csv", X, y)
    pd.read_csv(csv, nrows=10_000).to_excel(folder / "rows.xlsx", index=False)
    np.savez(folder / "rows.npz", X=X, y=y)
    datasets.dump_svmlight_file(
        sparse.csr_array(X.round(3) * (X > 1)), y, str(folder / "rows.svm"), zero_based=False
    )
    for name, plain, against in (
        ("rows.xlsx", pd.read_excel, "pandas"),
        ("rows.npz", lambda path: dict(np.load(path)), "NumPy"),
        ("rows.svm", datasets.load_svmlight_file, "scikit-learn"),
    ):
        show(f"reading {name}", seconds(read, folder / name), seconds(plain, folder / name), against)


def commands(folder: Path, X: np.ndarray, y: np.ndarray) -> None:
    job = [folder / "rows.csv", "--nodes", SITES, "--target", "y", "--out", folder / "model.json"]
    reading = wall(GRADMESH[0], "-c", f"import pandas; pandas.read_csv({str(folder / 'rows.csv')!r})")
    for name, arguments in (("simulate", job), ("fit", job), ("predict", [job[-1], job[0]])):
        show(f"gradmesh {name}", wall(*GRADMESH, name, *arguments), reading, "a script that only reads it")
    frame = pd.read_csv(folder / "rows.csv")
    in_memory = seconds(gradmesh.simulate, frame, nodes=SITES, target="y")
    show(
        "gradmesh.fit of a frame",
        seconds(gradmesh.fit, frame, nodes=SITES, target="y"),
        in_memory,
        "gradmesh.simulate",
    )
    result = gradmesh.load(folder / "model.json")
    show(
        "result.predict of a frame",
        seconds(result.predict, frame),
        seconds(lambda: frame.to_numpy() @ np.ones(frame.shape[1])),
        "a product",
    )
