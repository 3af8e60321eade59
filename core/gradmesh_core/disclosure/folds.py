"""Folds under the sites' rules.

The root can subtract a fold's training totals from the full fit's, so each fold is as exposed as a job on
its rows alone. Leaving rows out of the folds would expose those in the same way. So a row that could be
read in its fold moves to one with others like it, and every row is still held out once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.features import Feature
from gradmesh_core.data.setup import Agreement
from gradmesh_core.data.table import Table
from gradmesh_core.disclosure.differencing import RowMemory
from gradmesh_core.disclosure.fingerprints import secret_choice, seed_of
from gradmesh_core.disclosure.leaving_out import MAX_PASSES
from gradmesh_core.disclosure.leverage import MAX_LEVERAGE, Rows, leverages, sketched_gram
from gradmesh_core.disclosure.scores import is_near_earlier, remember_alone
from gradmesh_core.errors import InputError
from gradmesh_core.objectives.supervised import square, triangle
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import option

MAX_DEALS = 4  # choices of the seed and the number of folds, for one set of rows


class Dealt(NamedTuple):
    """A local site."""

    node: int
    table: Table
    prints: Array
    memory: RowMemory | None
    fold: Array  # of each row; the guard changes it


class Partition(NamedTuple):
    """Groups of rows whose total a Hessian holds."""

    group: Array  # of each row, or −1 for none
    groups: int


class Moves(Struct, frozen=True):
    """From the root to every site."""

    to: Array  # (groups, folds): the fold to which such rows go, or −1 if they stay
    sizes: list[int]  # of the folds, before the moves


def count_deal(memory: RowMemory, prints: Array, seed: int, folds: int) -> None:
    """Enough ways to deal the same rows would add and subtract to any one of them."""
    rows = seed_of(0, prints) >> 64
    deal = seed_of(seed, np.array([folds])) >> 64
    records = (memory.rows(name) for name in memory.earlier())
    deals = {frozenset(record.tolist()) for record in records if len(record) == 2 and rows in record.tolist()}
    if len(deals | {frozenset([rows, deal])}) > MAX_DEALS:
        raise InputError(
            f"it has dealt these rows into folds in {MAX_DEALS} ways, and more could single one out; "
            "give the "
            + option("seed") + " and " + option("cv") + " of an earlier job"
        )  # fmt: skip
    memory.remember(np.array([rows, deal], dtype=np.uint64))


@dataclass
class FoldGuard:
    sites: Sequence[Dealt]
    agreed: Agreement
    folds: int
    by_site: bool  # whether fold i is site i's
    root: int
    k: int
    secret: int

    def run(self) -> Routine[tuple[list[int], int]]:
        """The rows in each fold, and how many are no longer in the one that they were dealt to."""
        dealt = [site.fold.copy() for site in self.sites]
        partitions = [_partitions(site.table, self.agreed.encoding) for site in self.sites]
        hosts = [fold for fold in range(self.folds) if not (self.by_site and fold == self.root)]
        searches = 0
        for _ in range(2 * MAX_PASSES):
            for site in self.sites if self.by_site else ():
                self._pad(site, hosts)
            moves = yield from self._small_groups(partitions)
            if (moves.to >= 0).any():
                for site, own in zip(self.sites, partitions, strict=True):
                    _move(site.fold, own, moves.to)
                continue
            lone = yield from self._lone_rows()
            moved = sum(
                np.count_nonzero(site.fold != was) for site, was in zip(self.sites, dealt, strict=True)
            )
            found, moved = yield Sum(np.array([float(any(map(len, lone)))]), np.array([float(moved)]))
            if not found:
                for site in self.sites:
                    if self.by_site and site.memory:
                        remember_alone(site.memory, site.prints[site.fold == site.node])
                return moves.sizes, round(moved)
            for site, rows in zip(self.sites, lone, strict=True):  # together, they may hide one another
                site.fold[rows] = hosts[searches % len(hosts)]
            searches += 1
        raise InputError("some rows stand apart in any fold, and could be read there; " + self._remedy)

    @property
    def _remedy(self) -> str:
        fewer = " 5 or so" if self.by_site else " fewer folds"
        return "give " + option("cv") + fewer + ", or leave out columns with rare values or long tails"

    def _pad(self, site: Dealt, hosts: list[int]) -> None:
        """A site's own fold differs by K rows, or none, from all its rows and from its earlier folds."""
        k = self.k
        host = next((fold for fold in hosts if fold != site.node), site.node)
        while len(own := np.flatnonzero(site.fold == site.node)) and host != site.node:
            gone = len(site.fold) - len(own)
            prints = site.prints[own]
            if not (0 < gone < k or (site.memory and is_near_earlier(site.memory, prints, k))):
                return
            site.fold[own[secret_choice(prints, k - gone if gone < k else k, self.secret, prints)]] = host

    def _small_groups(self, partitions: list[list[Partition]]) -> Routine[Moves]:
        capped = [
            np.minimum(_counts(site.fold, own, self.folds), self.k)
            for site, own in zip(self.sites, partitions, strict=True)
        ]
        at_root = sum(own * (site.node == self.root) for site, own in zip(self.sites, capped, strict=True))
        sizes = sum(np.bincount(site.fold, minlength=self.folds) for site in self.sites)
        plan = partial(self._plan, np.asarray(at_root), partitions[0][0].groups)
        totals = np.sum(capped, axis=0, dtype=float), np.asarray(sizes, dtype=float)
        return (yield Sum(*(total[None] for total in totals), then=plan, reply=Moves))

    def _plan(self, at_root: Array, classes: int, total: Array, sizes: Array) -> Moves:
        to = np.array([merges(all_, all_ - own, self.k) for all_, own in zip(total, at_root, strict=True)])
        # Folds with other shares of the classes would bias the scores.
        if not self.by_site and (to[:classes] >= 0).any():
            fault = f"a fold would have under {self.k} rows of a value of {self.agreed.encoding.target} ("
            raise InputError(fault + option("min_count") + "); give " + option("cv") + " fewer folds")
        return Moves(to, sizes.round().astype(int).tolist())

    def _lone_rows(self) -> Routine[list[Array]]:
        """As `find_lone_rows`, in each fold. Under K rows are too few to mix, so they stay out of the Sum."""
        agreed = self.agreed
        fold_rows = sum(agreed.rows) // self.folds
        pieces = []
        width = Rows(self.sites[0].table.take(np.arange(1)), agreed).width
        total = np.zeros((self.folds, width * (width + 1) // 2))
        for i, site in enumerate(self.sites):
            for fold in np.unique(site.fold).tolist():
                index = np.flatnonzero(site.fold == fold)
                rows = Rows(site.table.take(index), agreed)
                rng = np.random.default_rng(seed_of(self.secret, site.prints[index]))
                gram = sketched_gram(rows, fold_rows, rng)
                is_summed = site.node != self.root and rows.count >= self.k
                total[fold] += triangle(gram)[0] * is_summed
                pieces.append((i, fold, index, rows, gram * (not is_summed)))
        total = yield Sum(total[None])
        lone = [np.zeros(0, dtype=int) for _ in self.sites]
        for i, fold, index, rows, own in pieces:
            lone[i] = np.append(lone[i], index[leverages(rows, square(total[fold]) + own) > MAX_LEVERAGE])
        return lone


def merges(total: Array, outside_root: Array, k: int) -> Array:
    """For one group: where each fold's rows go, so that a fold has none or K, also without the root's.

    >>> merges(np.array([9, 2, 3, 0, 7]), np.array([6, 2, 3, 0, 7]), 5).tolist()
    [-1, 2, -1, -1, -1]
    """
    counts = np.array([total, outside_root]).round()
    to = np.arange(len(total))
    while len(small := np.flatnonzero(((counts > 0) & (counts < k)).any(axis=0))):
        source = small[counts[1, small].argmin()]
        others = np.flatnonzero((counts[0] > 0) & (np.arange(len(to)) != source))
        if not len(others):  # the rows are all together, as in the job, whose own rules let them pass
            break
        target = others[np.where(counts[1, others] > 0, counts[1, others], np.inf).argmin()]
        counts[:, target] += counts[:, source]
        counts[:, source] = 0
        to[to == source] = target
    return np.where(to == np.arange(len(to)), -1, to)


def _partitions(table: Table, encoding: Encoding) -> list[Partition]:
    """The classes; all rows; each column's levels; and the rows in which numbers are not 0, or not 1."""

    def those(holds: Array) -> Partition:
        return Partition(holds.astype(np.int8) - 1, 1)

    y = encoding.targets(table)
    found = [Partition(y.astype(int), max(encoding.outputs, 2)) if encoding.labels else those(y != 0)]
    found.append(those(np.ones(table.rows)))
    for feature in [*encoding.features, *(Feature(str(j + 1)) for j in encoding.kept.tolist())]:
        values = feature.values(table)
        if feature.levels is None:
            found += [those(values != 0), those(values != 1)]
        else:
            count = len(feature.levels)
            found.append(Partition(np.where((values < 0) | (values > count), count, values), count + 1))
    return found


def _counts(fold: Array, partitions: list[Partition], folds: int) -> Array:
    """(groups, folds)"""
    tables = (
        np.bincount((group.astype(int) + 1) * folds + fold, minlength=(count + 1) * folds)
        for group, count in partitions
    )
    return np.vstack([table.reshape(-1, folds)[1:] for table in tables])


def _move(fold: Array, partitions: list[Partition], to: Array) -> None:
    before = fold.copy()
    first = 0
    for group, count in partitions:
        own = to[first : first + count]
        first += count
        if (own >= 0).any():
            target = np.where(group >= 0, own[group, before], -1)
            fold[target >= 0] = target[target >= 0]
