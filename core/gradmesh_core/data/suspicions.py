"""Warnings from the sites' descriptions: what is legal, but suspect."""

from collections.abc import Iterator

from gradmesh_core.data.codings import mismatch
from gradmesh_core.data.faults import name_of
from gradmesh_core.data.identifiers import counts_up
from gradmesh_core.data.labels import is_word, twins
from gradmesh_core.data.messages import MANY, AtSites, Description
from gradmesh_core.data.missing_codes import code_warning, na_finding
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.table import label_key
from gradmesh_core.wording import listed, option

# The rows that a site needs before one value alone is odd, by how many values other sites have.
ROWS_TO_VARY = {2: 100, MANY: 20}


def job_warnings(plan: DataPlan, family: str, sites: dict[str, Description]) -> Iterator[str]:
    if stricter := [name for name, site in sites.items() if site.min_count > plan.job_min_count]:
        most = max(site.min_count for site in sites.values())
        yield option("min_count") + f" {plan.job_min_count} was raised to {most} by {listed(stricter)}"
    fractional = [name for name, site in sites.items() if not site.target.whole]
    if family == "poisson" and fractional:
        target = sites[fractional[0]].target.column.name
        yield f"{target} is not whole numbers at {listed(fractional)}, but a Poisson model is of counts"


def column_warnings(column: AtSites, levels: list[str], sites: dict[str, Description]) -> Iterator[str]:
    name = name_of(column)
    if sparse := [site for site, described in column.items() if described.mostly_missing]:
        yield f"column {name} is mostly missing at {listed(sparse)}"
    if warning := code_warning(column) or na_finding(column):
        yield warning
    if counts_up(column):
        yield f"column {name} counts up from row to row; " + option("drop") + " it if it is an identifier"
    for one, other in twins(levels)[:3]:
        if label_key(one) == label_key(other) and is_word(one) and is_word(other):
            yield f"column {name} has both {one!r} and {other!r} in one file, so they are two levels"
    if all(site.dealt for site in sites.values()):
        return
    if found := mismatch(column):
        yield found.finding
    if rows := ROWS_TO_VARY.get(max(described.distinct for described in column.values())):
        constant = [site for site, each in column.items() if each.distinct == 1 and sites[site].rows >= rows]
        if constant:
            yield f"column {name} is constant, or nearly so, at {listed(constant)} but not elsewhere"
