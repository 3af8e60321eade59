"""Whether sites code one column in different ways, as 0/1 and 1/2, or M/F and male/female."""

from collections import Counter
from itertools import combinations, permutations
from typing import NamedTuple

from gradmesh_core.data.answers import UNDECIDED, answer_key, are_answers
from gradmesh_core.data.messages import FEW, MANY, AtSites, ColumnDescription
from gradmesh_core.data.table import as_number, label_key
from gradmesh_core.wording import listed, option

ZERO_ONE = frozenset({"0", "1"})
BINARY_CODES = ({"-1", "0", "1", "2"}, {"m", "f"}, {"male", "female"})  # a pair from these has no third value
NO_ANSWER = UNDECIDED | {"9", "99", "999"}  # beside a pair, these leave it a pair
MOST_CODINGS = 50  # that are compared with each other


class Coding(NamedTuple):
    """The values that some sites name. Any yes is 1, and any no is 0."""

    values: frozenset[str]
    distinct: int
    zero_one: bool
    aside: frozenset[str] = frozenset()  # values beside a pair that give no answer, such as unknown or 9


class Mismatch(NamedTuple):
    finding: str
    is_fault: bool  # otherwise the sites may well hold different parts of one set of values


def holds_answers(column: AtSites) -> bool:
    """Whether the column is yes and no, however each site spells them."""
    numeric = [described for described in column.values() if described.kind == "numbers"]
    if not all(described.zero_one for described in numeric):
        return False
    return are_answers(described.levels for described in column.values())


def mismatch(column: AtSites, *, is_outcome: bool = False) -> Mismatch | None:
    """The gravest difference between two sites' codings. An outcome is a target that is made 0 or 1."""
    if holds_answers(column):
        return _not_answering(column)
    return _gravest(_different_pairs(column, is_outcome), _different_sets(column))


def _gravest(*found: Mismatch | None) -> Mismatch | None:
    return max(filter(None, found), key=lambda each: each.is_fault, default=None)


def _not_answering(column: AtSites) -> Mismatch | None:
    """A site that has words of its own, such as absent and present, where the others have yes and no."""
    held = {site: set(map(answer_key, described.levels)) for site, described in column.items()}
    answering = [site for site, values in held.items() if values & ZERO_ONE]
    known = UNDECIDED.union(*(held[site] for site in answering))
    others = [site for site, values in held.items() if values - known]
    if not others:
        return None
    return Mismatch(_finding(column, answering, others), any(len(held[site] - known) > 1 for site in others))


def _different_sets(column: AtSites) -> Mismatch | None:
    """Sets of three or more values, each with some that no site holds beside the other's.

    The sites may just hold different classes, so this is a fault only if one has words and one numbers.
    """
    sites: dict[frozenset[str], list[str]] = {}
    for site, described in column.items():
        sites.setdefault(frozenset(map(label_key, described.levels or described.few)), []).append(site)
    found = []
    for one, other in combinations([each for each in sites if 2 <= len(each) <= FEW][:MOST_CODINGS], 2):
        if (
            one <= other
            or other <= one
            or any(each & (one - other) and each & (other - one) for each in sites)
        ):
            continue
        kinds = [{as_number(value) is None for value in each - NO_ANSWER} for each in (one, other)]
        is_fault = kinds in ([{True}, {False}], [{False}, {True}])
        is_cut = kinds[0] == {False} and len(one & other) <= 1  # as sorted numbers are
        if is_fault or (len(one) == len(other) >= MANY and not is_cut):
            found.append(Mismatch(_finding(column, sites[one], sites[other]), is_fault))
    return _gravest(*found)


def _different_pairs(column: AtSites, is_outcome: bool) -> Mismatch | None:
    sites: dict[Coding, list[str]] = {}
    for site, described in column.items():
        if described.kind != "empty":
            sites.setdefault(_coding(described, is_outcome), []).append(site)
    codings = list(sites)[:MOST_CODINGS]
    differing = [(one, other) for one, other in permutations(codings, 2) if _differ(one, other, codings)]
    if not differing:
        return None
    faults = [pair for pair in differing if _is_fault(*pair, codings, is_outcome)]
    first, second = (sites[coding] for coding in (faults or differing)[0])
    return Mismatch(_finding(column, first, second), bool(faults))


