"""The middle of a robust covariance H⁻¹MH⁻¹: M = Σuuᵀ, where u is the gradient of a case or of a cluster."""

from __future__ import annotations  # naming np.random would import it

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.disclosure import few
from gradmesh_core.disclosure.dominance import Weighted, find_dominant
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.dispersion import alpha_slopes
from gradmesh_core.objectives.supervised import LinearModel
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import option


class Sandwich(NamedTuple):
    """A job's wish for robust or clustered errors, with what the sites' rules need."""

    min_count: int
    secret: int
    is_root: list[bool]  # for each local node


class Middle(NamedTuple):
    """The local nodes' parts."""

    matrix: Array  # on standardised columns, and for case weights whose mean is 1
    clusters: int


class Clusters(NamedTuple):
    """One site's."""

    gradients: Array
    rows: Array
    is_lopsided: Array  # whether one row has most of the cluster's weight


def middle(f: LinearModel, x: Array, sandwich: Sandwich, rows_mark: float) -> Routine[Middle]:
    """It takes no Sum, unless the sites have rules."""
    design = f.design
    chunks = _gradients(f, x)
    if design.clusters is None and sandwich.min_count == 1:
        return Middle(sum((U.T @ U for U in chunks), np.zeros(1)), 0)
    weights = design.weighted(np.ones(len(design.y)))
    gradients = np.split(np.concatenate(list(chunks)), design.starts[1:])
    if design.clusters is None:
        hidden = gradients
        pairs = [0] * len(gradients)
    else:
        parts = (np.split(values, design.starts[1:]) for values in (design.clusters, weights))
        sites = list(map(_clusters, gradients, *parts))
        gradients = [site.gradients for site in sites]
        are_small = [(site.rows < sandwich.min_count) | site.is_lopsided for site in sites]
        hidden = [site.gradients[small] for site, small in zip(sites, are_small, strict=True)]
        pairs = [int((site.rows[small] > 1).sum()) for site, small in zip(sites, are_small, strict=True)]
    if sandwich.min_count > 1:
        rng = np.random.default_rng([sandwich.secret, int(rows_mark)])
        yield from _refuse_if_readable(hidden, pairs, sandwich, rng)
    clusters = 0 if design.clusters is None else sum(map(len, gradients))
    return Middle(sum((U.T @ U for U in gradients), np.zeros(1)), clusters)


def _gradients(f: LinearModel, x: Array) -> Iterator[Array]:
    """Each row's u. Its w cases are alike, so they add w·uuᵀ to M, or w·u to their cluster's gradient."""
    design = f.design
    slopes = alpha_slopes(f, x) if f.family.alpha else None
    start = 0
    for chunk in f.row_gradients(x):
        rows = slice(start, start + len(chunk))
        start = rows.stop
        U = chunk / f.sizes
        if slopes is not None:
            U = np.column_stack([U, slopes[rows]])
        if design.case_weights is not None:
            U *= design.case_weights[rows, None] ** (0.5 if design.clusters is None else 1)
        yield U


def _clusters(gradients: Array, codes: Array, weights: Array) -> Clusters:
    _, cluster, rows = np.unique(codes, return_inverse=True, return_counts=True)
    heaviest = np.zeros(len(rows))
    np.maximum.at(heaviest, cluster, weights)
    totals = np.column_stack([np.bincount(cluster, column) for column in gradients.T])
    return Clusters(totals, rows, 2 * heaviest > np.bincount(cluster, weights))


def _refuse_if_readable(
    hidden: list[Array], pairs: list[int], sandwich: Sandwich, rng: np.random.Generator
) -> Routine[None]:
    """`hidden` has each local site's gradients of under K rows, which must hide among one another.

    `pairs` counts those of several rows. The difference from the M of single rows is made of them alone.
    """
    k = sandwich.min_count
    sites = [
        [Weighted.of_gradients(U, k, rng, is_root)]
        for U, is_root in zip(hidden, sandwich.is_root, strict=True)
    ]
    dominant = yield from find_dominant(sites)

    def judge(found: Array, tally: Array) -> bool:
        return bool(found or few.too_few(tally, k).any())

    tally = np.sum([few.tally(np.array([count]), k) for count in pairs], axis=0)
    if (yield Sum(np.array([float(any(map(len, dominant)))]), tally[None], then=judge)):
        raise InputError(
            "these errors could show a row or a small cluster that stands alone in some direction, which a "
            "site's " + option("min_count") + " does not allow; take out columns with rare values or "
            "outliers, use larger clusters, or leave out " + option("se")
        )  # fmt: skip
