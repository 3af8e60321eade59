"""The rules for rare values, which the root applies to the federation's counts."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.answers import answer_key
from gradmesh_core.data.counts import ColumnCounts, Counts
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.features import Feature
from gradmesh_core.data.labels import MISSING, RARE, label_named
from gradmesh_core.data.messages import AgreedColumn, Layout, Selection
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.table import key
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.wording import count_of, listed, option, rows_of


def select(plan: DataPlan, layout: Layout, total: Array) -> Selection:
    """`total` is the sum of the sites' packed counts."""
    counts = Counts.unpacked(total, layout)
    notes: list[str] = []
    labels = [label for label, rows in zip(layout.labels, counts.target.named, strict=True) if rows]
    positive = _positive_labels(plan, layout, labels, counts.target, notes)
    _refuse_small_classes(layout, counts.target, positive)

    complete_rows = plan.complete_rows(layout.family)
    features = []
    shares = {}
    gaps = {}
    merges: list[str] = []
    for column, own in zip(layout.columns, counts.columns, strict=True):
        if why := _why_left_out(column, own, layout, complete_rows):
            notes.append(f"column {column.name} left out: {why}")
            continue
        if column.levels is None:
            features.append(Feature(column.name, matching=column.matching))
        elif merged := _merge_levels(plan, column, own, layout, merges):
            feature, shares[column.name] = merged
            features.append(feature)
        else:
            notes.append(f"column {column.name} left out: it is constant")
            continue
        if own.missing:
            gaps[column.name] = int(own.missing)
    kept = _matrix_columns(plan, layout, counts.matrix, notes)
    if layout.matrix_has_gaps:
        gaps |= {str(j + 1): int(counts.matrix_missing[j]) for j in kept[counts.matrix_missing[kept] > 0]}
    left_out = list(notes)
    if not (gaps and complete_rows):  # or else the levels are merged again, in the rows that stay
        notes += merges
    if not complete_rows and (imputed := sum(gaps.values())):
        shown = count_of(imputed, layout.site_min_count)
        notes.append(f"{shown} missing cell{'' if shown == '1' else 's'} imputed")
    encoding = Encoding(
        target=layout.target,
        family=layout.family,
        labels=labels,
        positive=positive,
        intercept=plan.intercept,
        features=features,
        width=layout.width,
        kept=kept,
        fills=np.zeros(0),
        cells=layout.cells,
        matching=layout.matching,
        na=list(plan.na),
    )
    sizes = _class_sizes(layout, counts.target, positive)
    class_rows = (sizes if positive else sizes[sizes > 0]).astype(int).tolist() if labels else []
    return Selection(encoding, shares, gaps, layout.rows, notes, class_rows, left_out)


def _why_left_out(column: AgreedColumn, counts: ColumnCounts, layout: Layout, complete_rows: bool) -> str:
    min_count = layout.min_count
    if column.levels is None and not counts.other:
        return "it is empty or all zero"
    if column.levels is None and counts.other < min_count:
        if counts.other < layout.site_min_count:
            return f"non-zero in under {rows_of(min_count)}"
        return f"non-zero in only {rows_of(counts.other)}, under {min_count}"
    if column.levels is not None and not (counts.named >= min_count).any():
        return f"no value occurs {min_count} times at any site"
    has_zeros = column.levels is None and counts.other + counts.missing < sum(layout.rows)
    if column.constant and not has_zeros and counts.missing and complete_rows:
        return "it is constant where it is filled"
    return ""


def _matrix_columns(plan: DataPlan, layout: Layout, non_zero: Array, notes: list[str]) -> Array:
    """The positions of those that stay."""
    wanted = np.ones(layout.width, dtype=bool)
    taken = (layout.target, *plan.drop, *plan.categorical, *plan.baseline)
    wanted[[int(name) - 1 for name in taken if name.isdecimal() and 1 <= int(name) <= layout.width]] = False
    rare = np.flatnonzero(wanted & (non_zero < layout.min_count))
    if len(rare):
        notes.append(f"{numbered(rare)} left out: non-zero in under {rows_of(layout.min_count)}")
    wanted[rare] = False
    return np.flatnonzero(wanted).astype(np.int32)


def numbered(columns: Array) -> str:
    shown = ", ".join(str(position + 1) for position in columns[:5])
    more = f" and {len(columns) - 5:,} more" if len(columns) > 5 else ""
    return f"column{'s' if len(columns) > 1 else ''} {shown}{more}"


