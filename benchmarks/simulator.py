"""the simulator, set-up and checks included, against a plain batched NumPy loop, in iterations a second"""

import os
import time
from pathlib import Path

import numpy as np
from scipy import sparse

import gradmesh
from benchmarks import jobs
from benchmarks.harness import medians, ratio

JOB = {
    "l2": jobs.L2,
    "intercept": False,
    "standardize": False,
    "topology": "ring",
    "algorithm": "gt",
    "tol": 0,
}


def run(folder: Path) -> None:
    for nodes, rows, iterations, target in (
        (8, 1000, 5000, 0.8),
        (100, 100, 5000, 0.8),
        (500, 100, 1000, 1.8),
    ):
        ratio(f"{nodes} nodes of {rows} rows", race(nodes, rows, iterations), target)


def race(nodes: int, rows: int, iterations: int) -> float:
    shards = [jobs.gaussian(rows, 100, site) for site in range(nodes)]
    points = []
    X, y = map(np.stack, zip(*shards, strict=True))
    W = sparse.csr_array(sum(np.roll(np.eye(nodes), shift, axis=1) for shift in (-1, 0, 1)) / 3)

    def ours() -> float:
        began = time.perf_counter()
        points.append(gradmesh.simulate(shards, step=jobs.STEP, iterations=iterations, **JOB).parameters)
        return iterations / (time.perf_counter() - began)

    def one_core() -> float:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(allowed)])
        try:
            return ours()
        finally:
            os.sched_setaffinity(0, allowed)

    def gradients(x: np.ndarray) -> np.ndarray:
        slopes = 1 / (1 + np.exp(-(X @ x[:, :, None])[:, :, 0])) - y
        return (slopes[:, None] @ X)[:, 0] / rows + jobs.L2 * x

    def plain() -> float:
        began = time.perf_counter()
        x = np.zeros((nodes, 100))
        tracker = v = gradients(x)
        for _ in range(iterations):
            x = W @ (x - jobs.STEP * tracker)
            fresh = gradients(x)
            tracker = W @ tracker + fresh - v
            v = fresh
        points.append(x.mean(axis=0))
        return iterations / (time.perf_counter() - began)

    contenders = {
        "gradmesh.simulate": ours,
        "gradmesh.simulate, held to one core": one_core,
        "plain loop": plain,
    }
    rate, _, limit = medians(contenders, "/s").values()
    assert np.ptp(points, axis=0).max() < 1e-8
    return rate / limit
