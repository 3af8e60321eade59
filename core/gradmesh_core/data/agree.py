"""What the root makes of the sites' descriptions: one family, one set of labels, one list of columns."""

from gradmesh_core.data.codings import holds_answers
from gradmesh_core.data.describe import check_levels
from gradmesh_core.data.faults import column_fault, match_columns, name_of, number_fault, sites_with
from gradmesh_core.data.identifiers import is_identifier, refuse_row_numbers
from gradmesh_core.data.labels import Matching, is_word, label_named, twins, united
from gradmesh_core.data.messages import AgreedColumn, AtSites, ColumnDescription, Description, Layout
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.suspicions import column_warnings, job_warnings
from gradmesh_core.data.table import label_key
from gradmesh_core.data.target import agree_target
from gradmesh_core.errors import InputError
from gradmesh_core.wording import listed, option, rows_of


def agree(plan: DataPlan, names: list[str], descriptions: list[Description]) -> Layout:
    sites = dict(zip(names, descriptions, strict=True))
    for name in plan.mentioned:
        if all(name in site.absent for site in descriptions):
            raise InputError(f"no site has a column {name}")
    notes = reading_notes(sites)
    warnings: list[str] = []
    target = agree_target(plan, sites, warnings)
    warnings += job_warnings(plan, target.family, sites)
    columns = _columns(plan, sites, notes, warnings)
    width = _width(sites)
    for column in _matrix_columns(sites):
        _refuse_faults(plan, column, sites)
    return Layout(
        target=target.name,
        family=target.family,
        labels=target.labels,
        matching=target.matching,
        columns=columns,
        width=width,
        matrix_has_gaps=any(site.matrix.has_gaps for site in descriptions),
        cells=descriptions[0].cells,
        dealt=all(site.dealt for site in descriptions),
        rows=[site.rows for site in descriptions],
        unlabelled=sum(site.unlabelled for site in descriptions),
        held_out=sum(site.held_out for site in descriptions),
        min_count=max(site.min_count for site in descriptions),
        site_min_count=max(site.site_min_count for site in descriptions),
        notes=notes,
        warnings=warnings,
    )


def reading_notes(sites: dict[str, Description]) -> list[str]:
    where: dict[str, list[str]] = {}
    for name, site in sites.items():
        for note in site.notes:
            where.setdefault(note, []).append(name)
    notes = [f"{listed(names)}: {note}" for note, names in where.items()]
    min_count = max(site.site_min_count for site in sites.values())
    if unlabelled := sum(site.unlabelled for site in sites.values()):
        notes.append(f"{rows_of(unlabelled, min_count)} with no target left out")
    return notes


def _columns(
    plan: DataPlan, sites: dict[str, Description], notes: list[str], warnings: list[str]
) -> list[AgreedColumn]:
    agreed = []
    dealt = all(site.dealt for site in sites.values())
    columns = match_columns({name: site.columns for name, site in sites.items()})
    refuse_row_numbers(columns, plan)
    for column in columns:
        name = name_of(column)
        if sites_with(column, "dates"):
            notes.append(f"column {name} left out: it holds dates")
            continue
        if plan.doubts(name) and is_identifier(column):
            notes.append(f"column {name} left out: it is an identifier; " + option("as_is") + " keeps it")
            continue
        _refuse_faults(plan, column, sites)
        agreed.append(_agreed(column, dealt, plan.named_levels(name)))
        levels = agreed[-1].levels
        notes += [f"column {name} has both {a!r} and {b!r}, kept apart" for a, b in twins(levels or [])[:3]]
        is_unused = levels == [] or len(sites_with(column, "empty")) == len(sites)
        if plan.doubts(name) and not is_unused:
            warnings += column_warnings(column, levels or [], sites)
    return agreed


def _refuse_faults(plan: DataPlan, column: AtSites, sites: dict[str, Description]) -> None:
    doubts = plan.doubts(name_of(column))
    dealt = all(site.dealt for site in sites.values())
    fault = number_fault(column) if doubts else None
    if fault := fault or column_fault(column, list(sites), compare_codings=doubts and not dealt):
        raise InputError(fault)


def agreed_levels(column: AtSites, dealt: bool, named: list[str]) -> tuple[list[str], Matching]:
    """`named` are the levels that the job names, which no one site need have often."""
    spellings = [level for described in column.values() for level in described.levels]
    twinned = {level for described in column.values() for level in described.twinned}
    if dealt:  # all the spellings are from one file
        twinned |= {level for a, b in twins(spellings) if label_key(a) == label_key(b) for level in (a, b)}
    matching: Matching = "answers" if holds_answers(column) else "spelled"
    levels = united(spellings, twinned, matching)
    if new := [level for level in named if label_named(level, levels, matching) is None]:
        levels = united(
            [*levels, *new], {*twinned, *(level for level in new if not is_word(level))}, matching
        )
    return levels, matching


def _agreed(column: AtSites, dealt: bool, named: list[str]) -> AgreedColumn:
    name = name_of(column)
    levels, matching = agreed_levels(column, dealt, named)
    check_levels(name, levels)
    constant = len(levels) == 1 and all(described.distinct <= 1 for described in column.values())
    return AgreedColumn(name, levels if sites_with(column, "text") else None, matching, constant)


def _matrix_columns(sites: dict[str, Description]) -> list[AtSites]:
    """Those that any site describes. At the other sites they have many values."""
    columns = match_columns({name: site.matrix.columns for name, site in sites.items()})
    for name, site in sites.items() if columns else ():
        signed = set(map(str, site.matrix.signed))
        for column in columns:
            number = name_of(column)
            plain = ColumnDescription(number, "numbers", negatives="ordinary" if number in signed else "none")
            column.setdefault(name, plain)
    return columns


def _width(sites: dict[str, Description]) -> int:
    """A sparse file may stop before the last feature; a dense one must have them all."""
    widest = max(sites, key=lambda name: sites[name].matrix.width)
    width = sites[widest].matrix.width
    for name, site in sites.items():
        if site.matrix.width < width and not site.matrix.sparse:
            raise InputError(f"{name} has {site.matrix.width:,} numbered columns, but {widest} has {width:,}")
    return width
