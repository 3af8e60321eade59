"""A forest plot as the rows of a table. A place on its axis is a percentage, so it fits any width."""

import math
from typing import NamedTuple

import numpy as np

from gradmesh_core.jobs.coefficients import largest_coefficients
from gradmesh_core.jobs.effects import has_ratio
from gradmesh_core.jobs.fit_sheets import number_text, ratio_notes, ratio_texts
from gradmesh_core.jobs.result import Result

MARGIN = 6  # percent of the width at each end, for the outer ticks' labels
FARTHEST = 1e3  # a ratio beyond this, or its inverse, runs off the axis and does not squeeze the others
# The ratios that may have a tick above 1, from the finest set to the coarsest. Their inverses go below.
TICKS = ([1.01, 1.02], [1.05, 1.1], [1.25, 1.5], [2, 4], [2, 5, 10], [3, 10, 30], [10, 100, 1000])


class Row(NamedTuple):
    name: str
    estimate: str
    interval: str
    p: str
    places: list[float]  # of the estimate, and of any bounds
    is_cut: list[bool]  # for each place, whether it is really beyond the axis


class Forest(NamedTuple):
    heading: str
    is_log: bool
    rows: list[Row]
    ticks: list[tuple[float, str]]
    null: float  # the place of no effect
    notes: list[str]


def forest_of(result: Result, most: int) -> Forest | None:
    """Of the ratios, on a log axis; or of a linear model's coefficients. None if no coefficient has a row."""
    assert result.model is not None
    encoding = result.model.encoding
    tests = result.tests()
    is_log = bool(result.ratio_name)
    if is_log:
        values = np.column_stack(result.ratio_arrays())
    else:
        bounds = [tests.get(name, result.parameters * np.nan) for name in ("lower_95", "upper_95")]
        values = np.column_stack([result.parameters, *bounds])
    shown = largest_coefficients(result, most)
    if shown and not is_log:
        values[~has_ratio(encoding)] = np.nan
    shown = [each for each in shown if not np.isnan(values[each.position, 0])]
    if not shown:
        return None
    values = values[[each.position for each in shown]]
    with np.errstate(divide="ignore"):
        scaled = np.log(values) if is_log else values
    within = np.clip(scaled, -math.log(FARTHEST), math.log(FARTHEST)) if is_log else scaled
    low = min(np.nanmin(within), 0)
    high = max(np.nanmax(within), 0)
    ticks = _log_ticks(low, high) if is_log else _linear_ticks(low, high)
    low = min(low, *ticks)
    high = max(high, *ticks)

    def place(value: float) -> float:
        return round(float(MARGIN + (100 - 2 * MARGIN) * (value - low) / (high - low)), 2)

    # Softmax's p-values are of its coefficients, which are not taken against the first class.
    p_values = tests.get("p_values") if encoding.outputs == 1 else None
    rows = []
    for each, numbers, true, drawn in zip(shown, values, scaled, within, strict=True):
        estimate, lower, upper = ratio_texts(*numbers) if is_log else (number_text(x, ".3g") for x in numbers)
        rows.append(
            Row(
                name=each.name if each.label is None else f"{each.label}: {each.name}",
                estimate=estimate,
                interval=lower and f"{lower} to {upper}",
                p="" if p_values is None else _p_text(p_values[each.position]),
                places=[place(value) for value in drawn if not np.isnan(value)],
                is_cut=(np.abs(true) > np.abs(drawn)).tolist(),
            )
        )
    against = f" against {encoding.labels[0]}" if encoding.outputs > 1 else ""
    notes = ratio_notes(result) if is_log else ["The intercept and the pieces of any curve are not drawn."]
    if len(result.parameters) > most:
        notes.append(f"These have the largest of {len(result.parameters):,} coefficients.")
    heading = (result.ratio_name or "coefficient") + against
    return Forest(heading, is_log, rows, [(place(at), text) for at, text in ticks.items()], place(0), notes)


def _log_ticks(low: float, high: float) -> dict[float, str]:
    """By log(ratio). They reach about as far as the intervals, and a step past 1 on either side."""
    reach = math.exp(max(-low, high))
    above = next((ticks for ticks in TICKS if ticks[-1] * ticks[0] ** 0.5 >= reach), TICKS[-1])
    ratios = [1, *above, *(float(f"{1 / ratio:.2g}") for ratio in above)]
    step = math.log(above[0]) * 1.05
    near = (ratio for ratio in ratios if min(low, -step) <= math.log(ratio) <= max(high, step))
    return {math.log(ratio): f"{ratio:g}" for ratio in near}


def _linear_ticks(low: float, high: float) -> dict[float, str]:
    from matplotlib.ticker import MaxNLocator

    return {float(at): f"{at:g}" for at in MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)}


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else number_text(p, ".3f" if p < 0.1 else ".2f")
