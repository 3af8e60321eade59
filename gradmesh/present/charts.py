"""A job's charts, drawn with Matplotlib."""

import io
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gradmesh.present.figures import panels
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.exhibits import Chart
from gradmesh_core.wording import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot(charts: Sequence[Chart]) -> "Figure":
    """Side by side."""
    if not charts:
        raise InputError("this result has nothing to plot")
    figure, all_axes = panels(len(charts))
    for axes, chart in zip(all_axes, charts, strict=True):
        draw(chart, axes)
    return figure


def svg(chart: Chart) -> str:
    """An element for a page. Its words stay text, which Matplotlib escapes and the browser draws."""
    import matplotlib

    figure = plot([chart])
    figure.set_size_inches(4.6, 3.6)
    file = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts may have what Matplotlib's lack
        figure.savefig(file, format="svg", metadata=no_metadata)
    return "<svg" + file.getvalue().partition("<svg")[2]


def draw(chart: Chart, axes: "Axes") -> None:
    steps = chart.style == "steps"
    lines = []
    for series in chart.series:
        marks: dict[str, Any] = (
            {"linestyle": "none", "marker": "o", "markersize": 4} if chart.style == "points" else {}
        )
        (line,) = axes.plot(series.x, series.y, drawstyle="steps-post" if steps else "default", **marks)
        lines.append(line)
        if series.lower:
            lower, upper = np.array([series.lower, series.upper], dtype=float)
            colour = line.get_color()
            if chart.style == "points":
                axes.vlines(series.x, lower, upper, color=colour, linewidth=1)
            else:
                step: Literal["post"] | None = "post" if steps else None
                axes.fill_between(series.x, lower, upper, step=step, color=colour, alpha=0.15, linewidth=0)
    if chart.diagonal:
        axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    if chart.log_y:
        _as_ratios(axes)
    elif all(series.y[:1] == [1] and min(series.y) >= 0 and max(series.y) == 1 for series in chart.series):
        axes.set_ylim(0, 1.02)  # survival that is cut off above 0 seems to fall further than it does
    axes.set_title(printable(chart.title), loc="left", fontsize=10, parse_math=False)
    axes.set_xlabel(printable(chart.x_label), fontsize=9, parse_math=False)
    axes.set_ylabel(printable(chart.y_label), fontsize=9, parse_math=False)
    if len(lines) > 1:
        names = [printable(series.name) for series in chart.series]
        for text in axes.legend(lines, names, fontsize=8, edgecolor="none").get_texts():
            text.set_parse_math(False)


def _as_ratios(axes: "Axes") -> None:
    """A log axis with plain numbers, and a line at 1."""
    from matplotlib import ticker

    axes.set_yscale("log")
    axes.axhline(1, color="grey", linestyle=":", linewidth=1)
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 1000 else (1,)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())
