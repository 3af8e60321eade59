"""Read a graph from a text file, into the data that `build` takes."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import Any

from gradmesh_core import limits
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.checks import check_links

ARROW = re.compile(r"(<-+>|(?<!-)-+>|<-+|(?<!\S)--?(?!\S))")
COMMENT = re.compile(r"(^|\s)#.*|^\s*(%|//).*")
DIVIDER = re.compile(r"-{3,}")  # a line between the graphs of a list
LONGEST_LINE = 2 << 20
MOST_LINES = limits.LINKS + limits.SIMULATED_NODES  # which leaves room for comments and dividers
HEADERS = (["source", "target"], ["from", "to"], ["src", "dst"], ["node1", "node2"])


def read_graph(path: str | Path) -> dict[str, Any]:
    """Links, a matrix, or a sequence of those. Ends stay text, for `build` to resolve."""
    try:
        blocks = groupby(_lines(path), lambda item: bool(DIVIDER.fullmatch(item[1])))
        graphs = [dict(block) for is_divider, block in blocks if not is_divider]
        if not graphs:
            raise InputError(f"{path} is empty; write one link a line, such as `a b`, or a weight matrix")
        found = [_matrix(path, graph) or _edges(path, graph) for graph in graphs]
        return found[0] if len(found) == 1 else {"sequence": found}
    except OSError as error:
        raise InputError(f"cannot read the graph {path!s:.300}: {error.strerror}") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a graph in UTF-8 text; save it as that") from error


def _lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Those with more than a comment, each with its number. A pipe has no size to ask for, so it counts."""
    if "\0" in str(path):
        raise InputError("a graph's file has no NUL in its name")
    size = 0
    with open(path, encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE), ""), 1):
            size += len(line)
            if size > limits.GRAPH_BYTES or number > MOST_LINES or len(line) == LONGEST_LINE:
                raise InputError(
                    f"{path} is over the limit for a graph: {limits.GRAPH_BYTES >> 20} MiB, "
                    f"{limits.LINKS:,} links, and {LONGEST_LINE >> 20} MiB in a line"
                )
            if line := COMMENT.sub("", line).strip().rstrip(",;"):
                yield number, line


def _cells(line: str) -> list[str]:
    separator = next((mark for mark in ";,\t" if mark in line), " ")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells if cell or separator != "\t"]


def _number(cell: str) -> float | None:
    numerator, slash, denominator = cell.partition("/")
    try:
        return float(numerator) / (float(denominator) if slash else 1)
    except (ValueError, ZeroDivisionError):
        return None


def _matrix(path: str | Path, lines: dict[int, str]) -> dict[str, Any] | None:
    """The file as a matrix; None if its first line is not a row of one."""
    every = ((number, _cells(re.sub(r"[][]", "", line).strip())) for number, line in lines.items())
    rows = ((number, cells) for number, cells in every if cells)
    head = list(islice(rows, 3))
    first = [_number(cell) for cell in (head[0][1] if head else [""])]
    if not all(w is not None and w <= 1 for w in first):
        return None
    n = len(first)
    check_links(n * (n - 1) // 2, "matrix")
    has_other_nodes = len(head) > 2 or any(set(cells) - {"0", "1"} for _, cells in head)
    if n == 2 and set(first) <= {0, 1} and has_other_nodes:
        return None  # links between numbered nodes
    matrix = []
    for number, cells in islice(chain(head, rows), n):
        matrix.append([_number(cell) for cell in cells])
        if len(cells) != n or None in matrix[-1]:
            raise InputError(f"{path}, line {number}: each row of this weight matrix needs {n} numbers")
    if (count := max(len(head), len(matrix)) + sum(1 for _ in rows)) != n:
        raise InputError(f"{path} has {count} rows of {n} numbers, but a weight matrix is square")
    if {w for row in matrix for w in row} - {0, 1}:
        return {"matrix": matrix}
    if any(matrix[i][j] != matrix[j][i] for i in range(n) for j in range(i)):
        raise InputError(
            f"{path} is an adjacency matrix with one-way links, which could point either way; "
            "write them as `a -> b`, one a line"
        )
    # Self-loops name every node, so that `build` notices a matrix with more rows than sites.
    pairs = [[i + 1, j + 1] for i in range(n) for j in range(i, n) if i == j or matrix[i][j]]
    return {"edges": pairs, "directed": False}


def _edges(path: str | Path, lines: dict[int, str]) -> dict[str, Any]:
    one_way: list[list[str]] = []
    two_way: list[list[str]] = []
    lines_without_arrow = []
    for k, (number, line) in enumerate(lines.items()):
        parts = [part.strip().strip('"') for part in ARROW.split(line)]
        if len(parts) == 1:
            cells = _cells(line.removesuffix(" {}"))  # networkx writes an empty {} after each link
            if k == 0 and [cell.lower() for cell in cells] in HEADERS:
                continue
            parts = [cells[0], "", cells[1]] if len(cells) == 2 else [""]
        if not all(parts[::2]):
            raise InputError(
                f"{path}, line {number}: write one link a line, as `a b`, `a,b` or `a -> b`, with no weight; "
                "or give a square matrix of weights from 0 to 1, with no labels, in the order of the sites"
            )
        check_links(len(one_way) + len(two_way) + len(parts) // 2, "custom")
        for (a, b), arrow in zip(pairwise(parts[::2]), parts[1::2], strict=True):
            if ("<" in arrow) != (">" in arrow):
                one_way.append([a, b] if ">" in arrow else [b, a])
            else:
                two_way.append([a, b])
            if not arrow:
                lines_without_arrow.append(number)
    if not one_way:
        return {"edges": two_way, "directed": False}
    if lines_without_arrow:
        raise InputError(
            f"{path}, line {lines_without_arrow[0]}: other links have arrows and this one has none; "
            "write `a -> b` for one way, or `a <-> b` for both"
        )
    return {"edges": one_way + two_way + [[b, a] for a, b in two_way], "directed": True}
