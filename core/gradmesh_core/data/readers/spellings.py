"""How people spell one cell: a missing value, a number in any country, a measurement or a date."""

import math
import re
from collections.abc import Iterable

from gradmesh_core.data.table import as_number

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
MEASURE = re.compile(rf"{_SIZE}\s?(?:{_UNIT}|[*†]+)|\({_SIZE}\)|[~≈]\s?{_SIZE}|\d*[.,]\d+-", re.IGNORECASE)
WITH_WORD = re.compile(rf"{_SIZE}\s?([^\d\s.,:+-][^\d]*)")  # perhaps a unit that is not listed above
BOUND = re.compile(rf"(?:[<>]=?|[≤≥])\s?{_SIZE}\s?(?:%|{_UNIT})?", re.IGNORECASE)  # <0.5
BAND = re.compile(r"\d\s?(?:-|–|to)\s?<?\d|\d\s?\+")  # 40-60 and 60+
PADDED = re.compile(r"\0 *0\d")  # in cells that each follow a NUL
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
DATE = re.compile(rf"(?:{_DAY})(?:(?:t|,? |:){_TIME})?|{_TIME}", re.IGNORECASE)
_NOT_A_WORD = re.compile(rf"\0(?:[\W\d]|inf|{_MONTH} \d)", re.IGNORECASE)


def is_missing(cell: str) -> bool:
    """Whether a trimmed cell would be missing in a column of numbers."""
    return cell.lower() in MISSING or cell.lower() in NO_NUMBER


def is_numeral(cell: str) -> bool:
    """Whether a trimmed cell is a number in some country's spelling."""
    return cell != "." and _NUMERAL.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether a trimmed cell is a number, a boolean or a date, which names seldom are."""
    return is_numeral(cell) or cell.lower() in BOOLEANS or cell == UNCALCULATED or bool(DATE.fullmatch(cell))


def are_words(cells: list[str]) -> bool:
    """A quick test that no trimmed cell can be a number, a measurement or a date, by how each starts."""
    return _NOT_A_WORD.search("\0".join(["", *cells])) is None


def is_padded(cell: str) -> bool:
    """Whether a cell starts with a needless zero, as codes do."""
    return PADDED.match("\0" + cell) is not None


def may_mark_thousands(cells: Iterable[str]) -> bool:
    """Whether some cells have a point, and each of those is followed by just three digits: 69.520."""
    matches = (_AMBIGUOUS.fullmatch(cell.strip()) for cell in cells if "." in cell and not is_missing(cell))
    return bool(next(matches, None)) and all(matches)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most cells prove, if any does. 1,234 proves nothing."""
    evidence = [cell for cell in cells if ("." in cell or "," in cell) and not _AMBIGUOUS.fullmatch(cell)]
    points, commas = (
        sum(
            mark in cell and bool(_DECIMAL[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell))
            for cell in evidence
        )
        for mark in ".,"
    )
    return "," if commas > points else "." if points else None


def is_meant_as_number(cell: str) -> bool:
    return is_numeral(cell) or bool(_WITH_UNIT.fullmatch(cell) or _INFINITE.fullmatch(cell))


def numbers_or_causes(values: list[str], mark: str | None) -> list[float | str]:
    """Each value of a numeric column as a number, or else the reason that it is none."""
    decimal = mark or "."
    other = "." if decimal == "," else ","
    # 1,234 is a thousand beside 1,234.5 or 1,234,567, and among whole numbers where decimals take points.
    thousands = any(
        other in value and _GROUPED[decimal].fullmatch(value) and not _AMBIGUOUS.fullmatch(value)
        for value in values
    ) or (mark == "." and not any("." in value for value in values))

    def reading(value: str) -> float | str:
        value = value.replace("−", "-").replace("－", "-").replace("．", ".")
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
        if BOUND.fullmatch(value):
            return "is a bound, not a number"
        if MEASURE.fullmatch(value):
            return "has a unit, brackets or a mark beside its number"
        return "is infinite" if _INFINITE.fullmatch(value) else "is not a number"

    return [reading(value) for value in values]
