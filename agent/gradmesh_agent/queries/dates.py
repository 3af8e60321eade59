"""A file's dates as DuckDB's, so that a query can subtract them."""

from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.duck import fetch
from gradmesh_core.data.table import Text

_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", ":%H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y")
_CERTAIN = ("%Y/%m/%d", "%Y.%m.%d", "%d%b%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")


def typed_dates(database: Any, dates: Text) -> tuple[Array, str]:
    """Each row's value, and the SQL that gives it its type, with {} for the column.

    The column stays text if a year has two digits, or if day and month could be either way round.
    """
    spelled = np.array([*dates.values, ""], dtype=object)
    database.register("dates", {"cell": spelled[:-1]})
    readings = [found for days in (_DAY_FIRST, _MONTH_FIRST) if (found := _read(database, days)) is not None]
    if not readings or not np.array_equal(readings[0], readings[-1]):
        return spelled[dates.codes], "nullif({}::VARCHAR, '')"
    microseconds = readings[0]
    kind = "TIMESTAMP" if (microseconds % 86_400_000_000).any() else "DATE"
    return np.append(microseconds, np.nan)[dates.codes], f"make_timestamp({{}}::BIGINT)::{kind}"


def _read(database: Any, days: tuple[str, ...]) -> Array | None:
    """Microseconds since 1970, if every cell is a date in these forms or in a certain one."""
    forms = [day + time for day in (*days, *_CERTAIN) for time in _TIMES]
    # Only a cast to TIMESTAMPTZ heeds an offset from UTC.
    has_offset = r"regexp_matches(cell, ':\d\d(\.\d+)?[-+]\d\d(:?\d\d)?$')"
    iso = f"if({has_offset}, epoch_us(try_cast(cell AS TIMESTAMPTZ)), epoch_us(try_cast(cell AS TIMESTAMP)))"
    moment = f"coalesce({iso}, epoch_us(try_strptime(cell, {forms})))"
    (found,) = fetch(database, [f"if(regexp_matches(cell, '\\d{{4}}'), {moment}, NULL)"], "dates")
    return None if np.ma.is_masked(found) else np.asarray(found)
