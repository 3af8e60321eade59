"""The rows of the finite-sum experiments: two classes, with every row scaled to length 1."""

from dataclasses import dataclass
from pathlib import Path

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
    table: Table

    @property
    def batch(self) -> int:
        return max(round(self.table.rows / EPOCH), 1)

    def epoch(self, nodes: int) -> int:
        """Iterations in one pass over a node's rows."""
        return self.table.rows // (nodes * self.batch)


def generated_rows() -> Rows:
    """Correlated Gaussian columns, and labels from a logistic model."""
    rng = np.random.default_rng(12)
    X = rng.normal(size=(32_768, 30)) * np.geomspace(1, 0.1, 30) + 0.3
    return _unit_rows("generated rows", X, X @ rng.normal(size=30) + rng.logistic(size=len(X)) > 0)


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
    return Rows(name, read((X / np.where(lengths > 0, lengths, 1), y.astype(float))))
