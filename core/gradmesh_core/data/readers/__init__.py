"""Files, data frames and arrays become a `Table`. docs/files.md says what is accepted."""

import csv
import os
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from gradmesh_core.data.readers import delimited, duck, excel, libsvm, memory
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError

__all__ = ["read"]


def read(source: Any, *, named: Collection[str] = ()) -> Table:
    """Read a path, a pandas or polars frame, an `(X, y)` pair or a bare X.

    `named` holds the column names that the job mentions. They serve only to find a file's header.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        return memory.read(source)
    try:
        return _read_file(Path(source).expanduser(), named)
    except InputError as error:
        raise InputError(f"{source}: {error}", error.private) from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, csv.Error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InputError(f"{source}: cannot read the file: {cause}", str(error)) from None


def _read_file(path: Path, named: Collection[str]) -> Table:
    """The content decides the format, never the file's ending."""
    if path.exists() and not path.is_file():
        raise InputError("this is a folder or a pipe; name a file")
    with path.open("rb") as file:
        magic = file.read(6)
    if magic.startswith(b"PAR1\x15"):
        return duck.read_parquet(path)
    if magic == b"\x93NUMPY":
        raise InputError("this is a single NumPy array; save it with numpy.savez(path, X=X, y=y)")
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        return excel.read(path, named)
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            is_numpy = any(name.endswith(".npy") for name in archive.namelist())
        return memory.read_npz(path) if is_numpy else excel.read(path, named)
    return libsvm.read(path) if libsvm.recognise(path) else delimited.read(path, named)
