"""One site's table as a job sees it: which columns, and which rows."""

from dataclasses import dataclass, replace

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import (
    find,
    is_missing,
    matrix_position,
    refuse_flaw,
    require,
    target_name,
    unnamed_cells,
)
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.table import Column, Dates, Table, Text, as_text, key
from gradmesh_core.errors import InputError
from gradmesh_core.wording import option


@dataclass(frozen=True)
class Shard:
    """The rows that a site trains on, those that it holds out, and what it left out."""

    train: Table
    holdout: Table | None
    target: str
    absent: list[str]  # of the columns that the job mentions
    unlabelled: int  # rows with no target
    incomplete: int  # rows with a missing cell, if the job leaves those out
    cells: int  # in a row of the file, if it has no header; else 0

    @classmethod
    def of(cls, table: Table, plan: DataPlan, index: int) -> "Shard":
        """`index` is the site's position in the job."""
        target = target_name(table, plan.target)
        y = require(table, target)
        if plan.family is None or plan.numeric_target:
            refuse_flaw(target, y)
        used = replace(table, columns={**_predictors(table, target, plan), target: y}, target=target)

        labelled = ~is_missing(y)
        usable = labelled & _complete(used, plan) if plan.complete_rows else labelled
        if not usable.any():
            lacking = "all its cells filled" if labelled.any() else f"a value of {target}"
            raise InputError(f"no row has {lacking}" if table.rows else "it has no rows")
        train, held_out = _hold_out(np.flatnonzero(usable), plan, index)
        return cls(
            train=used if len(train) == used.rows else used.take(train),
            holdout=used.take(held_out) if len(held_out) else None,
            target=target,
            absent=[name for name in plan.mentioned if find(table, name) is None],
            unlabelled=int((~labelled).sum()),
            incomplete=int(labelled.sum() - usable.sum()),
            cells=unnamed_cells(table),
        )

    @property
    def y(self) -> Array | Text:
        return require(self.train, self.target)


def _predictors(table: Table, target: str, plan: DataPlan) -> dict[str, Column]:
    """The named columns that the job uses, as labels where it says so."""
    unused = {key(name) for name in (target, *plan.drop, table.target or target)}
    as_labels = {key(name) for name in (*plan.categorical, *plan.baseline)}
    columns = {name: column for name, column in table.columns.items() if key(name) not in unused}
    for name in sorted(as_labels - unused):
        if matrix_position(table, name) is not None:
            columns[name] = require(table, name)
    remedy = ", or name the column in " + option("categorical") + " or " + option("drop")
    for name, column in columns.items():
        if key(name) in as_labels and not isinstance(column, Dates):
            columns[name] = as_text(column)
        else:
            refuse_flaw(name, column, remedy)
    return columns


def _complete(table: Table, plan: DataPlan) -> Array:
    complete = np.ones(table.rows, dtype=bool)
    for column in table.columns.values():
        if not isinstance(column, Dates):
            complete &= ~is_missing(column)
    if isinstance(table.matrix, np.ndarray):
        gaps = np.isnan(table.matrix)
        gaps[:, [p for name in plan.drop if (p := matrix_position(table, name)) is not None]] = False
        complete &= ~gaps.any(axis=1)
    return complete


def _hold_out(rows: Array, plan: DataPlan, index: int) -> tuple[Array, Array]:
    """The rows to train on, and those to score."""
    count = min(round(plan.holdout * len(rows)), len(rows) - 1)
    if len(rows) - count < plan.site_min_count or 0 < count < plan.site_min_count:
        fault = f"the job would fit or score under {plan.site_min_count} of its rows (" + option("min_count")
        raise InputError(fault + "); check " + option("holdout") + " and " + option("missing"))
    if not count:
        return rows, rows[:0]
    shuffled = np.random.default_rng([plan.seed, index, 1]).permutation(rows)
    return np.sort(shuffled[count:]), np.sort(shuffled[:count])
