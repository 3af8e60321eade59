"""Large CSV files, parsed by Arrow a block at a time once their layout is known.

The result must be what the csv module would give. So the csv module first rewrites any block that Arrow
might read differently, and a column is parsed as numbers only while its spelling tells nothing more.
"""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import arrow, grid, missing
from gradmesh_core.data.readers.assemble import assemble
from gradmesh_core.data.readers.blocks import blocks, is_regular, leading_zeros
from gradmesh_core.data.readers.cells import Cells, Style, labels
from gradmesh_core.data.readers.growing import GrowingColumns
from gradmesh_core.data.readers.layout import Layout
from gradmesh_core.data.readers.lines import EncodingError, opened_text
from gradmesh_core.data.readers.names import column_name
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.records import records
from gradmesh_core.data.readers.spellings import is_missing, is_padded
from gradmesh_core.data.table import Table, as_number
from gradmesh_core.errors import InputError

BLOCK_CHARACTERS = 1 << 20
COLUMN_CHARACTERS = 1 << 13  # a wide file takes larger blocks, as Arrow has a fixed cost for each column
ATTEMPTS = 4  # each starts again, with more columns as text


class _NotNumbers(Exception):
    """These columns must be read as text. If there are none, the file is for the csv module."""

    def __init__(self, places: Iterable[int] = ()) -> None:
        self.places = set(places)


def read(
    path: Path, encoding: str, layout: Layout, sample: list[list[str]], options: ReadOptions, style: Style
) -> Table | None:
    """The table, or None if the file is better left to the csv module, which also names a fault's line.

    The first rows, `sample`, only suggest which columns are plain numbers. Every cell is then checked.
    """
    numeric = [
        j
        for j, cells in enumerate(zip(*sample, strict=True))
        if not options.needs_spelling(column_name(layout.names, j), cells)
        and not all(map(is_missing, cells))
        and _are_plain(cells[:20], style)
    ]
    file_size = path.stat().st_size
    for _ in range(ATTEMPTS):
        try:
            with opened_text(path, encoding) as file:
                list(islice(file, layout.start - 1))
                size = min(max(BLOCK_CHARACTERS, COLUMN_CHARACTERS * layout.width), 16 * BLOCK_CHARACTERS)
                columns = _Parser(layout, style, numeric, sample).columns(blocks(file, size), file_size)
        except _NotNumbers as fault:
            if not fault.places:
                break
            numeric = [j for j in numeric if j not in fault.places]
        except EncodingError:
            raise
        except InputError:
            break
        else:
            rows = len(columns[0].codes if isinstance(columns[0], Cells) else columns[0])
            return assemble(rows, layout.names, columns, options, style, layout.notes)
    return None


