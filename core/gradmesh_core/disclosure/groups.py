"""Rows that stand apart from the rest in one column, as those of a level do.

The Hessian's column for an indicator is the sum of the rows that have it, and the gradient sums a class.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.table import Table
from gradmesh_core.disclosure import few
from gradmesh_core.errors import InputError
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import option


class Group(NamedTuple):
    column: str
    rows: Array  # at this site; past K, only some of them


class TooSmall(Struct, frozen=True):
    """From the root to every site."""

    groups: Array  # for each of `groups_of`, whether it is
    matrix: Array  # the positions, among the matrix's kept columns, of those that too few rows have


class Findings(NamedTuple):
    exposed: list[Array]  # at each local site, the rows of the groups that are too small
    columns: list[str]  # that those groups are in
    matrix: Array  # as in `TooSmall`


def find_small_groups(tables: Sequence[Table], encoding: Encoding, k: int) -> Routine[Findings]:
    groups = [groups_of(table, encoding, k) for table in tables]
    sizes = [np.array([len(group.rows) for group in own]) for own in groups]
    found: TooSmall = yield Sum(
        np.sum([few.tally(own, k) for own in sizes], axis=0)[None],
        np.sum([few.tally(_non_zero(table, encoding), k) for table in tables], axis=0)[None],
        then=partial(_judge, encoding, k),
        reply=TooSmall,
    )
    small = np.flatnonzero(found.groups).tolist()
    none = np.zeros(0, dtype=int)
    exposed = [
        np.concatenate([none, *(own[i].rows for i in small if len(own[i].rows) < k)]) for own in groups
    ]
    return Findings(exposed, list(dict.fromkeys(groups[0][i].column for i in small)), found.matrix)


def groups_of(table: Table, encoding: Encoding, k: int) -> list[Group]:
    """The target's come first."""
    y = encoding.targets(table)
    groups = [Group(encoding.target, rows) for rows in _classes(y, encoding, k)]
    for feature in encoding.features:
        values = feature.values(table)
        if feature.levels is None:
            groups.append(Group(feature.name, unusual(np.nan_to_num(values, nan=np.inf), k)))
        else:
            baseline = len(feature.levels)
            levels = np.where((values < 0) | (values > baseline), baseline, values)
            groups += [Group(feature.name, rows) for rows in _by_value(levels, baseline + 1)]
    for role, name in (("weight", "case weights"), ("offset", "exposure or offset")):
        if role in table.roles:
            groups.append(Group(f"({name})", unusual(table.roles[role], k)))
    return groups


def _judge(encoding: Encoding, k: int, groups: Array, matrix: Array) -> TooSmall:
    too_small = few.too_few(groups, k)
    # To leave out the cases of a rare outcome would be to answer another question.
    if too_small[: _class_count(encoding)].any():
        raise InputError(
            f"outside one site, {encoding.target} sets too few rows apart from the rest to hide them "
            "from that site, which a site's " + option("min_count") + " does not allow"
        )
    return TooSmall(too_small, np.flatnonzero(few.too_few(matrix, k)))


def _class_count(encoding: Encoding) -> int:
    return max(encoding.outputs, 2) if encoding.labels else 1


def _classes(y: Array, encoding: Encoding, k: int) -> list[Array]:
    return _by_value(y.astype(int), _class_count(encoding)) if encoding.labels else [unusual(y, k)]


def _by_value(values: Array, count: int) -> list[Array]:
    """The rows that hold each of 0 to count − 1."""
    return np.split(np.argsort(values, kind="stable"), np.cumsum(np.bincount(values, minlength=count))[:-1])


def unusual(values: Array, k: int) -> Array:
    """The rows that differ from the rest, if under K do: the rest then hold the median of any 2K + 1."""
    first = np.sort(values[: 2 * k + 1])
    return np.flatnonzero(values != first[len(first) // 2])[:k]


def _non_zero(table: Table, encoding: Encoding) -> Array:
    matrix = table.matrix
    if matrix is None:
        return np.zeros(len(encoding.kept))
    if isinstance(matrix, np.ndarray):
        return np.count_nonzero(np.abs(matrix) > 0, axis=0)[encoding.kept]
    return np.bincount(matrix.indices[matrix.data != 0], minlength=encoding.width)[encoding.kept]
