"""Text for a terminal: tables, and lines on standard error."""

import sys
from collections.abc import Iterable, Sequence

from gradmesh_core.wording import printable


def say(text: str) -> None:
    """Print to standard error, which leaves standard output to the result."""
    print(paragraph(text.split("\n")), file=sys.stderr, flush=True)


def paragraph(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Columns of text, headings first. The first `left` columns are flush left, and the rest flush right.

    >>> print(table([["code", "rows"], ["007", "1.50"], [" 1e3", "12"]]))
    code  rows
    007   1.50
     1e3    12
    """
    from tabulate import tabulate

    cells = [[printable(cell) for cell in row] for row in rows]
    alignments = ["left" if column < left else "right" for column in range(len(cells[0]))]
    return tabulate(
        cells, tablefmt="plain", colalign=alignments, disable_numparse=True, preserve_whitespace=True
    )


def cell(value: object) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
