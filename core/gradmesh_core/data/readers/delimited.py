"""CSV and its kin. The csv module defines the reading; Arrow speeds it up on large files."""

import contextlib
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import grid
from gradmesh_core.data.readers.cells import Style, none_quoted
from gradmesh_core.data.readers.layout import Record, find_layout, header_names, trimmed, usual_width
from gradmesh_core.data.readers.lines import (
    EncodingError,
    encoding_at_start,
    encoding_throughout,
    head,
    is_gzip,
    lines,
)
from gradmesh_core.data.readers.names import check_width
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.records import records
from gradmesh_core.data.readers.spellings import is_missing, is_numeral
from gradmesh_core.data.table import Table, key
from gradmesh_core.errors import InputError

ONE_COLUMN = "\x1f"  # a separator that no file holds
SEPARATORS = "\t;|, " + ONE_COLUMN  # the earlier wins a tie; a space stands for any run of spaces and tabs
# Below this size, the csv module has finished about when Arrow has loaded.
LARGE_BYTES = 2_000_000


def read(path: Path, options: ReadOptions) -> Table:
    try:
        return _read_as(path, encoding_at_start(path), options)
    except EncodingError:
        return _read_as(path, encoding_throughout(path), options)


def _read_as(path: Path, encoding: str, options: ReadOptions) -> Table:
    named = options.named
    top = head(lines(path, encoding))
    text = "".join(top)
    present = [separator for separator in SEPARATORS if separator in text + ONE_COLUMN]
    separator = max(present, key=lambda separator: _separator_score(separator, top, named))
    first = _first_records(top, separator)
    if len(trimmed(first)) < 2:
        list(records(top, separator))  # raises a quoting error, which is why so few rows were found
    layout = find_layout(first, named, "line")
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
    is_large = path.stat().st_size * (4 if is_gzip(path) else 1) > LARGE_BYTES
    if is_large and separator != " " and layout.width > 1:
        from gradmesh_core.data.readers import bulk

        sample = [cells for _, cells in grid.body(first, layout)]
        if table := bulk.read(path, encoding, layout, sample, options, style):
            return table
    return grid.read(records(lines(path, encoding), separator), layout, options, style)


def _first_records(top: list[str], separator: str) -> list[Record]:
    """The records before the first fault, which may be only that the lines stop inside a quoted cell."""
    found = []
    with contextlib.suppress(InputError):
        for record in records(top, separator):
            found.append(record)
    return found


def _separator_score(separator: str, top: list[str], named: Collection[str]) -> float:
    """How well a separator cuts: into rows of one width, into numbers, and into the job's names."""
    rows = [cells for _, cells in trimmed(_first_records(top, separator))]
    width = usual_width(rows)
    if not rows or (width == 1 and separator != ONE_COLUMN):
        return -1
    check_width(width)
    whole = [cells for cells in rows if len(cells) == width]
    regular = len(whole) / (len(rows) + 1) * (1 if width > 1 else 0.4)
    sample = [cell for cells in whole[-20:] for cell in cells]
    numeric = sum(is_numeral(cell) or is_missing(cell) for cell in sample) / len(sample)
    names = header_names(named, width)
    return regular + numeric / 2 + any(key(cell) in names for cells in whole[:5] for cell in cells)
