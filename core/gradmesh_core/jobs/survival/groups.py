"""The sites agree on what the event is, on the groups, and on which of those can have a curve."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import find, labels_of, require
from gradmesh_core.data.computing import SITE
from gradmesh_core.data.labels import RARE, Matching, label_named, positions
from gradmesh_core.data.messages import Layout
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.setup import agree_on_layout
from gradmesh_core.data.shard import Shard
from gradmesh_core.data.table import Column, Table, label_key
from gradmesh_core.disclosure import few
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.cohort import Cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.data_plan import data_plan
from gradmesh_core.jobs.survival.content import ALL
from gradmesh_core.jobs.survival.histogram import Times
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed, option, rows_of

MOST_GROUPS = 100
MOST_BIAS = 0.1  # of a curve, if its few censored rows are to count as events


class Coding(Struct, frozen=True):
    """From the root to every site."""

    event_labels: list[str]
    names: list[str]  # of the groups
    group_of: list[int]  # each agreed level, and then any other
    notes: list[str]


class Group(Struct, frozen=True):
    """From the root to every site."""

    name: str
    rows: int
    events: int | None  # None if hidden. A group that has a curve all the same counts every row as an event
    has_curve: bool


class Grouping(NamedTuple):
    groups: list[Group]
    series: list[Times]  # for each group that has a curve: its events, and then its censored rows
    event_labels: list[str]
    min_count: int
    notes: list[str]
    warnings: list[str]


def agree_on_groups(job: Job, cohort: Cohort, event: str) -> Routine[Grouping]:
    """One Gather and two Sums."""
    by = job.spec.by
    plan = data_plan(job.spec, job.policy)
    # The event is agreed on just as a logistic model's target is, and the groups as a column's levels.
    plan = replace(plan, family="logistic", categorical=(by,) if by else (), as_is=(*plan.as_is, SITE))
    shards = {name: _shard(name, table, plan, event) for name, table in cohort.tables.items()}
    layout = yield from agree_on_layout(plan, job.mesh.names, shards)
    levels = _levels(layout, by)
    labels_at = [_positions(own.train, event, layout.labels, layout.matching) for own in shards.values()]
    levels_at = [
        _positions(own.train, by, levels, layout.columns[0].matching) if by else np.zeros(own.train.rows, int)
        for own in shards.values()
    ]
    coding: Coding = yield Sum(
        _counts(labels_at, len(layout.labels) + 1).sum(axis=0)[None],
        _counts(levels_at, len(levels) + 1).sum(axis=0)[None],
        then=partial(_coding, plan, layout, by),
        reply=Coding,
    )

    is_censored = np.array([label not in coding.event_labels for label in layout.labels])
    series_at = [
        (2 * np.array(coding.group_of)[level] + is_censored[label]).astype(np.uint8)
        for level, label in zip(levels_at, labels_at, strict=True)
    ]
    counts = _counts(series_at, 2 * len(coding.names)).reshape(len(shards), -1, 2)
    counts = np.dstack([counts, counts.sum(axis=2)])
    groups: list[Group] = yield Sum(
        counts.sum(axis=0)[None],
        few.tally(counts, cohort.min_count).sum(axis=1)[None] * (cohort.min_count > 1),
        then=partial(_groups, coding.names, layout.min_count, cohort.min_count),
        reply=list[Group],
    )
    series = _series(groups, [table.roles["time"] for table in cohort.tables.values()], series_at)
    warnings = [*layout.warnings, *_warnings(groups, layout.min_count, cohort.min_count)]
    notes = [*layout.notes, *coding.notes]
    return Grouping(groups, series, coding.event_labels, layout.min_count, notes, warnings)


def _shard(site: str, table: Table, plan: DataPlan, event: str) -> Shard:
    """With no column but the event and the groups, so that the site describes no other."""
    with at_site(site):
        columns: dict[str, Column] = {name: require(table, name) for name in (event, *plan.categorical)}
        shard = Shard.of(replace(table, columns=columns, matrix=None, target=None), plan, 0)
    return replace(shard, absent=[name for name in plan.mentioned if find(table, name) is None])


def _levels(layout: Layout, by: str | None) -> list[str]:
    if not by:
        return [ALL]
    levels = (layout.columns[0].levels or []) if layout.columns else []
    if not 0 < len(levels) <= MOST_GROUPS:
        fault = (
            f"over {MOST_GROUPS} levels"
            if levels
            else f"no value that {layout.min_count} rows of a site share"
        )
        remedy = "make groups of it with " + option("define") + ", or name its levels in " + option("levels")
        raise InputError(option("by") + f" needs a few groups, but {by} has {fault}; " + remedy)
    return levels


def _positions(table: Table, name: str, labels: list[str], matching: Matching) -> Array:
    return positions(labels_of(table, name), labels, len(labels), len(labels), matching)


def _counts(at_sites: list[Array], size: int) -> Array:
    return np.array([np.bincount(own, minlength=size) for own in at_sites], dtype=float)


def _coding(plan: DataPlan, layout: Layout, by: str | None, label_rows: Array, level_rows: Array) -> Coding:
    notes: list[str] = []
    event_labels = _event_labels(plan, layout, label_rows, notes)
    if not by:
        return Coding(event_labels, [ALL], [0, 0], notes)
    k = layout.min_count
    column = layout.columns[0]
    levels = _levels(layout, by)
    rows = {level: count for level, count in zip(levels, level_rows.tolist(), strict=False) if count >= k}
    asked = {name: label_named(name, list(rows), column.matching) for name in plan.named_levels(by)}
    if absent := [name for name, level in asked.items() if level is None]:
        notes.append(f"column {by}: under {rows_of(k)} in all have the level {listed(absent)}")
    names = list(dict.fromkeys(filter(None, [*asked.values(), *rows])))
    rare_rows = level_rows.sum() - sum(rows.values())
    # A group of their own would have a count under K, and so would the gap if they were left out.
    rare_group = RARE if rare_rows >= k or not rows else max(rows, key=rows.__getitem__)
    if rare_group == RARE:
        names.append(RARE)
    if rare_rows:
        notes.append(f"column {by}: rare values, in {rows_of(rare_rows, k)}, count as {rare_group}")
    group_of = [names.index(level if level in rows else rare_group) for level in (*levels, RARE)]
    return Coding(event_labels, names, group_of, notes)


def _event_labels(plan: DataPlan, layout: Layout, rows: Array, notes: list[str]) -> list[str]:
    """As for a logistic model, but that every row may have had the event."""
    event = layout.target
    if rows[-1]:
        raise InputError(
            f"{event} has a label with under {layout.min_count} rows at every site; name it in "
            + option("positive") + " if it is the event, or recode it with " + option("define")
        )  # fmt: skip
    labels = layout.labels
    if not plan.positive:
        if len(labels) == 1 and label_key(labels[0]) != "1":
            fault = f"{event} is {labels[0]} in every row; if that is the event, name it in "
            raise InputError(fault + option("positive"))
        return labels[-1:]
    asked = {name: label_named(name, labels, layout.matching) for name in plan.positive}
    named = [label for label in labels if label in asked.values()]
    if not named:
        fault = f" names none of the labels of {event}, which are {listed(labels)}"
        raise InputError(option("positive") + fault)
    if unseen := sorted(name for name, label in asked.items() if label is None):
        notes.append(f"no row has the label {listed(unseen)}, named in " + option("positive"))
    return named


def _groups(names: list[str], k: int, site_k: int, counts: Array, tallies: Array) -> list[Group]:
    """`counts` has each group's events, censored rows and rows."""
    is_few = ((counts > 0) & (counts < k)) | few.too_few(tallies, site_k)
    enough = _surely_enough(k, site_k)
    groups = []
    for name, (events, censored, rows), (few_events, few_censored, few_rows) in zip(
        names, counts.astype(int).tolist(), is_few.tolist(), strict=True
    ):
        has_events = k == 1 or (events > 0 and not few_events)  # none must look like a few
        if has_events and not few_censored:
            groups.append(Group(name, rows, events, True))
        else:
            may_count_as_events = censored < enough <= MOST_BIAS * rows and not few_rows
            groups.append(Group(name, rows, None, has_events and may_count_as_events))
    if not any(group.has_curve for group in groups):
        which = "every group has" if len(groups) > 1 else "there are"
        remedy = "take more rows or larger groups" if site_k > 1 else "lower " + option("min_count")
        raise InputError(f"{which} {_too_few(k, site_k)}, so no curve can be shown; " + remedy)
    return groups


