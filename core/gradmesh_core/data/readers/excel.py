"""Spreadsheets, read with calamine."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from gradmesh_core.data.readers import grid
from gradmesh_core.data.readers.lines import HEAD_LINES, ZIP, starts_with
from gradmesh_core.data.table import Table, key, spell
from gradmesh_core.errors import InputError

_XLS = b"\xd0\xcf\x11\xe0"


def recognise(path: Path) -> bool:
    return starts_with(path, ZIP) or starts_with(path, _XLS)


def read(path: Path, named: Collection[str]) -> Table:
    """Of the visible sheets, read the one with most of the job's names, then the widest, then the first."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        sheets = [sheet for sheet in loaded if sheet.start is not None]
    except CalamineError as error:
        raise InputError(
            "this is not a spreadsheet that can be opened; unzip it, or remove its password", str(error)
        ) from None
    if not sheets:
        raise InputError("every sheet is empty")
    sheet = max(sheets, key=lambda sheet: (_mentions(sheet, named), sheet.width))
    table = grid.read(_records(sheet), grid.find_layout(_head(sheet), named, "row"))
    if len(sheets) > 1:
        table.notes.append(f"read only sheet {book.sheet_names.index(sheet.name) + 1} of the workbook")
    return table


def _records(sheet: Any) -> Iterator[grid.Record]:
    for row, cells in enumerate(sheet.iter_rows(preserve_errors=True), 1):
        yield row, list(map(_spelled, cells))


def _spelled(cell: Any) -> str:
    """A cell as text that reads back exactly. An error such as #DIV/0! has its text in `value`."""
    return spell(cell) if isinstance(cell, float) else str(getattr(cell, "value", cell)).replace("\0", "")


def _head(sheet: Any) -> list[grid.Record]:
    return list(islice((record for record in _records(sheet) if not grid.is_blank(record[1])), HEAD_LINES))


def _mentions(sheet: Any, named: Collection[str]) -> int:
    """The most of the job's names that one of the sheet's first rows holds."""
    names = grid.header_names(named, sheet.width)
    return max((len(names.intersection(map(key, cells))) for _, cells in _head(sheet)), default=-1)
