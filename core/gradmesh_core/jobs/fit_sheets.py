"""A fit's tables, for a terminal, the report and the dashboard."""

import math

import numpy as np

from gradmesh_core.jobs.coefficients import Coefficient, largest_coefficients
from gradmesh_core.jobs.effects import curve_terms
from gradmesh_core.jobs.exhibits import Sheet
from gradmesh_core.jobs.result import Result
from gradmesh_core.limits import COVARIANCE_PARAMETERS

SHOWN = 60  # coefficients; past this, only the largest


def fit_sheets(result: Result, most: int = SHOWN) -> list[Sheet]:
    """Those that this fit has, of: coefficients and ratios, tests, and cross-validated scores."""
    sheets = [coefficient_sheet(result, most), class_ratio_sheet(result, most)]
    return [*(sheet for sheet in sheets if sheet.rows), *assessment_sheets(result)]


def assessment_sheets(result: Result) -> list[Sheet]:
    sheets = [joint_test_sheet(result), proportional_hazards_sheet(result)]
    scores = result.cross_validation.sheets() if result.cross_validation else []
    return [*(sheet for sheet in sheets if sheet.rows), *scores]


def coefficient_sheet(result: Result, most: int = SHOWN) -> Sheet:
    """The largest, in their own order. The interval is the ratio's, if the model has ratios."""
    shown = largest_coefficients(result, most)
    positions = [each.position for each in shown]
    tests = result.tests()
    columns = _label_columns(shown)
    labels = len(columns)
    numbers = {"coefficient": (result.parameters, 7), "std error": (result.std_errors, 7)}
    numbers |= {name: (tests.get(f"{name}_values"), 3) for name in ("t", "z", "p")}
    has_ratios = bool(result.ratio_name) and labels == 1
    if not has_ratios:
        numbers |= {"95% from": (tests.get("lower_95"), 7), "to": (tests.get("upper_95"), 7)}
    for heading, (values, digits) in numbers.items():
        if values is not None:
            columns[heading] = [f"{value:.{digits}g}" for value in values[positions]]
    notes = ratio_notes(result) if has_ratios else []
    if has_ratios:
        columns |= _ratio_columns(result, positions)
    if shown and len(result.parameters) > most:
        notes.append(
            f"These are the largest of {len(result.parameters):,}; --json and the model file have all."
        )
    if (
        result.std_errors is not None
        and result.covariance is None
        and len(result.parameters) > COVARIANCE_PARAMETERS
    ):
        notes.append(
            f"The covariance and the joint tests are kept for {COVARIANCE_PARAMETERS} parameters at most."
        )
    return _sheet("Coefficients", columns, notes, labels)


def class_ratio_sheet(result: Result, most: int = SHOWN) -> Sheet:
    """Softmax's coefficients sum to 0 over the classes, so its ratios are not their exponentials."""
    model = result.model
    if not (model and result.ratio_name and model.encoding.outputs > 1):
        return Sheet("", [], [])
    ratios = result.ratio_arrays().ratio
    shown = [each for each in largest_coefficients(result, most) if not np.isnan(ratios[each.position])]
    columns = _label_columns(shown) | _ratio_columns(result, [each.position for each in shown])
    title = f"Odds ratios of each class against {model.encoding.labels[0]}"
    return _sheet(title, columns, ratio_notes(result), labels=2)


def joint_test_sheet(result: Result) -> Sheet:
    """Of the terms with several coefficients. The test of any other is its coefficient's own."""
    rows = [
        [term, number_text(test["statistic"], ".4g"), str(test["df"]), number_text(test["p_value"], ".3g")]
        for term, test in result.joint_tests.items()
        if test["df"] > 1
    ]
    notes = []
    if any(not row[1] for row in rows):
        notes.append("A term has no test if its coefficients' covariance is singular, as with few clusters.")
    if rows and _has_products(result):
        notes.append(
            "A term that is also in a product is tested where the other factors are 0 or the reference."
        )
    statistic = "χ²" if result.test_df is None else "F"
    return Sheet("Joint Wald tests", ["term", statistic, "df", "p"], rows, notes)


def proportional_hazards_sheet(result: Result) -> Sheet:
    statistics = result.statistics or {}
    terms = result.model.encoding.terms() if result.model and "ph_p" in statistics else {}
    rows = [[term, number_text(statistics.get(f"ph_p[{term}]"), ".3g")] for term in terms]
    if rows:
        rows.append([f"all together ({statistics['ph_df']} df)", number_text(statistics["ph_p"], ".3g")])
    note = "Schoenfeld's score test. A small p says that a hazard ratio changes with time."
    return Sheet("Tests of proportional hazards", ["term", "p"], rows, [note])


def ratio_notes(result: Result) -> list[str]:
    """What a reader must know so as not to misread the ratios."""
    assert result.model
    notes = []
    if result.penalised:
        notes.append("The penalty pulls the ratios towards 1, so they have no intervals.")
    if curve_terms(result.model.encoding):
        notes.append("The pieces of a spline or polynomial have no ratios, as none can change alone.")
    if _has_products(result):
        notes.append(
            "A ratio of a factor that is in a product holds where the other factors are 0 or the reference; "
            "the product's own multiplies it."
        )
    return notes


def ratio_texts(*values: float) -> list[str]:
    """A ratio and its bounds, with enough decimals to tell them from 1. Those that are NaN are empty.

    >>> ratio_texts(2.5, 0.04321, 144.66), ratio_texts(1.0012, 0.9991, 1.0033)
    (['2.50', '0.0432', '145'], ['1.0012', '0.9991', '1.0033'])
    """
    reach = max((abs(value - 1) for value in values if math.isfinite(value)), default=0) or 1
    decimals = min(max(1 - math.floor(math.log10(reach)), 2), 8)
    return [number_text(value, f".{decimals}f" if 0.1 <= value < 100 else ".3g") for value in values]


def number_text(value: float | None, style: str) -> str:
    return "" if value is None or math.isnan(value) else format(value, style)


def _ratio_columns(result: Result, positions: list[int]) -> dict[str, list[str]]:
    texts = [ratio_texts(*row) for row in np.transpose([each[positions] for each in result.ratio_arrays()])]
    columns = {
        result.ratio_name: [ratio for ratio, _, _ in texts],
        "95% interval": [lower and f"{lower} to {upper}" for _, lower, upper in texts],
    }
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def _label_columns(shown: list[Coefficient]) -> dict[str, list[str]]:
    classes = [each.label for each in shown if each.label is not None]
    return ({"class": classes} if classes else {}) | {"": [each.name for each in shown]}


def _has_products(result: Result) -> bool:
    terms = result.model.encoding.derivation.terms if result.model else []
    return any(len(term.codings) > 1 for term in terms)


def _sheet(title: str, columns: dict[str, list[str]], notes: list[str], labels: int) -> Sheet:
    return Sheet(
        title, list(columns), [list(row) for row in zip(*columns.values(), strict=True)], notes, labels
    )