def _surely_enough(k: int, site_k: int) -> int:
    """Rows that are not too few, unless one site has nearly all of them."""
    return max(k, 2 * site_k - 1)


def _too_few(k: int, site_k: int) -> str:
    return f"under {k} events or censored rows" + (", in all or outside one site" if site_k > 1 else "")


def _warnings(groups: list[Group], k: int, site_k: int) -> list[str]:
    warnings = [
        f"{group.name} has too few censored rows to hide, so they count as events; its curve is too low by "
        f"up to {(_surely_enough(k, site_k) - 1) / group.rows:.2g}"
        for group in groups
        if group.has_curve and group.events is None
    ]
    if hidden := [group.name for group in groups if not group.has_curve]:
        warnings.append(
            f"no curve for {listed(hidden, 20)}, with {_too_few(k, site_k)}; any test is of the other "
            "groups, and there is no curve of all rows"
        )
    return warnings


def _series(groups: list[Group], times_at: list[Array], series_at: list[Array]) -> list[Times]:
    at_sites = []
    for times, own in zip(times_at, series_at, strict=True):
        is_merged = np.array([group.events is None for group in groups]).repeat(2)
        own = np.where(is_merged[own], own // 2 * 2, own)
        bounds = np.cumsum(np.bincount(own, minlength=2 * len(groups)))[:-1]
        at_sites.append([np.sort(part) for part in np.split(times[np.argsort(own, kind="stable")], bounds)])
    return [
        Times([parts[i] for parts in at_sites], "left" if i % 2 else "right")
        for i in range(2 * len(groups))
        if groups[i // 2].has_curve
    ]
