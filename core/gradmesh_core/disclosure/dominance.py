"""Rows that carry a direction of a weighted total Σ w·xxᵀ alone, as one with a weight of 1e9 does.

Their leverage comes from a sketch, as in `leverage.py`. A heavy row would show through that sketch. So no
row enters it with more than its site's Kth largest weight, and each is mixed with rows of about its weight.
"""

from __future__ import annotations  # naming np.random would import it

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.setup import Agreement
from gradmesh_core.data.table import Table
from gradmesh_core.disclosure.leverage import (
    MAX_LEVERAGE,
    Rows,
    Screened,
    Vectors,
    found_anywhere,
    leverages,
    mixed_gram,
)
from gradmesh_core.families import family_named
from gradmesh_core.objectives.supervised import square, triangle
from gradmesh_core.protocol.requests import Routine, Sum

MAX_RATIO = 1e6  # to the typical weight; past it, a sketch takes a row, or all the others, for rounding


class Weighted(Vectors):
    """One site's terms of a total."""

    def __init__(
        self,
        vectors: Callable[[Array], Array],
        width: int,
        weights: Array,
        k: int,
        rng: np.random.Generator,
        is_root: bool,
    ) -> None:
        self.count = len(weights)
        self.width = width
        self.is_root = is_root
        self._vectors = vectors
        self._rng = rng
        self._weights = weights
        self._capped = np.minimum(weights, np.sort(weights)[-k] if self.count >= k else 0.0)

    @classmethod
    def of_gradients(cls, gradients: Array, k: int, rng: np.random.Generator, is_root: bool) -> Self:
        """Fewer of them than their width would be given away by their span, so they stay out of a sketch."""
        count, width = gradients.shape
        lengths = np.maximum(np.linalg.norm(gradients, axis=1), 1e-100)
        needed = k if count >= width else count + 1
        return cls(
            lambda rows: gradients[rows] / lengths[rows, None], width, lengths**2, needed, rng, is_root
        )

    def at(self, index: Array) -> Array:
        return self._vectors(index)

    def sketch(self) -> Array:
        shuffled = self._rng.permutation(self.count)
        order = shuffled[np.argsort(self._capped[shuffled], kind="stable")]
        if not self._capped.any():
            return np.zeros((self.width, self.width))
        return mixed_gram(self, order, 1, self._rng, np.sqrt(self._capped))

    def dominant(self, gram: Array) -> Array:
        """The positions whose leverage is too high once their full weight is back in the sketch."""
        if not (self.count and np.trace(gram) > 0):
            return np.arange(self.count)
        reach = leverages(self, gram)
        leverage = self._weights * reach / (1 + (self._weights - self._capped) * reach)
        return np.flatnonzero(leverage > MAX_LEVERAGE)


def find_dominant(sites: Sequence[Sequence[Weighted]]) -> Routine[list[Array]]:
    """At each local site, the positions that dominate any of its totals."""
    grams = [[total.sketch() for total in site] for site in sites]
    # The root can take its own rows out of any total, so they hide no one else's.
    shares = [
        np.vstack([triangle(gram) * (not total.is_root) for total, gram in zip(site, own, strict=True)])
        for site, own in zip(sites, grams, strict=True)
    ]
    others = yield Sum(np.sum(shares, axis=0)[None])
    return [
        np.concatenate(
            [
                total.dominant(square(rest) + gram * total.is_root)
                for total, gram, rest in zip(site, own, others, strict=True)
            ]
        )
        for site, own in zip(sites, grams, strict=True)
    ]


def find_heavy_rows(
    sites: Sequence[Screened], agreed: Agreement, k: int, with_gram: bool
) -> Routine[list[Array] | None]:
    """At each local site, the rows that their weights or offsets set apart. None if no site has any."""
    if not sites[0].table.roles.keys() & {"weight", "offset"}:
        return None
    logs = [_log_weights_and_offsets(site.table) for site in sites]
    powers = np.array([[(values**power).sum(axis=1) for power in range(3)] for values in logs])
    is_other = np.array([not site.is_root for site in sites])
    everyone, others = yield Sum(powers.sum(axis=0)[None], powers[is_other].sum(axis=0)[None], wide=True)
    far = [
        _far(values, everyone if site.is_root else others) for site, values in zip(sites, logs, strict=True)
    ]
    if (yield from found_anywhere(far)):
        return far

    centre = (everyone[1] / everyone[0])[:, None]
    weights = [_weights_in_totals(values - centre, agreed) for values in logs]
    extreme = [np.flatnonzero(~((own < MAX_RATIO) & (own * MAX_RATIO > 1)).all(axis=0)) for own in weights]
    totals = []
    for site, own in zip(sites, weights, strict=True):
        rows = Rows(site.table, agreed) if with_gram else _Ones()
        bounded = np.clip(own, 1 / MAX_RATIO, MAX_RATIO)
        totals.append([Weighted(rows.at, rows.width, each, k, site.rng, site.is_root) for each in bounded])
    dominant = yield from find_dominant(totals)
    heavy = [np.union1d(*found) for found in zip(extreme, dominant, strict=True)]
    return heavy if (yield from found_anywhere(heavy)) else None


class _Ones(Vectors):
    """In place of too many columns: only a row's share of the whole weight is then measured."""

    width = 1

    def at(self, index: Array) -> Array:
        return np.ones((len(index), 1))


def _log_weights_and_offsets(table: Table) -> Array:
    weights = table.roles.get("weight", np.ones(table.rows))
    return np.array([np.log(np.maximum(weights, 1e-300)), table.roles.get("offset", np.zeros(table.rows))])


def _far(values: Array, powers: Array) -> Array:
    """The rows with most of the variance of either. A fit without the column would subtract to them."""
    count, first, second = powers[:, :, None]
    spread = second - first**2 / count
    varies = spread > 1e-12 * second
    return np.flatnonzero((((values - first / count) ** 2 > MAX_LEVERAGE * spread) & varies).any(axis=0))


def _weights_in_totals(centred: Array, agreed: Agreement) -> Array:
    """Each row's weight in the gradient; and in the Hessian, as it is where training starts."""
    log_weights, offsets = centred
    name = agreed.encoding.family
    curvature = np.exp(offsets) if name == "cox" else family_named(name).curvature(offsets[None])[0]
    return np.array([np.exp(log_weights), np.exp(log_weights) * curvature])
