"""Tables and findings as text for a person to read."""

import textwrap

from gradmesh.present.text import paragraph, table
from gradmesh_core.data.flow import Flow
from gradmesh_core.jobs.comparison import Comparison
from gradmesh_core.jobs.exhibits import Sheet
from gradmesh_core.jobs.findings import Findings
from gradmesh_core.wording import listed

WIDTH = 110  # characters, at which a table's notes wrap


def sheet_text(sheet: Sheet) -> str:
    body = table([sheet.headings, *sheet.rows], left=sheet.labels)
    notes = (line for note in sheet.notes for line in textwrap.wrap(note, WIDTH, break_on_hyphens=False))
    return "\n".join(filter(None, [paragraph([sheet.title]), body, paragraph(notes)]))


def flow_text(flow: Flow | None) -> str:
    """Empty if no step could leave a row out."""
    return table(flow.lines()) if flow and flow.exclusions else ""


def comparison_summary(comparison: Comparison) -> str:
    return _between_remarks(comparison, [sheet_text(sheet) for sheet in comparison.sheets()])


def findings_summary(findings: Findings) -> str:
    sites = listed([site["name"] for site in findings.sites])
    status = f"{findings.rows:,} rows at {sites}: {findings.rounds:,} rounds, {findings.seconds:.2f} s"
    tables = map(sheet_text, findings.content.sheets())
    return _between_remarks(findings, [paragraph([status]), flow_text(findings.flow), *tables])


def _between_remarks(result: Findings | Comparison, parts: list[str]) -> str:
    warnings = paragraph(f"warning: {warning}" for warning in result.warnings)
    notes = paragraph(f"note: {note}" for note in result.notes)
    return "\n\n".join(filter(None, [warnings, *parts, notes]))
