"""How each column is read: as numbers, as levels, or not at all. What would stop a fit is a warning here."""

import difflib
from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from gradmesh_core.arrays import Array
from gradmesh_core.data.agree import agreed_levels, reading_notes
from gradmesh_core.data.codings import holds_answers
from gradmesh_core.data.columns import find, flaw_finding, is_among
from gradmesh_core.data.computing import SITE
from gradmesh_core.data.describe import describe_column, few_values
from gradmesh_core.data.faults import match_columns, name_of, number_fault, sites_with, text_or_numbers
from gradmesh_core.data.identifiers import is_identifier, is_text_identifier
from gradmesh_core.data.labels import Matching, label_named
from gradmesh_core.data.messages import (
    FEW,
    AtSites,
    ColumnDescription,
    Description,
    MatrixDescription,
    TargetDescription,
)
from gradmesh_core.data.moments import TINY
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.suspicions import column_warnings
from gradmesh_core.data.table import Dates, Table, Text, as_number, key
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.cohort import Cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.data_plan import data_plan
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.requests import Gather, Routine
from gradmesh_core.wording import listed, option

MAX_COLUMNS = 2_000
MAX_GROUPS = 50
MAX_CELLS = 250_000  # lines of the table, times its sites and groups
MAX_QUARTILES = 8_000  # columns of numbers, times the groups and one
LEVELS_UNASKED = 50  # a column with more is listed only if the job names it
MAX_LEVELS = 1_000
LARGEST = 1e20  # the squares of larger numbers overflow a masked Sum

Kind = Literal[
    "numbers", "levels", "identifier", "dates", "free text", "many levels", "too large", "too small", "empty"
]


class Reading(Struct, frozen=True):
    name: str
    kind: Kind
    levels: list[str] = []
    matching: Matching = "spelled"
    were_numbers: bool = False  # if so, a cell that spoils a site's numbers counts as missing

    @property
    def is_summarised(self) -> bool:
        return self.kind in ("numbers", "levels")

    @property
    def cells(self) -> int:
        """Each level, the rare ones together and the missing cells; or the filled and the missing."""
        return len(self.levels) + 2


class SiteColumns(Struct, frozen=True):
    """From each site, up the tree to the root, with no mask."""

    description: Description
    varied: list[str]  # the keys of the columns of numbers that have more than a few whole values
    too_large: list[str]
    too_small: list[str]
    flaws: list[str]


class AgreedColumns(Struct, frozen=True):
    columns: list[Reading]
    by: Reading | None
    notes: list[str]
    warnings: list[str]


def agree_on_columns(job: Job, cohort: Cohort, k: int) -> Routine[AgreedColumns]:
    plan = data_plan(job.spec, job.policy)
    own = []
    for name, table in cohort.tables.items():
        with at_site(name):
            own.append(_describe(table, job.spec, plan, k))
    judge = partial(_agree, job.spec, plan, job.mesh.names)
    return (yield Gather(own, judge, item=SiteColumns, reply=AgreedColumns))


def as_numbers(column: Array | Text) -> Array:
    """A cell that is no number counts as missing."""
    if not isinstance(column, Text):
        return column
    return np.array([*map(as_number, column.values), None], dtype=float)[column.codes]


def _names(table: Table, spec: Spec) -> list[str]:
    """Of the site's columns that the job reads."""
    width = 0 if table.matrix is None else table.matrix.shape[1]
    numbered = [str(position + 1) for position in range(min(width, MAX_COLUMNS + len(spec.drop) + 1))]
    spellings = {key(name): name for name in (*spec.columns, *filter(None, [spec.by]), *table.columns)}
    dropped = set(map(key, spec.drop))
    asked = [name for name in spec.columns or (*numbered, *table.columns) if key(name) not in dropped]
    keys = dict.fromkeys(map(key, [*asked, *filter(None, [spec.by])]))
    if len(keys) > MAX_COLUMNS + bool(spec.by):
        raise InputError(f"describe takes {MAX_COLUMNS:,} columns at most; name some in " + option("columns"))
    return [name for each in keys if find(table, name := spellings.get(each, each)) is not None]


def _describe(table: Table, spec: Spec, plan: DataPlan, k: int) -> SiteColumns:
    columns = []
    varied = []
    too_large = []
    too_small = []
    flaws = []
    for name in _names(table, spec):
        column = find(table, name)
        assert column is not None
        if not isinstance(column, Dates) and is_among(name, (*plan.categorical, *filter(None, [spec.by]))):
            column = table.as_labels(name, column)
        elif is_text_identifier(name, column, plan):
            columns.append(ColumnDescription(name, "text", identifier="sure"))
            continue
        elif isinstance(column, Text) and column.flaw:
            flaws.append(flaw_finding(name, column.flaw))
            if not column.flaw.spoils_labels:
                flaws[-1] += "; such cells count as missing"
                column = as_numbers(column)
        described = describe_column(name, column, k, name in table.ambiguous_points)
        columns.append(structs.replace(described, levels=described.levels[: MAX_LEVELS + 1]))
        if isinstance(column, np.ndarray) and described.kind == "numbers":
            if described.distinct > 2 and not described.few and not few_values(column[column == column], 1):
                varied.append(key(name))
            peak = max(np.fmax.reduce(column), -np.fmin.reduce(column))
            if peak > LARGEST:
                too_large.append(key(name))
            if 0 < peak < TINY:
                too_small.append(key(name))
    description = Description(
        rows=table.rows,
        unlabelled=0,
        held_out=0,
        min_count=k,
        site_min_count=plan.site_min_count,
        target=TargetDescription(ColumnDescription("", "empty"), False, False, 0, 0),
        columns=columns,
        matrix=MatrixDescription(),
        absent=[name for name in _mentioned(spec) if find(table, name) is None],
        cells=0,
        dealt=table.dealt,
        notes=table.notes,
    )
    return SiteColumns(description, varied, too_large, too_small, flaws)


