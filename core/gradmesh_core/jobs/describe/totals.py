"""The figures of all rows and of each group, from masked Sums.

Part 0 is all rows, and the groups follow. The sites first agree which of the groups' figures to leave out of
the Sums, so that the root does not decode those.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import Struct, structs

from gradmesh_core.arrays import Array
from gradmesh_core.disclosure.cells import Merge, is_exposed, loosened, merge
from gradmesh_core.disclosure.far import far_from, middle
from gradmesh_core.disclosure.quantiles import Sought, pooled_quantiles
from gradmesh_core.jobs.describe.columns import Reading
from gradmesh_core.jobs.describe.groups import Groups
from gradmesh_core.jobs.describe.site import FILLED, OwnColumn, SiteFigures, in_order, merged_values
from gradmesh_core.jobs.describe.table import QUARTERS, Figures, has_quartiles
from gradmesh_core.protocol.requests import Routine, Sum


@dataclass(frozen=True)
class Share:
    """One site's part of one column's totals. After the groups come the rows that are in none."""

    merged: Merge
    counts: Array  # (parts, cells)
    values: list[Array]  # of numbers, sorted, in each part
    holds: Array  # whether the site's own figures hold back each cell, though it is not merged here

    @classmethod
    def of(cls, own: OwnColumn, crowd: list[bool], members: list[Array]) -> "Share":
        held = own.figures.held
        merged = merge(held, np.array(crowd if own.values is None else crowd[held.host]))
        parts = [own.cells, *(own.cells[rows] for rows in members)]
        true = np.array([np.bincount(cells, minlength=len(crowd)) for cells in parts])
        counts = np.zeros_like(true)
        np.add.at(counts.T, merged.into, true.T)
        holds = held.cells & (counts[0] != held.counts).any()
        if own.values is None:
            return cls(merged, counts, [], holds)
        values = merged_values(own.values, merged)
        everyone = own.ordered if (counts[0] == held.counts).all() else in_order(values)
        return cls(merged, counts, [everyone, *(in_order(values[rows]) for rows in members)], holds)

    def cell_flags(self, k: int) -> Array:
        """(2, groups, cells): whether it can hide other sites' rows, and whether it needs hiding."""
        counts = self.counts[1:-1]
        # At a site with one group, the site's own figures give the cell.
        is_one_group = np.count_nonzero(counts.sum(axis=1)) == 1
        small = (counts > 0) & ((counts < k) | (is_one_group & self.holds))
        return np.array([(counts >= k) & (not is_one_group), small], dtype=float)

    def value_flags(self, k: int) -> Array:
        """(2, groups + 1): the same for the values' mean and deviation."""
        flags = np.zeros((2, len(self.counts) - 1))
        for group, values in enumerate(self.values[1:]):
            if len(values) and not values[0] == values[-1] == middle(self.values[0]):
                is_frail = len(values) < k or math.isfinite(far_from(values, k))
                is_known = len(values) == len(self.values[0])
                flags[:, group] = [not (is_frail or is_known) and values[0] < values[-1], is_frail]
        return flags


class Hidden(Struct, frozen=True):
    """From the root to every site: what the groups do not show of one column."""

    cells: list[bool]  # in every group
    moments: list[bool]  # by group


def pooled_figures(
    columns: list[Reading],
    own: list[list[OwnColumn]],
    groups: Groups,
    crowds: list[list[bool]],
    at_sites: list[list[SiteFigures]],
    k: int,
) -> Routine[list[list[Figures]]]:
    """By part and column. `at_sites` is empty but at the root."""
    parts = 1 + len(groups.labels)
    if not columns:
        return [[]] * parts
    members = groups.members if groups.labels else [[]] * len(own)
    shares = [
        [Share.of(site[j], crowd, rows) for site, rows in zip(own, members, strict=True)]
        for j, crowd in enumerate(crowds)
    ]
    hidden = [Hidden([False] * column.cells, [False] * (parts - 1)) for column in columns]
    if groups.labels and k > 1:
        cells = np.dstack([sum(share.cell_flags(k) for share in column) for column in shares])
        values = np.array([sum(share.value_flags(k) for share in column) for column in shares])
        judge = partial(_choose_hidden, columns, groups.rows, k)
        hidden = yield Sum(cells[None], values[None], then=judge, reply=list[Hidden])

    samples = [_samples(column, hide) for column, hide in zip(shares, hidden, strict=True)]
    centres = np.zeros((len(columns), parts))
    centres = yield Sum(
        _powers(samples, centres)[None, :2], then=partial(_centres, hidden, crowds), wide=True
    )
    counts = np.hstack([_counts(column, hide, parts) for column, hide in zip(shares, hidden, strict=True)])
    finish = partial(_finish, columns, hidden, crowds, at_sites, centres, k)
    figures: list[list[Figures]]
    figures, sizes = yield Sum(
        counts[None],
        _powers(samples, centres)[None],
        then=finish,
        reply=tuple[list[list[Figures]], list[list[int]]],
        wide=True,
    )

    sought = {
        (j, part): Sought(samples[j][part], sizes[j][part], each.mean, each.sd or 0.0, QUARTERS)
        for j, column in enumerate(figures)
        for part, each in enumerate(column)
        if each.mean is not None and has_quartiles(sizes[j][part], k)
    }
    quartiles = yield from pooled_quantiles(list(sought.values()), k)
    for (j, part), found in zip(sought, quartiles, strict=True):
        figures[j][part] = structs.replace(figures[j][part], quartiles=found)
    return [list(part) for part in zip(*figures, strict=True)]


def _by_column(columns: list[Reading], cells: Array) -> list[Array]:
    return np.split(cells, np.cumsum([column.cells for column in columns])[:-1], axis=-1)


