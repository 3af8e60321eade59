"""One self-contained page of a study's results."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from gradmesh.present.report.sections import Reportable, Section, sections_of
from gradmesh_core import VERSION
from gradmesh_core.data.flow import Flow
from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic

ENDINGS = (".html", ".htm")


def write_report(results: Sequence[Reportable], path: Path, title: str | None) -> dict[str, list[str]]:
    """Write the page whole or not at all. Give the names of its `sections`, and its `warnings`."""
    import jinja2

    if not results:
        raise InputError("a report needs a result at least")
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"cannot write a page to {path}: end its name with .html")
    sections = sections_of(results)
    warnings: dict[str, list[str]] = defaultdict(list)
    for section in sections:
        for warning in section.warnings:
            warnings[warning].append(section.name)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(files(__name__).joinpath("page.html").read_text(encoding="utf-8")).render(
        title=title or "Study report",
        sites=list(dict.fromkeys(site for section in sections for site in section.sites)),
        warnings=warnings,
        flows=_flows(sections),
        sections=sections,
        version=VERSION,
    )
    with atomic(path) as file:
        file.write(page.encode(errors="replace"))
    return {"sections": [section.name for section in sections], "warnings": list(warnings)}


def _flows(sections: list[Section]) -> list[tuple[Flow, list[str]]]:
    """Each distinct flow, with the sections that share it."""
    found: dict[str, tuple[Flow, list[str]]] = {}
    for section in sections:
        if section.flow:
            _, names = found.setdefault(repr((section.flow, section.sites)), (section.flow, []))
            names.append(section.name)
    return list(found.values())
