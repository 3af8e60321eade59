"""The first bytes of any file, and the lines of a text file, which may be gzipped."""

import gzip
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from gradmesh_core.errors import InputError

HEAD_LINES = 200
HEAD_CHARACTERS = 100_000
NOT_TEXT = 'this is not text in UTF-8, UTF-16 or Windows-1252; save it as "CSV UTF-8", xlsx or Parquet'
ZIP = b"PK\x03\x04"

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns, wrongly, of an empty file


def starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def is_gzip(path: Path) -> bool:
    return starts_with(path, b"\x1f\x8b")


def encoding_of(path: Path) -> str:
    with (gzip.open if is_gzip(path) else open)(path, "rb") as file:
        return encoding_in(file.read())


def encoding_in(text: bytes) -> str:
    from bs4 import UnicodeDammit

    return str(UnicodeDammit(text, user_encodings=["utf-8", "windows-1252", "iso-8859-1"]).original_encoding)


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
