"""Large CSV files, read by DuckDB once their layout is known. A doubtful file goes to the csv module."""

import gzip
import re
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.assemble import assemble
from gradmesh_core.data.readers.cells import (
    Cells,
    Style,
    from_labels,
    is_missing,
    is_padded,
    labels,
    may_mark_thousands,
)
from gradmesh_core.data.readers.duck import fetch, opened, spellings
from gradmesh_core.data.readers.grid import Layout
from gradmesh_core.data.readers.lines import is_gzip, lines
from gradmesh_core.data.readers.names import column_name
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table, as_number
from gradmesh_core.errors import InputError

_SHORT_NUMBER = re.compile(r"[-+ .,0-9]{0,9}|NA|[?]")
_UNDERSCORE = re.compile(rb"_(?<=\d_)\d")  # a quick first test, as it starts with a literal
_UNDERSCORED_NUMBER = re.compile(rb"\b(?:\d++[eE])?\d++_\d")


def read(
    path: Path, layout: Layout, sample: list[list[str]], options: ReadOptions, style: Style
) -> Table | None:
    """The table, or None if the file is better left to the csv module, which also names a fault's line.

    The first rows, `sample`, only suggest which columns are plain numbers. Every cell is then checked.
    """
    first = list(zip(*sample, strict=True))
    if not first:
        return None
    counts = _scan_bytes(path, style)
    if counts is None:
        return None
    plain = [_is_plain(cells, style) for cells in first]
    spelled = [options.needs_spelling(column_name(layout.names, j), cells) for j, cells in enumerate(first)]
    try:
        columns = _fetch(
            path, layout, style, first, [p and not s for p, s in zip(plain, spelled, strict=True)]
        )
    except InputError:
        return None
    if not all(_agrees(column, cells, style) for column, cells in zip(columns, first, strict=True)):
        return None
    rows = len(columns[0].codes if isinstance(columns[0], Cells) else columns[0])
    # What the scan counted must all lie between cells, above the table or in columns read as text. If not,
    # DuckDB forgave a row one missing cell too long, or read as a number a cell whose spelling matters.
    counts[0] -= rows * (layout.width - 1)
    counts -= _count("".join(islice(lines(path), layout.start - 1)).encode(), style)
    for column in columns:
        if isinstance(column, Cells):
            counts -= _count_in_cells(column, style)
    if counts.any() or not _has_no_blank(rows, columns):
        return None
    return assemble(rows, layout.names, columns, options, style, layout.notes)


def _fetch(
    path: Path, layout: Layout, style: Style, first: list[tuple[str, ...]], as_numbers: list[bool]
) -> list[Array | Cells]:
    types = {f"c{j}": "DOUBLE" if is_number else "VARCHAR" for j, is_number in enumerate(as_numbers)}
    texts = [name for name, kind in types.items() if kind == "VARCHAR"]
    missing = {cell for cells in first for cell in set(cells) if is_missing(cell.strip())} | {"", "?", "NA"}
    settings = f"""
        auto_detect = false, hive_partitioning = false, header = false, skip = {layout.start - 1},
        delim = '{style.separator}', quote = '"', escape = '"', decimal_separator = '{layout.mark or "."}',
        columns = {types}, nullstr = {sorted(missing)}, {f"force_not_null = {texts}," if texts else ""}
        compression = '{"gzip" if is_gzip(path) else "none"}', buffer_size = 4000000"""
    with opened(path) as (database, file):
        source = f"read_csv({file}, {settings})"
        codes = {name: list(dict.fromkeys(first[j])) for j, name in enumerate(types) if name in texts}
        are_known = all(map(_are_few_numbers, codes.values()))
        if are_known and (columns := _fetch_in_one_pass(database, source, list(types), codes)):
            return columns
        database.execute(f"CREATE TABLE cells AS FROM {source}")
        return [
            Cells(*spellings(database, name, "cells"))
            if name in texts
            else np.ma.filled(fetch(database, [name], "cells")[0], np.nan)
            for name in types
        ]


def _are_few_numbers(values: list[str]) -> bool:
    """Whether a column's first rows are likely to show all its spellings, which are safe in a query."""
    return len(values) <= 10 and all(_SHORT_NUMBER.fullmatch(value) for value in values)