def _mentioned(spec: Spec) -> list[str]:
    by = [spec.by] if spec.by and key(spec.by) != SITE else []
    return [*spec.columns, *by, *spec.model_columns()]


def _agree(spec: Spec, plan: DataPlan, names: list[str], received: list[SiteColumns]) -> AgreedColumns:
    sites = {name: own.description for name, own in zip(names, received, strict=True)}
    matched = match_columns({name: site.columns for name, site in sites.items()})
    for name in _mentioned(spec):
        if all(name in site.absent for site in sites.values()):
            near = difflib.get_close_matches(name, map(name_of, matched), 1)
            raise InputError(f"no site has a column {name}" + (f"; is it {near[0]}?" if near else ""))
    varied = {name for own in received for name in own.varied}
    out_of_range: dict[str, Kind] = {name: "too small" for own in received for name in own.too_small}
    out_of_range |= {name: "too large" for own in received for name in own.too_large}
    dealt = all(site.dealt for site in sites.values())
    warnings = [f"{name}: {flaw}" for name, own in zip(names, received, strict=True) for flaw in own.flaws]
    columns = []
    by = None
    for column in matched:
        name = name_of(column)
        reading = _reading(column, spec, plan, dealt, key(name) in varied)
        if reading.kind == "numbers" and key(name) in out_of_range:
            reading = Reading(name, out_of_range[key(name)])
        if spec.by and key(name) == key(spec.by):
            by = _checked_by(reading)
        else:
            columns.append(reading)
        if reading.is_summarised:
            warnings += _warnings(column, reading, plan, sites)
    _check_size(columns, len(names), len(by.levels) if by else 0)
    return AgreedColumns(columns, by, reading_notes(sites), list(dict.fromkeys(warnings)))


def _reading(column: AtSites, spec: Spec, plan: DataPlan, dealt: bool, is_varied: bool) -> Reading:
    name = name_of(column)
    if sites_with(column, "dates"):
        return Reading(name, "dates")
    if len(sites_with(column, "empty")) == len(column):
        return Reading(name, "empty")
    if plan.doubts(name) and is_identifier(column):
        return Reading(name, "identifier")
    if is_varied:
        return Reading(name, "numbers")
    spelled = {site: structs.replace(each, levels=each.levels or each.few) for site, each in column.items()}
    is_text = bool(sites_with(column, "text"))
    is_zero_one = all(each.zero_one for each in column.values() if each.kind != "empty")
    named = ["0", "1"] if is_zero_one else plan.named_levels(name)
    levels, matching = agreed_levels(spelled, dealt, named)
    if not is_text and not 0 < len(levels) <= FEW:
        return Reading(name, "numbers")
    if not levels:
        return Reading(name, "free text")
    is_asked = is_among(name, (*spec.columns, *plan.categorical))
    if len(levels) > (MAX_LEVELS if is_asked else LEVELS_UNASKED):
        return Reading(name, "many levels")
    first = filter(None, (label_named(level, levels, matching) for level in plan.named_levels(name)))
    return Reading(name, "levels", list(dict.fromkeys([*first, *levels])), matching, not is_text)


def _checked_by(reading: Reading) -> Reading:
    if reading.kind == "levels" and len(reading.levels) <= MAX_GROUPS and reading.levels:
        return reading
    if reading.kind in ("dates", "empty"):
        fault = "holds dates" if reading.kind == "dates" else "is empty"
    else:
        fault = "has no value that is common at any site" if reading.kind == "free text" else "has more"
    raise InputError(
        option("by") + f" takes a column of up to {MAX_GROUPS} groups, but {reading.name} {fault}; make one "
        "with " + option("define") + ", or name its values in " + option("levels")
    )  # fmt: skip


def _warnings(column: AtSites, read: Reading, plan: DataPlan, sites: dict[str, Description]) -> Iterator[str]:
    if lacking := [site for site in sites if site not in column]:
        yield f"column {read.name} is not at {listed(lacking)}, where it counts as missing"
    if (mixed := text_or_numbers(column)) and not holds_answers(column):
        yield mixed + ("; the text counts as missing" if read.kind == "numbers" else "")
    if plan.doubts(read.name):
        yield from filter(None, [number_fault(column)])
        # `site.publish` says more of a constant column of numbers: it names the value.
        compared = {name: structs.replace(site, rows=0) for name, site in sites.items()}
        yield from column_warnings(column, read.levels, compared if read.kind == "numbers" else sites)


def _check_size(columns: list[Reading], sites: int, groups: int) -> None:
    remedy = "; name fewer in " + option("columns")
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"describe takes {MAX_COLUMNS:,} columns at most" + remedy)
    cells = sum(column.cells for column in columns if column.is_summarised) * (1 + sites + groups)
    if cells > MAX_CELLS:
        raise InputError(f"the table would have {cells:,} cells, and the limit is {MAX_CELLS:,}" + remedy)
    if sum(column.kind == "numbers" for column in columns) * (1 + groups) > MAX_QUARTILES:
        most = MAX_QUARTILES // (1 + groups)
        raise InputError(f"with {groups} groups, describe takes {most:,} columns of numbers at most" + remedy)
