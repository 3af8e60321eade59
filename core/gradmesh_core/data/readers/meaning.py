"""What a column of cells means: numbers, labels or dates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.cells import Cells, Style, Where, labels, row_number
from gradmesh_core.data.readers.spellings import (
    BAND,
    BOOLEANS,
    BOUND,
    DATE,
    MEASURE,
    PADDED,
    UNCALCULATED,
    WITH_WORD,
    are_words,
    decimal_mark,
    is_meant_as_number,
    is_missing,
    is_padded,
    may_mark_thousands,
    numbers_or_causes,
)
from gradmesh_core.data.table import Column, Dates, Flaw, Text, as_number, as_text, spell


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
    if np.isinf(numbers).any() or "_" in joined or PADDED.search(joined):
        return None
    return None if style.doubts_points and "." in joined and may_mark_thousands(cells) else numbers


def from_labels(text: Text, style: Style, is_label: bool = False) -> Column:
    """What a column of trimmed cells holds. One that the job may use as labels is never dates."""
    values = text.values
    if (numbers := plain_numbers(values, style)) is not None:
        return _spread(numbers, text)
    if all(value.lower() in BOOLEANS for value in values):
        return _spread([BOOLEANS[value.lower()] for value in values], text)
    if are_words(values):
        return text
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
    numeric_rows = rows_that(is_meant_as_number)
    if numeric_rows <= half:
        if rows_that(DATE.fullmatch) > half:
            return text if is_label else Dates()
        if not _holds_measurements(values, numeric_rows, half, rows_that):
            return text
    readings = numbers_or_causes(values, style.mark or decimal_mark(values))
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
    readings = numbers_or_causes(text.values, mark or decimal_mark(text.values))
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
    if any(map(BAND.search, sample)):
        return False  # <40, 40-60, >60
    numbers = {value for value in sample if is_meant_as_number(value) or MEASURE.fullmatch(value)}
    bounds = set(filter(BOUND.fullmatch, sample))
    words = set(sample) - numbers - bounds
    if len(numbers) >= 5 and len(words) <= 3:
        return True  # measured values among "not detected"
    if (
        len(words) > 10
        and len({match and match[1] for match in map(WITH_WORD.fullmatch, words)} - {None}) == 1
    ):
        return rows_that(WITH_WORD.fullmatch) > half  # many numbers with one unit
    if not numbers and len(bounds) <= 10:
        return False  # bounds alone are classes, as <=50 and >50 are
    return numeric_rows + rows_that(MEASURE.fullmatch) + rows_that(BOUND.fullmatch) > half


def _padded_twin(values: list[str]) -> str | None:
    """A cell such as 0117, if the column also holds 117 or 00117."""
    first_spelling: dict[str, str] = {}
    for value in values if PADDED.search("\0" + "\0".join(values)) else ():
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
