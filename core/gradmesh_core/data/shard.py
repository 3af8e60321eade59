"""One site's table as a job sees it, and the little that the site says of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import (
    column_names,
    find,
    is_missing,
    is_sparse,
    kind_of,
    matrix_position,
    refuse_flaw,
    require,
    unnamed_cells,
)
from gradmesh_core.data.labels import PUBLIC_LABELS, frequent
from gradmesh_core.data.table import Column, Dates, Table, Text, as_number, as_text, key, label_key
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec

MOST_CODES = 20  # a target with more whole numbers than this is a quantity, not a set of codes


def mentioned(spec: Spec) -> list[str]:
    """The column names that a job mentions, which help a reader find the header."""
    return [*([spec.target] if spec.target else []), *spec.drop, *spec.categorical, *spec.baseline]


def target_name(table: Table, spec: Spec) -> str:
    name = spec.target or table.target
    if name is None:
        raise InputError(f"give --target, the column to predict: one of {column_names(table)}")
    return name


@dataclass(frozen=True)
class Shard:
    """The rows that a site trains on, those that it keeps back, and what it left out."""

    train: Table
    held: Table | None
    target: str
    least: int  # rows that a value needs here before it may leave
    floor: int  # the site's own share in that, which also binds the rows fitted and each class
    absent: list[str]  # of the columns that the job mentions
    unlabelled: int
    incomplete: int
    cells: int  # in a row of the file, if it has no header; else 0

    @classmethod
    def of(cls, table: Table, spec: Spec, index: int, floor: int = 1) -> "Shard":
        target = target_name(table, spec)
        y = require(table, target)
        if spec.family in ("linear", "poisson") or (spec.family == "auto" and not spec.positive):
            refuse_flaw(target, y, "")
        unused = {key(name) for name in (target, *spec.drop, table.target or target)}
        as_labels = {key(name) for name in (*spec.categorical, *spec.baseline)}
        columns = {name: column for name, column in table.columns.items() if key(name) not in unused}
        for name in sorted(as_labels - unused):
            if matrix_position(table, name) is not None:
                columns[name] = require(table, name)
        for name, column in columns.items():
            if key(name) in as_labels and not isinstance(column, Dates):
                columns[name] = as_text(column)
            else:
                refuse_flaw(name, column, ", or name the column in --categorical or --drop")
        absent = [name for name in mentioned(spec) if find(table, name) is None]
        cells = unnamed_cells(table)
        table = replace(table, columns={**columns, target: y}, target=target)

        labelled = ~is_missing(y)
        usable = labelled & _complete(table, spec) if spec.missing == "drop" else labelled
        rows = np.flatnonzero(usable)
        if not len(rows):
            lacking = "all its cells filled" if labelled.any() else f"a value of {target}"
            raise InputError(f"no row has {lacking}" if table.rows else "it has no rows")
        held = None
        if kept_back := min(round(spec.holdout * len(rows)), len(rows) - 1):
            rows = np.random.default_rng([spec.seed, index, 1]).permutation(rows)
            held, rows = table.take(np.sort(rows[:kept_back])), np.sort(rows[kept_back:])
        if len(rows) < floor or 0 < kept_back < floor:
            raise InputError(
                f"the job would fit or score under {floor} of its rows (--min-count); "
                "check --holdout and --missing"
            )
        train = table if len(rows) == table.rows else table.take(rows)
        counts = int((~labelled).sum()), int(labelled.sum() - usable.sum())
        return cls(train, held, target, max(spec.min_count, floor), floor, absent, *counts, cells)

    @property
    def y(self) -> Array | Text:
        return require(self.train, self.target)

    def describe(self, spec: Spec) -> dict[str, Any]:
        """All that leaves the site unmasked: counts of rows, column names and kinds, frequent labels."""
        table = self.train
        features = ((name, column) for name, column in table.columns.items() if name != self.target)
        return {
            "rows": table.rows,
            "least": self.least,
            "floor": self.floor,
            "absent": self.absent,
            "cells": self.cells,
            "unlabelled": self.unlabelled,
            "incomplete": self.incomplete,
            "notes": table.notes,
            "target": self._describe_target(spec),
            "columns": [self._describe_column(name, column) for name, column in features],
            "width": 0 if table.matrix is None else table.matrix.shape[1],
            "sparse": is_sparse(table.matrix),
        }

    def _describe_column(self, name: str, column: Column) -> dict[str, Any]:
        levels = frequent(column, self.least)[0] if isinstance(column, Text) else []
        if len(levels) > limits.LEVELS:
            raise too_many_levels(name)
        return {"name": name, "kind": kind_of(column), "levels": levels}

    def _describe_target(self, spec: Spec) -> dict[str, Any]:
        y = self.y
        about: dict[str, Any] = {"name": self.target, "labels": [], "distinct": MOST_CODES + 1}
        if isinstance(y, Text):
            about |= {"text": any(as_number(value) is None for value in y.values), "whole": True}
            if spec.family in ("linear", "poisson"):
                raise InputError(f"--family {spec.family} needs numbers, but {self.target} holds text")
        else:
            about |= {"text": False, "whole": bool((y == np.rint(y)).all())}
            if spec.family == "poisson" and y.min() < 0:
                raise InputError(f"--family poisson needs counts, but {self.target} has negative values")
            undecided = spec.family == "auto" and not spec.positive
            if spec.family in ("linear", "poisson") or (undecided and len(np.unique(y)) > MOST_CODES):
                return about  # a quantity: none of its values leaves
        present, distinct = frequent(as_text(y), 1)
        public = {*PUBLIC_LABELS, *map(label_key, spec.positive)}
        labels = {*frequent(as_text(y), self.least)[0], *(v for v in present if label_key(v) in public)}
        if len(labels) > limits.CLASSES:
            raise InputError(f"{self.target} has over {limits.CLASSES:,} classes, which is the limit")
        return about | {"labels": sorted(labels), "distinct": min(distinct, MOST_CODES + 1)}


def too_many_levels(name: str) -> InputError:
    return InputError(f"column {name} has over {limits.LEVELS:,} levels, which is the limit; --drop it")


def _complete(table: Table, spec: Spec) -> Array:
    complete = np.ones(table.rows, dtype=bool)
    for column in table.columns.values():
        if not isinstance(column, Dates):
            complete &= ~is_missing(column)
    if isinstance(table.matrix, np.ndarray):
        gaps = np.isnan(table.matrix)
        gaps[:, [p for name in spec.drop if (p := matrix_position(table, name)) is not None]] = False
        complete &= ~gaps.any(axis=1)
    return complete
