"""Why a job cannot use a column, from what the sites say of it. Set-up and `doctor` both ask."""

from collections.abc import Mapping, Sequence

from gradmesh_core.data.codings import holds_answers, mismatch
from gradmesh_core.data.messages import AtSites, ColumnDescription
from gradmesh_core.data.missing_codes import code_fault, na_finding
from gradmesh_core.data.table import key
from gradmesh_core.wording import listed, option


def match_columns(sites: Mapping[str, Sequence[ColumnDescription]]) -> list[AtSites]:
    """The sites' columns, grouped by name."""
    found: dict[str, AtSites] = {}
    for site, columns in sites.items():
        for column in columns:
            found.setdefault(key(column.name), {})[site] = column
    return list(found.values())


def name_of(column: AtSites) -> str:
    return next(iter(column.values())).name


def sites_with(column: AtSites, kind: str) -> list[str]:
    return [site for site, described in column.items() if described.kind == kind]


def column_fault(column: AtSites, sites: Sequence[str], *, compare_codings: bool = True) -> str | None:
    """If the sites disagree on this column. Dates are left out, so they may."""
    if sites_with(column, "dates"):
        return None
    if lacking := [site for site in sites if site not in column]:
        fault = f"column {name_of(column)} is at {listed(list(column))} but not at {listed(lacking)}; "
        return fault + "add it, or " + option("drop") + " it"
    if any("NA" in described.levels for described in column.values()) and (doubt := na_finding(column)):
        return doubt
    if compare_codings and (found := mismatch(column)) and found.is_fault:
        return found.finding
    if (fault := text_or_numbers(column)) and not holds_answers(column):
        return fault + "; mend it, or name it in " + option("categorical") + " or " + option("drop")
    return None


def text_or_numbers(column: AtSites) -> str:
    text = sites_with(column, "text")
    numbers = sites_with(column, "numbers")
    if text and numbers:
        return f"column {name_of(column)} is text at {listed(text)} but numbers at {listed(numbers)}"
    return ""


def number_fault(column: AtSites) -> str | None:
    """If some of the column's numbers are not what they seem."""
    pointed = [site for site, described in column.items() if described.ambiguous_point]
    whole = [site for site, described in column.items() if described.thousands]
    if pointed and whole:
        name = name_of(column)
        return (
            f"column {name} has whole thousands at {listed(whole)}, so its point may mark thousands at "
            f"{listed(pointed)}; save that file with no thousands separator, or give "
            + option("as_is")
            + f" {name} if it marks decimals"
        )
    return code_fault(column)