def _positive_labels(
    plan: DataPlan, layout: Layout, labels: list[str], counts: ColumnCounts, notes: list[str]
) -> list[str]:
    """The labels that count as 1."""
    family = family_named(layout.family)
    target = layout.target
    if not family.classifies:
        return []
    if counts.other:
        # By varying `positive`, an operator could use this count to learn which rare labels there are.
        where = f", in {rows_of(counts.other)}" if layout.site_min_count == 1 else ""
        raise InputError(
            f"{target} has a label with under {layout.min_count} rows at every site{where}; "
            "mend or remove those rows, or lower " + option("min_count")
        )
    if layout.family == "cox" and len(labels) == 1:
        return _only_events(plan, layout, labels)
    if len(labels) < 2:
        raise InputError(f"{target} has only one label, {listed(labels)}, so there is nothing to tell apart")
    if not family.binary:
        return []
    asked = {name: label_named(name, labels, layout.matching) for name in plan.positive}
    positive = [label for label in labels if label in asked.values()] if asked else labels[-1:]
    if len(positive) in (0, len(labels)):
        which = "all" if positive else "none"
        raise InputError(
            option("positive") + f" names {which} of the labels of {target}, which are {listed(labels)}"
        )
    if unseen := sorted(name for name, label in asked.items() if label is None):
        notes.append(f"no row has the label {listed(unseen)}, named in " + option("positive"))
    return positive


def _only_events(plan: DataPlan, layout: Layout, labels: list[str]) -> list[str]:
    """A study may have no censored row. Its one label must then be known to mean the event."""
    named = any(label_named(name, labels, layout.matching) for name in plan.positive)
    if not (named if plan.positive else answer_key(labels[0]) == "1"):
        raise InputError(
            f"no row has the event, as {layout.target} is always {labels[0]}; "
            "if that is the event, name it in " + option("positive")
        )
    return labels


def _class_sizes(layout: Layout, counts: ColumnCounts, positive: list[str]) -> Array:
    """Labels that count as one class are added up, as the count of each alone may be too small to tell."""
    if positive:
        return np.bincount([label in positive for label in layout.labels], counts.named)
    return counts.named


def _refuse_small_classes(layout: Layout, counts: ColumnCounts, positive: list[str]) -> None:
    """A model of a few rows against the rest shows those rows, even if their label is no secret."""
    sizes = _class_sizes(layout, counts, positive) if layout.labels else np.array([counts.other])
    if ((sizes > 0) & (sizes < layout.site_min_count)).any():
        fault = f"{layout.target} sets under {layout.site_min_count} rows apart from the rest, "
        raise InputError(fault + "which a site's " + option("min_count") + " does not allow")


def _merge_levels(
    plan: DataPlan, column: AgreedColumn, counts: ColumnCounts, layout: Layout, notes: list[str]
) -> tuple[Feature, list[float]] | None:
    """The feature and the share of rows in each of its indicators; None if it is constant."""
    min_count = layout.min_count
    name = column.name
    named = column.levels or []
    filled = counts.named.sum() + counts.other
    sizes = {level: n for level, n in zip(named, counts.named.tolist(), strict=True) if n >= min_count}
    asked_for = {level: label_named(level, list(sizes), column.matching) for level in plan.named_levels(name)}
    if too_rare := [level for level, found in asked_for.items() if found is None]:
        notes.append(f"column {name}: under {rows_of(min_count)} in all have the level {listed(too_rare)}")
    first = next(filter(None, [*asked_for.values(), *sizes]))
    commonest = max(sizes, key=sizes.__getitem__)
    merged_into = {}
    for level, size in ((RARE, filled - sum(sizes.values())), (MISSING, counts.missing)):
        merged_into[level] = into = level if size >= min_count else commonest
        sizes[into] = sizes.get(into, 0) + size
        if size and into != MISSING:
            rows = rows_of(size, layout.site_min_count)
            notes.append(f"column {name}: {level[1:-1]} values, in {rows}, count as {into}")
    if len(sizes) == 1:
        return None
    asked = next((level for other, level in plan.baseline.items() if key(other) == key(name)), first)
    baseline = label_named(asked, list(sizes), column.matching)
    if baseline is None:
        raise InputError(
            option("baseline") + f": column {name} has no level {asked}; it has {listed(list(sizes), 10)}"
        )
    levels = [level for level in sizes if level != baseline]
    other, missing = (levels.index(into) if into in levels else -1 for into in merged_into.values())
    shares = [float(sizes[level] / (filled + counts.missing)) for level in levels]
    return Feature(name, 0.0, levels, [baseline], other, missing, column.matching), shares
