"""What the root makes of the sites' targets: one family, and one set of labels."""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from gradmesh_core.data.codings import NO_ANSWER, holds_answers, mismatch
from gradmesh_core.data.describe import MAX_CODES, check_classes
from gradmesh_core.data.faults import number_fault, text_or_numbers
from gradmesh_core.data.labels import Matching, label_named, twins, united
from gradmesh_core.data.messages import MANY, AtSites, Description
from gradmesh_core.data.missing_codes import code_warning
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.table import label_key
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.wording import listed, option

ROWS_TO_VARY = 20  # that a site needs before one outcome alone is odd


class Target(NamedTuple):
    name: str
    family: str
    labels: list[str]  # if the family classifies
    matching: Matching


def agree_target(plan: DataPlan, sites: dict[str, Description], warnings: list[str]) -> Target:
    column = {name: site.target.column for name, site in sites.items()}
    name = next(iter(column.values())).name
    dealt = all(site.dealt for site in sites.values())
    if plan.doubts(name) and (fault := number_fault(column)):
        raise InputError(fault)
    if plan.doubts(name) and not dealt:
        _compare_codings(plan, column, warnings)
    spellings = [label for described in column.values() for label in described.levels]
    twinned = {label for described in column.values() for label in described.twinned}
    matching: Matching = "answers" if holds_answers(column) else "spelled" if twinned else "loose"
    labels = united(spellings, twinned, matching)
    family = plan.family or _guess_family(name, labels, matching, sites)
    if not family_named(family).classifies:
        if plan.doubts(name) and (warning := code_warning(column)):
            warnings.append(warning)
        return Target(name, family, [], "loose")
    if plan.doubts(name):
        _refuse_twins(plan, name, labels, matching)
    check_classes(name, labels)
    if family_named(family).binary and not plan.positive and len(labels) > 2:
        raise InputError(
            f"{name} has the labels {listed(labels)}; name those that count as 1 in " + option("positive")
        )
    target = Target(name, family, labels, matching)
    if family_named(family).binary and plan.doubts(name):
        warnings += _outcome_warnings(plan, target, sites)
    return target


def _outcome_warnings(plan: DataPlan, target: Target, sites: dict[str, Description]) -> Iterator[str]:
    name, _, labels, matching = target
    positive = {label_named(asked, labels, matching) for asked in plan.positive or labels[-1:]}
    for label in labels if MANY <= len(labels) <= 4 else ():
        if label not in positive and label_key(label) in NO_ANSWER:
            finding = f"the label {label} of {name} counts as 0; give " + option("na")
            yield finding + f" {name}={label} if it stands for a missing outcome"
    held = {
        site: {label_named(label, labels, matching) in positive for label in each.target.column.levels}
        for site, each in sites.items()
        if each.rows >= ROWS_TO_VARY and not each.dealt
    }
    for which, is_event in (("no row", False), ("every row", True)):
        alike = [site for site, events in held.items() if events == {is_event}]
        if alike and not (is_event and target.family == "cox"):  # a long follow-up leaves few censored
            yield f"{which}, or nearly so, has the event at {listed(alike)}; check how {name} is coded there"


def _compare_codings(plan: DataPlan, column: AtSites, warnings: list[str]) -> None:
    family = family_named(plan.family) if plan.family else None
    found = mismatch(column, is_outcome=bool(family and family.binary))
    if found is None or _positive_settles(plan, column):
        return
    asks_for_classes = family and family.classifies and not family.binary
    if (found.is_fault or _renames_event(plan, column)) and not asks_for_classes:
        raise InputError(found.finding)
    warnings.append(found.finding)


def _renames_event(plan: DataPlan, column: AtSites) -> bool:
    """Whether a site has another's words, but for one of its own in place of the event: deceased for died."""
    positive = set(map(label_key, plan.positive))
    held = {frozenset(map(label_key, each.levels)) for each in column.values() if each.kind == "text"}
    return any(
        len(one) == len(other) >= MANY and one - other == one & positive and len(one - other) == 1
        for one, other in permutations(held, 2)
        if not other & positive
    )


def _positive_settles(plan: DataPlan, column: AtSites) -> bool:
    """Whether the job names one label of every site's pair. It cannot where 1 is in two pairs."""
    positive = set(map(label_key, plan.positive))
    pairs = {frozenset(map(label_key, each.levels)) for each in column.values() if len(each.levels) > 1}
    numbers = [label for pair in pairs for label in pair if label.lstrip("-").isdecimal()]
    return (
        all(len(pair & positive) == 1 for pair in pairs) and len(numbers) == len(set(numbers)) and bool(pairs)
    )


def _refuse_twins(plan: DataPlan, name: str, labels: list[str], matching: Matching) -> None:
    positive = {label_named(asked, labels, matching) for asked in plan.positive}
    for one, other in twins(labels):
        if not positive or (one in positive) != (other in positive):
            how = "spelling" if label_key(one) == label_key(other) else "punctuation"
            raise InputError(
                f"the labels {one!r} and {other!r} of {name} differ only in {how}; spell them alike, "
                "name all that count as 1 in " + option("positive") + ", or give " + option("as_is")
                + f" {name} if they really differ"
            )  # fmt: skip


def _guess_family(name: str, labels: list[str], matching: Matching, sites: dict[str, Description]) -> str:
    column = {site: described.target.column for site, described in sites.items()}
    if matching != "answers" and (fault := text_or_numbers(column)):
        raise InputError(f"{fault}; give it the same labels everywhere")
    if any(described.kind == "text" for described in column.values()):
        return "logistic" if len(labels) <= 2 else "softmax"
    targets = [site.target for site in sites.values()]
    whole = all(target.whole for target in targets)
    # Rare values stay at their sites, so the root may know only bounds on how many values there are.
    at_least = max(len(labels), *(max(target.distinct, target.uncut_distinct) for target in targets))
    unnamed = sum(max(target.distinct - len(target.column.levels), 0) for target in targets)
    at_most = targets[0].uncut_distinct or len(labels) + unnamed
    if at_least <= 2 and (len(labels) == 2 or (whole and labels)):
        return "logistic"
    values_recur = 2 * sum(target.distinct for target in targets) <= sum(site.rows for site in sites.values())
    are_few = at_most <= MAX_CODES or values_recur or all(target.small for target in targets)
    if whole and at_least <= MAX_CODES and are_few:
        fault = f"{name} holds a few whole numbers, which may be classes, counts or scores; "
        remedy = "give " + option("family") + " softmax, poisson or linear, or " + option("positive")
        raise InputError(fault + remedy)
    return "linear"
