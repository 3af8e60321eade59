"""A grid of cells, from a text file or a sheet: where its titles, header and data are."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

from gradmesh_core.data.readers.names import check_rows, check_width
from gradmesh_core.data.readers.spellings import DASHES, decimal_mark, is_missing, is_value
from gradmesh_core.data.table import key

Record: TypeAlias = tuple[int, list[str]]  # the line where a row starts, and its cells


@dataclass(frozen=True)
class Layout:
    names: list[str] | None
    width: int
    start: int  # the line of the first row of data
    mark: str | None  # the decimal mark, if the first rows prove one
    unit: str  # "line" or "row"
    notes: list[str]


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def trimmed(records: Iterable[Record]) -> list[Record]:
    return [(line, [cell.strip() for cell in cells]) for line, cells in records if not is_blank(cells)]


def usual_width(rows: Iterable[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def header_names(named: Collection[str], width: int) -> set[str]:
    """The names that can only be in a header, as they are not positions."""
    return {key(name) for name in named if not (name.isdecimal() and 1 <= int(name) <= width)}


def find_layout(head: Iterable[Record], named: Collection[str], unit: str) -> Layout:
    """Tell titles, the header and a row of units from the data, given the first records."""
    records = trimmed(head)
    check_rows(len(records))
    rows = [cells for _, cells in records]
    width = usual_width(rows)
    check_width(width)
    finder = _HeaderFinder(records, width, named)
    header, first = finder.split()
    if header is not None:
        header, joined, first = finder.join(header, first)
        rows[header] = joined
    check_rows(len(rows) - first)
    notes = []
    if titles := (first if header is None else header):
        notes.append(f"skipped {titles} {unit}{'s' * (titles > 1)} above the table")
    names = None
    if header is not None:
        notes += [f"skipped {unit} {line}, a second header" for line, _ in records[header + 1 : first]]
        names = _align(rows[header], [cells for cells in rows[first:] if len(cells) == width])
    mark = decimal_mark({cell for cells in rows[first:] for cell in cells})
    return Layout(names, width if names is None else len(names), records[first][0], mark, unit, notes)


class _HeaderFinder:
    """Tells which of the first rows are titles, the header and units."""

    def __init__(self, records: list[Record], width: int, named: Collection[str]) -> None:
        rows = [cells for _, cells in records]
        self.rows = rows
        self.lines = [line for line, _ in records]
        self.width = width
        self.names = header_names(named, width)
        self.by_position = bool(named) and not self.names
        whole = [cells for cells in rows if len(cells) == width]
        self.columns = list(zip(*whole, strict=True))
        self.used_columns = sum(map(any, self.columns))
        # The later half of the rows is clear of titles, so it shows which columns hold values.
        self.value_columns = [
            j for j, cells in enumerate(self.columns) if _holds_values(cells[len(cells) // 2 :])
        ]

    def split(self) -> tuple[int | None, int]:
        """The positions of the header, if there is one, and of the first row of data."""
        candidates = []
        for i, cells in enumerate(self.rows):
            if self._is_full(cells) or self._has_job_name(cells):
                if not self._is_header(cells):
                    break
                candidates.append(i)
                if not self.value_columns and len(cells) == self.width:
                    break
        if not candidates:
            return None, next((i for i, cells in enumerate(self.rows) if not self._is_title(cells)), 0)
        header = max(candidates, key=lambda i: self._rank(self.rows[i]))
        has_units = header + 1 < len(self.rows) and self._is_units(self.rows[header + 1])
        return header, header + 1 + has_units

    def join(self, header: int, first: int) -> tuple[int, list[str], int]:
        """The row of names, the names and the first row of data, where a header takes several rows."""
        top = header
        while top > 0 and self._continues(top):
            top -= 1
        bottom = header
        while bottom + 1 < len(self.rows) and self._continues(bottom + 1):
            bottom += 1
        if top == bottom:
            return header, self.rows[header], first
        # A row with gaps holds the names of groups of columns. Rows under a full one hold units.
        main = next((i for i in range(header, bottom) if _filled(self.rows[i]) >= self.used_columns), bottom)
        names = list(self.rows[main])
        for j, name in enumerate(names):
            if not name and not (j == 0 and _counts_rows([cells[0] for cells in self.rows[bottom + 1 :]])):
                names[j] = next((cells[j] for cells in reversed(self.rows[top:main]) if cells[j]), "")
        for above in reversed(self.rows[top:main]):
            names = _with_groups(names, above)
        has_units = bottom + 1 < len(self.rows) and self._is_units(self.rows[bottom + 1])
        return main, names, max(first, bottom + 1 + has_units)

    def _continues(self, i: int) -> bool:
        """Whether a row and the one above it are parts of one header. A name merged down is in both."""
        upper = self.rows[i - 1]
        lower = self.rows[i]
        if self.lines[i] != self.lines[i - 1] + 1 or not len(upper) == len(lower) == self.width:
            return False
        repeated = {j for j, cell in enumerate(lower) if cell == upper[j] and _is_word(cell)}
        if any(not self._recurs(j, lower[j]) for j in repeated.intersection(self.value_columns)):
            return True
        if any(map(is_value, upper + lower)) or not self._words(lower):
            return False
        fills_gap = any(cell and not above for above, cell in zip(upper, lower, strict=True))
        return bool(repeated) or (fills_gap and _filled(upper) > 1)

    def _rank(self, cells: list[str]) -> tuple[bool, ...]:
        """Of several rows that could be the header, the first with the highest rank is."""
        return (
            self._has_job_name(cells),
            self._is_full(cells) and len(cells) >= self.width - 1,
            not any(map(is_value, cells)),
            len(set(cells) - {""}) >= self.used_columns,
            len(cells) == self.width,
        )

    def _is_full(self, cells: list[str]) -> bool:
        return 2 * _filled(cells) > self.used_columns

    def _has_job_name(self, cells: list[str]) -> bool:
        """Whether the row holds a name from the job, which is not just a level of its column."""
        return 2 * _filled(cells) >= min(self.used_columns, 4) and any(
            key(cell) in self.names and not self._recurs(j, cell) for j, cell in enumerate(cells)
        )

    def _recurs(self, j: int, cell: str) -> bool:
        return j < self.width and self.columns[j].count(cell) > 2

    def _words(self, cells: list[str]) -> int:
        """How many words the row has where other rows have values."""
        return sum(j < len(cells) and _is_word(cells[j]) for j in self.value_columns)

    def _is_header(self, cells: list[str]) -> bool:
        if self._has_job_name(cells):
            return True
        if len(cells) != self.width:
            is_comment = cells[0].startswith("#") and (cells[0], len(cells)) != ("#", self.width + 1)
            return not is_comment and not any(map(is_value, cells))
        if not self.value_columns:
            levels = sum(self._recurs(j, cell) for j, cell in enumerate(cells))
            if self.names.intersection(map(key, cells)):
                return levels < self.width
            return not self.by_position and not levels
        numbered = cells[1:] if cells[0] == "" else cells  # pandas calls unnamed columns 0, 1, 2, ...
        if len(numbered) > 3 and numbered == [str(j) for j in range(len(numbered))]:
            return True
        return self._words(cells) > sum(is_value(cells[j]) for j in self.value_columns)

    def _is_title(self, cells: list[str]) -> bool:
        """Whether a row above a table with no header cannot be one of its rows."""
        if len(cells) == self.width:
            return _filled(cells) == self._words(cells) == 1 < self.used_columns
        return cells[0].startswith("#") or (2 * len(cells) <= self.width and _is_word(cells[0]))

    def _is_units(self, cells: list[str]) -> bool:
        """Whether the row under the header has no value and no level, but several words, or only dashes."""
        if len(cells) != self.width or any(map(is_value, cells)):
            return False
        has_level = any(_is_word(cell) and self._recurs(j, cell) for j, cell in enumerate(cells))
        dashes = sum(cells[j] in DASHES for j in self.value_columns)
        is_dashes_alone = dashes > 0 and self.width > 1 and set(cells) <= DASHES | {""}
        return is_dashes_alone or (not has_level and self._words(cells) + dashes >= 3)


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_value(cell)


def _holds_values(cells: Sequence[str]) -> bool:
    counts = Counter(cells).items()
    return sum(count if is_value(cell) else 0 if is_missing(cell) else -count for cell, count in counts) > 0


def _counts_rows(cells: list[str]) -> bool:
    return any(cells[:5] == [str(start + i) for i in range(len(cells[:5]))] for start in (0, 1))


def _with_groups(names: list[str], groups: list[str]) -> list[str]:
    """Names that occur twice, each after its group's name, which stands over the group's first column."""
    counts = Counter(map(key, names))
    group = ""
    joined = []
    for name, above in zip(names, groups, strict=True):
        group = above or group
        is_twice = name and counts[key(name)] > 1 and group not in ("", name)
        joined.append(f"{group} {name}" if is_twice else name)
    return joined


def _align(names: list[str], rows: list[list[str]]) -> list[str]:
    """The header, lined up with the rows where the two differ for a known reason."""
    if not rows:
        return names
    width = len(rows[0])
    if names[0] == "#" and len(names) == width + 1:  # numpy.savetxt writes its header as a comment
        return names[1:]
    names = [names[0].removeprefix("# "), *names[1:]]
    if not any(names[width:]) and not any(any(cells[len(names) :]) for cells in rows):
        return (names + [""] * width)[:width]  # separators trail the header alone, or the rows alone
    if len(names) == width - 1 and _are_row_names([cells[0] for cells in rows]):
        return ["", *names]  # R's write.table
    return names


def _are_row_names(cells: list[str]) -> bool:
    if all(map(str.isdecimal, cells)):
        return len(cells) > 1 and all(int(a) < int(b) for a, b in pairwise(cells))
    return len(set(cells)) == len(cells) and all(map(_is_word, cells))