def _finding(column: AtSites, first: list[str], second: list[str]) -> str:
    name = column[first[0]].name
    finding = f"column {name} is coded {_shown(column[first[0]])} at {listed(first)} "
    finding += f"but {_shown(column[second[0]])} at {listed(second)}; code it alike in every file, or give "
    return finding + option("as_is") + f" {name} if each value means the same at every site"


def _coding(described: ColumnDescription, is_outcome: bool) -> Coding:
    values = frozenset(map(label_key, described.levels))
    named = values or frozenset(described.few)
    pair = named - NO_ANSWER
    is_binary = any(pair <= codes for codes in BINARY_CODES) or are_answers([pair])
    if len(pair) == 2 and is_binary and (pair != named or described.high_code):
        is_yes_no = are_answers([pair])
        return Coding(ZERO_ONE if is_yes_no else pair, 2, is_yes_no, named - pair)
    # A predictor's site does not say whether it has a few rows of 1 beside its zeros.
    may_hide_ones = described.zero_one and values == {"0"} and not is_outcome
    if may_hide_ones or (described.distinct == 2 and are_answers([described.levels])):
        return Coding(ZERO_ONE, 2, True)
    return Coding(values, described.distinct, described.zero_one)


def _differ(one: Coding, other: Coding, codings: list[Coding]) -> bool:
    both = one.values | other.values
    if one.values == other.values or not one.values or not other.values:
        return False
    if any(both <= each.values | each.aside for each in codings if each.distinct == MANY or each.aside):
        return False
    if _abbreviates(one, other):
        return True
    if one.distinct != 2 or other.distinct != 2 or len(one.values) != 2:
        return False
    hides_a_two = one.zero_one and other.values == {"1"} and not other.zero_one
    return hides_a_two or not other.values <= one.values


def _abbreviates(short: Coding, long: Coding) -> bool:
    """Whether each of one site's values starts a different word of the other's, as M and F do."""
    if long.values in ({"male"}, {"female"}):  # as at a women's hospital
        return short.values == {"m", "f"}
    if short.values & long.values or not 2 <= len(long.values) <= len(short.values) + 1:
        return False
    starts = [[word for word in long.values if word.startswith(value)] for value in short.values]
    words = {word for found in starts for word in found if word[:2].isalpha() and len(word) > 2}
    return all(len(found) == 1 for found in starts) and len(words) == len(starts)


def _is_fault(one: Coding, other: Coding, codings: list[Coding], is_outcome: bool) -> bool:
    if _abbreviates(one, other):
        return True
    if _are_cut_by_label(codings) or (not is_outcome and any(each.distinct == MANY for each in codings)):
        return False
    if is_outcome or any(coding.values <= codes for coding in (one, other) for codes in BINARY_CODES):
        return True
    are_numbers = all(as_number(value) is not None for value in one.values | other.values)
    return not are_numbers and not one.values & other.values


def _are_cut_by_label(codings: list[Coding]) -> bool:
    """Whether the sites form a chain, as sorted rows do: 0/1, 1 alone and 1/2; or 0/1, 1/2 and 2/3."""
    alone = {value for coding in codings if coding.distinct == 1 for value in coding.values}
    several = {coding.values for coding in codings if len(coding.values) > 1}
    holders = Counter(value for values in several for value in values)
    links = {value for value, count in holders.items() if count > 1}
    is_chain = len(links) > 1 and all(len(one & other) <= 1 for one, other in combinations(several, 2))
    return is_chain or bool(links & alone)


def _shown(described: ColumnDescription) -> str:
    if described.zero_one:
        return "0/1"
    values = described.levels or described.few
    rare = ["a rare value"] * (len(values) < described.distinct < MANY)
    return "/".join([*values[:FEW], *rare])
