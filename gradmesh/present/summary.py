"""A result as text for a person to read."""

from gradmesh.present.text import table
from gradmesh_core.jobs.coefficients import largest_coefficients
from gradmesh_core.jobs.result import Result
from gradmesh_core.wording import listed, printable

SHOWN = 60  # coefficients; past this, only the largest
DIGITS = {"t": 3, "z": 3, "p": 3}  # significant ones; other columns have 7
HEADINGS = {
    "t_values": "t", "z_values": "z", "p_values": "p", "lower_95": "95% from", "upper_95": "to",
    "log_likelihood": "log-likelihood", "aic": "AIC", "residual_df": "residual df",
    "log_loss": "log-loss", "auc": "AUC", "rmse": "RMSE", "r2": "R²",
}  # fmt: skip


def named_numbers(values: dict[str, float]) -> str:
    shown = (
        (name, f"{value:,}" if isinstance(value, int) else f"{value:.6g}")
        for name, value in values.items()
        if value is not None
    )
    return ", ".join(f"{HEADINGS.get(name, name)} {value}" for name, value in shown)


def method(result: Result) -> str:
    """The algorithm, with the settings that were chosen for it."""
    shown = (
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in result.settings.items()
    )
    return result.algorithm + (f" ({', '.join(shown)})" if result.settings else "")


def summary(result: Result) -> str:
    network = result.network
    names = [site["name"] for site in result.sites]
    rows = f"{result.rows:,} rows at " if result.rows else ""
    lines = [
        f"{result.status.replace('_', ' ')}: {result.iterations:,} iterations, {result.rounds:,} rounds, "
        f"{result.seconds:.2f} s",
        f"method:    {method(result)}" + (f", as {result.reason}" if result.automatic else ""),
        f"sites:     {rows}{listed(names)}; {network['topology']} graph, λ = {network['lambda']:.4f}",
        f"objective: {result.objective:.10g}; gradient norm {result.gradient_norm:.2g}, "
        f"disagreement {result.disagreement:.2g}",
    ]
    if model := result.model:
        counted = f" = {listed(model.encoding.positive)}" if model.encoding.positive else ""
        kind = f"network of {len(result.parameters):,} parameters" if model.hidden else "model"
        lines.insert(1, f"model:     {result.family} {kind} of {model.encoding.target}{counted}")
    closing = [named_numbers(result.statistics)] if result.statistics else []
    closing += [f"held out: {named_numbers(result.holdout)}"] if result.holdout else []
    closing += [f"note: {note}" for note in result.notes]
    parts = ["\n".join(map(printable, lines)), _coefficient_table(result), "\n".join(map(printable, closing))]
    return "\n\n".join(filter(None, parts))


def _coefficient_table(result: Result) -> str:
    """The largest coefficients in their own order, each with its standard error and test if it has them."""
    shown = largest_coefficients(result, SHOWN)
    if not shown:
        return ""
    values = result.parameters
    columns = {"coefficient": values}
    if result.std_errors is not None:
        columns["std error"] = result.std_errors
    columns |= {HEADINGS[name]: column for name, column in result.tests().items()}

    label_headings = [""] if shown[0].label is None else ["class", ""]
    rows = [[*label_headings, *columns]]
    for position, label, name in shown:
        labels = [name] if label is None else [label, name]
        numbers = [f"{column[position]:.{DIGITS.get(heading, 7)}g}" for heading, column in columns.items()]
        rows.append(labels + numbers)
    text = table(rows, left=len(label_headings))
    if len(values) > SHOWN:
        text += f"\nThese are the largest of {len(values):,}; --json and the model file have all."
    return text
