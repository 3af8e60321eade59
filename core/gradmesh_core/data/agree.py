"""What the root makes of the sites' descriptions: one family, one set of labels, one list of columns."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from gradmesh_core.data.describe import MAX_CODES, check_classes, check_levels
from gradmesh_core.data.labels import in_order, twins
from gradmesh_core.data.messages import (
    AgreedColumn,
    ColumnDescription,
    Description,
    Layout,
    TargetDescription,
)
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.table import key, label_key
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.wording import listed, option, rows_of

AtSites: TypeAlias = dict[str, ColumnDescription]  # one column, by the name of each site that has it


def agree(plan: DataPlan, names: list[str], descriptions: list[Description]) -> Layout:
    sites = dict(zip(names, descriptions, strict=True))
    for name in plan.mentioned:
        if all(name in site.absent for site in descriptions):
            raise InputError(f"no site has a column {name}")
    notes = _reading_notes(sites)
    family, labels = _target(plan, {name: site.target for name, site in sites.items()})
    return Layout(
        target=descriptions[0].target.name,
        family=family,
        labels=labels,
        columns=_columns(sites, notes),
        width=_width(sites),
        cells=descriptions[0].cells,
        rows=[site.rows for site in descriptions],
        min_count=max(site.min_count for site in descriptions),
        site_min_count=max(site.site_min_count for site in descriptions),
        notes=notes,
    )


def match_columns(sites: Mapping[str, Sequence[ColumnDescription]]) -> list[AtSites]:
    """The sites' columns, grouped by name."""
    found: dict[str, AtSites] = {}
    for site, columns in sites.items():
        for column in columns:
            found.setdefault(key(column.name), {})[site] = column
    return list(found.values())


def column_fault(column: AtSites, sites: Sequence[str]) -> str | None:
    """Why a job cannot use this column, if the sites disagree on it. Dates are left out, so they may."""
    name = next(iter(column.values())).name
    if _sites_with(column, "dates"):
        return None
    if lacking := [site for site in sites if site not in column]:
        fault = f"column {name} is at {listed(list(column))} but not at {listed(lacking)}; add it, or "
        return fault + option("drop") + " it"
    if fault := _text_or_numbers(name, _sites_with(column, "text"), _sites_with(column, "numbers")):
        return fault + "; mend it, or name it in " + option("categorical") + " or " + option("drop")
    return None


def _sites_with(column: AtSites, kind: str) -> list[str]:
    return [site for site, described in column.items() if described.kind == kind]


def _text_or_numbers(name: str, text: list[str], numbers: list[str]) -> str:
    if text and numbers:
        return f"column {name} is text at {listed(text)} but numbers at {listed(numbers)}"
    return ""


def _reading_notes(sites: dict[str, Description]) -> list[str]:
    where: dict[str, list[str]] = {}
    for name, site in sites.items():
        for note in site.notes:
            where.setdefault(note, []).append(name)
    notes = [f"{listed(names)}: {note}" for note, names in where.items()]
    if unlabelled := sum(site.unlabelled for site in sites.values()):
        notes.append(f"{rows_of(unlabelled)} with no target left out")
    if incomplete := sum(site.incomplete for site in sites.values()):
        notes.append(f"{rows_of(incomplete)} with a missing cell left out")
    return notes


def _target(plan: DataPlan, targets: dict[str, TargetDescription]) -> tuple[str, list[str]]:
    """The family, and the labels if it classifies."""
    name = next(iter(targets.values())).name
    labels = in_order(label for target in targets.values() for label in target.labels)
    family = plan.family or _guess_family(name, labels, targets)
    if not family_named(family).classifies:
        return family, []
    positive = set(map(label_key, plan.positive))
    for one, other in twins(labels):
        if not positive or (label_key(one) in positive) != (label_key(other) in positive):
            raise InputError(
                f"the labels {one!r} and {other!r} of {name} differ only in punctuation; "
                "spell them alike, or name all that count as 1 in " + option("positive")
            )
    check_classes(name, labels)
    if family_named(family).binary and not positive and len(labels) > 2:
        raise InputError(
            f"{name} has the labels {listed(labels)}; name those that count as 1 in " + option("positive")
        )
    return family, labels


def _guess_family(name: str, labels: list[str], targets: dict[str, TargetDescription]) -> str:
    """Rare values stay at their sites, so the root knows only bounds on how many values there are."""
    text = [site for site, target in targets.items() if target.text]
    numbers = [site for site, target in targets.items() if not target.text]
    if fault := _text_or_numbers(name, text, numbers):
        raise InputError(f"{fault}; give it the same labels everywhere")
    if text:
        return "logistic" if len(labels) <= 2 else "softmax"
    at_least = max(len(labels), *(target.distinct for target in targets.values()))
    at_most = sum(target.distinct for target in targets.values())
    whole = all(target.whole for target in targets.values())
    if at_least <= 2 and (len(labels) == 2 or (at_most <= 2 * len(targets) and whole and labels)):
        return "logistic"
    if whole and at_least <= MAX_CODES and (at_most <= MAX_CODES or labels):
        fault = f"{name} holds a few whole numbers, which may be classes, counts or scores; "
        remedy = "give " + option("family") + " softmax, poisson or linear, or " + option("positive")
        raise InputError(fault + remedy)
    return "linear"


def _columns(sites: dict[str, Description], notes: list[str]) -> list[AgreedColumn]:
    agreed = []
    names = list(sites)
    for column in match_columns({name: site.columns for name, site in sites.items()}):
        name = next(iter(column.values())).name
        if fault := column_fault(column, names):
            raise InputError(fault)
        if _sites_with(column, "dates"):
            notes.append(f"column {name} left out: it holds dates")
            continue
        levels = in_order(level for described in column.values() for level in described.levels)
        check_levels(name, levels)
        notes += [f"column {name} has both {a!r} and {b!r}, kept apart" for a, b in twins(levels)[:3]]
        agreed.append(AgreedColumn(name, levels if _sites_with(column, "text") else None))
    return agreed


def _width(sites: dict[str, Description]) -> int:
    """A sparse file may stop before the last feature; a dense one must have them all."""
    widest = max(sites, key=lambda name: sites[name].width)
    width = sites[widest].width
    for name, site in sites.items():
        if site.width < width and not site.sparse:
            raise InputError(f"{name} has {site.width:,} numbered columns, but {widest} has {width:,}")
    return width
