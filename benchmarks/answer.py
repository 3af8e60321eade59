"""training time to a relative error of 1e-6 on real tables, against DISROPT's tracking at its best step"""

import math
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import DATA, gradmesh, medians, mpi, ratio
from gradmesh.inputs.sites import gather, read_all
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.simulator import simulate

CAP = 60.0
GOAL = 1e-6
SEARCHED = 40_000  # iterations: more than either side runs in the capped time on the tables that need so many
Shards = list[tuple[np.ndarray, np.ndarray]]


def tables(folder: Path) -> Iterator[tuple[str, list[Path], dict[str, Any]]]:
    X, y = load_breast_cancer(return_X_y=True)
    np.savez(folder / "cancer.npz", X=X, y=y)
    eight = {"nodes": 8, "split": "label"}
    yield "heart", sorted(DATA.glob("heart-disease/*.data")), {"target": "num", "positive": "1,2,3,4"}
    yield "breast cancer", [folder / "cancer.npz"], eight
    yield "Adult", [DATA / "adult/adult.data"], eight | {"target": 15}
    yield "a9a", [DATA / "libsvm/a9a"], eight


def run(folder: Path) -> None:
    defaults, tracking_speedups = zip(*(race(folder, *table) for table in tables(folder)), strict=True)
    ratio("defaults over DISROPT, geometric mean", statistics.geometric_mean(defaults), 50)
    ratio("defaults over DISROPT, the least", min(defaults), 5)
    ratio("`gt` over DISROPT, geometric mean", statistics.geometric_mean(filter(None, tracking_speedups)), 5)


def race(folder: Path, name: str, files: list[Path], options: dict[str, Any]) -> tuple[float, float | None]:
    """Our speed-ups with defaults and with `gt`. Each side is told the iteration at which it gets there."""
    options = options | {"topology": "ring"}
    spec = Spec.of(options)
    arguments = [word for key, value in options.items() for word in (f"--{key}", value)]
    sites = read_all(gather(files, spec), spec)
    shards, mean, spread = standardised(simulate(spec, dict(sites)).model.encoding, list(sites.values()))
    X, y = map(np.concatenate, zip(*shards, strict=True))
    pooled = LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(X[:, 1:], y)
    best = np.append(pooled.intercept_, pooled.coef_)
    ridge = (np.arange(X.shape[1]) > 0) / len(y)

    def error(x: Any) -> float:
        return float(np.linalg.norm(np.atleast_2d(x) - best, axis=1).max() / np.linalg.norm(best))

    step, needed = best_step(shards, ridge, error)
    ours_needed = first_check_within(sites, options, error)
    print(
        f"{name}: DISROPT's best step is {step:g}, for {needed or 'too many'} iterations; "
        f"`gt` needs {ours_needed or 'too many'}"
    )
    paths = [folder / f"{site}.npz" for site in range(len(shards))]
    for path, (X_site, y_site) in zip(paths, shards, strict=True):
        np.savez(path, X=X_site, y=y_site)

    def default() -> float:
        result = gradmesh("fit", *files, *arguments)
        w = np.array(list(result["coefficients"].values()))
        assert error(np.append(w[0] + w[1:] @ mean, w[1:] * spread)) < GOAL
        return result["seconds"]

    def peer() -> float:
        settings = {"step": step, "ridge": ridge.tolist(), "weight": len(shards) / len(y), "cap": CAP}
        found = mpi("disropt", paths, iterations=needed or 10**9, **settings)
        if error(found["points"]) > GOAL:
            assert found["seconds"] >= CAP
            print(f"  DISROPT hit the cap with an error of {error(found['points']):.2g}: a bound")
        return min(found["seconds"], CAP)

    contenders = {"gradmesh, defaults": default, "DISROPT": peer}
    if ours_needed:
        tracking = ["--algorithm", "gt", "--iterations", ours_needed]
        contenders["gradmesh, gt"] = lambda: min(
            gradmesh("fit", *files, *arguments, *tracking)["seconds"], CAP
        )
    ours, theirs, *gt = medians(contenders, "s", 3 if needed else 1).values()
    tracked = None if min([theirs, *gt]) >= CAP else theirs / (gt[0] if gt else CAP)
    print(
        f"  > defaults {theirs / ours:.3g}×; gt "
        + (f"{tracked:.3g}×" if tracked else "left out, as neither got there")
    )
    return theirs / ours, tracked


def standardised(encoding: Encoding, sites: list[Any]) -> tuple[Shards, np.ndarray, np.ndarray]:
    """The very design that gradmesh agrees on, ready made for the peer."""
    designs = [encoding.sparse(table).toarray() for table in sites]
    mean = np.vstack(designs).mean(axis=0)[1:]
    spread = np.vstack(designs).std(axis=0)[1:]
    for design in designs:
        design[:, 1:] = (design[:, 1:] - mean) / spread
    return [(X, encoding.targets(table)) for X, table in zip(designs, sites, strict=True)], mean, spread


def best_step(shards: Shards, ridge: np.ndarray, error: Any) -> tuple[float, int | None]:
    """The best of a doubling grid for DISROPT's recursion, and its iterations if it gets there."""
    n = len(shards)
    rows = sum(len(y) for _, y in shards)
    W = sum(np.roll(np.eye(n), shift, axis=1) for shift in (-1, 0, 1)) / 3

    def gradients(x: np.ndarray) -> np.ndarray:
        own = [(1 / (1 + np.exp(-X @ w)) - y) @ X for (X, y), w in zip(shards, x, strict=True)]
        return np.array(own) * n / rows + ridge * x

    def attempt(step: float, most: int) -> int | None:
        """The iterations to the goal; 0 if it is still on its way after `most`; None if it has stalled."""
        x = np.zeros((n, len(ridge)))
        best_error = math.inf
        best_at = 0
        y = v = gradients(x)
        for k in range(1, most + 1):
            x = W @ x - step * y
            fresh = gradients(x)
            y = W @ y + fresh - v
            v = fresh
            if (now := error(x)) < 0.99 * GOAL:
                return k
            if now < 0.99 * best_error:
                best_error = now
                best_at = k
            elif k > best_at + 1000:
                return None
        return 0

    best = 0.0, None
    with np.errstate(all="ignore"):
        for step in (2.0**power for power in range(3, -12, -1)):
            needed = attempt(step, best[1] or SEARCHED)
            if needed == 0:  # it is the largest stable step, or no better than the last
                return best if best[1] else (step, None)
            best = (step, needed) if needed else best
    return best


def first_check_within(sites: dict[str, Any], options: dict[str, Any], error: Any) -> int | None:
    """The first of `gt`'s own checks at which every node is within the goal."""
    seen = []
    spec = Spec.of(options | {"algorithm": "gt", "iterations": SEARCHED})
    simulate(spec, dict(sites), watch=lambda check: seen.append((check.state.k, error(check.state.rule.x))))
    return next((k for k, distance in seen if distance < GOAL), None)
