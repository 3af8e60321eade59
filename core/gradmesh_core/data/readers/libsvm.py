"""LIBSVM files: `label index:value ...` on each line. They stay sparse."""

import io
import re
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.lines import head, lines, opened_text
from gradmesh_core.data.readers.missing import matrix_without, numbers_without
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError

BLOCK_CHARACTERS = 500_000
FIRST_CHARACTERS = 200_000  # by which the format is told

_NUMBER = r"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+"
_ROW = re.compile(rf"{_NUMBER}(?:[ \t]++\d++:{_NUMBER})*+", re.ASCII)
_LIKE_A_ROW = re.compile(r"[-+.\w]++(?:,\d++)*+(?:\s++\d++:[-+.\w]*+)++")
_QUERY = re.compile(r"\sqid:\d+")


def recognise(path: Path) -> bool:
    """Whether most of the first lines that have several words are a label and pairs."""
    with opened_text(path, "utf-8", "replace") as file:
        text = file.read(FIRST_CHARACTERS)
    if len(text) == FIRST_CHARACTERS:
        text = text.rpartition(":")[0] + ":"  # so that a row cut short still ends in a pair
    rows = [row for row in map(_without_comment, head(io.StringIO(text))) if len(row.split(maxsplit=1)) > 1]
    return 2 * sum(bool(_LIKE_A_ROW.fullmatch(row)) for row in rows) > len(rows)


def read(path: Path, options: ReadOptions) -> Table:
    from scipy.sparse import csr_array

    # An `array` grows in place, so the matrix is never held twice.
    y = array("d")
    values = array("d")
    indices = array("i")
    counts = array("i")
    line_numbers = array("q")
    for numbered, rows in _blocks(path):
        pairs = np.array([row.count(":") for row in rows], dtype=np.int32)
        labels, index, value = _parse(rows, pairs, np.array(numbered))
        for whole, part in ((y, labels), (values, value), (indices, index), (counts, pairs)):
            whole.frombytes(part.tobytes())
        line_numbers.extend(numbered)
    if len(values) > np.iinfo(np.int32).max:
        raise InputError("there are over 2,147,483,647 entries; share the rows among more sites")
    starts = np.cumsum(np.append(0, counts), dtype=np.int32)
    columns = np.asarray(indices)
    matrix = csr_array((np.asarray(values), columns, starts), shape=(len(y), int(columns.max()) + 1))
    matrix.sort_indices()
    if not matrix.has_canonical_format:
        repeats = np.setdiff1d(np.flatnonzero(np.diff(matrix.indices) == 0) + 1, starts)
        line = line_numbers[int(np.searchsorted(starts, repeats[0])) - 1]
        raise InputError(f"line {line} gives a feature twice; keep one value")
    matrix.eliminate_zeros()
    target = numbers_without(np.array(y), options.missing_codes("y"))
    return Table(len(y), {"y": target}, matrix_without(matrix, options), "y")


def _without_comment(line: str) -> str:
    """A line without its comment and query number."""
    row = line.partition("#")[0].strip()
    return _QUERY.sub("", row, count=1) if "qid" in row else row


def _blocks(path: Path) -> Iterator[tuple[list[int], list[str]]]:
    """Well-formed rows and their line numbers, a bounded amount at a time."""
    numbered = []
    rows = []
    size = 0
    text = lines(path, errors="replace", longest=limits.LIBSVM_LINE_CHARACTERS)  # comments may hold anything
    for line, row in enumerate(map(_without_comment, text), 1):
        if not row:
            continue
        if not _ROW.fullmatch(row):
            raise InputError(f"line {line} is not a LIBSVM row: one number, then index:number pairs")
        numbered.append(line)
        rows.append(row)
        size += len(row)
        if size > BLOCK_CHARACTERS:
            yield numbered, rows
            numbered = []
            rows = []
            size = 0
    if rows:
        yield numbered, rows


def _parse(rows: list[str], pairs: Array, numbered: Array) -> tuple[Array, Array, Array]:
    """The rows' labels, their columns counted from 0, and their values."""
    numbers = np.loadtxt([" ".join(rows).replace(":", " ")], ndmin=1)
    lengths = 1 + 2 * pairs
    firsts = np.cumsum(lengths) - lengths
    index, value = np.delete(numbers, firsts).reshape(-1, 2).T
    for wrong, each, fault in (
        (np.isinf(numbers), lengths, "a number too large to hold"),
        (index == 0, pairs, "feature 0, but features count from 1; save it with zero_based=False"),
        (index > limits.MATRIX_COLUMNS, pairs, f"a feature past the limit of {limits.MATRIX_COLUMNS:,}"),
    ):
        if wrong.any():
            raise InputError(f"line {np.repeat(numbered, each)[wrong.argmax()]} has {fault}")
    return numbers[firsts], index.astype(np.int32) - 1, value
