"""Lines of text cut into cells by the csv module, which defines how a CSV file reads."""

import csv
import re
from collections.abc import Iterable, Iterator

from gradmesh_core.data.readers.layout import Record
from gradmesh_core.data.readers.lines import NOT_TEXT
from gradmesh_core.errors import InputError


def records(text: Iterable[str], separator: str) -> Iterator[Record]:
    """Each row with the line where it starts. Quoting is strict, or a stray quote would swallow rows."""
    after_quote = re.compile(f'" +(?=[{separator}]|$)')

    def tidy(line: str) -> str:
        if "\0" in line:
            raise InputError(NOT_TEXT)
        if separator == " ":
            return line.replace("\t", " ").strip() + "\n"
        return after_quote.sub('"', line) if '" ' in line else line

    reader = csv.reader(map(tidy, text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"line {line} has a quote that does not close at the end of its cell, "
            f"or a cell of over {csv.field_size_limit():,} characters"
        ) from None
