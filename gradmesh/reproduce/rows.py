"""The rows of the finite-sum experiments: two classes, with every row scaled to length 1."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import read
from gradmesh_core.data.table import Table, as_text
from gradmesh_core.errors import InputError

MIN_ROWS = 256
MAX_CELLS = 50_000_000
EPOCH = 8_192  # about this many minibatches make a pass over all rows, so any file takes as many iterations


@dataclass(frozen=True)
class Rows:
    name: str
    X: Array
    y: Array
    mu: float = 0.01  # the penalty's weight

    @cached_property
    def table(self) -> Table:
        return read((self.X, self.y))

    @property
    def batch(self) -> int:
        return max(round(self.table.rows / EPOCH), 1)

    def epoch(self, nodes: int) -> int:
        """Iterations in one pass over a node's rows."""
        return self.table.rows // (nodes * self.batch)

    def step(self, nodes: int, pace: float) -> float:
        """The step at which a pass shrinks an error along the curvature μ by e to the `pace`. It is ∝ n."""
        return pace / (self.mu * self.epoch(nodes))

    def take(self, rows: Array) -> "Rows":
        return replace(self, X=self.X[rows], y=self.y[rows])

    @property
    def convex(self) -> dict[str, Any]:
        return {"l2": self.mu, "intercept": False, "batch": self.batch}

    @property
    def nonconvex(self) -> dict[str, Any]:
        return {"nonconvex": self.mu, "intercept": False, "batch": self.batch}


def generated_rows(count: int = 32_768, mu: float = 0.01) -> Rows:
    """Correlated Gaussian columns, and labels from a logistic model."""
    rng = np.random.default_rng(12)
    X = rng.normal(size=(32_768, 30)) * np.geomspace(1, 0.1, 30) + 0.3
    y = X @ rng.normal(size=30) + rng.logistic(size=len(X)) > 0
    return replace(_unit_rows("generated rows", X[:count], y[:count]), mu=mu)


def read_rows(path: Path) -> Rows:
    table = read(path)
    if table.matrix is None or table.target is None:
        raise InputError(f"{path}: --data takes a LIBSVM file, with a label and then index:value pairs")
    labels = as_text(table.columns[table.target])  # type: ignore[arg-type]
    if len(labels.values) != 2:
        raise InputError(f"{path} has {len(labels.values):,} classes; the experiments need two")
    if table.rows < MIN_ROWS or table.rows * table.matrix.shape[1] > MAX_CELLS:
        raise InputError(
            f"{path} has {table.rows:,} rows of {table.matrix.shape[1]:,} columns; the experiments take "
            f"{MIN_ROWS} rows or more, and {MAX_CELLS:,} cells at most"
        )
    X = table.matrix if isinstance(table.matrix, np.ndarray) else table.matrix.toarray()
    return _unit_rows(path.name, np.nan_to_num(X), labels.codes == 1)


def _unit_rows(name: str, X: Array, y: Array) -> Rows:
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return Rows(name, X / np.where(lengths > 0, lengths, 1), y.astype(float))
