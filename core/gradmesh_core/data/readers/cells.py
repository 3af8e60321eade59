"""What a column of cells means: numbers, labels or dates."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TypeAlias

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.table import Column, Dates, Flaw, Text, as_number, as_text, spell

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
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula that has no result

_NUMERAL = re.compile(r"[-+−]?(?:\d{1,3}(?:[.,\s'’]\d{3})++|\d*+)(?:[.,]\d*+)?(?<=[\d.])(?:[eE][-+]?\d+)?")
_WITH_UNIT = re.compile(r"[-+−(]?[$€£¥]\s?[-\d.,]+\)?|[-+−]?[\d.,]+\s?[%$€£¥]")
_SIZE = r"[-+−]?(?:\d[\d.,]*+|[.,]\d++)"
_UNIT = (
    r"(?:[kmµμunp]?(?:g|mol|eq)|mcg|[mdµμu]l|[kcm]m|mmhg|kpa|bpm|[mk]?iu|kcal|lbs?|oz|ft|°[cf]?|min|sec|ms|hrs?"
    r"|yrs?|(?:hour|day|week|month|year)s?|(?<=\s)[ulmhs])(?:/\S+)?"
)
# 12 mg, (12.5), ~12 and an accountant's 12.5-
_MEASURE = re.compile(rf"{_SIZE}\s?(?:{_UNIT}|[*†]+)|\({_SIZE}\)|[~≈]\s?{_SIZE}|\d*[.,]\d+-", re.IGNORECASE)
_WITH_WORD = re.compile(rf"{_SIZE}\s?([^\d\s.,:+-][^\d]*)")  # perhaps a unit that is not listed above
_BOUND = re.compile(rf"(?:[<>]=?|[≤≥])\s?{_SIZE}\s?(?:%|{_UNIT})?", re.IGNORECASE)  # <0.5
_BAND = re.compile(r"\d\s?(?:-|–|to)\s?<?\d|\d\s?\+")  # 40-60 and 60+
_PADDED = re.compile(r"\0 *0\d")  # in cells that each follow a NUL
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


def _all_quoted(places: list[int]) -> list[Array]:
    return [np.array(True)] * len(places)


def none_quoted(places: list[int]) -> list[Array]:
    return [np.array(False)] * len(places)


@dataclass(frozen=True)
class Style:
    """How a file writes its cells."""

    where: Where = row_number
    mark: str | None = None  # the decimal mark, if the first rows prove one
    separator: str = ""  # between the cells of a text file
    # For columns by position, which rows have NA in quotes. A format with types holds all text as if quoted.
    quoted_na: Callable[[list[int]], list[Array]] = _all_quoted

    @property
    def doubts_points(self) -> bool:
        """Whether a point may mark thousands. Countries that write so do not separate cells with commas."""
        return self.mark is None and self.separator not in ("", ",")

    def take(self, rows: Array) -> "Style":
        """The style of a table that has only these rows."""
        return replace(
            self,
            where=lambda row: self.where(int(rows[row])),
            quoted_na=lambda places: [each[rows] if each.ndim else each for each in self.quoted_na(places)],
        )


TYPED = Style()  # of Parquet, frames and arrays


@dataclass(frozen=True)
class Cells:
    """A column as spelled: row i is `values[codes[i]]`, and values are in order of first appearance."""

    values: list[str]
    codes: Array
    is_category: bool = False  # the format itself says that these are labels

    @classmethod
    def of(cls, cells: Sequence[str], is_category: bool = False) -> "Cells":
        code = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
        return cls(list(code), np.fromiter(map(code.__getitem__, cells), np.int32, len(cells)), is_category)

    @classmethod
    def coded(cls, values: list[str], codes: Array, is_category: bool = False) -> "Cells":
        """From values in any order, which may repeat."""
        return cls(values, codes, is_category).take(np.arange(len(codes)))

    def take(self, rows: Array) -> "Cells":
        codes = self.codes[rows]
        used, first = np.unique(codes, return_index=True)
        used = used[np.argsort(first)]
        taken = Cells.of([self.values[code] for code in used.tolist()])
        renumbered = np.zeros(len(self.values), np.int32)
        renumbered[used] = taken.codes
        return Cells(taken.values, renumbered[codes], self.is_category)


def spell_cell(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Decimal):  # its trailing zeros come from the column's type, not from a code
        digits = format(value, "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "" if value is None else str(value)


def is_missing(cell: str) -> bool:
    """Whether a trimmed cell would be missing in a column of numbers."""
    return cell.lower() in MISSING or cell.lower() in NO_NUMBER


def is_numeral(cell: str) -> bool:
    """Whether a trimmed cell is a number in some country's spelling."""
    return cell != "." and _NUMERAL.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether a trimmed cell is a number, a boolean or a date, which names seldom are."""
    return is_numeral(cell) or cell.lower() in BOOLEANS or cell == UNCALCULATED or bool(_DATE.fullmatch(cell))


def is_padded(cell: str) -> bool:
    """Whether a cell starts with a needless zero, as codes do."""
    return _PADDED.match("\0" + cell) is not None


def may_mark_thousands(cells: Iterable[str]) -> bool:
    """Whether some cells have a point, and each of those is followed by just three digits: 69.520."""
    matches = (_AMBIGUOUS.fullmatch(cell.strip()) for cell in cells if "." in cell and not is_missing(cell))
    return bool(next(matches, None)) and all(matches)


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


def plain_numbers(cells: Sequence[str], style: Style) -> Array | None:
    """The cells as numbers, if Python reads them all and their spelling tells nothing more."""
    if style.mark == ",":
        return None
    try:
        numbers = np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None
    joined = "\0" + "\0".join(cells)
    if np.isinf(numbers).any() or "_" in joined or _PADDED.search(joined):
        return None
    return None if style.doubts_points and "." in joined and may_mark_thousands(cells) else numbers


def labels(cells: Cells, missing: Collection[str] = MISSING) -> Text:
    """Cells as trimmed labels, whatever they spell."""
    values: dict[str, int] = {}
    codes = [
        -1 if cell.lower() in missing else values.setdefault(cell, len(values))
        for cell in map(str.strip, cells.values)
    ]
    return Text(np.array(codes, dtype=np.int32)[cells.codes], list(values))


def from_labels(text: Text, style: Style, is_label: bool = False) -> Column:
    """What a column of trimmed cells holds. One that the job may use as labels is never dates."""
    values = text.values
    if (numbers := plain_numbers(values, style)) is not None:
        return _spread(numbers, text)
    if all(value.lower() in BOOLEANS for value in values):
        return _spread([BOOLEANS[value.lower()] for value in values], text)
    counts = np.bincount(text.codes + 1, minlength=len(values) + 1)[1:]

    def rows_that(test: Callable[[str], object]) -> int:
        return int(counts[np.array([bool(test(value)) for value in values], dtype=bool)].sum())

    def flawed(value: str, cause: str, advice: str = "", spoils_labels: bool = False) -> Text:
        row = int((text.codes == values.index(value)).argmax())
        return replace(text, flaw=Flaw(style.where(row), cause, value, advice, spoils_labels))

    if UNCALCULATED in values:
        advice = "open the workbook in Excel or LibreOffice, recalculate it and save it"
        return flawed(UNCALCULATED, "is a formula that was never calculated", advice, spoils_labels=True)
    half = (counts.sum() - rows_that(is_missing)) / 2
    numeric_rows = rows_that(_is_meant_as_number)
    if numeric_rows <= half:
        if rows_that(_DATE.fullmatch) > half:
            return text if is_label else Dates()
        if not _holds_measurements(values, numeric_rows, half, rows_that):
            return text
    readings = _numbers(values, style.mark or decimal_mark(values))
    for value, reading in zip(values, readings, strict=True):  # values are in order of first appearance
        if isinstance(reading, str):
            return flawed(value, reading)
    if not is_label and (code := _padded_twin(values)):
        cause = "starts with a zero, and other cells spell the same number without it"
        return flawed(code, cause, "spell each number in one way")
    if style.doubts_points and may_mark_thousands(values) and _suggests_thousands(values, style):
        cause = "is ambiguous: its '.' may mark decimals or thousands"
        advice = "save the file with no thousands separator, with commas between cells, or as xlsx"
        return flawed(next(value for value in values if "." in value), cause, advice)
    return _spread([float(reading) for reading in readings], text)


def _spread(numbers: Sequence[float] | Array, text: Text) -> Array:
    """Each row's number, given each label's."""
    return np.append(numbers, math.nan)[text.codes]


def readable_numbers(text: Text, mark: str | None) -> Array:
    """A flawed column's numbers, with NaN for the other cells."""
    readings = _numbers(text.values, mark or decimal_mark(text.values))
    return _spread([math.nan if isinstance(reading, str) else reading for reading in readings], text)