class _Parser:
    """Reads the columns at the places `numeric` as numbers, and the others as text."""

    def __init__(self, layout: Layout, style: Style, numeric: list[int], sample: list[list[str]]) -> None:
        self.layout = replace(layout, start=0)
        self.style = style
        self.numeric = numeric
        self.textual = sorted(set(range(layout.width)) - set(numeric))
        self.names = [str(j) for j in range(layout.width)]
        types = dict.fromkeys(self.names, pa.dictionary(pa.int32(), pa.string()))
        self.parsing = arrow_csv.ParseOptions(delimiter=style.separator)
        self.converting = arrow_csv.ConvertOptions(
            column_types=types | {str(j): pa.float64() for j in numeric},
            null_values=[""],
            decimal_point="\1" if style.doubts_points else style.mark or ".",  # a doubtful point must fail
            check_utf8=False,
        )
        self._learn_nulls(sample)

    def columns(self, text: Iterable[bytes], file_size: int) -> list[Array | Cells]:
        numbers = GrowingColumns(len(self.numeric))
        texts = []
        zeros = 0
        for block in text:
            size = len(block)
            batch = self._parsed(block) if is_regular(block, self.style.separator) else None
            if batch is None or self._may_have_blank_row(*batch):
                found = records(io.StringIO(block.decode()), self.style.separator)
                rows = [cells for _, cells in grid.body(found, self.layout)]
                if not rows:
                    continue
                self._learn_nulls(rows)
                block = self._rewritten(rows)
                batch = self._parsed(block)
                if batch is None:
                    cells = list(zip(*rows, strict=True))
                    raise _NotNumbers(j for j in self.numeric if not _are_plain(cells[j], self.style))
            numbers.extend(batch[0], expected_rows=int(1.1 * batch[0].shape[1] * file_size / size))
            texts.append(batch[1])
            zeros += self._count_zeros(block)
        if not texts:
            raise _NotNumbers
        table = pa.Table.from_batches(texts)
        spelled = dict(zip(self.textual, map(arrow.as_cells, table.columns), strict=True))
        columns = dict(zip(self.numeric, numbers.whole(), strict=True))
        self._check_spellings(columns, list(spelled.values()), zeros)
        return [spelled[j] if j in spelled else columns[j] for j in range(self.layout.width)]

    def _learn_nulls(self, rows: list[list[str]]) -> None:
        """Arrow is told only the file's own words for a missing cell, as each one slows every number."""
        words = {cell for cell in set(chain.from_iterable(rows)) if is_missing(cell.strip())}
        spaced = {" " + word for word in words}  # `records` has dropped any space after a separator
        self.converting.null_values = sorted({*self.converting.null_values, *words, *spaced})

    def _parsed(self, block: bytes) -> tuple[Array, Any] | None:
        """A block's numbers, with a row for each column, and its text; None if a cell or row is amiss."""
        # Arrow's reading thread may be the last to hold the block, so it must not be a Python object.
        source = pa.allocate_buffer(len(block), arrow.POOL)
        memoryview(source).cast("B")[:] = block
        reading = arrow_csv.ReadOptions(use_threads=False, block_size=len(block), column_names=self.names)
        try:
            table = arrow_csv.read_csv(source, reading, self.parsing, self.converting, arrow.POOL)
        except (pa.ArrowInvalid, pa.ArrowCancelled):  # it stops at a signal, even one that we handle
            return None
        if not table.num_rows:
            return None
        (batch,) = table.combine_chunks().to_batches()
        if not self.numeric:
            return np.empty((0, batch.num_rows)), batch
        typed = batch.select(self.numeric)
        numbers = np.asarray(typed.to_tensor(null_to_nan=True, row_major=False)).T
        not_finite = numbers.size - np.count_nonzero(np.isfinite(numbers))
        if not_finite and not_finite != sum(column.null_count for column in typed.columns):
            return None
        return numbers, batch.select(self.textual)

    def _may_have_blank_row(self, numbers: Array, texts: Any) -> bool:
        """Arrow cannot tell a blank row, which is skipped, from one that says "missing" in each cell."""
        rows = np.flatnonzero(np.isnan(numbers[:1]).all(axis=0))
        rows = rows[np.isnan(numbers[:, rows]).all(axis=0)]
        for column in texts.columns:
            if not len(rows):
                break
            is_blank = np.array([not cell.strip() for cell in column.dictionary.to_pylist()])
            rows = rows[is_blank[arrow.stored(column.indices)[rows]]]
        return len(rows) > 0

    def _rewritten(self, rows: list[list[str]]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self.style.separator, lineterminator="\n").writerows([[], *rows])
        return text.getvalue().encode()

    def _count_zeros(self, block: bytes) -> int:
        step = 1 << 17  # small enough to stay in the processor's cache
        parts = (block[start : start + step + 2] for start in range(0, len(block), step))
        return sum(int(np.count_nonzero(leading_zeros(part, self.style.separator))) for part in parts)

    def _check_spellings(self, numbers: dict[int, Array], texts: list[Cells], zeros: int) -> None:
        """Raise if a number's leading zero, or a gap's spelling, would change the table's meaning."""
        for cells in texts:
            if max(map(len, cells.values)) > csv.field_size_limit():
                raise _NotNumbers
            if zeros:
                joined = "\0".join(["", *cells.values, ""]).encode()
                starts = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
                found = np.flatnonzero(leading_zeros(joined, self.style.separator))
                if len(found):
                    zeros -= np.bincount(cells.codes)[np.searchsorted(starts, found, side="right") - 1].sum()
        if zeros:
            raise _NotNumbers
        # Whether NA among codes is Namibia depends on whether the gaps among numbers say NA too.
        with_na = (labels(cells) for cells in texts if missing.codes_of_na(cells))
        is_doubtful = any(not text.values or missing.may_hold_na_level(text) for text in with_na)
        if is_doubtful and (with_gaps := [j for j, column in numbers.items() if np.isnan(column).any()]):
            raise _NotNumbers(with_gaps)


def _are_plain(cells: Sequence[str], style: Style) -> bool:
    """Whether each cell is missing, or a number with no separator of thousands and no leading zero."""
    for cell in set(cells):
        if is_missing(cell.strip()):
            continue
        if not cell.isascii() or is_padded(cell):
            return False
        if "." in cell and (style.doubts_points or style.mark == ","):
            return False
        if as_number(cell.replace(style.mark or ".", ".")) is None:
            return False
    return True
