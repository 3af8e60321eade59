"""Table 1 as a paper prints it: a line for each figure, and a column for each group or site."""

import math
from collections import defaultdict
from collections.abc import Iterator

from gradmesh_core.jobs.describe.table import Level, Part, Records, Summary
from gradmesh_core.jobs.exhibits import Sheet
from gradmesh_core.wording import listed

ACROSS = 4  # groups or sites side by side
MOST_SITES = 12  # that get a column; past these, each site's figures are only in the records
HIDDEN = "*"
NEAR = "~"
NOTHING = "-"


def sheets_of(table: Records) -> list[Sheet]:
    everyone, *others = table.parts
    groups = [part for part in others if part.scope == "group"]
    sites = [part for part in others if part.scope == "site"]
    layout = Layout(table)
    title = f"Table 1, by {table.by}" if groups else "Table 1"
    sheets = [layout.sheet(title, [everyone, *groups[:ACROSS]])]
    sheets += [layout.sheet(f"{title} (continued)", parts) for parts in _in_turn(groups[ACROSS:])]
    if 1 < len(sites) <= MOST_SITES:
        titles = ["Table 1, by site", *["Table 1, by site (continued)"] * len(sites)]
        sheets += map(layout.sheet, titles, _in_turn(sites))
    elif len(sites) > MOST_SITES:
        sheets.append(layout.spread(len(sites)))
    for kind in dict.fromkeys(column.kind for column in table.columns):
        if kind not in ("numbers", "levels"):
            names = [column.name for column in table.columns if column.kind == kind]
            sheets[0].notes.append(f"Not summarised ({kind}): {listed(names, 20)}.")
    return sheets


def _in_turn(parts: list[Part]) -> list[list[Part]]:
    return [parts[start : start + ACROSS] for start in range(0, len(parts), ACROSS)]


