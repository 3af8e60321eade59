"""What a sweep gives back: one tidy table, and a plot with bands over the seeds."""

import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gradmesh.errors import with_detail
from gradmesh.present import figures
from gradmesh.present.spreadsheet import spreadsheet_text, write_csv
from gradmesh.present.text import table
from gradmesh_core.arrays import Array
from gradmesh_core.errors import GradmeshError, InputError
from gradmesh_core.jobs.result import Result
from gradmesh_core.wording import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Outcome: TypeAlias = Result | GradmeshError
Trace: TypeAlias = dict[str, Array]
COSTS = {
    "iteration": "iteration",
    "rounds": "rounds of communication",
    "gradients": "component gradients a node",
    "bytes": "bytes sent",
}
UNDRAWABLE = ("diverged", "failed")
DASHES = ("-", "--", ":", "-.", (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1)))
FINAL = ("iterations", "rounds", "gradients", "bytes", "objective", "gradient_norm", "disagreement")


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    axes: list[str]  # the options that lead each row
    rows: list[dict[str, Any]]  # one for each run; `pandas.DataFrame(rows)` takes them
    traces: list[Trace]  # in the same order; empty for a run that was refused

    @classmethod
    def of(cls, settings: list[dict[str, Any]], outcomes: list[Outcome]) -> "Sweep":
        rows = [setting | _row(outcome) for setting, outcome in zip(settings, outcomes, strict=True)]
        traces = [outcome.trace if isinstance(outcome, Result) else {} for outcome in outcomes]
        return cls(list(settings[0]), rows, traces)

    def __repr__(self) -> str:
        names = [name for name in self.rows[0] if name not in ("gradients", "bytes", "error")]
        cells = [[_cell(row[name]) for name in names] for row in self.rows]
        refusals = dict.fromkeys(row["error"] for row in self.rows if row["status"] == "failed")
        notes = (printable(f"failed: {error}") for error in refusals)
        return "\n".join([table([names, *cells], left=len(self.axes) + 1), *notes])

    def save(self, path: str | Path) -> None:
        """Write the table as CSV, with every digit."""
        cells = (
            [spreadsheet_text(value) if isinstance(value, str) else value for value in row.values()]
            for row in self.rows
        )
        write_csv(path, self.rows[0], cells)

    def plot(self, path: str | Path | None = None, *, x: str = "iteration", y: str | None = None) -> "Figure":
        """A panel for each graph. A line is the median over the seeds, and its band their range.

        `x` is iteration, rounds, gradients or bytes. `y` is a measure of the trace: by default the
        optimality gap where the optimum is known, and otherwise the stationary gap.
        """
        traces = [trace for trace in self.traces if trace]
        known = [name for name in figures.MEASURES if any(name in trace for trace in traces)]
        y = y or ("optimality_gap" if all("optimality_gap" in t for t in traces) else "stationary_gap")
        if x not in COSTS or y not in known:
            raise InputError(f"these runs can be drawn as {', '.join(known)}, against {', '.join(COSTS)}")
        every = range(len(self.rows))
        varied = [name for name in self.axes if len(self._grouped(every, [name])) > 1]
        lines = [name for name in varied if name not in ("topology", "seed")] or ["algorithm"]
        graphs = self._grouped(every, ["topology"])
        styles = _line_styles(list(self._grouped(every, lines)))
        figure, panels = figures.panels(len(graphs))
        drawn = {}
        for panel, ((graph,), runs) in zip(panels, graphs.items(), strict=True):
            panel.sharey(panels[0])
            failed = []
            for values, seeds in self._grouped(runs, lines).items():
                pairs = zip(lines, map(_cell, values), strict=True)
                label = ", ".join(v if name == "algorithm" else f"{name} {v}" for name, v in pairs if v)
                # A run that diverged would flatten every other line, so it is only named.
                finished = [self.traces[run] for run in seeds if self.rows[run]["status"] not in UNDRAWABLE]
                if len(finished) < len(seeds):
                    failed.append(
                        f"{label} ({len(seeds) - len(finished)} of {len(seeds)})" if finished else label
                    )
                at, low, middle, high = band([trace for trace in finished if y in trace], x, y)
                if len(at):
                    figures.curve(panel, at, middle, marker="", **styles[values])
                    panel.fill_between(at, low, high, color=styles[values]["color"], alpha=0.2, linewidth=0)
                    drawn[figures.plain(label)] = panel.lines[-1]
            note = (
                textwrap.fill(f"diverged or failed: {'; '.join(failed)}", 56, max_lines=3) if failed else ""
            )
            title = "" if graph == "auto" else f"{graph:.40} graph"
            figures.describe(panel, title, f"{COSTS[x]}\n\n{note}".strip(), figures.MEASURES[y])
        columns = min(len(panels), 3) + 1
        figure.legend(
            list(drawn.values()),
            list(drawn),
            loc="outside lower center",
            ncols=columns,
            fontsize=8,
            frameon=False,
        )
        figure.set_figheight(1.15 * figure.get_figheight() + 0.18 * math.ceil(len(drawn) / columns))
        return figures.present(figure, path)

    def _grouped(self, runs: Iterable[int], names: list[str]) -> dict[tuple[Any, ...], list[int]]:
        groups: dict[tuple[Any, ...], list[int]] = {}
        for run in runs:
            groups.setdefault(tuple(self.rows[run][name] for name in names), []).append(run)
        return groups


def _line_styles(lines: list[tuple[Any, ...]]) -> dict[tuple[Any, ...], dict[str, Any]]:
    """A colour for each value of the first option, and a kind of dash for each setting of the others."""
    firsts = list(dict.fromkeys(v[0] for v in lines))
    others = list(dict.fromkeys(v[1:] for v in lines))
    styles = {}
    for line in lines:
        lap, colour = divmod(firsts.index(line[0]), len(figures.COLOURS))
        dash = DASHES[(lap * len(others) + others.index(line[1:])) % len(DASHES)]
        styles[line] = {"color": figures.COLOURS[colour], "linestyle": dash}
    return styles


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def band(traces: list[Trace], x: str, y: str) -> tuple[Array, ...]:
    """Values of x, and the least, median and greatest y there. A run that has ended keeps its last y."""
    drawable = ((trace[x], trace[y], figures.drawable(trace[y])) for trace in traces)
    curves = [(xs[shown], np.log(ys[shown])) for xs, ys, shown in drawable if shown.any()]
    if not curves:
        return (np.zeros(0),) * 4
    at = np.unique(np.concatenate([xs for xs, _ in curves]))
    values = np.exp([np.interp(at, xs, logs) for xs, logs in curves])
    return at, values.min(axis=0), np.median(values, axis=0), values.max(axis=0)


def _row(outcome: Outcome) -> dict[str, Any]:
    """No clock time, so the same sweep gives the same table anywhere. What is not finite is None."""
    if isinstance(outcome, GradmeshError):
        return {"status": "failed", **dict.fromkeys(FINAL), "error": str(with_detail(outcome))}
    last = {name: float(values[-1]) for name, values in outcome.trace.items()}
    found = last | {"bytes": int(last["bytes"])} | outcome.to_json(named=False)
    return {"status": outcome.status, **{name: found.get(name) for name in FINAL}, "error": outcome.error}
