"""Generated data, and the reference job."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import output

STEP = 0.2
L2 = 1e-3


def gaussian(rows: int, columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian rows, labelled by one logistic model that every seed shares."""
    rng = np.random.default_rng([1, seed])
    X = rng.normal(size=(rows, columns))
    w = np.random.default_rng(0).normal(size=columns) * 2 / columns**0.5
    return X, (X @ w + rng.logistic(size=rows) > 0) * 1.0


def npz_files(folder: Path, sites: int = 8, rows: int = 1000, columns: int = 100) -> list[Path]:
    """By default, the reference job's shards."""
    paths = [folder / f"{rows}x{columns}-{site:03}.npz" for site in range(sites)]
    for site, path in enumerate(paths):
        X, y = gaussian(rows, columns, site)
        np.savez(path, X=X, y=y)
    return paths


def csv_file(path: Path, X: np.ndarray, y: np.ndarray) -> Path:
    import polars

    columns = {f"x{j}": X[:, j] for j in range(X.shape[1])}
    polars.DataFrame({**columns, "y": y.astype(int)}).write_csv(path, float_precision=6)
    return path


def libsvm_file(path: Path, columns: np.ndarray, seed: int) -> Path:
    """One row for each row of `columns`, which has its features, counted from 0."""
    rng = np.random.default_rng([2, seed])
    with path.open("w") as file:
        for row in columns:
            features = np.unique(row) + 1
            values = rng.integers(1, 10, len(features))
            label = 1 if values @ np.cos(features) / 20 + rng.logistic() > 0 else -1
            file.write(f"{label} {' '.join(map('{}:{}'.format, features.tolist(), values.tolist()))}\n")
    return path


def tracking(iterations: int, step: float = STEP) -> list[Any]:
    """The reference job's options: full gradients, a fixed step, and a ring with Metropolis weights."""
    objective = ["--l2", L2, "--no-intercept", "--no-standardize", "--topology", "ring"]
    return [*objective, "--algorithm", "gt", "--step", step, "--tol", 0, "--iterations", iterations]


def bare(
    files: list[Path], processes: int, iterations: int, step: float = STEP, *, tuned: bool = True
) -> dict[str, Any]:
    """`tuned`: with the scheduling policy that agents take, so that it stays a limit."""
    program = [sys.executable, "-m", "benchmarks.bare", int(tuned), processes, iterations, step, L2]
    return json.loads(output([*program, *files]))
