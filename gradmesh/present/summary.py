"""A result as text for a person to read."""

from gradmesh.present.sheets import flow_text, sheet_text
from gradmesh.present.text import paragraph
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.jobs.fit_sheets import fit_sheets
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.result import PENALTIES, Result
from gradmesh_core.methods.measures import VALIDATION
from gradmesh_core.wording import listed, option, rows_of

SHOWN_LEVELS = 20  # classes, and reference levels
ROLES = {"time": "time", "exposure": "exposure", "offset": "offset", "case_weights": "weights"}
DIGITS = {"lr_p": 3}  # significant ones; other numbers have 6
HEADINGS = {
    "log_likelihood": "log-likelihood", "aic": "AIC", "residual_df": "residual df",
    "alpha": "dispersion α", "alpha_std_error": "its std error", "lr_chi2": "χ²", "lr_df": "df", "lr_p": "p",
    "log_loss": "log-loss", "auc": "AUC", "rmse": "RMSE", "r2": "R²",
}  # fmt: skip


def named_numbers(values: dict[str, float]) -> str:
    shown = (
        (name, f"{value:,}" if isinstance(value, int) else f"{value:.{DIGITS.get(name, 6)}g}")
        for name, value in values.items()
        if value is not None
    )
    return ", ".join(f"{HEADINGS.get(name, name)} {value}" for name, value in shown)


def statistic_lines(result: Result) -> list[str]:
    """The kind of errors and the tests of proportional hazards are shown elsewhere."""
    statistics = result.statistics or {}
    elsewhere = ("standard_errors", "clusters", "ph_", "lr_")
    lines = [named_numbers({name: x for name, x in statistics.items() if not name.startswith(elsewhere)})]
    if test := {name: x for name, x in statistics.items() if name.startswith("lr_")}:
        lines.append(f"likelihood ratio against no predictors: {named_numbers(test)}")
    return list(filter(None, lines))


def method(result: Result) -> str:
    """The algorithm, with the settings that were chosen for it."""
    shown = (
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in result.settings.items()
    )
    return result.algorithm + (f" ({', '.join(shown)})" if result.settings else "")


def summary(result: Result) -> str:
    warnings = [f"warning: {warning}" for warning in result.warnings]
    status = result.status.replace("_", " ")
    lines = [f"{status}: {result.iterations:,} iterations, {result.rounds:,} rounds, {result.seconds:.2f} s"]
    if result.simulated_seconds is not None:
        lines[0] += f"; {result.simulated_seconds:,.4g} s on the simulated links"
    lines += [f"{label + ':':11}{text}" for label, text in _facts(result).items() if text]
    closing = statistic_lines(result)
    closing += [f"held out: {named_numbers(result.holdout)}"] if result.holdout else []
    if result.validation and not result.holdout:
        best = min(result.validation, key=lambda check: check["validation_loss"])
        scores = {name.removeprefix(VALIDATION): value for name, value in best.items() if name != "iteration"}
        closing.append(f"validation: {named_numbers(scores)}")
    closing += [f"note: {note}" for note in result.notes]
    tables = [flow_text(result.flow), *map(sheet_text, fit_sheets(result))]
    parts = [paragraph(warnings), paragraph(lines), *tables, paragraph(closing)]
    return "\n\n".join(filter(None, parts))


def _facts(result: Result) -> dict[str, str]:
    """The lines under the status, by label. An empty one does not apply to this result."""
    names = [site["name"] for site in result.sites]
    rows = f"{result.rows:,} rows at " if result.rows else ""
    return (model_facts(result, result.model) if result.model else {}) | {
        "penalty": _penalty(result),
        "errors": kind_of_errors(result),
        "method": method(result) + (f", as {result.reason}" if result.automatic else ""),
        "sites": rows + listed(names),
        "graph": _graph(result),
        "objective": f"{result.objective:.10g}; gradient norm {result.gradient_norm:.2g}, "
        f"disagreement {result.disagreement:.2g}",
    }


def model_facts(result: Result, model: Model) -> dict[str, str]:
    encoding = model.encoding
    kind = f"network of {len(result.parameters):,} parameters" if model.hidden else "model"
    facts = {"model": f"{result.family} {kind} of {encoding.target}"}
    if encoding.family == "cox":
        facts["model"] += ", stratified by site, with Efron's ties"
    facts |= {"formula": result.options.get("formula") or ""}
    facts |= {label: result.options.get(name) or "" for name, label in ROLES.items()}
    counts = result.class_rows  # an older release stored none
    if encoding.positive:
        counted = f" in {counts[1]:,} of {rows_of(result.rows)}" if counts else ""
        facts["event"] = f"{encoding.target} = {listed(encoding.positive)}{counted}"
    elif counts:
        classes = [f"{label} in {rows_of(n)}" for label, n in zip(encoding.labels, counts, strict=True)]
        facts["classes"] = listed(classes, SHOWN_LEVELS)
    return facts | {"reference": "" if model.hidden else _reference_levels(encoding)}


def kind_of_errors(result: Result) -> str:
    if result.std_errors is None:
        return ""
    kind, _, column = result.options.get("se", "model").partition(":")
    if kind == "cluster":
        clusters = (result.statistics or {}).get("clusters")
        return f"clustered by {column}" + (f", in {clusters:,} clusters" if clusters else "")
    return "robust (HC0)" if kind == "robust" else "model-based"


def _reference_levels(encoding: Encoding) -> str:
    """A level whose column was left out as aliased has no coefficient either, and so joins the reference."""
    levels = [f"{f.name} = {' or '.join(f.baselines)}" for f in encoding.features if f.baselines]
    return listed(levels, SHOWN_LEVELS)


def penalty_terms(result: Result) -> list[str]:
    return [f"{words} {size:.4g}" for name, words in PENALTIES.items() if (size := result.options.get(name))]


def _penalty(result: Result) -> str:
    if not result.options:  # an older release stored none, so nothing is known of it
        return ""
    terms = ", ".join(penalty_terms(result))
    if not terms:
        return "none"
    linear = result.model and not result.model.hidden
    if result.default_penalty:
        off = option("l2") + " 0 turns it off" + (", for standard errors" if linear else "")
        return f"{terms}, the default of 1/rows; {off}"
    tuned = result.cross_validation and result.cross_validation.tuning
    source = "by cross-validation" if tuned else "as given"
    return f"{terms}, {source}" + ("; only a fit with none has standard errors" if linear else "")


def _graph(result: Result) -> str:
    """Only gossip depends on the graph; sums are exact on any."""
    if not result.gossiped:
        return ""
    network = result.network
    return f"{network['topology']}, with mixing rate {network['lambda']:.4f} (0 is the fastest)"
