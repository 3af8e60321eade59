"""The first bytes of any file, and the lines of a text file, which may be gzipped."""

import gzip
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from gradmesh_core.errors import InputError

HEAD_LINES = 200
HEAD_CHARACTERS = 100_000
NOT_TEXT = 'this is not text in UTF-8, UTF-16 or Windows-1252; save it as "CSV UTF-8", xlsx or Parquet'
ZIP = b"PK\x03\x04"


def starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def is_gzip(path: Path) -> bool:
    return starts_with(path, b"\x1f\x8b")


def encoding_of(path: Path) -> str:
    """A text file's encoding, as Beautiful Soup tells it from the first block that is not ASCII."""
    with (gzip.open if is_gzip(path) else open)(path, "rb") as file:
        for _ in range(16) if is_gzip(path) else count():  # unpacking a whole file once more is slow
            if not (block := bytearray(file.read(1 << 18))):
                break
            if not block.isascii():
                from bs4 import UnicodeDammit

                while not block[-2:].isascii() and (more := file.read(2)):  # end on a whole character
                    block += more
                candidates = ["utf-8", "windows-1252", "iso-8859-1"]
                return str(UnicodeDammit(bytes(block), user_encodings=candidates).original_encoding)
    return "utf-8"


def lines(path: Path, encoding: str = "utf-8", errors: str = "strict") -> Iterator[str]:
    """Every line, whichever way it ends, with no byte-order mark."""
    try:
        with (gzip.open if is_gzip(path) else open)(path, "rt", encoding=encoding, errors=errors) as file:
            if first := file.readline().removeprefix("\ufeff"):
                yield first
            yield from file
    except UnicodeDecodeError:
        raise InputError(NOT_TEXT) from None


def head(text: Iterable[str]) -> list[str]:
    """Enough of the first lines to tell how the file is laid out."""
    found: list[str] = []
    filled = 0
    size = 0
    for line in text:
        found.append(line)
        filled += not line.isspace()
        size += len(line)
        if filled >= HEAD_LINES or (filled >= 10 and size > HEAD_CHARACTERS):
            break
    return found
