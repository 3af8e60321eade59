"""What a column of cells means: numbers, labels or dates."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.table import Column, Dates, Flaw, Text, as_number, as_text

Where: TypeAlias = Callable[[int], str]  # a row's position, from 0, to "line 17" or "row 17"

MISSING = frozenset(
    {
        "",
        "?",
        ".",
        "na",
        "n/a",
        "n.a.",
        "#n/a",
        "#na",
        "<na>",
        "nan",
        "-nan",
        "null",
        "(null)",
        "#null!",
        "\\n",
    }
)
DASHES = frozenset({"-", "--", "–", "—"})
NO_NUMBER = DASHES | {"none"}  # missing among numbers, but a level among labels
BOOLEANS = {"false": 0.0, "true": 1.0}

_NUMERAL = re.compile(r"[-+−]?(?:\d{1,3}(?:[.,\s'’]\d{3})++|\d*+)(?:[.,]\d*+)?(?<=[\d.])(?:[eE][-+]?\d+)?")
_WITH_UNIT = re.compile(r"[-+−(]?[$€£¥]\s?[-\d.,]+\)?|[-+−]?[\d.,]+\s?[%$€£¥]")
_INFINITE = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)
_AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234
_DECIMAL = {mark: re.compile(rf"[-+−]?\d*[{mark}]\d+(?:[eE][-+]?\d+)?") for mark in ".,"}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}\s'’])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d+)?")
    for mark, other in (".,", ",.")
}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d"
    rf"|\d\d?[- /]?{_MONTH}[- /]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
_DATE = re.compile(rf"(?:{_DAY})(?:(?:t|,? |:){_TIME})?|{_TIME}", re.IGNORECASE)


def row_number(row: int) -> str:
    return f"row {row + 1}"


def is_missing(cell: str) -> bool:
    """Whether a trimmed cell would be missing in a column of numbers."""
    return cell.lower() in MISSING or cell.lower() in NO_NUMBER


def is_numeral(cell: str) -> bool:
    """Whether a trimmed cell is a number in some country's spelling."""
    return cell != "." and _NUMERAL.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether a trimmed cell is a number, a boolean or a date, which names seldom are."""
    return is_numeral(cell) or cell.lower() in BOOLEANS or _DATE.fullmatch(cell) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most cells prove, if any does. 1,234 proves nothing."""
    evidence = [cell for cell in cells if not _AMBIGUOUS.fullmatch(cell)]
    points, commas = (
        sum(
            mark in cell and bool(_DECIMAL[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell))
            for cell in evidence
        )
        for mark in ".,"
    )
    return "," if commas > points else "." if points else None


def from_numbers(numbers: Array, where: Where = row_number) -> Array | Text:
    """A column that is already numbers, of which only infinity is a flaw."""
    numbers = np.asarray(numbers, dtype=np.float64)
    infinite = np.isinf(numbers)
    if not infinite.any():
        return numbers
    row = int(infinite.argmax())
    text = as_text(numbers)
    return Text(text.codes, text.values, Flaw(where(row), "is infinite", str(numbers[row])))


def from_cells(
    cells: Sequence[str],
    where: Where = row_number,
    mark: str | None = None,
    rows: Array | slice = slice(None),
) -> Column:
    """A column from its cells as spelled. `mark` is the decimal mark that the rest of the file uses.

    With `rows`, `cells` has each spelling once, in order of first appearance, and row i is `cells[rows[i]]`.
    """
    if mark != ",":
        with contextlib.suppress(ValueError):
            numbers = np.fromiter(map(float, cells), np.float64, len(cells))
            if not np.isinf(numbers).any() and "_" not in "".join(cells):
                return numbers[rows]
    text = labels(cells)
    text = Text(text.codes[rows], text.values)
    filled = text.codes[text.codes >= 0]
    counts = np.bincount(filled, minlength=len(text.values))

    def rows_that(test: Callable[[str], object]) -> int:
        return int(counts[np.array([bool(test(value)) for value in text.values], dtype=bool)].sum())

    def spread(numbers: Sequence[float]) -> Array:
        return np.array([*numbers, math.nan])[text.codes]

    if all(value.lower() in BOOLEANS for value in text.values):
        return spread([BOOLEANS[value.lower()] for value in text.values])
    half = (len(filled) - rows_that(is_missing)) / 2
    if rows_that(_is_meant_as_number) <= half:
        return Dates() if rows_that(_DATE.fullmatch) > half else text
    readings = _numbers(text.values, mark or decimal_mark(text.values))
    for code, reading in enumerate(readings):  # values are in order of first appearance
        if isinstance(reading, str):
            row = int((text.codes == code).argmax())
            return Text(text.codes, text.values, Flaw(where(row), reading, text.values[code]))
    return spread([float(reading) for reading in readings])


def labels(cells: Sequence[str]) -> Text:
    """Cells as trimmed labels, whatever they spell."""
    values: dict[str, int] = {}
    code = {
        cell: -1 if cell.strip().lower() in MISSING else values.setdefault(cell.strip(), len(values))
        for cell in dict.fromkeys(cells)
    }
    return Text(np.fromiter(map(code.__getitem__, cells), np.int32, len(cells)), list(values))


def _is_meant_as_number(cell: str) -> bool:
    return is_numeral(cell) or bool(_WITH_UNIT.fullmatch(cell) or _INFINITE.fullmatch(cell))


def _numbers(values: list[str], mark: str | None) -> list[float | str]:
    """Each value of a numeric column as a number, or else the reason that it is none."""
    decimal = mark or "."
    other = "." if decimal == "," else ","
    # 1,234 is a thousand beside 1,234.5 or 1,234,567, and among whole numbers where decimals take points.
    thousands = any(
        other in value and _GROUPED[decimal].fullmatch(value) and not _AMBIGUOUS.fullmatch(value)
        for value in values
    ) or (mark == "." and not any("." in value for value in values))

    def reading(value: str) -> float | str:
        value = value.replace("−", "-").replace("．", ".")
        if is_missing(value):
            return math.nan
        if other in value and not thousands and _AMBIGUOUS.fullmatch(value):
            return f"is ambiguous: its '{other}' may mark decimals or thousands"
        if grouped := _GROUPED[decimal].fullmatch(value):
            value = value.replace(grouped[1], "")
        if other in value and _DECIMAL[other].fullmatch(value):
            return f"marks decimals with '{other}', where other cells use '{decimal}'"
        number = None if other in value else as_number(value.replace(decimal, "."))
        if number is not None:
            return number
        if _WITH_UNIT.fullmatch(value):
            return "has a currency or percent sign"
        return "is infinite" if _INFINITE.fullmatch(value) else "is not a number"

    return [reading(value) for value in values]
