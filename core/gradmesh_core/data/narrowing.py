"""One site's table, brought down to a job's cohort."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import find, is_among, is_missing, require
from gradmesh_core.data.computing import SITE, defined_or_missing, truth, with_definitions, with_site
from gradmesh_core.data.derivation import Derivation
from gradmesh_core.data.roles import Roles
from gradmesh_core.data.sources import Sources, describe_sources
from gradmesh_core.data.table import Table, key
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import (
    Call,
    Column,
    Definition,
    Expression,
    Label,
    columns_in,
    labels_sought,
    spelled,
)
from gradmesh_core.wording import option


@dataclass(frozen=True)
class Criteria:
    definitions: list[Definition]
    conditions: list[Expression]  # that a row must meet, in turn
    needed: list[str]  # columns in which it must then have a value
    roles: Roles
    as_is: tuple[str, ...]
    screens_needed: bool  # false if set-up will look at those columns itself
    min_count: int  # as in `DataPlan`
    site_min_count: int

    @property
    def steps(self) -> list[str]:
        """Each reason for which a row may be left out."""
        return [
            *(f"fails {spelled(each)}" for each in self.conditions),
            *(f"no {name}" for name in self.needed),
        ]

    @cached_property
    def screened(self) -> list[str]:
        """The file's own columns that expressions and roles read."""
        read = [*columns_in(*self.conditions), *self.roles.numeric, *self.needed * self.screens_needed]
        read += (each.name for each in self.definitions if each.value != Column(each.name))
        _, sources = Derivation(self.definitions).needed_for(read)
        return [name for name in sources if key(name) != SITE and not is_among(name, self.as_is)]

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        """Those that are sought in the file's own columns."""
        pairs = labels_sought(*self.conditions, *(each.value for each in self.definitions))
        return [(column, label) for column, label in pairs if is_among(column, self.screened)]


class Narrowed(NamedTuple):
    table: Table
    positions: Array  # of its rows in the file
    excluded: list[int]  # by each of the steps
    lacks: list[bool]  # for each of the labels, whether too few rows have it for the site to say that any do
    sources: Sources


def narrow(file: Table, site: str, criteria: Criteria) -> Narrowed:
    k = criteria.site_min_count
    table = with_definitions(with_site(file, site), criteria.definitions)
    stays = np.ones(file.rows, dtype=bool)
    sizes = [file.rows]

    def keep(holds: Array) -> None:
        stays[:] &= holds
        sizes.append(int(np.count_nonzero(stays)))
        if sizes[-1] < k and file.rows:
            how_many = "none" if k == 1 else f"under {k}"
            fault = f"{how_many} of its rows would stay ({criteria.steps[len(sizes) - 2]})"
            raise InputError(fault + "; leave out the site, or change " + option("where") + " or the columns")

    for condition in criteria.conditions:
        holds = np.where(stays, truth(condition, table), 0.0)
        keep(np.equal(defined_or_missing(spelled(condition), holds, k), 1))  # type: ignore[arg-type]
    columns = dict(table.columns)
    for definition in criteria.definitions:
        name = next(name for name in columns if key(name) == key(definition.name))
        if isinstance(values := columns[name], np.ndarray) and np.isinf(values).any():
            columns[name] = defined_or_missing(name, np.where(stays, values, np.nan), k)
    table = replace(table, columns=columns)
    for name in criteria.needed:
        keep(~is_missing(require(table, name)))

    wanted = {key(name): name for name in criteria.needed}
    is_own = find(file, SITE) is not None or is_among(
        SITE, [*wanted, *(each.name for each in criteria.definitions)]
    )
    columns = {
        wanted.get(key(name), name): column for name, column in columns.items() if is_own or name != SITE
    }
    positions = np.flatnonzero(stays)
    table = replace(table, columns=columns)
    read = replace(file, columns={name: require(file, name) for name in criteria.screened}, matrix=None)
    is_whole = len(positions) == file.rows
    return Narrowed(
        criteria.roles.attached(table if is_whole else table.take(positions)),
        positions,
        (-np.diff(sizes)).tolist(),
        [_count(file, *pair) < k for pair in criteria.labels],
        describe_sources(
            read, read if is_whole else read.take(positions), criteria.screened, criteria.min_count
        ),
    )


def _count(table: Table, column: str, label: str) -> int:
    return int(np.count_nonzero(truth(Call("==", (Column(column), Label(label))), table) == 1))
