"""Figures. Every one has one look, and none touches pyplot's global state."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic
from gradmesh_core.wording import option

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ENDINGS = (".png", ".svg", ".pdf")
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", ":", "-.")
INK = "#222222"
FAINT = "#888888"
MEASURES = {
    "validation_loss": "validation loss",
    "optimality_gap": "optimality gap  F(x̄) − F*",
    "residual": "residual  mean ‖xᵢ − x*‖²",
    "stationary_gap": "stationary gap  ‖∇F(x̄)‖²",
    "agreement_error": "agreement error  mean ‖xᵢ − x̄‖²",
    "tracking_error": "tracking error  mean ‖yᵢ − ȳ‖²",
}
COSTS = {
    "iteration": "iteration",
    "rounds": "rounds of communication",
    "gradients": "component gradients a node",
    "bytes": "bytes sent",
    "simulated_seconds": "simulated seconds",
}


def cost(asked: str | None, traces: Sequence[Mapping[str, Array]]) -> str:
    """The horizontal axis: by default the simulated time, if all the runs have it, or else the iteration."""
    timed = ["simulated_seconds" in trace for trace in traces]
    if asked is None:
        return "simulated_seconds" if all(timed) else "iteration"
    check_cost(asked, any(timed))
    return asked


def check_cost(name: str, timed: bool) -> None:
    if name not in COSTS:
        raise InputError(f"cannot draw against {name!r:.60}; choose from {', '.join(COSTS)}")
    if name == "simulated_seconds" and not timed:
        raise InputError(
            "there is no simulated time; give " + option("latency") + " or " + option("bandwidth")
        )


def panels(count: int, title: str = "", columns: int = 0) -> "tuple[Figure, list[Axes]]":
    """A figure of empty panels, by default three to a row at most."""
    from matplotlib.figure import Figure

    rows = math.ceil(count / (columns or 3))
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(max(4.3 * columns, 6), 3.4 * rows + 0.3), layout="constrained")
    if title:
        figure.suptitle(plain(title), color=INK, fontweight="bold", wrap=True)
    axes = [figure.add_subplot(rows, columns, position + 1) for position in range(count)]
    for panel in axes:
        panel.set_prop_cycle(color=COLOURS * len(DASHES), linestyle=[d for d in DASHES for _ in COLOURS])
        panel.spines[["top", "right"]].set_visible(False)
        panel.spines[["left", "bottom"]].set_color(FAINT)
        panel.tick_params(which="both", color=FAINT, labelsize=9)
        panel.grid(color="#e8e8e8")
        panel.set_axisbelow(True)
    return figure, axes


def curve(panel: "Axes", x: Array, y: Array, label: str = "", **style: Any) -> None:
    """A line on a log scale. Values that such a scale cannot show are left out."""
    shown = drawable(y)
    panel.set_yscale("log")
    marks: dict[str, Any] = {"marker": "o", "markersize": 3} if shown.sum() <= 20 else {}
    panel.plot(x[shown], y[shown], label=plain(label), **marks | style)


def describe(panel: "Axes", title: str, x: str, y: str = "") -> None:
    """Name a panel and its axes, and give it a legend if its lines have labels."""
    panel.set_title(plain(title), fontsize=10, color=INK, loc="left")
    panel.set_xlabel(plain(x), fontsize=9)
    panel.set_ylabel(plain(y), fontsize=9)
    if panel.get_legend_handles_labels()[0]:
        panel.legend(fontsize=8, edgecolor="none", framealpha=0.85)


def plain(text: str) -> str:
    """Text that Matplotlib draws as it is, and never as mathematics."""
    return text.replace("$", r"\$")


def plot_trace(trace: Mapping[str, Array], title: str = "", x: str | None = None) -> "Figure":
    """One panel for each of the talk's measures that the trace has, against the cost `x`."""
    x = cost(x, [trace])
    names = [name for name in MEASURES if name in trace and drawable(trace[name]).any()]
    figure, axes = panels(len(names) or 1, title)
    for name, panel in zip(names, axes, strict=False):
        curve(panel, trace[x], trace[name])
        describe(panel, MEASURES[name], COSTS[x])
    if not names:
        describe(axes[0], "no measure was above zero", COSTS[x])
    return figure


def check_ending(path: str | Path) -> None:
    """Refuse a figure's name before any work goes into the figure."""
    if Path(path).suffix.lower() not in ENDINGS:
        raise InputError(f"cannot draw to {path}: end its name with {', '.join(ENDINGS)}")


def save(figure: "Figure", path: str | Path) -> None:
    """Write the figure whole or not at all, in the format of the path's ending."""
    check_ending(path)
    with atomic(Path(path)) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=110)


def present(figure: "Figure", path: str | Path | None) -> "Figure":
    """Make a figure ready to return to the user. With `path`, also write it."""

    def png() -> bytes:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=110)
        return image.getvalue()

    # Notebooks show only the figures that pyplot made, unless a figure has this method.
    figure._repr_png_ = png  # type: ignore[attr-defined]
    if path is not None:
        save(figure, path)
    return figure


def drawable(values: Array) -> Array:
    """Which values a log scale can show. Matplotlib's ticks overflow near the ends of the floats."""
    return (values > 1e-100) & (values < 1e100)
