"""What a sweep gives back: one tidy table, and each run's trace."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from gradmesh.errors import in_python, with_detail
from gradmesh.present import figures
from gradmesh.present.spreadsheet import spreadsheet_text, write_csv
from gradmesh.present.text import cell, table
from gradmesh.sweeps.plot import Run, Trace, draw
from gradmesh_core.errors import GradmeshError
from gradmesh_core.jobs.result import Result
from gradmesh_core.wording import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Outcome: TypeAlias = Result | GradmeshError
TIME = "simulated_seconds"
FINAL = ("iterations", "rounds", "gradients", "bytes", TIME, "objective", "gradient_norm", "disagreement")


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    axes: list[str]  # the options that lead each row
    rows: list[dict[str, Any]]  # one for each run; `pandas.DataFrame(rows)` takes them
    traces: list[Trace]  # in the same order; empty for a run that was refused

    @classmethod
    def of(cls, settings: list[dict[str, Any]], outcomes: list[Outcome]) -> "Sweep":
        rows = [setting | _row(outcome) for setting, outcome in zip(settings, outcomes, strict=True)]
        if all(row[TIME] is None for row in rows):
            rows = [{name: value for name, value in row.items() if name != TIME} for row in rows]
        traces = [outcome.trace if isinstance(outcome, Result) else {} for outcome in outcomes]
        return cls(list(settings[0]), rows, traces)

    def __repr__(self) -> str:
        names = [name for name in self.rows[0] if name not in ("gradients", "bytes", "error")]
        cells = [[cell(row[name]) for name in names] for row in self.rows]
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

    @in_python()
    def plot(
        self,
        path: str | Path | None = None,
        *,
        x: str | Sequence[str] | None = None,
        y: str | None = None,
        ax: Any = None,
    ) -> "Figure":
        """A panel for each graph and each `x`. A line is the median over the seeds, and its band their range.

        `x` is iteration, rounds, gradients, bytes or simulated_seconds, or a list of them: by default the
        last where the runs have it, and otherwise the first. `y` is a measure of the trace: by default the
        optimality gap where the optimum is known, and otherwise the stationary gap. `ax` has your own
        Matplotlib Axes to draw on: one for each `x`, or a row of them for each graph.
        """
        runs = list(map(Run, self.rows, self.traces))
        costs: Sequence[str | None] = [x] if x is None or isinstance(x, str) else list(x)
        return figures.present(draw(runs, self.axes, costs, y, ax), path)


def _row(outcome: Outcome) -> dict[str, Any]:
    """No clock time, so the same sweep gives the same table anywhere. What is not finite is None."""
    if isinstance(outcome, GradmeshError):
        return {"status": "failed", **dict.fromkeys(FINAL), "error": str(with_detail(outcome))}
    last = {name: float(values[-1]) for name, values in outcome.trace.items()}
    found = last | {"bytes": int(last["bytes"])} | outcome.to_json(named=False)
    return {"status": outcome.status, **{name: found.get(name) for name in FINAL}, "error": outcome.error}
