"""The first bytes of any file, and the lines of a text file, which may be gzipped."""

import gzip
import io
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

from gradmesh_core import limits
from gradmesh_core.data.readers.sizes import check_unpacked
from gradmesh_core.errors import InputError

HEAD_LINES = 200
HEAD_CHARACTERS = 100_000
HEAD_BLANK_LINES = 50_000
BLOCK_BYTES = 1 << 18
NOT_TEXT = 'this is not text in UTF-8, UTF-16 or Windows-1252; save it as "CSV UTF-8", xlsx or Parquet'
ZIP = b"PK\x03\x04"

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns, wrongly, of an empty file


class EncodingError(InputError):
    """The file is not in the encoding that it was opened with."""


class _Unpacking(gzip.GzipFile):
    """A gzip file that may not unpack past the limit. Its own statement of its size cannot be trusted."""

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, block: bytes) -> bytes:
        if self.tell() > limits.UNPACKED_TEXT_BYTES:
            check_unpacked(Path(self.name), self.tell(), limits.UNPACKED_TEXT_BYTES)
        return block


def starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def is_gzip(path: Path) -> bool:
    return starts_with(path, b"\x1f\x8b")


def check_gzip(path: Path) -> None:
    """Unpack a file that starts very densely ahead of parsing it, which would take far longer to refuse."""
    if not is_gzip(path):
        return
    with path.open("rb") as file:
        start = io.BytesIO(file.read(limits.UNPACKED_TEXT_BYTES // limits.PACKING_RATIO))
    with gzip.open(start) as dense, suppress(EOFError):
        if len(dense.read(limits.UNPACKED_TEXT_BYTES)) == limits.UNPACKED_TEXT_BYTES:
            with _opened(path) as whole:
                while whole.read(BLOCK_BYTES):
                    pass


def _opened(path: Path) -> IO[bytes]:
    return cast(IO[bytes], _Unpacking(path)) if is_gzip(path) else path.open("rb")


def encoding_at_start(path: Path) -> str:
    """What a byte-order mark says, or else UTF-8 until the text proves otherwise."""
    from bs4.dammit import EncodingDetector

    with _opened(path) as file:
        return EncodingDetector.strip_byte_order_mark(file.read(4))[1] or "utf-8"


def encoding_throughout(path: Path) -> str:
    """The encoding of a file that is not UTF-8, found a block at a time."""
    with _opened(path) as file:
        blocks = iter(partial(file.read, BLOCK_BYTES), b"")
        found = {encoding_in(block) for block in blocks if not block.isascii()}
    return "iso-8859-1" if "iso-8859-1" in found else "windows-1252"


def encoding_in(text: bytes) -> str:
    from bs4 import UnicodeDammit

    return str(UnicodeDammit(text, user_encodings=["utf-8", "windows-1252", "iso-8859-1"]).original_encoding)


@contextmanager
def opened_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[IO[str]]:
    """The file with \\n for every line end, and no byte-order mark."""
    try:
        with io.TextIOWrapper(_opened(path), encoding, errors) as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeDecodeError:
        raise EncodingError(NOT_TEXT) from None


def lines(
    path: Path, encoding: str = "utf-8", errors: str = "strict", longest: int = limits.LINE_CHARACTERS
) -> Iterator[str]:
    with opened_text(path, encoding, errors) as file:
        for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
            if len(line) > longest:
                raise InputError(
                    f"line {number} is over the limit of {longest:,} characters; "
                    "give each row a line of its own, or use .npz for very wide data"
                )
            yield line


def head(text: Iterable[str]) -> list[str]:
    """Enough of the first lines to tell how the file is laid out."""
    found: list[str] = []
    filled = 0
    size = 0
    for line in text:
        found.append(line)
        filled += not line.isspace()
        size += len(line)
        if len(found) - filled > HEAD_BLANK_LINES:
            if filled < 2:
                raise InputError(f"it starts with over {HEAD_BLANK_LINES:,} blank lines; delete them")
            break
        if filled >= HEAD_LINES or (filled >= 10 and size > HEAD_CHARACTERS):
            break
    return found
