"""Labels and levels: when two spellings are one value, and how values sort."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.table import Text, as_number, label_key

RARE = "(rare)"
MISSING = "(missing)"
PUBLIC_LABELS = ("0", "1", "-1")  # these say nothing about anyone, however few rows have them


def in_order(labels: Iterable[str]) -> list[str]:
    """One spelling of each label, sorted: as numbers when all are numbers."""
    spellings: dict[str, str] = {}
    for label in labels:
        spellings.setdefault(label_key(label), label)
    if all(as_number(name) is not None for name in spellings):
        return sorted(spellings, key=float)
    return [spellings[name] for name in sorted(spellings)]


def frequent(column: Text, min_count: int) -> tuple[list[str], int]:
    """The labels with `min_count` rows or more, as most often spelled; and how many labels there are."""
    counts = np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:]
    totals: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        name = label_key(column.values[code])
        totals[name] += int(counts[code])
        spellings.setdefault(name, column.values[code])
    named = [spellings[name] for name in sorted(totals) if totals[name] >= min_count]
    return [label for label in named if label_key(label) not in (RARE, MISSING)], len(totals)


def positions(column: Text, labels: Sequence[str], other: int, missing: int) -> Array:
    """Each row's position among `labels`."""
    known = {label_key(label): position for position, label in enumerate(labels)}
    lookup = [known.get(label_key(value), other) for value in column.values]
    return np.array([*lookup, missing], dtype=np.int32)[column.codes]


def twins(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs that differ only in punctuation, as `<=50K` and `<=50K.` do. Signs such as < and + count."""
    seen: dict[str, str] = {}
    pairs = []
    for label in labels:
        bare = label_key(label)
        if as_number(bare) is None:
            bare = re.sub(r"(?<=[^\W\d])[-_ ./]+|[-_ ./]+(?=[^\W\d])", "", bare.strip(".,;:!'\"") + "$")
            bare = bare if not label.endswith("-") else bare + "-"
        if seen.setdefault(bare, label) != label:
            pairs.append((seen[bare], label))
    return pairs
