"""Spreadsheets, read with calamine."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from gradmesh_core.data.readers import formulas, grid
from gradmesh_core.data.readers.cells import Style, none_quoted
from gradmesh_core.data.readers.layout import Record, find_layout, header_names, is_blank
from gradmesh_core.data.readers.lines import HEAD_LINES, ZIP, starts_with
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.spellings import UNCALCULATED
from gradmesh_core.data.table import Table, key, spell
from gradmesh_core.errors import InputError

Place = tuple[int, int]  # a row and a column, from 0

_XLS = b"\xd0\xcf\x11\xe0"


def recognise(path: Path) -> bool:
    return starts_with(path, ZIP) or starts_with(path, _XLS)


def read(path: Path, options: ReadOptions) -> Table:
    """Of the visible sheets, read the one with most of the job's names, then the widest, then the first."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    has_merges = not _is_open_document(path)
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        loaded = (book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in visible)
        sheets = [sheet for sheet in loaded if sheet.start is not None]
    except CalamineError as error:
        raise InputError(
            "this is not a spreadsheet that can be opened; unzip it, or remove its password", str(error)
        ) from None
    if not sheets:
        raise InputError("every sheet is empty")
    sheet = max(sheets, key=lambda sheet: (_mentions(sheet, options.named), sheet.width))
    merges = sheet.merged_cell_ranges if has_merges else []
    uncalculated = formulas.uncalculated(path, sheet.name) if starts_with(path, ZIP) else []
    layout = find_layout(_head(_records(sheet, merges, uncalculated)), options.named, "row")
    if UNCALCULATED in (layout.names or ()):
        raise InputError("a column's name is a formula that was never calculated; type the name in its place")
    style = Style(mark=layout.mark, quoted_na=none_quoted)
    table = grid.read(_records(sheet, merges, uncalculated), layout, options, style)
    if len(sheets) > 1:
        table.notes.append(f"read only sheet {book.sheet_names.index(sheet.name) + 1} of the workbook")
    return table


def _is_open_document(path: Path) -> bool:
    """Whether this is an ods file. calamine cannot see its merged cells, so one that has any is refused."""
    if not starts_with(path, ZIP):
        return False
    with zipfile.ZipFile(path) as archive:
        if "content.xml" not in archive.namelist():
            return False
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError("this ods file has cells merged over several rows; save it as xlsx")
    return True


def _records(
    sheet: Any, merges: Iterable[tuple[Place, Place]] = (), uncalculated: Collection[Place] = ()
) -> Iterator[Record]:
    """The rows as text, where a cell merged down fills its rows.

    A cell merged across stays in its first column: it is a title, or the name of a group of columns.
    """
    left = sheet.start[1]
    width = max([sheet.width, *(column - left + 1 for _, column in uncalculated)])
    height = max([sheet.end[0], *(row for row, _ in uncalculated)]) + 1
    placeholders = defaultdict(list)
    for row, column in uncalculated:
        if column >= left:
            placeholders[row].append(column - left)
    copies = defaultdict(list)
    for (top, column), (bottom, _) in merges:
        if 0 <= column - left < width:
            for row in range(top + 1, min(bottom + 1, height)):
                copies[row].append(column - left)
    above: list[str] = []
    rows = chain(sheet.iter_rows(preserve_errors=True), repeat(()))
    for row, values in enumerate(islice(rows, height)):
        cells = list(map(_spelled, values)) + [""] * (width - len(values))
        for j in placeholders.get(row, ()):
            cells[j] = UNCALCULATED
        is_spacer = row in copies and is_blank(cells)
        for j in copies.get(row, ()):
            cells[j] = above[j]
        above = cells
        if is_spacer:
            continue  # only the lower part of a tall title or row
        yield row + 1, cells


def _spelled(cell: Any) -> str:
    """A cell as text that reads back exactly. An error such as #DIV/0! has its text in `value`."""
    return spell(cell) if isinstance(cell, float) else str(getattr(cell, "value", cell)).replace("\0", "")


def _head(records: Iterable[Record]) -> list[Record]:
    return list(islice((record for record in records if not is_blank(record[1])), HEAD_LINES))


def _mentions(sheet: Any, named: Collection[str]) -> int:
    """The most of the job's names that one of the sheet's first rows holds."""
    names = header_names(named, sheet.width)
    return max((len(names.intersection(map(key, cells))) for _, cells in _head(_records(sheet))), default=-1)
