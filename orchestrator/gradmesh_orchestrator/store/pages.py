"""Reads rows straight from the pages of a damaged SQLite file: https://sqlite.org/fileformat2.html.

SQLite reaches a row only through the pages above it, so one lost page can hide a table, or all of them.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from gradmesh_orchestrator.store.rows import Row

PAGE = 4096  # bytes
TABLE_LEAF = 13  # a page's first byte
LEAF_HEADER = 8  # bytes
MOST_LOCAL = PAGE - 35  # bytes of a row that its own page holds, at most
LEAST_LOCAL = (PAGE - 12) * 32 // 255 - 23  # and at least, if the row overflows
INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type
CONSTANTS = {0: None, 8: 0, 9: 1}


def table_rows(file: BinaryIO) -> Iterator[tuple[int, Row]]:
    """Each row that can be decoded, of any table, with its rowid. Text comes as bytes. Nothing is checked."""
    count = file.seek(0, os.SEEK_END) // PAGE
    for number in range(2, count + 1):  # the first page holds only the schema
        page = _page(file, number)
        cells = int.from_bytes(page[3:5])
        if page[0] != TABLE_LEAF or LEAF_HEADER + 2 * cells > PAGE:
            continue
        for at in range(LEAF_HEADER, LEAF_HEADER + 2 * cells, 2):
            with suppress(IndexError, ValueError):
                yield _cell(file, page, int.from_bytes(page[at : at + 2]))


def _page(file: BinaryIO, number: int) -> bytes:
    file.seek((number - 1) * PAGE)
    return file.read(PAGE)


def _cell(file: BinaryIO, page: bytes, at: int) -> tuple[int, Row]:
    size, at = _varint(page, at)
    rowid, at = _varint(page, at)
    local = size
    if size > MOST_LOCAL:
        local = LEAST_LOCAL + (size - LEAST_LOCAL) % (PAGE - 4)
        local = local if local <= MOST_LOCAL else LEAST_LOCAL
    payload = bytearray(page[at : at + local])
    following = int.from_bytes(page[at + local : at + local + 4])
    visited = {0}
    while len(payload) < size:
        if following in visited:
            raise ValueError("the row's chain of pages is broken")
        visited.add(following)
        overflow = _page(file, following)
        following = int.from_bytes(overflow[:4])
        payload += overflow[4:]
    return rowid, _values(bytes(payload[:size]))


def _values(payload: bytes) -> Row:
    header_end, at = _varint(payload, 0)
    start = header_end
    values: list[object] = []
    while at < header_end:
        kind, at = _varint(payload, at)
        size = INTEGER_BYTES.get(kind, max(kind - 12, 0) // 2)
        data = payload[start : start + size]
        start += size
        values.append(int.from_bytes(data) if kind in INTEGER_BYTES else CONSTANTS.get(kind, data))
    if start != len(payload):
        raise ValueError("the row's header is not that of its values")
    return tuple(values)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends. None of ours needs the ninth byte."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError("too large a number")
