"""What the page says of each result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from gradmesh.present import charts
from gradmesh.present.report import methods
from gradmesh.present.report.forest import Forest, forest_of
from gradmesh.present.summary import (
    kind_of_errors,
    model_facts,
    named_numbers,
    penalty_terms,
    statistic_lines,
)
from gradmesh_core.data.flow import Flow
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.comparison import Comparison
from gradmesh_core.jobs.exhibits import Sheet
from gradmesh_core.jobs.findings import Findings, model_mark
from gradmesh_core.jobs.fit_charts import fit_charts
from gradmesh_core.jobs.fit_sheets import assessment_sheets, coefficient_sheet
from gradmesh_core.jobs.result import Result

Reportable: TypeAlias = Result | Findings | Comparison

# Each kind's heading, in a paper's order.
HEADINGS = {
    "describe": "Characteristics",
    "survival": "Survival",
    "fit": "Model",
    "compare": "Comparison",
    "evaluate": "Evaluation",
}
SHOWN = 200  # coefficients; past this, only the largest


@dataclass
class Section:
    name: str
    warnings: list[str]
    notes: list[str]
    methods: str
    sheets: list[Sheet]
    sites: list[str] = field(default_factory=list)
    flow: Flow | None = None
    facts: dict[str, str] = field(default_factory=dict)
    forest: Forest | None = None
    figures: list[tuple[str, str]] = field(default_factory=list)  # each one's title and SVG
    appendix: Sheet | None = None
    origin: str = ""  # the job that it came from


def sections_of(results: Sequence[Reportable]) -> list[Section]:
    """Results of one kind stay in the order given, and are numbered if there are several."""
    totals = Counter(map(_kind, results))
    sections = []
    models: dict[str, str] = {}  # their names here, by mark
    for kind, heading in HEADINGS.items():
        for number, result in enumerate((each for each in results if _kind(each) == kind), 1):
            section = _section(f"{heading} {number}" if totals[kind] > 1 else heading, result)
            if isinstance(result, Result):
                models[model_mark(result.parameters)] = section.name
            elif isinstance(result, Findings) and (mark := result.job.get("model")):
                section.facts["scores of"] = models.get(mark, "a model that is not in this report")
            sections.append(section)
    return sections


def _kind(result: Reportable) -> str:
    return result.kind if isinstance(result, Findings) else "fit" if isinstance(result, Result) else "compare"


def _section(name: str, result: Reportable) -> Section:
    if isinstance(result, Comparison):
        return Section(name, result.warnings, result.notes, methods.of_comparison(result), result.sheets())
    if isinstance(result, Findings):
        content = result.content
        drawn = content.charts()
        section = Section(name, result.warnings, result.notes, methods.of_findings(result), content.sheets())
    else:
        drawn = fit_charts(result)
        section = _fit_section(name, result)
    section.sites = [site["name"] for site in result.sites]
    section.flow = result.flow
    section.figures = [(chart.title, charts.svg(chart)) for chart in drawn]
    job = result.job
    stamps = [
        job.get("id") and f"job {job['id']}",
        job.get("date"),
        job.get("version") and f"gradmesh {job['version']}",
    ]
    section.origin = ", ".join(filter(None, stamps))
    return section


def _fit_section(name: str, result: Result) -> Section:
    if result.model is None:
        cause = result.error or "it is the minimum of an objective, with no columns"
        raise InputError(f"{name} has no model to report: " + cause)
    facts = model_facts(result, result.model) | {
        "rows": f"{result.rows:,}",
        "penalty": ", ".join(penalty_terms(result)),
        "errors": kind_of_errors(result),
        "fit": "; ".join(statistic_lines(result)),
        "held out": named_numbers(result.holdout or {}),
    }
    coefficients = coefficient_sheet(result, SHOWN)
    return Section(
        name,
        result.warnings,
        result.notes,
        methods.of_fit(result, result.model),
        sheets=assessment_sheets(result),
        facts={label: text for label, text in facts.items() if text},
        forest=forest_of(result, SHOWN),
        appendix=coefficients if coefficients.rows else None,
    )
