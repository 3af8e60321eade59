"""The last step of every reader: columns as the file holds them become a `Table`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import missing, totals
from gradmesh_core.data.readers.cells import Cells, Style
from gradmesh_core.data.readers.meaning import (
    from_labels,
    from_numbers,
    readable_numbers,
    spelled_in_file,
    spelled_in_type,
)
from gradmesh_core.data.readers.names import check_rows, column_name, is_empty, kept_names
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.spellings import may_mark_thousands
from gradmesh_core.data.table import Column, Dates, Table, Text

RawColumn: TypeAlias = Array | Cells | Dates  # an Array has the file's own type of number


@dataclass
class _Reading:
    """One column as read, and what the steps that look across columns need to know of it."""

    column: Column
    spelling: Text | None = None
    cells: Cells | None = None  # kept unless the column is numbers, to read it again without its totals
    text: Text | None = None  # the same cells as labels
    is_na: Array | None = None
    has_ambiguous_point: bool = False


def assemble(
    rows: int,
    names: Sequence[str] | None,
    columns: Iterable[RawColumn],
    options: ReadOptions,
    style: Style,
    notes: Sequence[str] = (),
) -> Table:
    """Give columns their meaning and their names, and leave out rows of totals."""
    check_rows(rows)
    readings = [_read(column_name(names, j), raw, options, style) for j, raw in enumerate(columns)]
    places, name_notes = kept_names(names, [reading.column for reading in readings])
    notes = [*notes, *name_notes]
    if not options.keep_totals and (is_total := _totals(rows, readings, places.values(), style)).any():
        count = int(is_total.sum())
        first = style.where(int(is_total.argmax()))
        notes.append(
            f"left out {first}, which sums up other rows"
            if count == 1
            else f"left out {count:,} rows that sum up other rows, the first on {first}"
        )
        kept = np.flatnonzero(~is_total)
        rows = len(kept)
        check_rows(rows)
        style = style.take(kept)
        for name, j in places.items():
            readings[j] = _take(name, readings[j], kept, options, style)
    _settle_na(readings, places, options, style)
    named = {name: readings[j] for name, j in places.items()}
    return Table(
        rows,
        {name: reading.column for name, reading in named.items()},
        notes=notes,
        spellings={name: reading.spelling for name, reading in named.items() if reading.spelling},
        ambiguous_points=frozenset(name for name, reading in named.items() if reading.has_ambiguous_point),
    )


def _read(name: str, raw: RawColumn, options: ReadOptions, style: Style) -> _Reading:
    codes = options.missing_codes(name)
    if isinstance(raw, Dates):
        return _Reading(raw)
    if not isinstance(raw, Cells):
        column = from_numbers(missing.numbers_without(raw, codes), style.where)
        if isinstance(column, np.ndarray) and options.needs_spelling(name, raw[:1000].tolist()):
            return _Reading(column, spelled_in_type(raw, column))
        return _Reading(column)
    text = missing.labels_without(raw, codes, style.mark)
    is_label = options.needs_spelling(name, raw.codes[:1000].tolist())
    reading = _Reading(text if raw.is_category else from_labels(text, style, is_label))
    if options.keep_dates and isinstance(reading.column, Dates):
        reading.column = Dates(text)
    reading.is_na = missing.rows_of_na(raw)
    if not isinstance(reading.column, np.ndarray):
        return replace(reading, cells=raw, text=text)
    if is_label:
        reading.spelling = spelled_in_file(text, reading.column)
    else:
        reading.column = missing.numbers_without(reading.column, codes)  # a code may be spelled 9,999
    reading.has_ambiguous_point = style.doubts_points and may_mark_thousands(text.values)
    return reading


def _totals(rows: int, readings: list[_Reading], places: Iterable[int], style: Style) -> Array:
    numbers = []
    for column in (readings[j].column for j in places):
        if isinstance(column, np.ndarray):
            numbers.append(column)
        elif isinstance(column, Text) and column.flaw:
            numbers.append(readable_numbers(column, style.mark))
    # The label may be in a row index, as pandas writes it, although that column is left out.
    texts = [each.column if isinstance(each.column, Text) else each.text for each in readings]
    return totals.find(rows, numbers, [text for text in texts if text], style.where)


def _take(name: str, reading: _Reading, rows: Array, options: ReadOptions, style: Style) -> _Reading:
    """A column without its totals, whose label may have kept it from being numbers."""
    if reading.cells:
        return _read(name, reading.cells.take(rows), options, style)
    column = reading.column
    if isinstance(column, Text):
        column = column.take(rows)
    elif isinstance(column, np.ndarray):
        column = column[rows]
    return replace(
        reading,
        column=column,
        spelling=reading.spelling and reading.spelling.take(rows),
        is_na=None if reading.is_na is None else reading.is_na[rows],
    )


def _settle_na(readings: list[_Reading], places: dict[str, int], options: ReadOptions, style: Style) -> None:
    """Decide what NA means in each column of codes, by how the file writes its missing cells."""
    is_na = {name: rows for name, j in places.items() if (rows := readings[j].is_na) is not None}
    unsettled = {
        name: readings[places[name]].column for name in is_na if not options.missing_codes(name) & {"na", ""}
    }
    doubtful = {
        name: column
        for name, column in unsettled.items()
        if isinstance(column, Text) and not column.flaw and missing.may_hold_na_level(column)
    }
    empty = [name for name, column in unsettled.items() if is_empty(column)]
    if not doubtful and not empty:
        return
    quoted = dict(zip(is_na, style.quoted_na([places[name] for name in is_na]), strict=True))
    for name in empty:
        if quoted[name].any():  # all of a site's rows may be from Namibia
            doubtful[name] = Text(np.full(len(is_na[name]), -1, dtype=np.int32), [])
    has_gaps = False
    for name, j in places.items():
        column = readings[j].column
        if not isinstance(column, Dates):
            gaps = column.codes < 0 if isinstance(column, Text) else np.isnan(column)
            has_gaps |= bool((gaps & ~is_na.get(name, np.False_)).any())
    in_others = {name: bool((quoted[name] & is_na[name]).any()) for name in is_na if name not in doubtful}
    for name, text in doubtful.items():
        readings[places[name]].column = missing.settle_na(
            name,
            text,
            is_na=is_na[name],
            is_quoted=quoted[name] & is_na[name],
            quoted_in_others=in_others,
            others_have_gaps=has_gaps,
            style=style,
        )
