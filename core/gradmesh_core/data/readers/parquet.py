"""Parquet files, read by Arrow a column at a time."""

import os
from pathlib import Path
from typing import Any

from gradmesh_core import limits
from gradmesh_core.data.readers.assemble import RawColumn, assemble
from gradmesh_core.data.readers.cells import TYPED
from gradmesh_core.data.readers.lines import starts_with
from gradmesh_core.data.readers.names import check_rows, check_width
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.sizes import check_unpacked
from gradmesh_core.data.table import Dates, Table
from gradmesh_core.errors import InputError

_DAMAGED = "cannot read the file: it is damaged or cut short"


def recognise(path: Path) -> bool:
    return starts_with(path, b"PAR1\x15")


def read(path: Path, options: ReadOptions) -> Table:
    import pyarrow as pa

    try:
        with pa.OSFile(os.fsencode(path)) as file:  # unlike a bare name, never taken for a URL or a data set
            return _read(path, file, options)
    except MemoryError:
        raise
    except (pa.ArrowException, UnicodeDecodeError, OverflowError) as error:
        raise InputError(_DAMAGED, str(error)) from None


def _read(path: Path, file: Any, options: ReadOptions) -> Table:
    from pyarrow import parquet

    from gradmesh_core.data.readers import arrow

    about = parquet.read_metadata(file)
    check_width(about.num_columns)
    check_rows(about.num_rows)
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    chunks = [[group.column(j) for group in groups] for j in range(about.num_columns)]
    cells = sum(abs(chunk.num_values) for column in chunks for chunk in column)
    check_unpacked(path, cells, limits.UNPACKED_CELLS, "cells")
    check_unpacked(path, sum(abs(group.total_byte_size) for group in groups), limits.UNPACKED_ARRAY_BYTES)
    reader = parquet.ParquetReader(arrow.POOL)
    coded = [j for j, column in enumerate(chunks) if all(map(_is_coded_text, column))]
    reader.open(
        file,
        metadata=about,
        read_dictionary=coded,
        coerce_int96_timestamp_unit="us",  # nanoseconds end in the year 2262
        page_checksum_verification=True,
        arrow_extensions_enabled=True,
    )
    reader.set_use_threads(False)
    schema = reader.schema_arrow

    def column(j: int, field: Any) -> RawColumn:
        if arrow.is_date(field.type) and not options.needs_dates(field.name):
            return Dates()
        values = reader.read_column(j)
        if len(values) != about.num_rows:
            raise InputError(_DAMAGED)
        return arrow.as_column(values, options.is_categorical(field.name))

    columns = (column(j, field) for j, field in enumerate(schema))
    return assemble(about.num_rows, schema.names, columns, options, TYPED)


def _is_coded_text(chunk: Any) -> bool:
    """Whether a column's chunk has a dictionary of text, which Arrow can hand over without unpacking it."""
    return (
        chunk.physical_type == "BYTE_ARRAY"
        and any("DICTIONARY" in encoding for encoding in chunk.encodings)
        and not any("DELTA" in encoding for encoding in chunk.encodings)
    )
