"""One site's own figures. They leave with no mask, so the site first holds back whatever is too small."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import find, is_among
from gradmesh_core.data.labels import positions
from gradmesh_core.data.scales import LEAST_ROWS, compare_scales, scale_warning
from gradmesh_core.data.table import Dates, Table, Text, spell
from gradmesh_core.disclosure.cells import CROWD, Held, Merge, crowded, hold_back, merge
from gradmesh_core.disclosure.far import far_from, middle
from gradmesh_core.jobs.describe.columns import Reading, as_numbers
from gradmesh_core.jobs.describe.table import QUARTERS, Figures, has_quartiles
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import listed, option

FILLED = 0  # the two cells of a column of numbers
MISSING = 1


class SiteFigures(Struct, frozen=True):
    """Of one column, from each site up the tree to the root. The first four are a `Held`."""

    counts: list[int]
    low: list[int]
    high: list[int]
    host: int
    mean: float | None = None
    sd: float | None = None
    quartiles: list[float] = []
    has_far: bool = False  # whether a few far values were replaced

    @property
    def held(self) -> Held:
        return Held(np.array(self.counts), np.array(self.low), np.array(self.high), self.host)

    def shown(self) -> Figures:
        is_near = self.mean is not None and (self.has_far or self.low != self.high)
        return Figures(self.low, self.high, self.mean, self.sd, self.quartiles, is_near)


@dataclass(frozen=True)
class OwnColumn:
    """It stays at the site, but for `figures`."""

    cells: Array  # each row's: its level, or whether it is missing
    values: Array | None  # of numbers, with the far ones replaced
    ordered: Array  # the values behind `figures`
    figures: SiteFigures


class Published(Struct, frozen=True):
    """From the root to every site."""

    crowds: list[list[bool]]  # for each column, as `cells.crowded` gives them; of numbers, by the site's host
    warnings: list[str]


def level_codes(table: Table, reading: Reading) -> Array:
    """Each row's level. The rare ones follow those, and then the missing cells."""
    column = find(table, reading.name)
    rare = len(reading.levels)
    if column is None or isinstance(column, Dates):
        return np.full(table.rows, rare + 1)
    if isinstance(column, Text) and column.flaw and not column.flaw.spoils_labels and reading.were_numbers:
        column = as_numbers(column)
    return positions(table.as_labels(reading.name, column), reading.levels, rare, rare + 1, reading.matching)


def own_column(table: Table, reading: Reading, k: int) -> OwnColumn:
    if reading.kind == "levels":
        codes = level_codes(table, reading)
        held = hold_back(np.bincount(codes, minlength=reading.cells), k)
        return OwnColumn(codes, None, np.zeros(0), _figures(held))
    column = find(table, reading.name)
    assert not isinstance(column, Dates)
    values = np.full(table.rows, np.nan) if column is None else as_numbers(column)
    gaps = np.isnan(values)
    filled = in_order(values)
    held = hold_back(np.array([len(filled), table.rows - len(filled)]), k)
    has_far = len(filled) >= k and math.isfinite(reach := far_from(filled, k))
    if has_far:
        values = np.where(np.abs(values - middle(filled)) >= reach, middle(filled), values)
    shown = merged_values(values, merge(held))
    if has_far or shown is not values:
        filled = in_order(shown)
    return OwnColumn(gaps.view(np.int8), values, filled, _figures(held, filled, k, has_far))


def in_order(values: Array) -> Array:
    """The filled cells, sorted."""
    ordered = np.sort(values)
    return ordered[: np.searchsorted(ordered, np.nan)]


def merged_values(values: Array, merged: Merge) -> Array:
    """A few filled cells among missing ones are emptied. A few missing ones take evenly spread values.

    Otherwise the digits of the mean would tell how many values it has.
    """
    if merged.into[FILLED] == MISSING:
        return np.full(len(values), np.nan)
    if merged.into[MISSING] == MISSING:
        return values
    gaps = np.flatnonzero(np.isnan(values))
    filled = in_order(values)
    values = values.copy()
    values[gaps] = filled[((np.arange(len(gaps)) + 0.5) / len(gaps) * len(filled)).astype(int)]
    return values


def _figures(held: Held, values: Array | None = None, k: int = 1, has_far: bool = False) -> SiteFigures:
    cells = (held.counts.tolist(), held.low.tolist(), held.high.tolist(), held.host)
    if values is None or not (n := len(values)):
        return SiteFigures(*cells)
    d = values - middle(values)
    sd = float(d.std(ddof=1)) if n > 1 else None
    quartiles = np.interp(np.multiply(QUARTERS, n - 1), *_near_quartiles(values)).tolist()
    return SiteFigures(
        *cells, middle(values) + float(d.mean()), sd, quartiles * has_quartiles(n, k), bool(has_far)
    )


def _near_quartiles(values: Array) -> tuple[Array, Array]:
    places = np.multiply(QUARTERS, len(values) - 1)
    ranks = np.unique([np.floor(places), np.ceil(places)]).astype(int)
    return ranks, values[ranks]


def publish(
    spec: Spec,
    names: list[str],
    columns: list[Reading],
    k: int,
    kept: list[list[SiteFigures]],
    received: list[list[SiteFigures]],
) -> Published:
    """At the root, which keeps the figures for the result."""
    kept += received
    crowds = []
    warnings: list[str] = []
    for reading, figures in zip(columns, zip(*received, strict=True), strict=True):
        holding = [site.held for site in figures if site.low != site.high]
        crowds.append(_crowd(reading, holding, k))
        sites = {name: site for name, site in zip(names, figures, strict=True) if site.mean is not None}
        if far := [name for name, site in sites.items() if site.has_far]:
            finding = f"column {reading.name} has a few values far from the rest at {listed(far)}; "
            warnings.append(
                finding + "its mean and deviation would show them, so the site's median stands in"
            )
        if sites and not is_among(reading.name, spec.as_is):
            warnings += _odd_sites(reading.name, sites)
    return Published(crowds, warnings)


def _crowd(reading: Reading, holding: list[Held], k: int) -> list[bool]:
    if reading.kind == "levels":
        return crowded(holding).tolist() if holding else [False] * reading.cells
    # A site with a few values hides only among others like it, which must have K outside any one.
    hosts = [site.host for site in holding]
    return [hosts.count(FILLED) >= CROWD, hosts.count(MISSING) >= max(CROWD, k + 1)]


def _odd_sites(column: str, sites: dict[str, SiteFigures]) -> Iterator[str]:
    """Those where the column is constant, or on another scale."""
    constant: dict[float | None, list[str]] = {}
    for name, site in sites.items():
        if site.sd == 0 and site.counts[FILLED] >= LEAST_ROWS:
            constant.setdefault(site.mean, []).append(name)
    for value, names in constant.items() if any(site.sd for site in sites.values()) else ():
        code = spell(value or 0.0)
        finding = f"column {column} is {code} in all rows, or nearly all, at {listed(names)} "
        finding += "but varies elsewhere; give "
        yield finding + option("na") + f" {column}={code} if that stands for a missing cell"
    n, mean, sd = np.array([[each.counts[FILLED], each.mean, each.sd or 0] for each in sites.values()]).T
    powers = np.column_stack([n, n * mean, n * mean**2 + (n - 1) * sd**2])[:, :, None]
    total = powers.sum(axis=0)
    flags = np.sum([compare_scales(i, own, total) for i, own in enumerate(powers)], axis=0)
    yield from filter(None, [scale_warning(column, flags[:, 0], list(sites))])
