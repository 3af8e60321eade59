"""Files, data frames and arrays become a `Table`. docs/files.md says what is accepted.

To add a format, write a module with `recognise` and `read`, and give it a row in `FORMATS`.
"""

import csv
import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gradmesh_core.data.readers import delimited, excel, libsvm, memory, npz, parquet, statistical
from gradmesh_core.data.readers.addresses import refuse_address
from gradmesh_core.data.readers.lines import check_gzip
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError

__all__ = ["read"]


class Format(NamedTuple):
    recognise: Callable[[Path], bool]  # by the file's content, never its ending
    read: Callable[[Path, ReadOptions], Table]


# The first format that recognises a file reads it, so binary formats come before text.
FORMATS = (
    Format(parquet.recognise, parquet.read),
    Format(npz.recognise, npz.read),
    Format(excel.recognise, excel.read),
    Format(statistical.recognise, statistical.read),
    Format(libsvm.recognise, libsvm.read),
    Format(lambda path: True, delimited.read),
)

# zipfile raises the last two for a part with a garbled name, a password or an unknown compression.
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, csv.Error, UnicodeDecodeError, RuntimeError)


def read(
    source: Any,
    *,
    named: Collection[str] = (),
    labels: Collection[str] = (),
    target: str | None = None,
    na: Mapping[str | None, Collection[str]] | None = None,
    keep_totals: bool = False,
    keep_dates: bool = False,
    sought: Mapping[str, Collection[str]] | None = None,
    quantities: Collection[str] = (),
) -> Table:
    """Read a path, a pandas or polars frame, an `(X, y)` pair or a bare X. A Table is returned as it is.

    named: column names that the job mentions. They alone help to find a file's header.
    labels: columns that the job uses as labels. They are never dates, and `Table.as_labels` gives their
        cells as spelled.
    target: a column that is treated as one of `labels` if it has few different cells.
    na: more codes for a missing cell, by column, or under None for all columns. With the code "", the
        usual words for a missing cell, such as NA, are levels.
    keep_totals: keep rows that sum up other rows, for a caller that must answer row by row.
    keep_dates: keep the cells of a file's date columns, for a site's query.
    sought: the values that the job names, by column. A column with value labels is read as its codes
        if these are codes.
    quantities: columns that the job needs as numbers, whatever value labels they have.
    """
    if isinstance(source, Table):
        return source
    options = ReadOptions(named, labels, target, na or {}, keep_totals, keep_dates, sought or {}, quantities)
    if not isinstance(source, str | os.PathLike):
        return memory.read(source, options)
    refuse_address(source)
    try:
        return _read_file(Path(source).expanduser(), options)
    except InputError as error:
        raise InputError(f"{source}: " + error.message, error.private) from None
    except MemoryError:
        pass  # raised below, once the traceback has let go of the rows
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InputError(f"{source}: cannot read the file: {cause}", str(error)) from None
    raise InputError(
        f"{source}: the table does not fit in memory; allow more, or save only the columns that you need"
    )


def _read_file(path: Path, options: ReadOptions) -> Table:
    if path.exists() and not path.is_file():
        raise InputError("this is a folder or a pipe; name a file")
    check_gzip(path)
    return next(each for each in FORMATS if each.recognise(path)).read(path, options)