def spelled_in_file(text: Text, numbers: Array) -> Text:
    """A numeric column as labels. They keep their zeros, but not their country's separators."""
    by_code = np.full(len(text.values) + 1, math.nan)
    by_code[text.codes] = numbers
    spellings = []
    for value, number in zip([*text.values, ""], by_code.tolist(), strict=True):
        value = value.replace(",", ".")
        spellings.append(value if as_number(value) == number else spell(number))
    return labels(Cells(spellings, text.codes))


def spelled_in_type(typed: Array, numbers: Array) -> Text | None:
    """Numbers as labels, where float64 would misspell them: a float32's 0.2, or a very long integer."""
    is_short_float = typed.dtype.kind == "f" and typed.dtype.itemsize < 8
    is_long_integer = typed.dtype.kind in "iu" and np.abs(numbers).max(initial=0) >= 2**53
    if not is_short_float and not is_long_integer:
        return None
    distinct, codes = np.unique(typed, return_inverse=True)
    spellings = [spell(float(str(each))) if is_short_float else str(each) for each in distinct]
    is_used = np.bincount(codes[~np.isnan(numbers)], minlength=len(distinct)) > 0
    return labels(Cells(np.where(is_used, spellings, "").tolist(), codes))


def _holds_measurements(
    values: list[str], numeric_rows: int, half: float, rows_that: Callable[[Callable[[str], object]], int]
) -> bool:
    """Whether a column with few plain numbers is still a quantity, written as <0.5, (12.5) or 12 mg."""
    sample = [value for value in values[:1000] if not is_missing(value)]
    if any(map(_BAND.search, sample)):
        return False  # <40, 40-60, >60
    numbers = {value for value in sample if _is_meant_as_number(value) or _MEASURE.fullmatch(value)}
    bounds = set(filter(_BOUND.fullmatch, sample))
    words = set(sample) - numbers - bounds
    if len(numbers) >= 5 and len(words) <= 3:
        return True  # measured values among "not detected"
    if (
        len(words) > 10
        and len({match and match[1] for match in map(_WITH_WORD.fullmatch, words)} - {None}) == 1
    ):
        return rows_that(_WITH_WORD.fullmatch) > half  # many numbers with one unit
    if not numbers and len(bounds) <= 10:
        return False  # bounds alone are classes, as <=50 and >50 are
    return numeric_rows + rows_that(_MEASURE.fullmatch) + rows_that(_BOUND.fullmatch) > half


def _padded_twin(values: list[str]) -> str | None:
    """A cell such as 0117, if the column also holds 117 or 00117."""
    first_spelling: dict[str, str] = {}
    for value in values if _PADDED.search("\0" + "\0".join(values)) else ():
        twin = first_spelling.setdefault(value.lstrip("0"), value)
        if is_padded(longer := max(twin, value, key=len)) and twin != value:
            return longer
    return None


def _suggests_thousands(values: list[str], style: Style) -> bool:
    """Semicolons go with decimal commas. And no program writes decimals as both 86.350 and 850."""
    has_whole = any(value.isdecimal() and value != "0" for value in values)
    return style.separator == ";" or (
        has_whole and any("." in value and value[-1] == "0" for value in values)
    )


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
        if _BOUND.fullmatch(value):
            return "is a bound, not a number"
        if _MEASURE.fullmatch(value):
            return "has a unit, brackets or a mark beside its number"
        return "is infinite" if _INFINITE.fullmatch(value) else "is not a number"

    return [reading(value) for value in values]
