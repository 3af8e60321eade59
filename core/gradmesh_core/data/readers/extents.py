"""How far a workbook's sheets reach, measured before calamine loads them.

calamine holds the whole rectangle round a sheet's cells, and a copy of a shared string for each cell that
shows it. It aborts the process if it cannot have that memory, so one stray cell could end an agent.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

from gradmesh_core import limits
from gradmesh_core.data.readers import xlsx
from gradmesh_core.data.readers.sizes import check_memory, check_unpacked
from gradmesh_core.errors import InputError

CELL_BYTES = 100  # calamine's, at its peak

# A cell that holds something, with its address if it has one. Excel also writes cells with only a style.
_CELL = re.compile(rb"""<(?:\w+:)?c(?=[\s>])(?:[^>]*?\sr=["']([A-Za-z]{1,9})(\d+))?[^>]*+(?<!/)>(?!</)""")
_ANY_CELL = re.compile(rb"<(?:\w+:)?c[\s>/]")
_ROW_NUMBER = re.compile(rb"""row\s[^>]*?\br=["'](\d+)""")
_SHARED = re.compile(rb"""t=["']s["'][^>]*+>\s*<(?:\w+:)?v>(\d+)""")
_STRING_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")

_XLSB_ROW = 0
_XLSB_CELLS = range(2, 12)
_XLSB_SHARED_CELL = 7
_XLSB_STRING = 19
_XLS_START = 0x0809
_XLS_CELLS = {0x0006, 0x00BD, 0x00D6, 0x00FD, 0x0203, 0x0204, 0x0205, 0x027E}
_XLS_RUN_OF_CELLS = 0x00BD


@dataclass
class Extent:
    rows: int = 0
    columns: int = 0
    filled: int = 0
    text: int = 0  # bytes, with each repeat of a string

    def add(self, row: int, column: int, count: int = 1) -> None:
        """Count cells, the last of which is at this row and column, from 0."""
        self.rows = max(self.rows, row + 1)
        self.columns = max(self.columns, column + 1)
        self.filled += count


def check(path: Path, sheets: Iterable[Extent]) -> None:
    needed = 0
    for sheet in sheets:
        cells = sheet.rows * sheet.columns
        if cells > limits.SPARSE_SHEET_CELLS and sheet.filled < max(sheet.rows, cells / 100):
            raise InputError(
                f"a sheet has a stray cell far from its table, and so reaches to "
                f"{xlsx.column_letters(sheet.columns - 1)}{sheet.rows}; "
                "delete the rows below the table and the columns beside it, or copy it to a new workbook"
            )
        check_unpacked(path, sheet.filled, limits.SPARSE_SHEET_CELLS, "cells")
        check_unpacked(path, sheet.text, limits.UNPACKED_ARRAY_BYTES)
        needed += CELL_BYTES * cells + 2 * sheet.text
    check_memory(needed)


def of_xlsx(archive: ZipFile) -> Iterator[Extent]:
    """Each visible sheet's. Patterns do this several times faster than an XML parser."""
    names = [name for name in archive.namelist() if name.lower().endswith("sharedstrings.xml")]
    lengths = [len(string) for name in names for string in _STRING_END.split(archive.read(name))]
    for part in xlsx.visible_parts(archive).values():
        extent = Extent()
        last_row = 0
        with archive.open(part) as file:
            for block in _whole_rows(file):
                last_row = max([last_row + block.count(b"row>"), *map(int, _ROW_NUMBER.findall(block))])
                _add_cells(extent, block, last_row)
                uses = Counter(map(int, _SHARED.findall(block)))
                extent.text += sum(lengths[i] * count for i, count in uses.items() if i < len(lengths))
        yield extent


def _whole_rows(file: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := file.read(max(1 << 20, len(rest))):
        rows, end, rest = (rest + block).rpartition(b"row>")
        yield rows + end
    yield rest


def _add_cells(extent: Extent, block: bytes, last_row: int) -> None:
    cells = _CELL.findall(block)
    columns = {column for column, _ in cells}
    if b"" in columns:  # a cell with no address follows the one before it
        widest = max(len(_ANY_CELL.findall(row)) for row in block.split(b"row>"))
        extent.add(last_row - 1, widest - 1, 0)
    if cells:
        bottom = max(int(row or 0) for row in {row for _, row in cells})
        extent.add(bottom - 1, max(xlsx.column_of(column.decode()) for column in columns), len(cells))


def of_ods(archive: ZipFile) -> Iterator[Extent]:
    """A row or a cell may stand for any number of copies of itself."""
    extent = Extent()
    row = 0
    with archive.open("content.xml") as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag.endswith("}table"):
                yield extent
                extent = Extent()
                row = 0
            elif element.tag.endswith("}table-row"):
                height = _times(element, "number-rows-repeated")
                row += height
                column = 0
                for cell in element:
                    if _times(cell, "number-rows-spanned") > 1:  # calamine cannot see these
                        raise InputError("this ods file has cells merged over several rows; save it as xlsx")
                    width = _times(cell, "number-columns-repeated")
                    column += width
                    if len(cell) or any(name.endswith(("value", "}formula")) for name in cell.attrib):
                        extent.add(row - 1, column - 1, height * width)
                        extent.text += height * width * sum(map(len, cell.itertext()))
                element.clear()


def _times(element: ElementTree.Element, attribute: str) -> int:
    return next((abs(int(value)) for name, value in element.items() if name.endswith(attribute)), 1)


def of_xlsb(archive: ZipFile) -> Iterator[Extent]:
    names = [name for name in archive.namelist() if name.lower().endswith("sharedstrings.bin")]
    strings = (record for name in names for record in _xlsb_records(archive.read(name)))
    lengths = {i: len(body) for i, body in enumerate(body for kind, body in strings if kind == _XLSB_STRING)}
    for name in archive.namelist():
        if re.search(r"sheets/[^/]*\.bin$", name) and "binaryIndex" not in name:
            extent = Extent()
            row = 0
            for kind, body in _xlsb_records(archive.read(name)):
                if kind == _XLSB_ROW:
                    (row,) = struct.unpack_from("<I", body)
                elif kind in _XLSB_CELLS:
                    extent.add(row, *struct.unpack_from("<I", body))
                if kind == _XLSB_SHARED_CELL:
                    extent.text += lengths.get(struct.unpack_from("<I", body, 8)[0], 0)
            yield extent


def _xlsb_records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each record's kind and body. The kind and the body's size take seven bits from each of their bytes."""
    at = 0

    def number() -> int:
        nonlocal at
        value = 0
        for shift in (0, 7, 14, 21):
            value |= (data[at] & 127) << shift
            at += 1
            if data[at - 1] < 128:
                break
        return value

    while at < len(data):
        kind = number()
        size = number()
        yield kind, data[at : at + size]
        at += size


def of_xls(path: Path) -> list[Extent]:
    import olefile

    with path.open("rb") as file, olefile.OleFileIO(file) as container:
        names = filter(container.exists, ("Workbook", "Book"))
        streams = [container.openstream(name).read() for name in names]
    sheets = [Extent()]
    for data in streams:
        at = 0
        while at + 8 <= len(data):
            kind, size, row, column = struct.unpack_from("<4H", data, at)
            if kind == _XLS_START:
                sheets.append(Extent())
            elif kind in _XLS_CELLS:
                count = size // 6 - 1 if kind == _XLS_RUN_OF_CELLS else 1
                sheets[-1].add(row, column + count - 1, count)
            at += 4 + size
    return sheets
