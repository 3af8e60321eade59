"""Spreadsheets, read with calamine."""

import struct
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gradmesh_core import limits
from gradmesh_core.data.readers import extents, grid, xlsx
from gradmesh_core.data.readers.cells import Style, none_quoted
from gradmesh_core.data.readers.layout import Record, find_layout, header_names, is_blank
from gradmesh_core.data.readers.lines import HEAD_LINES, ZIP, starts_with
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.sizes import check_unpacked
from gradmesh_core.data.readers.spellings import UNCALCULATED
from gradmesh_core.data.table import Table, key, spell
from gradmesh_core.errors import InputError

Place = tuple[int, int]  # a row and a column, from 0

_XLS = b"\xd0\xcf\x11\xe0"
_UNREADABLE = "cannot read this spreadsheet: it is damaged or cut short; save it again"
_DAMAGE = (ElementTree.ParseError, LookupError, OverflowError, RuntimeError, ValueError, struct.error)


def recognise(path: Path) -> bool:
    return starts_with(path, ZIP) or starts_with(path, _XLS)


def read(path: Path, options: ReadOptions) -> Table:
    from python_calamine import CalamineError, PasswordError

    try:
        return _read(path, options)
    except InputError:
        raise
    except PasswordError:
        raise InputError("this workbook has a password; save a copy without it") from None
    except (CalamineError, *_DAMAGE) as error:
        raise InputError(_UNREADABLE, str(error)) from None
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # calamine's own, which cannot be imported
            raise
        raise InputError(_UNREADABLE, str(error)) from None


def _read(path: Path, options: ReadOptions) -> Table:
    """Of the visible sheets, read the one with most of the job's names, then the widest, then the first."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    kind = _checked_format(path)
    has_merges = kind != "ods"
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    loaded = (book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in visible)
    sheets = [sheet for sheet in loaded if sheet.start is not None]
    if not sheets:
        raise InputError("every sheet is empty")
    sheet = max(sheets, key=lambda sheet: (_mentions(sheet, options.named), sheet.width))
    merges = sheet.merged_cell_ranges if has_merges else []
    uncalculated = xlsx.uncalculated(path, sheet.name) if kind == "xlsx" else []
    layout = find_layout(_head(_records(sheet, merges, uncalculated)), options.named, "row")
    if UNCALCULATED in (layout.names or ()):
        raise InputError("a column's name is a formula that was never calculated; type the name in its place")
    style = Style(mark=layout.mark, quoted_na=none_quoted)
    table = grid.read(_records(sheet, merges, uncalculated), layout, options, style)
    if len(sheets) > 1:
        table.notes.append(f"read only sheet {book.sheet_names.index(sheet.name) + 1} of the workbook")
    return table


def _checked_format(path: Path) -> str:
    """Which kind of workbook this is, once it is known to be safe to load."""
    if starts_with(path, _XLS):
        extents.check(path, extents.of_xls(path))
        return "xls"
    with zipfile.ZipFile(path) as archive:
        check_unpacked(path, sum(part.file_size for part in archive.infolist()), limits.UNPACKED_TEXT_BYTES)
        for kind, part, measure in (
            ("xlsx", xlsx.WORKBOOK, extents.of_xlsx),
            ("xlsb", "xl/workbook.bin", extents.of_xlsb),
            ("ods", "content.xml", extents.of_ods),
        ):
            if part in archive.namelist():
                extents.check(path, measure(archive))
                return kind
    raise InputError("this is a zip archive, not a spreadsheet; unzip it, and name the file inside")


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
    unmerged = width * height
    for (top, column), (bottom, _) in merges:
        if 0 <= column - left < width:
            below = range(top + 1, min(bottom + 1, height))
            unmerged -= len(below)
            if unmerged < 0:
                raise InputError("this sheet's merged cells overlap, so it is damaged; unmerge them")
            for row in below:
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
