"""Large CSV files, read by DuckDB once their layout is known. A doubtful file goes to the csv module."""

import gzip
import re
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.cells import Where, from_cells, is_missing
from gradmesh_core.data.readers.duck import fetch, opened, spellings
from gradmesh_core.data.readers.grid import Layout
from gradmesh_core.data.readers.lines import is_gzip, lines
from gradmesh_core.data.table import Column, Dates, Table, Text, as_number
from gradmesh_core.errors import InputError

_UNDERSCORE = re.compile(rb"_(?<=\d_)\d")  # a quick first test, as it starts with a literal
_UNDERSCORED_NUMBER = re.compile(rb"\b(?:\d++[eE])?\d++_\d")


def read(path: Path, separator: str, layout: Layout, sample: list[list[str]], where: Where) -> Table | None:
    """The table, or None if the file is better left to the csv module, which also names a fault's line.

    The first rows, `sample`, only suggest which columns are plain numbers. Every cell is then checked.
    """
    first = list(zip(*sample, strict=True))
    plain = [_is_plain(cells, layout.mark) for cells in first]
    types = {f"c{j}": "DOUBLE" if is_plain else "VARCHAR" for j, is_plain in enumerate(plain)}
    texts = [name for name, kind in types.items() if kind == "VARCHAR"]
    if not first:
        return None
    separators, has_false_numbers = _scan_bytes(path, separator)
    if has_false_numbers:
        return None
    missing = {cell for cells in first for cell in set(cells) if is_missing(cell.strip())} | {"", "?", "NA"}
    options = f"""
        auto_detect = false, hive_partitioning = false, header = false, skip = {layout.start - 1},
        delim = '{separator}', quote = '"', escape = '"', decimal_separator = '{layout.mark or "."}',
        columns = {types}, nullstr = {sorted(missing)}, {f"force_not_null = {texts}," if texts else ""}
        compression = '{"gzip" if is_gzip(path) else "none"}', buffer_size = 4000000"""
    try:
        with opened(path) as (database, file):
            source = f"read_csv({file}, {options})"
            if texts:
                database.execute(f"CREATE TABLE cells AS FROM {source}")
                fetched: list[Any] = [
                    spellings(database, name, "cells")
                    if name in texts
                    else fetch(database, [name], "cells")[0]
                    for name in types
                ]
            else:
                fetched = fetch(database, list(types), source)
    except InputError:
        return None
    rows = len(fetched[0] if plain[0] else fetched[0][1])
    columns: list[Column | None] = []
    for cells, is_plain in zip(first, plain, strict=True):
        if is_plain:
            columns.append(_numbers(fetched.pop(0), cast(Array, from_cells(cells, where, layout.mark))))
        else:
            labels, codes = fetched.pop(0)
            separators -= int(np.bincount(codes) @ [label.count(separator) for label in labels])
            columns.append(_labels(labels, codes, cells, where, layout.mark))
    above = sum(line.count(separator) for line in islice(lines(path), layout.start - 1))
    if separators != above + rows * (layout.width - 1):
        return None  # DuckDB forgives a row one cell too long if that cell is missing
    checked = [column for column in columns if column is not None]
    return (
        layout.table(rows, checked) if len(checked) == layout.width and _has_no_blank(rows, checked) else None
    )


def _is_plain(cells: tuple[str, ...], mark: str | None) -> bool:
    """Whether the cells are numbers with no separator of thousands."""
    filled = [cell for cell in set(cells) if not is_missing(cell.strip())]
    if mark == ",":
        filled = ["" if "." in cell else cell.replace(",", ".") for cell in filled]
    return bool(filled) and all(as_number(cell) is not None for cell in filled)


def _scan_bytes(path: Path, separator: str) -> tuple[int, bool]:
    """How many separators the file holds, and whether it may hold 1_2 or +-3, which DuckDB calls numbers."""
    count = 0
    with (gzip.open if is_gzip(path) else open)(path, "rb") as file:
        while block := file.read(1 << 18) + file.readline(1000):
            count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(separator)))
            if b"_" in block and _UNDERSCORE.search(block) and _UNDERSCORED_NUMBER.search(block):
                return count, True
            if b"+" in block and b"+-" in block:
                return count, True
    return count, False


def _numbers(fetched: Array, expected: Array) -> Array | None:
    """A numeric column, if it is finite and starts as the csv module read it."""
    numbers = np.ma.filled(fetched, np.nan)
    agrees = np.array_equal(numbers[: len(expected)], expected, equal_nan=True)
    return numbers if agrees and not np.isinf(numbers).any() else None


def _labels(
    cells: list[str], rows: Array, expected: tuple[str, ...], where: Where, mark: str | None
) -> Column | None:
    """Any other column, if it starts as the csv module read it and holds nothing that the two read apart."""
    agrees = [cells[code].strip() for code in rows[: len(expected)]] == list(map(str.strip, expected))
    if not agrees or any(cell.lstrip().startswith('"') or "\r" in cell or "\0" in cell for cell in cells):
        return None
    return from_cells(cells, where, mark, rows)


def _has_no_blank(rows: int, columns: list[Column]) -> bool:
    """Whether every row has a value. DuckDB cannot tell a blank row from one that says "missing"."""
    blank = np.ones(rows, dtype=bool)
    for column in columns:
        if not isinstance(column, Dates):
            blank &= column.codes < 0 if isinstance(column, Text) else np.isnan(column)
    return not blank.any()
