"""A result as text for a person to read."""

from collections.abc import Sequence

import numpy as np

from gradmesh_core.data.table import as_number
from gradmesh_core.jobs.result import Result
from gradmesh_core.wording import listed, printable

SHOWN = 60  # coefficients; past this, only the largest
HEADINGS = {
    "t_values": "t", "z_values": "z", "p_values": "p", "lower_95": "95% from", "upper_95": "to",
    "log_likelihood": "log-likelihood", "aic": "AIC", "residual_df": "residual df",
    "log_loss": "log-loss", "auc": "AUC", "rmse": "RMSE", "r2": "R²",
}  # fmt: skip


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Columns of text. The first `left` of them are flush left, and the rest flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = (
        [
            cell.ljust(width) if i < left else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in aligned)


def figures(values: dict[str, float]) -> str:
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
    network, names = result.network, [site["name"] for site in result.sites]
    rows = f"{result.rows:,} rows at " if result.rows else ""
    lines = [
        f"{result.status.replace('_', ' ')}: {result.iterations:,} iterations, {result.rounds:,} rounds, "
        f"{result.seconds:.2f} s",
        f"method:    {method(result)}"
        + ("" if result.reason == "it was asked for" else f", as {result.reason}"),
        f"sites:     {rows}{listed(names)}; {network['topology']} graph, λ = {network['lambda']:.4f}",
        f"objective: {result.objective:.10g}; gradient norm {result.gradient_norm:.2g}, "
        f"disagreement {result.disagreement:.2g}",
    ]
    if model := result.model:
        counted = f" = {listed(model.encoding.positive)}" if model.encoding.positive else ""
        kind = f"network of {len(result.parameters):,} parameters" if model.hidden else "model"
        lines.insert(1, f"model:     {result.family} {kind} of {model.encoding.target}{counted}")
    closing = [figures(result.statistics)] if result.statistics else []
    closing += [f"held out: {figures(result.holdout)}"] if result.holdout else []
    closing += [f"note: {note}" for note in result.notes]
    parts = ["\n".join(map(printable, lines)), _coefficients(result), "\n".join(map(printable, closing))]
    return "\n\n".join(filter(None, parts))


def _coefficients(result: Result) -> str:
    model, values = result.model, result.parameters
    if not len(values) or (model and model.hidden):
        return ""
    names = model.encoding.names() if model else range(1, len(values) + 1)
    classes = model.encoding.labels if model and model.encoding.outputs > 1 else None
    shown = (
        np.sort(np.argpartition(-np.abs(values), SHOWN)[:SHOWN])
        if len(values) > SHOWN
        else range(len(values))
    )
    columns = (
        {"coefficient": values}
        if result.std_errors is None
        else {"coefficient": values, "std error": result.std_errors}
    )
    columns |= {HEADINGS[name]: column for name, column in result.tests().items()}
    rows = [[*["class"] * bool(classes), "", *columns]]
    for j in shown:
        label = [classes[j // len(names)]] if classes else []
        numbers = (f"{column[j]:.{3 if len(name) == 1 else 7}g}" for name, column in columns.items())
        rows.append([*label, str(names[j % len(names)]), *numbers])
    rest = f"\nThese are the largest of {len(values):,}; --json and the model file have all." * (
        len(values) > SHOWN
    )
    return table(rows, left=1 + bool(classes)) + rest


def spreadsheet_text(text: str) -> str:
    """A label that a spreadsheet would run as a formula gets the quote mark that keeps it text."""
    return (
        f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) and as_number(text) is None else text
    )
