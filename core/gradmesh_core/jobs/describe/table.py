"""Table 1 as records, which `pandas.DataFrame` takes as they are."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from gradmesh_core.data.labels import RARE
from gradmesh_core.jobs.describe.columns import Reading

QUARTERS = (0.25, 0.5, 0.75)
Scope: TypeAlias = Literal["all", "group", "site"]


def has_quartiles(values: int, k: int) -> bool:
    """Whether K values lie beyond each quartile, so that neither is a minimum or a maximum."""
    return values > (4 * k if k > 1 else 0)


class Figures(Struct, frozen=True):
    """Of one column in one part. The bounds are of its cells, with None where there are none to give."""

    low: Sequence[int | None]
    high: Sequence[int | None]
    mean: float | None
    sd: float | None
    quartiles: list[float]
    approximate: bool


class Part(Struct, frozen=True):
    """Some of the rows: all, a group's or a site's."""

    scope: Scope
    name: str
    rows: int


class Variable(Struct, frozen=True):
    name: str
    kind: str  # numbers or levels; or why it is not summarised


class Summary(Struct, frozen=True):
    """One column in one part. A count that is held back is None, and lies within its bounds."""

    column: str
    scope: Scope
    part: str
    count: int | None  # of the filled cells
    missing: int | None
    missing_low: int | None
    missing_high: int | None
    mean: float | None
    sd: float | None  # with n − 1
    q1: float | None
    median: float | None
    q3: float | None
    approximate: bool  # whether a rule changed or rounded those five


class Level(Struct, frozen=True):
    column: str
    scope: Scope
    part: str
    level: str
    count: int | None
    percent: float | None  # of the filled cells
    low: int | None
    high: int | None


class Records(Struct, frozen=True):
    by: str | None
    min_count: int
    parts: list[Part]
    columns: list[Variable]
    summaries: list[Summary]
    levels: list[Level]


class TableBuilder:
    def __init__(self, columns: list[Reading]) -> None:
        self.columns = columns
        self.parts: list[Part] = []
        self.summaries: list[Summary] = []
        self.levels: list[Level] = []
        self.with_rare: set[str] = set()

    def add(self, part: Part, figures: list[Figures]) -> None:
        """The first part is all rows."""
        self.parts.append(part)
        for column, each in zip(self.columns, figures, strict=True):
            where = (column.name, part.scope, part.name)
            lows = [low and max(low, 0) for low in each.low]
            spare = part.rows - sum(filter(None, lows))  # no count can be further above its lower bound
            highs = [
                high and min(high, (low or 0) + spare) for low, high in zip(lows, each.high, strict=True)
            ]
            *counts, missing = (low if low == high else None for low, high in zip(lows, highs, strict=True))
            filled = None if missing is None else part.rows - missing
            q1, median, q3 = each.quartiles or (None, None, None)
            cells = (filled, missing, lows[-1], highs[-1])
            self.summaries.append(
                Summary(*where, *cells, each.mean, each.sd, q1, median, q3, each.approximate)
            )
            if column.kind == "levels" and part.scope == "all" and highs[-2]:
                self.with_rare.add(column.name)
            labels = [*column.levels, *[RARE] * (column.name in self.with_rare)]
            for label, count, low, high in zip(labels, counts, lows, highs, strict=False):
                percent = 100 * count / filled if count is not None and filled else None
                self.levels.append(Level(*where, label, count, percent, low, high))