class Layout:
    def __init__(self, table: Records) -> None:
        self.table = table
        self.columns = [column for column in table.columns if column.kind in ("numbers", "levels")]
        self.summaries = {(each.column, each.scope, each.part): each for each in table.summaries}
        self.levels: dict[tuple[str, str, str], list[Level]] = defaultdict(list)
        for level in table.levels:
            self.levels[level.column, level.scope, level.part].append(level)

    def sheet(self, title: str, parts: list[Part]) -> Sheet:
        headings = [
            f"{self.table.by} = {part.name}" if part.scope == "group" else part.name for part in parts
        ]
        rows = [["rows", *(f"{part.rows:,}" for part in parts)]]
        for column in self.columns:
            rows += self._lines(column.name, column.kind, parts)
        return Sheet(title, ["", *headings], rows, self._notes(rows))

    def spread(self, sites: int) -> Sheet:
        """Of many sites: where each figure is lowest and highest."""
        figures: dict[str, list[tuple[float, str]]] = {}
        rows = []
        for column in self.columns:
            figures.clear()
            for part in self.table.parts[-sites:]:
                where = (column.name, part.scope, part.name)
                summary = self.summaries[where]
                named = {f"{level.level}, %": level.percent for level in self.levels[where]}
                named["mean"] = summary.mean
                named["missing, %"] = summary.missing and 100 * summary.missing / part.rows
                for name, value in named.items():
                    figures.setdefault(name, []).extend([] if value is None else [(value, part.name)])
            for name, found in figures.items():
                if found and (name != "missing, %" or max(found)[0]):
                    decimals = self._decimals(column.name) if name == "mean" else 1
                    ends = (
                        f"{_number(value, decimals)} ({site})" for value, site in (min(found), max(found))
                    )
                    rows.append([f"{column.name}: {name}", str(len(found)), *ends])
        note = "Among the sites that show the figure exactly. The result's records have every site's figures."
        return Sheet(f"Table 1, across {sites:,} sites", ["", "sites", "lowest", "highest"], rows, [note])

    def _lines(self, name: str, kind: str, parts: list[Part]) -> Iterator[list[str]]:
        summaries = [self.summaries[name, part.scope, part.name] for part in parts]
        if kind == "numbers":
            decimals = self._decimals(name)
            yield [f"{name}, mean (SD)", *(_mean(each, decimals) for each in summaries)]
            yield ["  median [Q1, Q3]", *(_median(each, decimals) for each in summaries)]
        else:
            yield [f"{name}, n (%)", *[""] * len(parts)]
            filled = [part.rows - _halfway(each) for part, each in zip(parts, summaries, strict=True)]
            for line in zip(*(self.levels[name, part.scope, part.name] for part in parts), strict=True):
                yield [f"  {line[0].level}", *map(self._level, line, filled)]
        if self.summaries[name, "all", self.table.parts[0].name].missing != 0:
            yield ["  missing", *(self._count(each.missing_low, each.missing_high) for each in summaries)]

    def _decimals(self, name: str) -> int:
        """Those that give the pooled deviation three digits, or two if it is under 10."""
        pooled = self.summaries[name, "all", self.table.parts[0].name]
        size = pooled.sd or abs(pooled.mean or 0) or 1
        return 0 if size >= 1000 else max(1, 1 - math.floor(math.log10(size)))

    def _count(self, low: int | None, high: int | None) -> str:
        if low is None or high is None:
            return HIDDEN
        if low == high:
            return f"{low:,}"
        return f"<{self.table.min_count}" if high < self.table.min_count else f"{low:,}-{high:,}"

    def _level(self, level: Level, filled: float) -> str:
        count = self._count(level.low, level.high)
        if level.percent is not None:
            return f"{count} ({level.percent:.1f})"
        if not level.low or not level.high or level.high < self.table.min_count or not filled > 0:
            return count
        if level.high - level.low > filled / 5:
            return count
        return f"{count} ({NEAR}{min(50 * (level.low + level.high) / filled, 100):.0f})"

    def _notes(self, rows: list[list[str]]) -> list[str]:
        k = self.table.min_count
        cells = [cell for row in rows for cell in row[1:]]
        notes = ["Percentages are of the filled cells."] if self.table.levels else []
        if any(each.low != each.high for each in self.table.levels) or any(
            each.missing_low != each.missing_high for each in self.table.summaries
        ):
            notes.append(
                f"A range stands for a count under {k} at some site, or one that would give it away."
            )
        if any(NEAR in cell for cell in cells):
            notes.append(
                f"{NEAR} marks a figure that is only near, as the exact one would give a few rows away."
            )
        if HIDDEN in cells:
            notes.append(f"{HIDDEN} is withheld: it rests on too few rows, or would give away one that does.")
        return notes


def _halfway(summary: Summary) -> float:
    """Between the bounds of its missing cells."""
    if summary.missing_low is None or summary.missing_high is None:
        return math.nan
    return (summary.missing_low + summary.missing_high) / 2


def _number(value: float, decimals: int) -> str:
    return f"{value:.4g}" if decimals > 6 or abs(value) >= 1e15 else f"{value:z.{decimals}f}"


def _mean(summary: Summary, decimals: int) -> str:
    if summary.mean is None:
        return NOTHING if summary.count == 0 else HIDDEN
    if summary.approximate and summary.mean.is_integer() and (summary.sd or 0.0).is_integer():
        decimals = 0
    sd = NOTHING if summary.sd is None else _number(summary.sd, decimals)
    return f"{NEAR * summary.approximate}{_number(summary.mean, decimals)} ({sd})"


def _median(summary: Summary, decimals: int) -> str:
    if summary.q1 is None or summary.median is None or summary.q3 is None:
        return NOTHING if summary.count == 0 else HIDDEN
    quartiles = (summary.q1, summary.median, summary.q3)
    are_whole = all(value.is_integer() for value in quartiles)
    q1, median, q3 = (_number(value, 0 if are_whole else decimals) for value in quartiles)
    return f"{median} [{q1}, {q3}]"
