"""Arrow's arrays as columns. Only their buffers are read, since Arrow's own conversions import pandas.

Import this only where it is needed, so that a site with a small CSV file never loads Arrow.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.assemble import RawColumn
from gradmesh_core.data.readers.cells import Cells, spell_cell

# NumPy's allocator. Arrow's own keeps freed memory, which training could not then use.
POOL = pa.system_memory_pool()

_TRAILING_ZEROS = re.compile(r"\.0*$|(\.\d*?)0+$")


def is_date(kind: Any) -> bool:

    return types.is_date(kind) or types.is_time(kind) or types.is_timestamp(kind)


def as_column(column: Any, is_categorical: bool) -> RawColumn:

    kind = column.type
    if types.is_floating(kind) or types.is_boolean(kind):
        return as_numbers(column)
    if types.is_duration(kind):
        return as_column(column.cast(pa.int64()), is_categorical)
    if types.is_null(kind):
        return np.full(len(column), np.nan)
    if types.is_decimal(kind) and not is_categorical:
        return as_numbers(column.cast(pa.string()).cast(pa.float64()))  # a direct cast rounds wrongly
    is_long_code = is_categorical and kind in (pa.int64(), pa.uint64())  # may not fit a float64
    if types.is_integer(kind) and not is_long_code:
        return as_numbers(column)
    if is_date(kind):
        return _spelled_dates(column)
    if types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return Cells.of(list(map(spell_cell, column.to_pylist())))
    return as_cells(column)


def _spelled_dates(column: Any) -> Cells:
    """As 2024-01-31 or 2024-01-31 10:30:00.5. One with a time zone is given in UTC."""

    zone = "+00" if getattr(column.type, "tz", None) else ""
    if zone:
        column = column.cast(pa.timestamp(column.type.unit))
    cells = as_cells(column.cast(pa.string()))
    return Cells([cell and _TRAILING_ZEROS.sub(r"\1", cell) + zone for cell in cells.values], cells.codes)


def stored(array: Any) -> Array:
    """A view of an array's numbers. A null's is arbitrary."""

    if types.is_boolean(array.type):
        return _bits(array, 1)
    dtype = array.type.to_pandas_dtype()  # NumPy's, despite the name
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def as_numbers(column: Any) -> Array:
    """A column's numbers, with NaN for its nulls. They take over Arrow's memory where they fit in it."""
    array = _whole(column)
    values = stored(array)
    if values.dtype.kind == "f":
        numbers = np.require(values, requirements="W")
    elif values.itemsize == 8 and values.flags.writeable:
        numbers = values.view(np.float64)
        numbers[:] = values
    else:
        numbers = values.astype(np.float64)
    if array.null_count:
        numbers[_nulls(array)] = np.nan
    return numbers


def as_cells(column: Any) -> Cells:
    """A column as it is spelled, with empty cells for its nulls."""

    if types.is_dictionary(column.type):
        array = _whole(column.unify_dictionaries(POOL))
    else:
        array = _whole(column).dictionary_encode()
    values = array.dictionary.to_pylist()
    if array.dictionary.type not in (pa.string(), pa.large_string()):
        values = list(map(spell_cell, values))
    codes = np.require(stored(array.indices), np.int32, "W")
    if array.null_count:
        if "" not in values:
            values.append("")
        codes[_nulls(array)] = values.index("")
    if codes.view(np.uint32).max() >= len(values):
        raise pa.ArrowInvalid("a code is not in the dictionary")
    return Cells(values, codes).in_order()


def _whole(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks(POOL)


def _nulls(array: Any) -> Array:
    return np.flatnonzero(_bits(array, 0) == 0)


def _bits(array: Any, buffer: int) -> Array:
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)
    return np.unpackbits(packed, count=array.offset + len(array), bitorder="little")[array.offset :]
