"""One site's table as a job sees it: which columns, and which rows."""

from dataclasses import dataclass, replace

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import (
    find,
    is_among,
    is_missing,
    labels_of,
    matrix_position,
    refuse_flaw,
    require,
    target_name,
    unnamed_cells,
)
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.identifiers import is_text_identifier, refuse_spread_records
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.table import Column, Dates, Table, Text, key, label_key
from gradmesh_core.errors import InputError
from gradmesh_core.wording import listed, option


@dataclass(frozen=True)
class Shard:
    """The rows that a site trains on, those that it holds out, and what it left out."""

    train: Table
    positions: Array  # of its rows in the site's table
    holdout: Table | None
    target: str
    absent: list[str]  # of the columns that the job mentions
    unlabelled: int  # rows with no target
    cells: int  # in a row of the file, if it has no header; else 0

    @classmethod
    def of(cls, table: Table, plan: DataPlan, index: int) -> "Shard":
        """`index` is the site's position in the job."""
        target = target_name(table, plan.target)
        y = require(table, target)
        if plan.family is None or plan.numeric_target:
            refuse_flaw(target, y)
        refuse_spread_records(table, target, (*plan.drop, *plan.as_is))
        used = replace(
            table,
            columns={**_predictors(table, target, plan), target: y},
            target=target,
            spellings=_target_spelling(table, target, plan),
        )
        labelled = ~is_missing(y)
        if not labelled.any():
            raise InputError(f"no row has a value of {target}" if table.rows else "it has no rows")
        train, held_out = _hold_out(np.flatnonzero(labelled), y, plan, index)
        return cls(
            train=used if len(train) == used.rows else used.take(train),
            positions=train,
            holdout=used.take(held_out) if len(held_out) else None,
            target=target,
            absent=[name for name in plan.mentioned if find(table, name) is None],
            unlabelled=int((~labelled).sum()),
            cells=unnamed_cells(table),
        )

    @property
    def y(self) -> Array | Text:
        return require(self.train, self.target)

    def complete(self, columns: list[str], plan: DataPlan) -> "Shard":
        """Only the rows that have a value in each of these columns."""
        is_complete = _is_complete(self.train, columns)
        if not is_complete.any():
            gaps = {name: is_missing(require(self.train, name)).sum() for name in columns}
            worst = sorted(filter(gaps.get, columns), key=lambda name: -gaps[name])
            worst = [name for name in worst if 2 * gaps[name] > self.train.rows] or worst
            raise InputError(
                f"no row has all its cells filled, for lack of {listed(worst, 20)}; " + option("drop")
                + " such columns, or give " + option("missing") + " impute, which gives no standard errors"
            )  # fmt: skip
        holdout = self.holdout and _rows_where(self.holdout, _is_complete(self.holdout, columns))
        _check_sizes(int(is_complete.sum()), holdout.rows if holdout else 0, plan)
        return replace(self.keeping(is_complete), holdout=holdout if holdout and holdout.rows else None)

    def keeping(self, stays: Array) -> "Shard":
        """Only the training rows where `stays` is true."""
        return replace(self, train=_rows_where(self.train, stays), positions=self.positions[stays])

    def scorable(self, encoding: Encoding, plan: DataPlan) -> "Shard":
        """Without the held-out rows whose label no complete row has, so that the model lacks it."""
        if self.holdout is None or (known := ~np.isnan(encoding.targets(self.holdout))).all():
            return self
        _check_sizes(self.train.rows, int(known.sum()), plan)
        return replace(self, holdout=self.holdout.take(np.flatnonzero(known)) if known.any() else None)


def _predictors(table: Table, target: str, plan: DataPlan) -> dict[str, Column]:
    """The named columns that the job uses, as labels where it says so."""
    unused = {key(name) for name in (target, *plan.drop, table.target or target)}
    as_labels = {key(name) for name in (*plan.categorical, *plan.baseline)}
    columns = {name: column for name, column in table.columns.items() if key(name) not in unused}
    for name in sorted(as_labels - unused):
        if matrix_position(table, name) is not None:
            columns[name] = require(table, name)
    remedy = (
        ", " + option("drop") + " the column, or name it in " + option("categorical") + " if it holds codes"
    )
    for name, column in columns.items():
        if key(name) in as_labels and not isinstance(column, Dates):
            columns[name] = labels_of(table, name)
        elif not is_text_identifier(name, column, plan):
            refuse_flaw(name, column, remedy)
    return columns


def _target_spelling(table: Table, target: str, plan: DataPlan) -> dict[str, Text]:
    """A numeric target's spellings count only if it holds codes, such as 0117: 1.0 beside 1 is no class."""
    for name, text in table.spellings.items():
        are_codes = any(value.removesuffix(".0") != label_key(value) for value in text.values)
        if key(name) == key(target) and (are_codes or is_among(target, plan.categorical)):
            return {target: text}
    return {}


def _is_complete(table: Table, columns: list[str]) -> Array:
    complete = np.ones(table.rows, dtype=bool)
    for name in columns:
        complete &= ~is_missing(require(table, name))
    return complete


def _rows_where(table: Table, stays: Array) -> Table:
    return table if stays.all() else table.take(np.flatnonzero(stays))


def _hold_out(rows: Array, y: Array | Text, plan: DataPlan, index: int) -> tuple[Array, Array]:
    """The rows to train on, and those to score. Every label keeps a row to train on."""
    count = min(round(plan.holdout * len(rows)), len(rows) - 1)
    is_held = np.zeros(len(rows), dtype=bool)
    if count:
        order = np.random.default_rng([plan.seed, index, 1]).permutation(len(rows))
        labels = (y.codes if isinstance(y, Text) else y)[rows[order]]
        last = len(rows) - 1 - np.unique(labels[::-1], return_index=True)[1]
        if not plan.numeric_target and (plan.family or isinstance(y, Text) or len(last) <= 2):
            order = np.delete(order, last)
        is_held[order[:count]] = True
    _check_sizes(len(rows) - int(is_held.sum()), int(is_held.sum()), plan)
    return rows[~is_held], rows[is_held]


def _check_sizes(train: int, held_out: int, plan: DataPlan) -> None:
    if train < plan.site_min_count or 0 < held_out < plan.site_min_count:
        fault = f"the job would fit or score under {plan.site_min_count} of its rows (" + option("min_count")
        raise InputError(fault + "); check " + option("holdout") + " and " + option("missing"))
