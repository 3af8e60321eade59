"""The rules for rare values, which the root applies to the federation's counts."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.counts import ColumnCounts, Counts
from gradmesh_core.data.encoding import Encoding, Feature
from gradmesh_core.data.labels import MISSING, RARE
from gradmesh_core.data.messages import Layout, Selection
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.table import key, label_key
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.wording import listed, option, rows_of


def select(plan: DataPlan, layout: Layout, total: Array) -> Selection:
    """`total` is the sum of the sites' packed counts."""
    counts = Counts.unpacked(total, layout)
    notes: list[str] = []
    positive = _positive_labels(plan, layout, counts.target, notes)
    _refuse_small_classes(layout, counts.target, positive)

    features = []
    shares = {}
    imputed = counts.matrix_missing
    for column, own in zip(layout.columns, counts.columns, strict=True):
        if column.levels is None and own.other >= layout.min_count:
            features.append(Feature(column.name))
            imputed += own.missing
        elif column.levels is None:
            notes.append(f"column {column.name} left out: {_too_few(own.other, layout.min_count)}")
        elif merged := _merge_levels(plan, column.name, column.levels, own, layout.min_count, notes):
            feature, shares[column.name] = merged
            features.append(feature)
            imputed += own.missing
    kept = _matrix_columns(plan, layout, counts.matrix, notes)
    if imputed:
        notes.append(f"{int(imputed):,} missing cell{'' if imputed == 1 else 's'} imputed")
    encoding = Encoding(
        target=layout.target,
        family=layout.family,
        labels=layout.labels,
        positive=positive,
        intercept=plan.intercept,
        features=features,
        width=layout.width,
        kept=kept,
        fills=np.zeros(0),
        cells=layout.cells,
    )
    class_rows = _class_sizes(layout, counts.target, positive).astype(int).tolist() if layout.labels else []
    return Selection(encoding, shares, notes, class_rows=class_rows)


def _matrix_columns(plan: DataPlan, layout: Layout, non_zero: Array, notes: list[str]) -> Array:
    """The positions of those that stay."""
    wanted = np.ones(layout.width, dtype=bool)
    taken = (layout.target, *plan.drop, *plan.categorical, *plan.baseline)
    wanted[[int(name) - 1 for name in taken if name.isdecimal() and 1 <= int(name) <= layout.width]] = False
    rare = np.flatnonzero(wanted & (non_zero < layout.min_count))
    if len(rare):
        notes.append(f"{_numbered(rare)} left out: non-zero in under {rows_of(layout.min_count)}")
    wanted[rare] = False
    return np.flatnonzero(wanted).astype(np.int32)


def _numbered(columns: Array) -> str:
    shown = ", ".join(str(position + 1) for position in columns[:5])
    more = f" and {len(columns) - 5:,} more" if len(columns) > 5 else ""
    return f"column{'s' if len(columns) > 1 else ''} {shown}{more}"


def _too_few(non_zero: float, min_count: int) -> str:
    if not non_zero:
        return "it is empty or all zero"
    return f"non-zero in only {rows_of(non_zero)}, under {min_count}"


def _positive_labels(plan: DataPlan, layout: Layout, counts: ColumnCounts, notes: list[str]) -> list[str]:
    """The labels that count as 1."""
    family = family_named(layout.family)
    target = layout.target
    labels = layout.labels
    if not family.classifies:
        return []
    if counts.other:
        # By varying `positive`, an operator could use this count to learn which rare labels there are.
        where = f", in {rows_of(counts.other)}" if layout.site_min_count == 1 else ""
        raise InputError(
            f"{target} has a label with under {layout.min_count} rows at every site{where}; "
            "mend or remove those rows, or lower " + option("min_count")
        )
    if len(labels) < 2:
        raise InputError(f"{target} has only one label, {listed(labels)}, so there is nothing to tell apart")
    if not family.binary:
        return []
    asked = set(map(label_key, plan.positive))
    positive = [label for label in labels if label_key(label) in asked] if asked else labels[-1:]
    if len(positive) in (0, len(labels)):
        which = "all" if positive else "none"
        raise InputError(
            option("positive") + f" names {which} of the labels of {target}, which are {listed(labels)}"
        )
    if unseen := sorted(asked - set(map(label_key, positive))):
        notes.append(f"no row has the label {listed(unseen)}, named in " + option("positive"))
    return positive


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
    plan: DataPlan, name: str, named: list[str], counts: ColumnCounts, min_count: int, notes: list[str]
) -> tuple[Feature, list[float]] | None:
    """The feature and the share of rows in each of its indicators; None if it is left out."""
    filled = counts.named.sum() + counts.other
    sizes = {level: n for level, n in zip(named, counts.named.tolist(), strict=True) if n >= min_count}
    if not sizes:
        notes.append(f"column {name} left out: no value occurs {min_count} times at any site")
        return None
    first = next(iter(sizes))
    commonest = max(sizes, key=sizes.__getitem__)
    merged_into = {}
    for level, size in ((RARE, filled - sum(sizes.values())), (MISSING, counts.missing)):
        merged_into[level] = into = level if size >= min_count else commonest
        sizes[into] = sizes.get(into, 0) + size
        if size and into != MISSING:
            notes.append(f"column {name}: {level[1:-1]} values, in {rows_of(size)}, count as {into}")
    if len(sizes) == 1:
        notes.append(f"column {name} left out: it is constant")
        return None
    asked = next((level for column, level in plan.baseline.items() if key(column) == key(name)), first)
    baseline = next((level for level in sizes if label_key(level) == label_key(asked)), None)
    if baseline is None:
        raise InputError(
            option("baseline") + f": column {name} has no level {asked}; it has {listed(list(sizes), 10)}"
        )
    levels = [level for level in sizes if level != baseline]
    other, missing = (levels.index(into) if into in levels else -1 for into in merged_into.values())
    shares = [float(sizes[level] / (filled + counts.missing)) for level in levels]
    return Feature(name, 0.0, levels, [baseline], other, missing), shares
