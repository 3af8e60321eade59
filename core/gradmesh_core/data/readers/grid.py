"""The table below the header of a grid of cells, from a text file or a sheet."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from gradmesh_core.data.readers.assemble import RawColumn, assemble
from gradmesh_core.data.readers.cells import Cells, Style
from gradmesh_core.data.readers.layout import Layout, Record, is_blank
from gradmesh_core.data.readers.meaning import plain_numbers
from gradmesh_core.data.readers.names import column_name
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError

BLOCK_CELLS = 100_000


def body(records: Iterable[Record], layout: Layout) -> Iterator[Record]:
    """The rows of data. A blank row is none, but a table of one column may have an empty cell."""
    for line, cells in records:
        if line < layout.start or (is_blank(cells) and not len(cells) == layout.width == 1):
            continue
        if len(cells) != layout.width:
            model = "the other rows have" if layout.names is None else "the header has"
            raise InputError(
                f"{layout.unit} {line} has {len(cells)} cell{'s' * (len(cells) > 1)}, but {model} "
                f"{layout.width}; mend or delete it, and put quotes round cells that hold the separator"
            )
        yield line, cells


def read(records: Iterable[Record], layout: Layout, options: ReadOptions, style: Style) -> Table:
    """The table that the records hold. Columns wait as runs of bytes, no larger in all than the file."""
    rows = body(records, layout)
    lines = array("q")
    waiting = [bytearray() for _ in range(layout.width)]
    while block := list(islice(rows, max(32, BLOCK_CELLS // layout.width))):
        lines.extend(line for line, _ in block)
        for joined, part in zip(waiting, zip(*(cells for _, cells in block), strict=True), strict=True):
            joined += "\0".join(part).encode() + b"\0"
    style = replace(style, where=lambda row: f"{layout.unit} {lines[row]}")

    def column(j: int) -> RawColumn:
        cells = waiting[j].decode().split("\0")[:-1]
        waiting[j].clear()
        needs_spelling = options.needs_spelling(column_name(layout.names, j), cells)
        numbers = None if needs_spelling else plain_numbers(cells, style)
        return Cells.of(cells) if numbers is None else numbers

    return assemble(len(lines), layout.names, map(column, range(layout.width)), options, style, layout.notes)
