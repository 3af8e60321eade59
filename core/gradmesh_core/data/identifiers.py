"""Columns that identify a record, and records that are spread over several rows.

Values alone cannot tell an identifier from a year or a time index, so its name must say so too.
"""

import re
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import is_among, is_missing
from gradmesh_core.data.messages import AtSites, Identifier
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.table import Column, Dates, Table, Text, as_text, key
from gradmesh_core.errors import InputError
from gradmesh_core.wording import listed, option

_WHO = (
    r"(?:patient|patienten|pat|pt|subject|subj|participant|person|respondent|record|rec|case|fall|study|"
    r"sample|customer|client|user|member|employee|student|passenger|account|encounter|admission|hospital|"
    r"studien|chart|nhs|serial|row|order|invoice)"
)
_IDENTIFIER = re.compile(
    rf"(?:.* )?(?:id|identifier|mrn|uid|ssn)(?: no| nr| num| number| code)?|id .*|seqn|[eps]id|usubjid"
    rf"|(?:.* )?{_WHO} ?(?:id|no|nr|num|number|nummer|code|key)|patient|subject|participant|respondent"
)
_ROW_NUMBER = re.compile(
    rf"{_WHO}|index|idx|no|(?:lfd )?nr|num|number|\w*nummer|num[eé]ro|pseudonym|obs|key|#|unnamed 0|rownames"
)
_TIME = re.compile(
    r"(?:.* )?(?:[txk]|x ?\d|time|trend|step|period|wave|year|yr|month|week|day|hour|age)s?\b.*"
)
MOST_GROUPS = 20  # an `arm_id` with more values than this names records, not groups


@lru_cache(maxsize=4096)  # every site has the same names
def _words(name: str) -> str:
    """patientID and Patient_ID both give "patient id"."""
    return key(re.sub(r"(?<=[a-z])(?=[A-Z])|[-_.:]", " ", name))


def as_identifier(name: str, values: Array) -> Identifier:
    """At a site: whether a column of numbers identifies records."""
    words = _words(name)
    is_named = bool(_IDENTIFIER.fullmatch(words))
    if is_named or _ROW_NUMBER.fullmatch(words):
        filled = values[~np.isnan(values)]
        distinct = np.unique(filled)
        is_unique = len(distinct) == len(filled)
        if (distinct != np.rint(distinct)).any() or not (is_named or is_unique):
            return "no"
        if len(distinct) > MOST_GROUPS:
            return "sure"
        return "likely" if is_unique or len(distinct) > max(len(filled) / 4, 5) else "no"
    is_time = _TIME.fullmatch(words) and name != "X"  # R calls a column of row numbers X
    if len(values) <= MOST_GROUPS or values[0] % 1 or not values[0] < values[1] < values[2] or is_time:
        return "no"
    steps = np.diff(values[:1000])
    if not (steps > 0).all() or (steps % 1).any() or np.median(steps) > 10:
        return "no"
    return "counter" if np.median(steps) == 1 else "rising"


def is_text_identifier(name: str, column: Column, plan: DataPlan) -> bool:
    """At a site: whether a column holds such as P0117, and the job does not ask to keep it."""
    is_kept = is_among(name, (*plan.as_is, *plan.categorical, *plan.baseline))
    if not isinstance(column, Text) or is_kept or not _IDENTIFIER.fullmatch(_words(name)):
        return False
    return len(np.unique(column.codes)) > max(MOST_GROUPS, len(column.codes) / 4)


def is_identifier(column: AtSites) -> bool:
    """At the root."""
    verdicts = {described.identifier for described in column.values() if described.kind == "numbers"}
    return verdicts == {"likely"} or any(described.identifier == "sure" for described in column.values())


def counts_up(column: AtSites) -> bool:
    return all(described.identifier in ("counter", "rising") for described in column.values())


def refuse_row_numbers(columns: list[AtSites], plan: DataPlan) -> None:
    """Stop if the first of several predictors counts the rows, under a name that does not say why."""
    if len(columns) < 2 or not counts_up(columns[0]):
        return
    counters = {site: each.name for site, each in columns[0].items() if each.identifier == "counter"}
    if counters and plan.doubts(name := next(iter(counters.values()))):
        raise InputError(
            f"column {name} counts the rows at {listed(list(counters))}; give " + option("drop")
            + f" {name} if it is an identifier, or " + option("as_is") + f" {name} if it is a predictor"
        )  # fmt: skip


def refuse_spread_records(table: Table, target: str, unchecked: Collection[str]) -> None:
    """Stop if columns are filled on other rows of a record than its target is, as REDCap exports them."""
    columns = {name: column for name, column in table.columns.items() if not isinstance(column, Dates)}
    y = next((column for name, column in columns.items() if key(name) == key(target)), None)
    if y is None:
        return
    labelled = ~is_missing(y)
    gaps = {
        name: missing
        for name, column in columns.items()
        if not is_among(name, unchecked)
        and 3 * np.count_nonzero((missing := is_missing(column)) & labelled) > np.count_nonzero(labelled)
    }
    if not gaps:
        return
    named = (name for name in columns if _IDENTIFIER.fullmatch(_words(name)))
    by = next(named, next(iter(columns)))
    records = as_text(columns[by])
    if spread := [name for name, missing in gaps.items() if _is_elsewhere(records, ~missing, labelled)]:
        raise InputError(
            f"each {by} is spread over several rows, and those with {target} lack {listed(spread)}; "
            "copy these values to every row of the record, or " + option("drop") + " the columns"
        )


def _is_elsewhere(records: Text, filled: Array, labelled: Array) -> bool:
    """Whether nearly every record has the value, but on a row of its own."""
    known = records.codes >= 0
    size = len(records.values)
    values = np.bincount(records.codes[filled & known], minlength=size)
    used = np.bincount(records.codes[labelled & known], minlength=size) > 0
    lacking = labelled & known & ~filled
    if used.sum() < 5 or 3 * lacking.sum() <= labelled.sum():
        return False
    most = 1 if (filled & labelled).any() else 3
    is_once = (values[used] >= 1) & (values[used] <= most)
    return bool(is_once.mean() >= 0.8 and (values[used] > most).mean() <= 0.02)
