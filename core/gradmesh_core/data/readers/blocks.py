"""A large CSV file in blocks of whole rows, and what a block's bytes show before it is parsed."""

import csv
import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError

_QUOTE = ord('"')


def blocks(file: IO[str], size: int) -> Iterator[bytes]:
    """UTF-8 blocks that start and end with a line end. One may end inside a cell if a quote is astray."""
    while text := file.read(size):
        parts = ["\n", text, _line(file)]
        block = "".join([*parts, "\n"]).encode()
        if b'"' in block and np.count_nonzero(_bytes(block) == _QUOTE) % 2:
            block = "".join([*parts, *_rest_of_cell(file), "\n"]).encode()
        yield block


def _rest_of_cell(file: IO[str]) -> Iterator[str]:
    """The lines up to the one that closes a quote."""
    size = 0
    while size < csv.field_size_limit() and (line := _line(file)):
        yield line
        size += len(line)
        if line.count('"') % 2:
            return


def _line(file: IO[str]) -> str:
    if len(line := file.readline(limits.LINE_CHARACTERS)) == limits.LINE_CHARACTERS:
        raise InputError("a line is too long")  # the csv module then says which
    return line


def is_regular(block: bytes, separator: str) -> bool:
    """Whether quotes only enclose whole cells, or are doubled inside them. All parsers agree on those."""
    if b"\0" in block:
        return False
    if b'"' not in block:
        return True
    data = _bytes(block)
    quotes = np.flatnonzero(data == _QUOTE)
    if len(quotes) % 2:
        return False
    before = data.take(quotes[::2] - 1)
    after = data[1:].take(quotes)
    for outside in (before, after[1::2].copy()):
        if not ((outside == ord(separator)) | (outside == ord("\n")) | (outside == _QUOTE)).all():
            return False
    # `records` drops the spaces between a quote and a separator.
    return not ((after == ord(" ")).any() and re.search(f'" +[{separator}\n]'.encode(), block))


def leading_zeros(text: bytes, separator: str) -> Array:
    """Which bytes, from the second on, are a 0 that starts a word and has a digit after it."""
    data = _bytes(text)
    found = data[1:-1] == ord("0")
    found &= data[2:] - np.uint8(ord("0")) < 10
    found &= (data[:-2] == ord(separator)) | (data[:-2] <= _QUOTE)  # line ends and spaces too
    return found


def _bytes(block: bytes) -> Array:
    return np.frombuffer(block, np.uint8)
