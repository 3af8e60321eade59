"""Counts of labels, levels and filled cells, and the rules for rare values that the root applies to them.

Counts travel before any sum of values, so no total is ever taken over a column that is too rare to keep.
"""

from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import require
from gradmesh_core.data.encoding import Encoding, Feature
from gradmesh_core.data.labels import MISSING, RARE, positions
from gradmesh_core.data.shard import Shard
from gradmesh_core.data.table import as_text, key, label_key
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import listed, rows_of

Layout = dict[str, Any]


def count(shard: Shard, layout: Layout) -> Array:
    """One site's counts. Labels: each named one, then rare, then missing. Numbers: non-zero, then missing."""

    def tally(name: str, labels: list[str]) -> Array:
        column, size = as_text(require(shard.train, name)), len(labels)
        return np.bincount(positions(column, labels, size, size + 1), minlength=size + 2)

    if layout["family"] in ("logistic", "softmax"):
        parts = [tally(shard.target, layout["labels"])]
    else:
        parts = [np.array([np.count_nonzero(Feature(shard.target).values(shard.train)), 0])]
    for column in layout["columns"]:
        if column["levels"] is None:
            values = Feature(column["name"]).values(shard.train)
            gaps = np.count_nonzero(np.isnan(values))
            parts.append(np.array([np.count_nonzero(values) - gaps, gaps]))
        else:
            parts.append(tally(column["name"], column["levels"]))
    matrix, width = shard.train.matrix, layout["width"]
    if isinstance(matrix, np.ndarray):
        missing = np.isnan(matrix).sum(axis=0)
        parts += [np.count_nonzero(matrix, axis=0) - missing, np.array([missing.sum()])]
    elif matrix is not None:
        parts.append(np.zeros(width + 1))  # and none is missing
        np.add.at(parts[-1], matrix.indices[matrix.data != 0], 1.0)
    return np.concatenate(parts, dtype=float)


def decide(spec: Spec, layout: Layout, counts: Array) -> dict[str, Any]:
    """The encoding, less its means; the share of rows that each indicator has; and notes."""
    notes: list[str] = []
    least, imputed = layout["least"], 0.0
    at = len(layout["labels"]) + 2
    positive = _check_labels(spec, layout, counts[:at], notes)
    _refuse_few(layout, counts[:at], positive)
    features, shares = [], {}
    for column in layout["columns"]:
        name, levels = column["name"], column["levels"]
        size = 2 if levels is None else len(levels) + 2
        own, at = counts[at : at + size], at + size
        if levels is None and own[0] >= least:
            features.append(Feature(name))
            imputed += own[1]
        elif levels is None:
            notes.append(f"column {name} left out: {_too_few(own[0], least)}")
        elif merged := _merge_levels(spec, name, levels, own, least, notes):
            features.append(merged[0])
            shares[name] = merged[1]
            imputed += own[-1]

    width = layout["width"]
    wanted = np.ones(width, dtype=bool)
    taken = (layout["target"], *spec.drop, *spec.categorical, *spec.baseline)
    wanted[[int(name) - 1 for name in taken if name.isdecimal() and 1 <= int(name) <= width]] = False
    if len(rare := np.flatnonzero(wanted & (counts[at : at + width] < least))):
        notes.append(f"{numbered(rare)} left out: non-zero in under {rows_of(least)}")
    wanted[rare] = False
    if imputed := imputed + counts[at + width :].sum():
        notes.append(f"{int(imputed):,} missing cell{'' if imputed == 1 else 's'} imputed")
    kept = np.flatnonzero(wanted).astype(np.int32)
    encoding = Encoding(
        layout["target"], layout["family"], layout["labels"], positive, spec.intercept, features, width, kept,
        fills=np.zeros(0), cells=layout["cells"],
    )  # fmt: skip
    return {"encoding": encoding.to_record(), "shares": shares, "notes": notes}


def numbered(columns: Array) -> str:
    shown = ", ".join(str(position + 1) for position in columns[:5])
    more = f" and {len(columns) - 5:,} more" if len(columns) > 5 else ""
    return f"column{'s' if len(columns) > 1 else ''} {shown}{more}"


def _too_few(non_zero: float, least: int) -> str:
    return f"non-zero in only {rows_of(non_zero)}, under {least}" if non_zero else "it is empty or all zero"


def _check_labels(spec: Spec, layout: Layout, counts: Array, notes: list[str]) -> list[str]:
    """The labels that count as 1."""
    target, labels, least = layout["target"], layout["labels"], layout["least"]
    if layout["family"] not in ("logistic", "softmax"):
        return []
    if rare := counts[-2]:
        where = f", in {rows_of(rare)}" if layout["floor"] == 1 else ""  # it tells of --positive
        raise InputError(
            f"{target} has a label with under {least} rows at every site{where}; "
            "mend or remove those rows, or lower --min-count"
        )
    if len(labels) < 2:
        raise InputError(f"{target} has only one label, {listed(labels)}, so there is nothing to tell apart")
    if layout["family"] == "softmax":
        return []
    asked = set(map(label_key, spec.positive))
    positive = [label for label in labels if label_key(label) in asked] if asked else labels[-1:]
    if len(positive) in (0, len(labels)):
        which = "all" if positive else "none"
        raise InputError(f"--positive names {which} of the labels of {target}, which are {listed(labels)}")
    if unseen := sorted(asked - set(map(label_key, positive))):
        notes.append(f"no row has the label {listed(unseen)}, named in --positive")
    return list(positive)


def _refuse_few(layout: Layout, counts: Array, positive: list[str]) -> None:
    """A model of a few rows against the rest shows those rows, even if their label is no secret."""
    sizes = counts[: len(layout["labels"]) or 1]
    if positive:
        sizes = np.bincount([label in positive for label in layout["labels"]], sizes)
    if ((sizes > 0) & (sizes < layout["floor"])).any():
        raise InputError(
            f"{layout['target']} sets under {layout['floor']} rows apart from the rest, "
            "which a site's --min-count does not allow"
        )


def _merge_levels(
    spec: Spec, name: str, named: list[str], counts: Array, least: int, notes: list[str]
) -> tuple[Feature, list[float]] | None:
    sizes = {level: size for level, size in zip(named, counts.tolist(), strict=False) if size >= least}
    if not sizes:
        notes.append(f"column {name} left out: no value occurs {least} times at any site")
        return None
    commonest, first = max(sizes, key=sizes.__getitem__), next(iter(sizes))
    homes = {}
    for level, size in ((RARE, counts[:-1].sum() - sum(sizes.values())), (MISSING, counts[-1])):
        homes[level] = home = level if size >= least else commonest
        sizes[home] = sizes.get(home, 0) + size
        if size and home != MISSING:
            notes.append(f"column {name}: {level[1:-1]} values, in {rows_of(size)}, count as {home}")
    if len(sizes) == 1:
        notes.append(f"column {name} left out: it is constant")
        return None
    asked = next((level for column, level in spec.baseline.items() if key(column) == key(name)), first)
    baseline = next((level for level in sizes if label_key(level) == label_key(asked)), None)
    if baseline is None:
        raise InputError(f"--baseline: column {name} has no level {asked}; it has {listed(list(sizes), 10)}")
    levels = [level for level in sizes if level != baseline]
    other, missing = (levels.index(home) if home in levels else -1 for home in homes.values())
    shares = [float(sizes[level] / counts.sum()) for level in levels]
    return Feature(name, 0.0, levels, [baseline], other, missing), shares
