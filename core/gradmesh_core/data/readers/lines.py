"""The first bytes of any file, and the lines of a text file, which may be gzipped."""

import gzip
from collections.abc import Iterator
from pathlib import Path

from gradmesh_core.errors import InputError

HEAD_LINES = 200
HEAD_CHARACTERS = 100_000
ZIP = b"PK\x03\x04"


def starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def is_gzip(path: Path) -> bool:
    return starts_with(path, b"\x1f\x8b")


def lines(path: Path) -> Iterator[str]:
    """Every line, whichever way it ends."""
    try:
        with (gzip.open if is_gzip(path) else open)(path, "rt", encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        raise InputError('this is not UTF-8 text; save it as "CSV UTF-8", xlsx or Parquet') from None


def head(path: Path) -> list[str]:
    """Enough of the first lines to tell how the file is laid out."""
    found: list[str] = []
    filled = 0
    size = 0
    for line in lines(path):
        found.append(line)
        filled += not line.isspace()
        size += len(line)
        if filled >= HEAD_LINES or (filled >= 10 and size > HEAD_CHARACTERS):
            break
    return found
