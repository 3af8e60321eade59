"""CSV and its kin. The csv module defines the reading; DuckDB speeds it up on large, regular files."""

import contextlib
import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import bulk, grid
from gradmesh_core.data.readers.cells import Style, is_missing, is_numeral, none_quoted
from gradmesh_core.data.readers.grid import Record
from gradmesh_core.data.readers.lines import NOT_TEXT, encoding_of, head, is_gzip, lines
from gradmesh_core.data.readers.names import check_width
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table, key
from gradmesh_core.errors import InputError

ONE_COLUMN = "\x1f"  # a separator that no file holds
SEPARATORS = "\t;|, " + ONE_COLUMN  # the earlier wins a tie; a space stands for any run of spaces and tabs
# Below this size, the csv module has finished before DuckDB has loaded. Each column slows DuckDB's start.
LARGE_BYTES = 8_000_000


def read(path: Path, options: ReadOptions) -> Table:
    named = options.named
    encoding = encoding_of(path)
    top = head(lines(path, encoding))
    text = "".join(top)
    present = [separator for separator in SEPARATORS if separator in text + ONE_COLUMN]
    separator = max(present, key=lambda separator: _separator_score(separator, top, named))
    first = _first_records(top, separator)
    if len(grid.trimmed(first)) < 2:
        list(records(top, separator))  # raises a quoting error, which is why so few rows were found
    layout = grid.find_layout(first, named, "line")
    if not encoding.startswith("utf"):
        layout.notes.append(f"the file is not UTF-8, and was read as {encoding}")

    def where(row: int) -> str:
        line, _ = next(islice(grid.body(records(lines(path, encoding), separator), layout), row, None))
        return f"line {line}"

    def quoted_na(places: list[int]) -> list[Array]:
        """The csv module drops quotes, so the file is read again with a mark on each quoted NA."""
        if not any('"NA"' in line for line in lines(path, encoding)):
            return none_quoted(places)
        marked = (line.replace('"NA"', '"NA\1"') for line in lines(path, encoding))
        rows = grid.body(records(marked, separator), layout)
        return list(np.array([[cells[j] == "NA\1" for j in places] for _, cells in rows]).T)

    style = Style(where, layout.mark, separator, quoted_na)
    is_large = path.stat().st_size * (4 if is_gzip(path) else 1) > LARGE_BYTES * (1 + layout.width / 150)
    if is_large and encoding == "utf-8" and separator != " " and layout.width > 1:
        sample = [cells for _, cells in grid.body(first, layout)]
        if table := bulk.read(path, layout, sample, options, style):
            return table
    return grid.read(records(lines(path, encoding), separator), layout, options, style)


def records(text: Iterable[str], separator: str) -> Iterator[Record]:
    """Each row with the line where it starts. Quoting is strict, or a stray quote would swallow rows."""
    after_quote = re.compile(f'" +(?=[{separator}]|$)')

    def tidy(line: str) -> str:
        if "\0" in line:
            raise InputError(NOT_TEXT)
        if separator == " ":
            return line.replace("\t", " ").strip() + "\n"
        return after_quote.sub('"', line) if '" ' in line else line

    reader = csv.reader(map(tidy, text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"line {line} has a quote that does not close at the end of its cell, "
            f"or a cell of over {csv.field_size_limit():,} characters"
        ) from None


def _first_records(top: list[str], separator: str) -> list[Record]:
    """The records before the first fault, which may be only that the lines stop inside a quoted cell."""
    found = []
    with contextlib.suppress(InputError):
        for record in records(top, separator):
            found.append(record)
    return found


def _separator_score(separator: str, top: list[str], named: Collection[str]) -> float:
    """How well a separator cuts: into rows of one width, into numbers, and into the job's names."""
    rows = [cells for _, cells in grid.trimmed(_first_records(top, separator))]
    width = grid.usual_width(rows)
    if not rows or (width == 1 and separator != ONE_COLUMN):
        return -1
    check_width(width)
    whole = [cells for cells in rows if len(cells) == width]
    regular = len(whole) / (len(rows) + 1) * (1 if width > 1 else 0.4)
    sample = [cell for cells in whole[-20:] for cell in cells]
    numeric = sum(is_numeral(cell) or is_missing(cell) for cell in sample) / len(sample)
    names = grid.header_names(named, width)
    return regular + numeric / 2 + any(key(cell) in names for cells in whole[:5] for cell in cells)
