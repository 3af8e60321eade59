"""What the root makes of the sites' descriptions: one family, one set of labels, one list of columns."""

from typing import Any

from gradmesh_core import limits
from gradmesh_core.data.labels import in_order, twins
from gradmesh_core.data.shard import MOST_CODES, mentioned, too_many_levels
from gradmesh_core.data.table import key, label_key
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import listed, rows_of

Description = dict[str, Any]


def agree(spec: Spec, names: list[str], descriptions: list[Description]) -> dict[str, Any]:
    sites = dict(zip(names, descriptions, strict=True))
    for name in mentioned(spec):
        if all(name in site["absent"] for site in descriptions):
            raise InputError(f"no site has a column {name}")
    notes = _reading_notes(sites)
    family, labels = _target(spec, sites)
    return {
        "target": descriptions[0]["target"]["name"],
        "family": family,
        "labels": labels,
        "columns": _columns(sites, notes),
        "width": _width(sites),
        "cells": descriptions[0]["cells"],
        "rows": [site["rows"] for site in descriptions],
        "least": max(site["least"] for site in descriptions),
        "floor": max(site["floor"] for site in descriptions),
        "notes": notes,
    }


def _reading_notes(sites: dict[str, Description]) -> list[str]:
    where: dict[str, list[str]] = {}
    for name, site in sites.items():
        for note in site["notes"]:
            where.setdefault(note, []).append(name)
    notes = [f"{listed(names)}: {note}" for note, names in where.items()]
    for count, why in (("unlabelled", "no target"), ("incomplete", "a missing cell")):
        if total := sum(site[count] for site in sites.values()):
            notes.append(f"{rows_of(total)} with {why} left out")
    return notes


def _text_or_numbers(name: str, text: list[str], numbers: list[str], remedy: str) -> None:
    if text and numbers:
        raise InputError(
            f"column {name} is text at {listed(text)} but numbers at {listed(numbers)}; {remedy}"
        )


def _target(spec: Spec, sites: dict[str, Description]) -> tuple[str, list[str]]:
    targets = {name: site["target"] for name, site in sites.items()}
    target = next(iter(targets.values()))["name"]
    text = [name for name, about in targets.items() if about["text"]]
    labels = in_order(label for about in targets.values() for label in about["labels"])
    family = "logistic" if spec.positive else spec.family
    if family == "auto":
        numbers = [name for name, about in targets.items() if not about["text"]]
        _text_or_numbers(target, text, numbers, "give it the same labels everywhere")
        family = _family(target, bool(text), labels, list(targets.values()))
    if family in ("linear", "poisson"):
        return family, []
    positive = set(map(label_key, spec.positive))
    for one, other in twins(labels):
        if not positive or (label_key(one) in positive) != (label_key(other) in positive):
            raise InputError(
                f"the labels {one!r} and {other!r} of {target} differ only in punctuation; "
                "spell them alike, or name all that count as 1 in --positive"
            )
    if len(labels) > limits.CLASSES:
        raise InputError(f"{target} has over {limits.CLASSES:,} classes, which is the limit")
    if family == "logistic" and not positive and len(labels) > 2:
        raise InputError(
            f"{target} has the labels {listed(labels)}; name those that count as 1 in --positive"
        )
    return family, labels


def _family(target: str, text: bool, labels: list[str], targets: list[Description]) -> str:
    """Rare values stay at their sites, so the root knows only bounds on how many values there are."""
    at_least = max(len(labels), *(about["distinct"] for about in targets))
    at_most = sum(about["distinct"] for about in targets)
    whole = all(about["whole"] for about in targets)
    if text:
        return "logistic" if len(labels) <= 2 else "softmax"
    if at_least <= 2 and (len(labels) == 2 or (at_most <= 2 * len(targets) and whole and labels)):
        return "logistic"
    if whole and at_least <= MOST_CODES and (at_most <= MOST_CODES or labels):
        raise InputError(
            f"{target} holds a few whole numbers, which may be classes, counts or scores; "
            "give --family softmax, poisson or linear, or --positive"
        )
    return "linear"


def _columns(sites: dict[str, Description], notes: list[str]) -> list[dict[str, Any]]:
    found: dict[str, dict[str, Description]] = {}
    for name, site in sites.items():
        for column in site["columns"]:
            found.setdefault(key(column["name"]), {})[name] = column
    columns = []
    for at in found.values():
        name = next(iter(at.values()))["name"]
        kinds = {
            kind: [s for s, c in at.items() if c["kind"] == kind] for kind in ("text", "numbers", "dates")
        }
        if kinds["dates"]:
            notes.append(f"column {name} left out: it holds dates")
            continue
        if len(at) < len(sites):
            lacking = [site for site in sites if site not in at]
            raise InputError(
                f"column {name} is at {listed(list(at))} but not at {listed(lacking)}; add it, or --drop it"
            )
        _text_or_numbers(
            name, kinds["text"], kinds["numbers"], "mend it, or name it in --categorical or --drop"
        )
        levels = in_order(level for column in at.values() for level in column["levels"])
        if len(levels) > limits.LEVELS:
            raise too_many_levels(name)
        notes += [f"column {name} has both {a!r} and {b!r}, kept apart" for a, b in twins(levels)[:3]]
        columns.append({"name": name, "levels": levels if kinds["text"] else None})
    return columns


def _width(sites: dict[str, Description]) -> int:
    """A sparse file may stop before the last feature; a dense one must have them all."""
    widest = max(sites, key=lambda name: sites[name]["width"])
    width: int = sites[widest]["width"]
    for name, site in sites.items():
        if site["width"] < width and not site["sparse"]:
            raise InputError(f"{name} has {site['width']:,} numbered columns, but {widest} has {width:,}")
    return width
