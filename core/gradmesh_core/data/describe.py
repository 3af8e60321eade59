"""What a site says of its shard without a mask: counts of rows, column names and kinds, frequent labels."""

import numpy as np

from gradmesh_core import limits
from gradmesh_core.data.columns import is_missing, is_sparse
from gradmesh_core.data.labels import PUBLIC_LABELS, frequent
from gradmesh_core.data.messages import ColumnDescription, Description, Kind, TargetDescription
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.shard import Shard
from gradmesh_core.data.table import Column, Dates, Text, as_number, as_text, label_key
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.wording import option

MAX_CODES = 20  # a target with more whole numbers than this is a quantity, not a set of codes


def describe(shard: Shard, plan: DataPlan) -> Description:
    table = shard.train
    predictors = ((name, column) for name, column in table.columns.items() if name != shard.target)
    return Description(
        rows=table.rows,
        unlabelled=shard.unlabelled,
        incomplete=shard.incomplete,
        min_count=plan.min_count,
        site_min_count=plan.site_min_count,
        target=_target(shard, plan),
        columns=[_column(name, column, plan.min_count) for name, column in predictors],
        absent=shard.absent,
        cells=shard.cells,
        width=0 if table.matrix is None else table.matrix.shape[1],
        sparse=is_sparse(table.matrix),
        notes=table.notes,
    )


def kind_of(column: Column) -> Kind:
    if isinstance(column, Dates):
        return "dates"
    if is_missing(column).all():
        return "empty"
    return "text" if isinstance(column, Text) else "numbers"


def check_levels(name: str, levels: list[str]) -> None:
    if len(levels) > limits.LEVELS:
        fault = f"column {name} has over {limits.LEVELS:,} levels, which is the limit; "
        raise InputError(fault + option("drop") + " it")


def check_classes(name: str, labels: list[str]) -> None:
    if len(labels) > limits.CLASSES:
        raise InputError(f"{name} has over {limits.CLASSES:,} classes, which is the limit")


def _column(name: str, column: Column, min_count: int) -> ColumnDescription:
    levels = frequent(column, min_count)[0] if isinstance(column, Text) else []
    check_levels(name, levels)
    return ColumnDescription(name, kind_of(column), levels)


def _target(shard: Shard, plan: DataPlan) -> TargetDescription:
    name = shard.target
    y = shard.y
    if isinstance(y, Text):
        if plan.numeric_target:
            raise InputError(option("family") + f" {plan.family} needs numbers, but {name} holds text")
        text = any(as_number(value) is None for value in y.values)
        whole = True
    else:
        text = False
        whole = bool((y == np.rint(y)).all())
        if plan.family is not None:
            family_named(plan.family).check_target(name, y)
        if plan.numeric_target or (plan.family is None and len(np.unique(y)) > MAX_CODES):
            return TargetDescription(name, text, whole, MAX_CODES + 1)  # no value of a quantity leaves
    present, distinct = frequent(as_text(y), 1)
    public = {*PUBLIC_LABELS, *map(label_key, plan.positive)}
    labels = sorted(
        {*frequent(as_text(y), plan.min_count)[0], *(v for v in present if label_key(v) in public)}
    )
    check_classes(name, labels)
    return TargetDescription(name, text, whole, min(distinct, MAX_CODES + 1), labels)