def _choose_hidden(
    columns: list[Reading], rows: list[int], k: int, cells: Array, values: Array
) -> list[Hidden]:
    """Each exposed figure takes others with it, or else it would follow from the totals."""
    chosen = []
    for column, (large, small), (sound, frail) in zip(
        columns, _by_column(columns, cells), values, strict=True
    ):
        exposed = is_exposed(large, small, k)
        hide = np.asarray(exposed.any(axis=0))
        for group in np.flatnonzero(exposed.any(axis=1)):
            ample = (large[group] + small[group] >= 2) & ~exposed[group]
            if not ample.any():
                hide[:] = True
            elif not (ample & hide).any():
                hide[np.argmin(np.where(ample, (k * large + small).sum(axis=0), np.inf))] = True
        moments = is_exposed(sound, frail, k)
        if column.kind == "numbers":
            moments[:-1] |= exposed[:, FILLED]
        if moments.any():
            ample = (sound[:-1] >= 2) & ~moments[:-1]
            moments[np.argmin(np.where(ample, rows, np.inf)) if ample.any() else slice(None)] = True
        chosen.append(Hidden(hide.tolist(), moments[:-1].tolist()))
    return chosen


def _samples(shares: list[Share], hidden: Hidden) -> list[Array]:
    """The local values in each part, sorted."""
    samples = []
    for part, is_hidden in enumerate([False, *hidden.moments]):
        pieces = [share.values[part] for share in shares if share.values and not is_hidden]
        samples.append(pieces[0] if len(pieces) == 1 else np.sort(np.concatenate([np.zeros(0), *pieces])))
    return samples


def _powers(samples: list[list[Array]], centres: Array) -> Array:
    """Σ1, Σd and Σd², where d = value − centre, by column and part."""
    powers = np.zeros((3, *centres.shape))
    for j, part in np.ndindex(centres.shape):
        if len(d := samples[j][part] - centres[j, part]):
            powers[:, j, part] = len(d), d.sum(), np.einsum("i,i", d, d)
    return powers


def _centres(hidden: list[Hidden], crowds: list[list[bool]], powers: Array) -> Array:
    """The means, so that nothing cancels; but only their first digits, if the rest would tell a count."""
    centres = powers[1] / np.maximum(powers[0], 1)
    for j, means in enumerate(centres):
        if any(hidden[j].cells) or any(crowds[j]):
            centres[j] = [float(f"{mean:.3g}") for mean in means]
    return centres


def _counts(shares: list[Share], hidden: Hidden, parts: int) -> Array:
    """The rows in each part and cell; and then how far the true counts may be from those, down and up."""
    total = np.zeros((parts + 4, len(hidden.cells)))
    for share in shares:
        slack = np.array([share.merged.down, share.merged.up])
        total += np.vstack([share.counts[:parts], slack, np.maximum(slack, 0)])
    total[1:parts, hidden.cells] = 0
    return total


def _finish(
    columns: list[Reading],
    hidden: list[Hidden],
    crowds: list[list[bool]],
    at_sites: list[list[SiteFigures]],
    centres: Array,
    k: int,
    counts: Array,
    powers: Array,
) -> tuple[list[list[Figures]], list[list[int]]]:
    """At the root. By column and part: the figures, and about how many values there are."""
    figures: list[list[Figures]] = []
    sizes = powers[0].round().astype(int)
    for j, cells in enumerate(_by_column(columns, counts.round().astype(int))):
        sites = [site[j] for site in at_sites]
        is_changed = any(site.has_far for site in sites) or cells[-2:].any()
        crowd = crowds[j] if columns[j].kind == "levels" else [any(crowds[j])] * 2
        figures.append([])
        for part, (low, high, is_secret) in enumerate(_bounds(cells, hidden[j], crowd, sites, k)):
            mean, sd = _moments(powers[:, j, part], centres[j, part], is_secret)
            is_near = mean is not None and bool(is_changed or is_secret)
            figures[j].append(Figures(low, high, mean, sd, [], is_near))
            if is_secret:
                sizes[j, part] = round(sizes[j, part] / k) * k
    return figures, sizes.tolist()


def _bounds(
    cells: Array, hidden: Hidden, crowd: list[bool], sites: list[SiteFigures], k: int
) -> Iterator[tuple[list[int | None], list[int | None], bool]]:
    """Of each part's counts; and whether the count of its values is known to the root alone."""
    everyone, *groups, down, up, group_down, group_up = cells
    low = everyone - down
    high = everyone + up
    loose = np.zeros(len(low), dtype=bool)
    if any(crowd):
        low, high, loose = loosened(low, high, [site.held for site in sites], np.array(crowd), k)
    hide = loose | hidden.cells
    yield low.tolist(), high.tolist(), bool(loose[FILLED])
    for counts in groups:
        bounds = (np.maximum(counts - group_down, 0), np.minimum(counts + group_up, high))
        least, most = (np.ma.array(bound, mask=hide).tolist() for bound in bounds)
        yield least, most, bool(hide[FILLED])


def _moments(powers: Array, centre: float, rounded: bool) -> tuple[float | None, float | None]:
    """If the count is secret they are rounded, to more than one value adds, as exact ones would tell it."""
    n, d, d2 = powers.tolist()
    if not n:
        return None, None
    mean = float(centre + d / n)
    if n < 2:
        return mean, None
    sd = math.sqrt(max(d2 - d * d / n, 0) / (n - 1))
    if sd <= 1e-14 * abs(mean):
        return float(f"{mean:.14g}"), 0.0
    if not rounded:
        return mean, sd
    decimals = -math.ceil(math.log10(sd / n))
    return round(mean, decimals), round(sd, decimals)
