"""SAS, SPSS and Stata files, read with pyreadstat, which makes their declared missing codes missing."""

import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import calendars, value_labels
from gradmesh_core.data.readers.assemble import RawColumn, assemble
from gradmesh_core.data.readers.cells import TYPED, Cells, spell_cell
from gradmesh_core.data.readers.lines import encoding_in
from gradmesh_core.data.readers.names import check_rows, check_width
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.sizes import check_unpacked
from gradmesh_core.data.table import Dates, Table
from gradmesh_core.errors import InputError


class Kind(NamedTuple):
    signature: bytes  # a pattern for the file's first bytes
    program: str
    reader: str  # pyreadstat's
    calendars: tuple[calendars.Calendar, ...]


_SAS_MAGIC = rb"\0{12}\xc2\xea\x81%b\xb3\x14\x11\xcf\xbd\x92\x08\0"
_CATALOG = _SAS_MAGIC % rb"\x63"
_CPORT = rb"\*\*COMPRESSED\*\* \*\*COMPRESSED\*\*"
_TRANSPORT = Kind(rb"HEADER RECORD\*{7}LIB(RARY|V8  ) HEADER", "SAS", "read_xport", calendars.SAS)
KINDS = (
    Kind(_SAS_MAGIC % rb"\x60", "SAS", "read_sas7bdat", calendars.SAS),
    _TRANSPORT,
    Kind(rb"\$FL[23]@\(#\)", "SPSS", "read_sav", calendars.SPSS),
    Kind(rb".{40}ASCII SPSS PORT FILE|.{456,480}SPSSPORT", "SPSS", "read_por", calendars.SPSS),
    # Before Stata 13, a file starts with just its version, its byte order and its type.
    Kind(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "Stata", "read_dta", calendars.STATA),
)
TRANSPORT_RECORD = 80  # bytes


def recognise(path: Path) -> bool:
    return any(_starts_as(path, each) for each in (*(kind.signature for kind in KINDS), _CATALOG, _CPORT))


def read(path: Path, options: ReadOptions) -> Table:
    if _starts_as(path, _CATALOG):
        raise InputError("this is a SAS catalog of formats; name the .sas7bdat file, and keep this beside it")
    if _starts_as(path, _CPORT):
        raise InputError("this file is from PROC CPORT, which only SAS reads; save it as sas7bdat")
    kind = next(kind for kind in KINDS if _starts_as(path, kind.signature))
    _check_size(path, kind)
    cells, about = _read_transport(path) if kind is _TRANSPORT else _parse(path, kind.reader, kind.program)
    names = [name or "" for name in cells]
    check_rows(rows := len(next(iter(cells.values()), ())))
    given, notes = (
        _catalog_labels(path, about) if kind.program == "SAS" else (about.variable_value_labels, [])
    )
    labelled = []

    def column(name: str) -> RawColumn:
        raw = _raw(cells.pop(name), about.readstat_variable_types[name])
        calendar = calendars.calendar_of(about.original_variable_types[name], kind.calendars)
        if calendar and not isinstance(raw, Cells):
            return calendars.spelled_dates(raw, calendar) if options.needs_dates(name) else Dates()
        if not given.get(name):
            return raw
        labelled.append(value_labels.ValueLabels(name, given[name], options))
        return labelled[-1].applied(raw)

    table = assemble(rows, names, map(column, list(cells)), options, TYPED, notes)
    for labels in labelled:
        table = labels.with_aliases(table)
    if any(labels.dropped_codes for labels in labelled):
        table.notes.append(value_labels.NOTE)
    return table


def _check_size(path: Path, kind: Kind) -> None:
    """By the header alone, since SAS and SPSS files may be compressed."""
    settings = {"encoding": "iso-8859-1"} if kind is _TRANSPORT else {}
    _, about = _parse(path, kind.reader, kind.program, metadataonly=True, **settings)
    check_width(about.number_columns)
    check_unpacked(path, (about.number_rows or 0) * about.number_columns, limits.UNPACKED_CELLS, "cells")


def _starts_as(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return re.match(signature, file.read(512), re.DOTALL) is not None


def _parse(path: Path, reader: str, what: str, **settings: Any) -> tuple[dict[str, list[Any]], Any]:
    """Each column's cells, and the file's metadata. Lists need no pandas."""
    import pyreadstat

    if reader != "read_sas7bcat":
        settings["disable_datetime_conversion"] = True  # it knows only some formats, and is slow
    try:
        with warnings.catch_warnings(action="ignore"):  # they quote the file
            return getattr(pyreadstat, reader)(str(path), output_format="dict", **settings)
    except MemoryError:
        raise
    except Exception as error:  # damage shows as many kinds of error
        raise InputError(
            f"cannot read this {what} file: it is damaged, cut short or not in the encoding that it "
            "declares; save it again",
            str(error),
        ) from None


def _read_transport(path: Path) -> tuple[dict[str, list[Any]], Any]:
    """This format states neither its count of rows nor its encoding."""
    if path.stat().st_size % TRANSPORT_RECORD:
        raise InputError("cannot read this SAS file: it is cut short; save it again")
    cells, about = _parse(path, _TRANSPORT.reader, "SAS", encoding="iso-8859-1")
    texts = (set(cells[name]) for name, kind in about.readstat_variable_types.items() if kind == "string")
    text = " ".join([*cells, *(cell or "" for column in texts for cell in column)]).encode("iso-8859-1")
    if text.isascii():
        return cells, about
    return _parse(path, _TRANSPORT.reader, "SAS", encoding=encoding_in(text))


def _catalog_labels(path: Path, about: Any) -> tuple[dict[str, Any], list[str]]:
    """SAS keeps value labels in a catalog, where a column finds them by the name of its format."""
    beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    if (catalog := next(filter(Path.is_file, beside), None)) is None:
        return {}, []
    _, found = _parse(catalog, "read_sas7bcat", "SAS file's .sas7bcat")
    formats = {_format_key(name): labels for name, labels in found.value_labels.items()}
    labels = {name: formats.get(_format_key(own)) for name, own in about.variable_to_label.items()}
    return labels, ["took value labels from the SAS catalog beside the file"] * any(labels.values())


def _format_key(name: str) -> str:
    return name.upper().rstrip("0123456789.")  # a format's name never ends in a digit, but its width does


def _raw(cells: list[Any], storage: str) -> Array | Cells:
    if storage == "string":
        return Cells.of(list(map(spell_cell, cells)))
    numbers = np.array(cells, dtype=np.float64)
    if storage != "float":
        return numbers
    # Stata stores a typed 27.3 as a float32 by default, which would fail `bmi >= 27.3`.
    distinct, codes = np.unique(numbers.astype(np.float32), return_inverse=True)
    return distinct.astype(str).astype(np.float64)[codes]
