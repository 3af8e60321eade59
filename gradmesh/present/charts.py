"""A job's charts, drawn with Matplotlib."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.exhibits import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot(charts: Sequence[Chart]) -> "Figure":
    """Side by side."""
    from matplotlib.figure import Figure

    if not charts:
        raise InputError("this result has nothing to plot")
    figure = Figure(figsize=(5.5 * len(charts), 4.2), layout="constrained")
    for axes, chart in zip(figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True):
        draw(chart, axes)
    return figure


def draw(chart: Chart, axes: "Axes") -> None:
    steps = chart.style == "steps"
    lines = []
    for series in chart.series:
        style = "o" if chart.style == "points" else "-"
        (line,) = axes.plot(series.x, series.y, style, drawstyle="steps-post" if steps else "default")
        lines.append(line)
        if series.lower:
            lower, upper = np.array([series.lower, series.upper], dtype=float)
            colour = line.get_color()
            if chart.style == "points":
                axes.vlines(series.x, lower, upper, color=colour)
            else:
                step: Literal["post"] | None = "post" if steps else None
                axes.fill_between(series.x, lower, upper, step=step, color=colour, alpha=0.15, linewidth=0)
    if chart.diagonal:
        axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.set_title(chart.title, parse_math=False)
    axes.set_xlabel(chart.x_label, parse_math=False)
    axes.set_ylabel(chart.y_label, parse_math=False)
    if len(lines) > 1:
        for text in axes.legend(lines, [series.name for series in chart.series]).get_texts():
            text.set_parse_math(False)
