"""What several experiments' figures share."""

from typing import TYPE_CHECKING

from gradmesh_core.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def log_axis(panel: "Axes", ticks: Array) -> None:
    """A logarithmic x axis, marked only at the values that were run."""
    panel.set_xscale("log")
    panel.set_xticks(ticks, [f"{value:,g}" for value in ticks])
    panel.set_xticks([], minor=True)
