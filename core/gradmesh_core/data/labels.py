"""Labels and levels: when two spellings are one value, and how values sort.

Spellings that differ within one file are different values, such as AA and Aa. Across files they are one,
such as Male here and male there. The exception is a slip: a rare spelling of a word that the file has often.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.answers import answer_key
from gradmesh_core.data.table import Text, as_number, label_key

RARE = "(rare)"
MISSING = "(missing)"
PUBLIC_LABELS = ("0", "1", "-1")  # these say nothing about anyone, however few rows have them

# How a cell finds its label. "spelled" is the rule above. "loose" takes all spellings with one `label_key`
# for one value, and "answers" also all spellings of yes, and all of no.
Matching: TypeAlias = Literal["spelled", "loose", "answers"]


class Frequent(NamedTuple):
    labels: list[str]  # those with `min_count` rows
    twinned: list[str]  # those of them that the file holds beside another spelling
    distinct: int  # how many labels there are in all
    share: float  # of the filled cells, that `labels` cover


def in_order(labels: Iterable[str]) -> list[str]:
    """Sorted: as numbers when all are numbers."""
    keys = {label: label_key(label) for label in labels}
    if all(as_number(name) is not None for name in keys.values()):
        return sorted(keys, key=lambda label: (float(keys[label]), label))
    return sorted(keys, key=lambda label: (keys[label], label))


def frequent(column: Text, min_count: int) -> Frequent:
    counts = _counts(column)
    totals: dict[str, int] = {}
    commonest: dict[str, str] = {}
    twinned = set()
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        label = column.values[code]
        count = int(counts[code])
        usual = commonest.setdefault(label_key(label), label)
        if usual != label and count < min_count and is_word(label) and is_word(usual):
            label = usual
        elif usual != label:
            twinned |= {usual, label}
        totals[label] = totals.get(label, 0) + count
    named = [label for label, count in totals.items() if count >= min_count]
    named = in_order(label for label in named if label_key(label) not in (RARE, MISSING))
    share = sum(totals[label] for label in named) / max(sum(totals.values()), 1)
    return Frequent(named, [label for label in named if label in twinned], len(totals), share)


def is_word(label: str) -> bool:
    """Whether letter case is unlikely to carry meaning, as it does in Aa and AaBb."""
    usual_cases = (label.lower(), label.upper(), label.title(), label.capitalize())
    return as_number(label) is None and len(label) != 2 and label in usual_cases


def united(labels: Sequence[str], twinned: Collection[str], matching: Matching) -> list[str]:
    """One spelling of each value among the sites' labels, in order. No comes before yes."""
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        groups.setdefault(answer_key(label) if matching == "answers" else label_key(label), []).append(label)
    chosen = []
    for name, spellings in groups.items():
        if matching == "spelled" and any(label in twinned for label in spellings):
            widened = f"{name}.0" if name in spellings else None  # 117.0 is how a float column writes 117
            chosen += [label for label in spellings if label != widened or label in twinned]
        else:
            chosen.append(_plainest(spellings))
    if matching == "answers":
        answers = {answer_key(label): label for label in chosen}
        no_and_yes = iter([answers["0"], answers["1"]])
        return [next(no_and_yes) if answer_key(label) in ("0", "1") else label for label in in_order(chosen)]
    return in_order(chosen)


def _plainest(spellings: list[str]) -> str:
    """The first that is a word; else a code such as 0117 as it stands, or a number with no needless zero."""
    words = [label for label in spellings if as_number(label) is None]
    if words or (len(spellings) == 1 and spellings[0].isdecimal()):
        return (words or spellings)[0]
    return label_key(spellings[0])


def positions(column: Text, labels: Sequence[str], other: int, missing: int, matching: Matching) -> Array:
    """Each row's position among `labels`."""
    if matching == "spelled":
        found = _spelled_positions(column, labels)
    else:
        key_of = answer_key if matching == "answers" else label_key
        known = {key_of(label): position for position, label in enumerate(labels)}
        found = [known.get(key_of(value)) for value in column.values]
    for code, value in enumerate(column.values if column.aliases else ()):
        if found[code] is None and value in column.aliases:  # a value label's code, or a code's label
            alias = label_named(column.aliases[value], labels, matching)
            found[code] = None if alias is None or labels.index(alias) in found else labels.index(alias)
    lookup = [other if position is None else position for position in found]
    return np.array([*lookup, missing], dtype=np.int32)[column.codes]


def _spelled_positions(column: Text, labels: Sequence[str]) -> list[int | None]:
    exact = {label: position for position, label in enumerate(labels)}
    alike: dict[str, list[str]] = {}
    for label in labels:
        alike.setdefault(label_key(label), []).append(label)
    found = [exact.get(value) for value in column.values]
    if None not in found:
        return found
    taken = {value for value in column.values if value in exact}
    for code in np.argsort(-_counts(column), kind="stable").tolist():
        value = column.values[code]
        if found[code] is not None or (name := label_key(value)) not in alike:
            continue
        label = alike[name][0] if len(alike[name]) == 1 else name if as_number(name) is not None else ""
        if label in exact and (label not in taken or (is_word(label) and is_word(value))):
            found[code] = exact[label]
            taken.add(label)
    return found


def label_named(name: str, labels: Sequence[str], matching: Matching) -> str | None:
    """The label that a user means by `name`, if any."""
    (position,) = positions(Text(np.zeros(1, dtype=int), [name]), labels, -1, -1, matching).tolist()
    return None if position < 0 else labels[position]


def _counts(column: Text) -> Array:
    return np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:]


def twins(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs that differ only in case, zeros or punctuation, as `<=50K` and `<=50K.` do. < and + count."""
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
