"""Rows that carry a direction alone: if X·d is zero in every row but one, XᵀX·d is that row.

Such a row has a leverage xᵀ(XᵀX)⁻¹x of 1. To find it without summing XᵀX, each site sums a sketch of its
rows, in which every row is mixed with others by secret weights. Along d, the sketch shows the row under
noise that is about as large as the spread of the data, or larger.
"""

from __future__ import annotations  # naming np.random would import it, which takes 3 MB

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.setup import Agreement
from gradmesh_core.data.table import Table
from gradmesh_core.objectives.supervised import square, triangle
from gradmesh_core.protocol.requests import Routine, Sum

MAX_LEVERAGE = 0.8
SPREAD = 4  # rows of the sketch that each row is mixed into
MAX_GROUP = 16  # rows that share those, where the federation has rows to spare
RIDGE = 1e-13  # of the trace; a direction with less than this is rounding
BLOCK = 1 << 20  # cells worked on at once


class Screened(NamedTuple):
    table: Table
    rng: np.random.Generator  # secret, and the same for the same rows, so no sketch can be averaged away
    is_root: bool


def find_lone_rows(sites: Sequence[Screened], agreed: Agreement, with_gram: bool) -> Routine[list[Array]]:
    """At each local site. With no Gram matrix, only rows that carry one column alone are found."""
    all_rows = sum(agreed.rows)
    designs = [Rows(site.table, agreed) for site in sites]
    if not with_gram:
        return [rows.far_out((MAX_LEVERAGE * all_rows) ** 0.5) for rows in designs]
    grams = [sketched_gram(rows, all_rows, site.rng) for rows, site in zip(designs, sites, strict=True)]
    # The root can take its own rows out of any total, so they hide no one else's.
    shares = [triangle(gram) * (not site.is_root) for gram, site in zip(grams, sites, strict=True)]
    others = square((yield Sum(np.sum(shares, axis=0))))
    return [
        np.flatnonzero(leverages(rows, others + gram * site.is_root) > MAX_LEVERAGE)
        for rows, gram, site in zip(designs, grams, sites, strict=True)
    ]


def found_anywhere(found: Sequence[Array]) -> Routine[bool]:
    """Whether any site found a row. `found` has the local sites' positions."""
    return bool((yield Sum(np.array([float(any(map(len, found)))]))))


class Vectors(ABC):
    """A site's terms x of a total Σxxᵀ."""

    count: int
    width: int

    @abstractmethod
    def at(self, index: Array) -> Array: ...

    def blocks(self, order: Array) -> list[Array]:
        """`order` in parts of about one size, so that none is too small to mix."""
        return np.array_split(order, max(self.count // max(BLOCK // self.width, 1024), 1))


class Rows(Vectors):
    """A site's standardised columns; then a numeric target, whose outliers weigh on a total as theirs do."""

    def __init__(self, table: Table, agreed: Agreement) -> None:
        encoding = agreed.encoding
        numeric = not encoding.labels
        y = [encoding.targets(table)[:, None]] if numeric else []
        self._X: Matrix
        if encoding.suits_sparse(table):
            from scipy.sparse import csr_array, hstack

            self._X = hstack([encoding.sparse(table), *map(csr_array, y)], format="csr")
        else:
            self._X = np.empty((table.rows, encoding.columns + numeric))
            for rows, chunk in encoding.dense_chunks(table):
                self._X[rows] = np.hstack([chunk, *(column[rows] for column in y)])
        deviation = np.append(agreed.deviation, [agreed.target_deviation] * numeric)
        self._mean = np.append(agreed.mean, [agreed.target_mean] * numeric)
        self._spread = np.where(deviation > 0, deviation, np.inf)
        self.count = table.rows
        self.width = len(deviation) + 1

    def at(self, index: Array) -> Array:
        """With a column of ones, as the means are known whether or not the model has an intercept."""
        X = self._X[index]
        X = X if isinstance(X, np.ndarray) else X.toarray()
        return np.column_stack([np.ones(len(X)), (X - self._mean) / self._spread])

    def far_out(self, deviations: float) -> Array:
        """The rows that have a cell so far from its column's mean."""
        X = self._X
        reach = self._spread * deviations
        if isinstance(X, np.ndarray):
            return np.flatnonzero((np.abs(X - self._mean) > reach).any(axis=1))
        cells = np.flatnonzero(np.abs(X.data - self._mean[X.indices]) > reach[X.indices])
        return np.searchsorted(X.indptr, cells, side="right") - 1


def sketched_gram(rows: Rows, all_rows: int, rng: np.random.Generator) -> Array:
    """(SX)ᵀ(SX), for a secret sparse S whose columns have unit length. Its expected value is XᵀX."""
    group = int(np.clip(min(all_rows // (40 * rows.width), rows.count // SPREAD), 1, MAX_GROUP))
    return mixed_gram(rows, rng.permutation(rows.count), group, rng)


def mixed_gram(
    rows: Vectors, order: Array, group: int, rng: np.random.Generator, scales: Array | None = None
) -> Array:
    """Each row, times its scale, is mixed with those near it in this order."""
    gram = np.zeros((rows.width, rows.width))
    for block in rows.blocks(order):
        X = rows.at(block) if scales is None else rows.at(block) * scales[block, None]
        starts = np.arange(0, len(X), group)
        shape = min(SPREAD, len(starts)), len(X), 1
        weights = rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape)
        weights /= np.linalg.norm(weights, axis=0)
        sketch = np.zeros((len(starts), rows.width))
        for shift, weight in enumerate(weights):
            sketch += np.roll(np.add.reduceat(weight * X, starts), shift, axis=0)
        gram += sketch.T @ sketch
    return gram


def leverages(rows: Vectors, gram: Array) -> Array:
    whiten = np.linalg.inv(np.linalg.cholesky(gram + RIDGE * np.trace(gram) * np.eye(len(gram)))).T
    blocks = rows.blocks(np.arange(rows.count))
    return np.concatenate([np.square(rows.at(block) @ whiten).sum(axis=1) for block in blocks])
