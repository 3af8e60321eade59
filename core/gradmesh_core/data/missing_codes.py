"""Numbers that stand for a missing cell, such as −999."""

from collections.abc import Iterable

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.messages import AtSites, Negatives
from gradmesh_core.data.table import spell
from gradmesh_core.data.usual_codes import AS_FLOAT32, HIGH_CODES, is_code
from gradmesh_core.wording import listed, option


def codes_by_column(items: Iterable[str]) -> dict[str | None, list[str]]:
    """A job's codes as the readers take them.

    >>> codes_by_column(["-999", "age=-1", "country="])
    {None: ['-999'], 'age': ['-1'], 'country': ['']}
    """
    codes: dict[str | None, list[str]] = {}
    for item in items:
        column, _, code = item.rpartition("=")
        codes.setdefault(column.strip() or None, []).append(code.strip())
    return codes


def find_codes(values: Array, min_count: int) -> tuple[Negatives, list[str]]:
    """At a site: what a column's negative numbers look like, and the codes that may leave."""
    lowest = np.fmin.reduce(values)
    if not lowest < 0:
        return "none", []
    if np.float32(lowest) not in AS_FLOAT32:
        return _unusual_codes(values, min_count) if lowest % 1 == 0 else ("ordinary", [])
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    coded = is_code(distinct)
    if (distinct[~coded] < 0).any():
        coded &= distinct < distinct[~coded][0]
    verdict = _judge(distinct[coded], int(counts[coded].sum()), distinct[~coded])
    named = distinct[coded & (counts >= min_count)].tolist() if "code" in verdict else []
    return verdict, [spell(round(code, 2)) for code in named]


def _unusual_codes(values: Array, min_count: int) -> tuple[Negatives, list[str]]:
    """Any whole number is taken for a code if it lies well below many positive values, as −2 in an age."""
    negatives = values[values < 0]
    if len(set(negatives[:100].tolist())) > 3:
        return "ordinary", []
    codes, counts = np.unique(negatives, return_counts=True)
    rest = np.unique(values[values >= 0])
    if len(codes) > 3 or (codes % 1).any() or len(rest) < 10:
        return "ordinary", []
    if rest[0] - codes[-1] < max(10 * np.median(np.diff(rest[:10])), rest.std() / 2):
        return "ordinary", []
    return "code", [spell(code) for code in codes[counts >= min_count].tolist()]


def has_high_code(filled: Array) -> bool:
    """At a site: whether the largest number is such as 999, and further from the rest than they spread."""
    top = filled.max()
    if top > 1e9 or np.float32(top) not in HIGH_CODES or not len(rest := filled[filled < top]):
        return False
    if top == 9 and (rest.max() > 2 or (rest % 1).any()):  # a small count may well reach 9
        return False
    return bool(top - rest.max() > np.ptp(rest) > 0)


def _judge(codes: Array, rows: int, rest: Array) -> Negatives:
    """`codes` and `rest` are the column's different values, in order. `rows` hold the codes."""
    only_minus_one = codes[0] == -1
    if len(rest) < 2:
        return "none" if only_minus_one else "code"  # −1 and 1 are labels
    gap = rest[0] - codes[-1]
    if codes[0] < -9 and rest[0] - codes[0] > 3 * (rest[-1] - rest[0]) and len(rest) >= 10:
        return "far code"
    if rest[0] < 0:
        return "ordinary"
    if codes[0] <= -99 or rest[0] - codes[0] > 3 * (rest[-1] - rest[0]):
        return "code"
    spacing = np.median(np.diff(rest[:10]))
    if gap > 1.5 * spacing and (rows > 1 or gap > rest.std()):
        return "code"
    return "near code" if rows > 1 and len(rest) > 2 else "none"


def code_fault(column: AtSites) -> str | None:
    """At the root. A column that has ordinary negative numbers at any site may well have −9 among them."""
    return _finding(column, "far code") or (None if _is_signed(column) else _finding(column, "code"))


def code_warning(column: AtSites) -> str | None:
    name = next(iter(column.values())).name
    if high := [site for site, described in column.items() if described.high_code]:
        finding = f"column {name} has a value such as 9 or 999 far above its others at {listed(high)}; give "
        return finding + option("na") + f" {name}=CODE if it stands for a missing cell"
    third = [site for site, described in column.items() if described.few == ["-1", "0", "1"]]
    if third and any(described.zero_one for described in column.values()):
        finding = f"column {name} has -1 beside 0 and 1 only at {listed(third)}; give "
        return finding + option("na") + f" {name}=-1 if it stands for a missing cell"
    return None if _is_signed(column) else _finding(column, "near code")


def na_finding(column: AtSites) -> str | None:
    """At the root: if some site read NA as missing, where it may be a code such as Namibia's."""
    sites = [site for site, described in column.items() if described.doubtful_na]
    if not sites:
        return None
    name = column[sites[0]].name
    return (
        f"column {name} has NA among its codes at {listed(sites)}, where it was read as missing; give "
        + option("na") + f" {name}= if it is a code, or " + option("na") + f" {name}=NA if it is missing"
    )  # fmt: skip


def _is_signed(column: AtSites) -> bool:
    return any(described.negatives == "ordinary" for described in column.values())


def _finding(column: AtSites, verdict: Negatives) -> str | None:
    sites = [site for site, described in column.items() if described.negatives == verdict]
    if not sites:
        return None
    name = column[sites[0]].name
    codes = sorted({code for described in column.values() for code in described.codes}, key=float)
    what = listed(codes) if codes else "a negative number of the kind of -9 or -999"
    declared = ",".join(f"{name}={code}" for code in codes or ["CODE"])
    return (
        f"column {name} holds {what} at {listed(sites)}, which looks like a code for a missing cell; give "
        + option("na")
        + f" {declared} if it is, or "
        + option("as_is")
        + f" {name} if the value is real"
    )
