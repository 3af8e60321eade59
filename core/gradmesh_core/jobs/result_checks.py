"""The parts of a stored result that the commands read, and their types. Other keys pass unseen."""

import math
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta

from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.model_checks import checked_model
from gradmesh_core.methods.measures import COLUMNS
from gradmesh_core.protocol.records import as_record, require

Count = Annotated[int, Meta(ge=0, le=2**53)]
Measure = float | None  # JSON has no number for one that is not finite


class Site(TypedDict):
    name: str
    rows: Count


class Options(TypedDict, total=False):
    formula: str | None
    where: str | None
    define: list[str]
    na: list[str]
    missing: str
    holdout: float
    exposure: str | None
    offset: str | None
    case_weights: str | None
    time: str | None
    se: Annotated[str, Meta(pattern=r"^(model\Z|robust\Z|cluster:)")]
    l1: float
    l2: float | None
    nonconvex: float


class JobRecord(TypedDict, total=False):
    id: str | None
    date: str
    version: str
    model: str
    options: Options


class OfAnyJob(TypedDict):
    sites: list[Site]
    rounds: Count
    seconds: float
    notes: list[str]
    warnings: NotRequired[list[str]]
    job: NotRequired[JobRecord]


Network = TypedDict("Network", {"topology": str, "weights": str, "lambda": float})


class OfFit(OfAnyJob):
    status: Literal["converged", "completed"]
    error: None
    algorithm: str
    reason: str
    family: str | None
    iterations: Count
    objective: Measure
    gradient_norm: Measure
    disagreement: Measure
    network: Network
    settings: dict[str, str | bool | Measure]
    history: list[list[Measure]]
    point: list[float] | None
    buffers: list[Measure] | None
    std_errors: list[Measure] | None
    statistics: dict[str, str | Measure] | None
    holdout: dict[str, Measure] | None
    automatic: NotRequired[bool]
    default_penalty: NotRequired[bool]
    class_rows: NotRequired[list[Count]]
    simulated_seconds: NotRequired[float | None]
    covariance: NotRequired[list[list[Measure]] | None]
    rows_mark: NotRequired[Count | None]
    validation: NotRequired[list[dict[str, Measure]]]


def checked_fit(record: Any) -> dict[str, Any]:
    """A model file's record, with NaN again in the measures that JSON made null."""
    fit: OfFit = as_record(record, OfFit)
    require(fit["history"] and 0 < len(fit["history"][0]) <= len(COLUMNS))
    require(isinstance(fit["settings"].get("compress", ""), str))
    checks = fit.get("validation", [])
    require(all(check.keys() == checks[0].keys() >= {"iteration", "validation_loss"} for check in checks))
    require(not checks or {row[0] for row in fit["history"]} <= {check["iteration"] for check in checks})
    if record["model"] is None:
        require(fit["point"] and not fit.get("class_rows"))
        require(all(fit.get(name) is None for name in ("family", "std_errors", "statistics", "covariance")))
    else:
        _check_against(checked_model(record["model"]), fit)
    measures = {name: record[name] for name in ("objective", "gradient_norm", "disagreement")}
    return record | _with_nan(measures) | {"validation": list(map(_with_nan, checks))}


def _with_nan(measures: dict[str, Measure]) -> dict[str, float]:
    return {name: math.nan if value is None else value for name, value in measures.items()}


def _check_against(model: Model, fit: OfFit) -> None:
    encoding = model.encoding
    size = len(model.parameters)
    require(fit["family"] == encoding.family and fit["point"] is None and fit["buffers"] is None)
    require(len(fit.get("class_rows", [])) in (0, 2 if encoding.positive else len(encoding.labels)))
    if (covariance := fit.get("covariance")) is not None:
        require(fit["std_errors"] and {len(covariance), *map(len, covariance)} == {size})
    statistics = fit["statistics"]
    require((statistics is None) == (fit["std_errors"] is None))
    if statistics is None:
        return
    require(len(fit["std_errors"] or ()) == size and not model.hidden)
    require(not any(isinstance(x, str) for name, x in statistics.items() if name != "standard_errors"))
    is_needed = {
        "aic": statistics.get("log_likelihood") is not None,
        "residual_df": model.family.estimates_dispersion,
        "alpha": "alpha" in statistics,
        "ph_df": "ph_p" in statistics,
    }
    require(all(statistics.get(name) is not None for name, needed in is_needed.items() if needed))


def check_content(content: Any) -> None:
    """Each kind of findings has its own lists that must go together, so the test is that it can be shown."""
    content.methods()
    for sheet in content.sheets():
        require(all(len(row) == len(sheet.headings) for row in sheet.rows))
    for series in (series for chart in content.charts() for series in chart.series):
        require(len(series.x) == len(series.y))
        require(len(series.lower) == len(series.upper) in (0, len(series.x)))