def _fetch_in_one_pass(
    database: Any, source: str, names: list[str], codes: dict[str, list[str]]
) -> list[Array | Cells] | None:
    """The columns, with no copy in the database; None if one holds a spelling that is not in `codes`."""
    expressions = [f"list_position({codes[name]}, {name})" if name in codes else name for name in names]
    fetched = fetch(database, expressions, source)
    columns: list[Array | Cells] = []
    for name in names:
        column = fetched.pop(0)
        if name in codes and np.ma.is_masked(column):
            return None
        columns.append(Cells(codes[name], column - 1) if name in codes else np.ma.filled(column, np.nan))
    return columns


def _is_plain(cells: tuple[str, ...], style: Style) -> bool:
    """Whether the cells are numbers with no separator of thousands and no leading zeros."""
    filled = [cell for cell in set(cells) if not is_missing(cell.strip())]
    if any(map(is_padded, filled)) or (style.doubts_points and may_mark_thousands(filled)):
        return False
    if style.mark == ",":
        filled = ["" if "." in cell else cell.replace(",", ".") for cell in filled]
    return bool(filled) and all(as_number(cell) is not None for cell in filled)


def _scan_bytes(path: Path, style: Style) -> Array | None:
    """`_count` for the whole file; None if it may hold 1_2 or +-3, which DuckDB calls numbers."""
    counts = np.zeros(3, dtype=np.int64)
    with (gzip.open if is_gzip(path) else open)(path, "rb") as file:
        while block := file.read(1 << 18) + file.readline(1 << 20):
            counts += _count(block, style)
            if b"_" in block and _UNDERSCORE.search(block) and _UNDERSCORED_NUMBER.search(block):
                return None
            if b"+" in block and b"+-" in block:
                return None
    return counts


def _telltales(text: bytes, style: Style) -> list[Array]:
    """Which bytes are separators, leading zeros, and points that may mark thousands."""
    data = np.frombuffer(b"\n" + text + b"\n" * 4, np.uint8)
    end = len(text) + 1
    is_separator = data == ord(style.separator)
    is_digit = data - np.uint8(ord("0")) < 10
    is_boundary = is_separator | (data <= ord('"'))  # line ends, spaces and quotes too
    is_leading_zero = (data[1:end] == ord("0")) & is_boundary[: end - 1] & is_digit[2 : end + 1]
    found = [is_separator[1:end], is_leading_zero]
    if style.doubts_points:
        has_three_digits = is_digit[2 : end + 1] & is_digit[3 : end + 2] & is_digit[4 : end + 3]
        found.append((data[1:end] == ord(".")) & has_three_digits & ~is_digit[5 : end + 4])
    return found


def _count(text: bytes, style: Style) -> Array:
    return np.array([*map(np.count_nonzero, _telltales(text, style)), 0][:3])


def _count_in_cells(column: Cells, style: Style) -> Array:
    """`_count` for a column, where each spelling counts once for each of its rows."""
    text = "\0".join(column.values).encode()
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
    rows = np.bincount(column.codes)
    counts = [rows[np.searchsorted(ends, np.flatnonzero(each))].sum() for each in _telltales(text, style)]
    return np.array([*counts, 0][:3])


def _agrees(column: Array | Cells, expected: tuple[str, ...], style: Style) -> bool:
    """Whether a column starts as the csv module read it, and holds nothing that the two read apart."""
    if not isinstance(column, Cells):
        numbers = cast(Array, from_labels(labels(Cells.of(expected)), style))
        return np.array_equal(column[: len(numbers)], numbers, equal_nan=True) and not np.isinf(column).any()
    cells = column.values
    if any(cell.lstrip().startswith('"') or "\r" in cell or "\0" in cell for cell in cells):
        return False
    return [cells[code].strip() for code in column.codes[: len(expected)]] == list(map(str.strip, expected))


def _has_no_blank(rows: int, columns: list[Array | Cells]) -> bool:
    """Whether every row has a value. DuckDB cannot tell a blank row from one that says "missing"."""
    blank = np.ones(rows, dtype=bool)
    for column in columns:
        if isinstance(column, Cells):
            blank &= np.array([not cell.strip() for cell in column.values])[column.codes]
        else:
            blank &= np.isnan(column)
    return not blank.any()
