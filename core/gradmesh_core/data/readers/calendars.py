"""Dates in SAS, SPSS and Stata files, which are numbers with a display format."""

import re
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.cells import Cells


class Calendar(NamedTuple):
    formats: str  # a pattern for their names
    start: str  # the day that is 0; empty for a time of day or a duration
    unit: str  # NumPy's
    step: float = 1  # units in 1


LATEST = {"M": 1e6, "D": 1e8, "s": 1e13, "ms": 1e16}  # in each unit; a larger number is no date, but missing
_WIDTH = r"[\d.]*"
SAS = (
    Calendar(r"(DATETIME|(DATE|MDY)AMPM|(B|E|IS)8601D[TNZ]|DTDATE|NLDATM\w*)" + _WIDTH, "1960", "ms", 1000),
    Calendar(
        r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ)[BCDNPS]?|(B|E|IS)8601DA|MONYY|YYMON|JULIAN"
        r"|(WEEK|WORD)DAT[EX]|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX))" + _WIDTH, "1960", "D",
    ),
    Calendar(r"(TIME|TIMEAMPM|TOD|HHMM|(B|E|IS)8601TM)" + _WIDTH, "", "s"),
)  # fmt: skip
SPSS = (
    Calendar(r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)" + _WIDTH, "1582-10-14", "ms", 1000),
    Calendar(r"[DM]?TIME" + _WIDTH, "", "s"),
)
STATA = (
    Calendar(r"%-?tc.*", "1960", "ms"),
    Calendar(r"%-?t?d.*", "1960", "D"),
    Calendar(r"%-?tm.*", "1960", "M"),
    Calendar(r"%-?tq.*", "1960", "M", 3),
    Calendar(r"%-?th.*", "1960", "M", 6),
)


def calendar_of(display_format: str | None, calendars: tuple[Calendar, ...]) -> Calendar | None:
    return next((each for each in calendars if re.fullmatch(each.formats, display_format or "", re.I)), None)


def spelled_dates(numbers: Array, calendar: Calendar) -> Cells:
    """As 2024-01-31, 2024-01-31 10:30:00 or 10:30:00."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    is_date = np.abs(distinct) < LATEST[calendar.unit] / calendar.step
    units = distinct[is_date] * calendar.step
    whole = (np.floor(units) if calendar.unit == "D" else np.rint(units)).astype(np.int64)
    if calendar.start:
        moments = np.datetime64(calendar.start, calendar.unit) + whole  # type: ignore[call-overload]
        spelled = [
            moment.replace("T", " ").removesuffix(".000").removesuffix(" 00:00:00")
            for moment in np.datetime_as_string(moments, unit="ms").tolist()
        ]
    else:
        spelled = [
            f"{'-' * (second < 0)}{abs(second) // 3600:02}:{abs(second) // 60 % 60:02}:{abs(second) % 60:02}"
            for second in whole.tolist()
        ]
    values = np.full(len(distinct), "", dtype=object)
    values[is_date] = spelled
    return Cells.coded(values.tolist(), codes)
