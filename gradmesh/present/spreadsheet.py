"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from gradmesh_core.arrays import Array
from gradmesh_core.data.table import as_number
from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def spreadsheet_text(text: str) -> str:
    """A label that a spreadsheet would run as a formula gets the quote mark that keeps it text."""
    is_formula = text.startswith(FORMULA_STARTS) and as_number(text) is None
    return f"'{text}" if is_formula else text


def csv_text(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Numbers keep every digit, and None is empty. Pass users' text through `spreadsheet_text` first."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    return text.getvalue()


def write_csv(path: str | Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write the file whole or not at all."""
    if not Path(path).name:
        raise InputError(f"cannot write to {path}: name a file")
    with atomic(Path(path)) as file:
        file.write(csv_text(header, rows).encode())


def write_trace(trace: Mapping[str, Array], path: str | Path) -> None:
    """A row for each check. A measure that a check did not have is an empty cell."""

    def cell(value: float) -> str:
        return "" if math.isnan(value) else repr(value).removesuffix(".0")

    columns = [map(cell, values.tolist()) for values in trace.values()]
    write_csv(path, trace, zip(*columns, strict=True))
