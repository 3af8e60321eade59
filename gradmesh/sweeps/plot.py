"""A sweep's plot: a line for each setting, in a band over its seeds."""

import itertools
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from gradmesh.present import figures
from gradmesh.present.text import cell
from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

Trace: TypeAlias = dict[str, Array]
Setting: TypeAlias = tuple[Any, ...]
UNDRAWABLE = ("diverged", "failed")
DASHES = ("-", "--", ":", "-.", (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1)))


class Run(NamedTuple):
    row: dict[str, Any]
    trace: Trace


def draw(runs: list[Run], options: list[str], x: Sequence[str | None], y: str | None, ax: Any) -> "Figure":
    """A panel for each graph and cost. If `ax` has just one for each cost, the graphs share them."""
    traces = [run.trace for run in runs if run.trace]
    costs = [figures.cost(asked, traces) for asked in x or [None]]
    y = _measure(y, traces)
    graphs = _by_graph(runs)
    if ax is None:
        figure, panels = figures.panels(len(graphs) * len(costs), columns=len(costs) if len(costs) > 1 else 0)
    else:
        panels = _given_panels(ax, len(graphs), len(costs))
        figure = panels[0].figure.figure  # the whole of it, if the panel is in a subfigure
    lines = [name for name in options if name != "seed" and len(_grouped(runs, [name])) > 1]
    if len(panels) < len(graphs) * len(costs):
        graphs = {"auto": runs}
    else:
        lines = [name for name in lines if name != "topology"] or ["algorithm"]
    styles = _line_styles(list(_grouped(runs, lines)))

    drawn: dict[str, Line2D] = {}
    for panel, (graph, cost) in zip(panels, itertools.product(graphs, costs), strict=True):
        found, failed = _draw_lines(panel, graphs[graph], lines, styles, cost, y)
        drawn |= found
        note = textwrap.fill(f"diverged or failed: {'; '.join(failed)}", 56, max_lines=3) if failed else ""
        title = "" if graph == "auto" else f"{graph:.40} graph"
        label = f"{figures.COSTS[cost]}\n\n{note}".strip() if cost == costs[0] else figures.COSTS[cost]
        if ax is None:
            panel.sharey(panels[0])
            figures.describe(panel, title, label, figures.MEASURES[y] if cost == costs[0] else "")
        else:  # in the user's own fonts
            panel.set(xlabel=figures.plain(label), ylabel=figures.MEASURES[y])
            if len(graphs) > 1:
                panel.set_title(figures.plain(title))
            for name, line in found.items():
                line.set_label(name)
    if ax is None:
        _legend_below(figure, drawn, columns=min(len(panels), 3) + 1)
    return figure


def band(traces: list[Trace], x: str, y: str, end: float = math.inf) -> tuple[Array, ...]:
    """Values of x up to `end`, and the least, median and greatest y there. An ended run keeps its last y."""
    drawable = ((trace[x], trace[y], figures.drawable(trace[y])) for trace in traces)
    curves = [(xs[shown], np.log(ys[shown])) for xs, ys, shown in drawable if shown.any()]
    if not curves:
        return (np.zeros(0),) * 4
    at = np.unique(np.concatenate([xs for xs, _ in curves]).clip(max=end))
    values = np.exp([np.interp(at, xs, logs) for xs, logs in curves])
    return at, values.min(axis=0), np.median(values, axis=0), values.max(axis=0)


def _measure(asked: str | None, traces: list[Trace]) -> str:
    known = [name for name in figures.MEASURES if any(name in trace for trace in traces)]
    y = asked or (
        "optimality_gap" if all("optimality_gap" in trace for trace in traces) else "stationary_gap"
    )
    if y not in known:
        raise InputError(f"these runs can be drawn as {', '.join(known)}")
    return y


def _given_panels(ax: Any, graphs: int, costs: int) -> "list[Axes]":
    from matplotlib.axes import Axes

    panels = np.ravel(ax).tolist()
    if len(panels) not in (costs, graphs * costs) or not all(isinstance(panel, Axes) for panel in panels):
        for_graphs = f", or {graphs * costs} to keep the graphs apart" if graphs > 1 else ""
        raise InputError(f"`ax` takes {costs} of Matplotlib's Axes, one for each `x`{for_graphs}")
    return panels


def _draw_lines(
    panel: "Axes", runs: list[Run], lines: list[str], styles: dict[Setting, dict[str, Any]], x: str, y: str
) -> "tuple[dict[str, Line2D], list[str]]":
    """Returns the lines by label, and the labels of the runs that could not be drawn."""
    drawn = {}
    failed = []
    for setting, seeds in _grouped(runs, lines).items():
        values = zip(lines, map(cell, setting), strict=True)
        label = ", ".join(
            value if name == "algorithm" else f"{name} {value}" for name, value in values if value
        )
        # A run that diverged would flatten every other line, so it is only named.
        finished = [run for run in seeds if run.row["status"] not in UNDRAWABLE]
        if len(finished) < len(seeds):
            failed.append(f"{label} ({len(seeds) - len(finished)} of {len(seeds)})" if finished else label)
        shown = [run for run in finished if x in run.trace and y in run.trace]
        # Nothing is known of a run past its budget, but one that converged stays where it is.
        ends = [run.trace[x][-1] for run in shown if run.row["status"] != "converged"]
        at, low, middle, high = band([run.trace for run in shown], x, y, min(ends, default=math.inf))
        if len(at):
            figures.curve(panel, at, middle, marker="", **styles[setting])
            panel.fill_between(at, low, high, color=styles[setting]["color"], alpha=0.2, linewidth=0)
            drawn[figures.plain(label)] = panel.lines[-1]
    return drawn, failed


def _legend_below(figure: "Figure", lines: "dict[str, Line2D]", columns: int) -> None:
    figure.legend(
        list(lines.values()),
        list(lines),
        loc="outside lower center",
        ncols=columns,
        fontsize=8,
        frameon=False,
    )
    figure.set_figheight(1.15 * figure.get_figheight() + 0.18 * math.ceil(len(lines) / columns))


def _by_graph(runs: list[Run]) -> dict[str, list[Run]]:
    """A method with a graph of its own is drawn beside those on each of the others."""
    graphs = [graph for (graph,) in _grouped(runs, ["topology"]) if graph] or ["auto"]
    return {graph: [run for run in runs if run.row["topology"] in (graph, None)] for graph in graphs}


def _grouped(runs: Iterable[Run], names: list[str]) -> dict[Setting, list[Run]]:
    groups: dict[Setting, list[Run]] = {}
    for run in runs:
        groups.setdefault(tuple(run.row[name] for name in names), []).append(run)
    return groups


def _line_styles(lines: list[Setting]) -> dict[Setting, dict[str, Any]]:
    """A colour for each value of the first option, and a kind of dash for each setting of the others."""
    firsts = list(dict.fromkeys(v[0] for v in lines))
    others = list(dict.fromkeys(v[1:] for v in lines))
    styles = {}
    for line in lines:
        lap, colour = divmod(firsts.index(line[0]), len(figures.COLOURS))
        dash = DASHES[(lap * len(others) + others.index(line[1:])) % len(DASHES)]
        styles[line] = {"color": figures.COLOURS[colour], "linestyle": dash}
    return styles
