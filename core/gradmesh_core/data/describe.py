"""What a site says of its shard without a mask: counts of rows, column names and kinds, frequent labels."""

import numpy as np
from msgspec import structs

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import is_missing, is_sparse, labels_of, matrix_position
from gradmesh_core.data.identifiers import as_identifier, is_text_identifier
from gradmesh_core.data.labels import PUBLIC_LABELS, frequent, in_order
from gradmesh_core.data.messages import (
    FEW,
    MANY,
    ColumnDescription,
    Description,
    MatrixDescription,
    TargetDescription,
)
from gradmesh_core.data.missing_codes import find_codes, has_high_code
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.shard import Shard
from gradmesh_core.data.table import Column, Dates, Table, Text, as_number, label_key, spell
from gradmesh_core.data.usual_codes import is_code
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.wording import option

MAX_CODES = 20  # a target with more whole numbers than this is a quantity, not a set of codes
EXAMINED_WIDTH = 1_000  # the columns of a wider matrix are pixels or words, which no one codes by hand
SAMPLE = 1_000  # rows that are enough to show that a column has many values


def describe(shard: Shard, plan: DataPlan) -> Description:
    table = shard.train
    columns = [
        ColumnDescription(name, "text", identifier="sure")
        if is_text_identifier(name, column, plan)
        else describe_column(name, column, plan.min_count, name in table.ambiguous_points)
        for name, column in table.columns.items()
        if name != shard.target
    ]
    for column in columns:
        check_levels(column.name, column.levels)
    return Description(
        rows=table.rows,
        unlabelled=shard.unlabelled,
        held_out=shard.holdout.rows if shard.holdout else 0,
        min_count=plan.min_count,
        site_min_count=plan.site_min_count,
        target=_target(shard, plan),
        columns=columns,
        matrix=_matrix(table, plan),
        absent=shard.absent,
        cells=shard.cells,
        dealt=table.dealt,
        notes=table.notes,
    )


def describe_column(name: str, column: Column, min_count: int, ambiguous: bool = False) -> ColumnDescription:
    if isinstance(column, Dates):
        return ColumnDescription(name, "dates")
    missing = is_missing(column)
    gaps = int(np.count_nonzero(missing))
    if gaps == len(missing):
        return ColumnDescription(name, "empty", distinct=0, mostly_missing=True)
    mostly_missing = 2 * gaps > len(missing)
    if isinstance(column, Text):
        found = frequent(column, min_count)
        is_pair = len(found.labels) == 2 and found.share >= 0.95  # a few strays make no third value
        distinct = 2 if is_pair else min(found.distinct, MANY)
        described = ColumnDescription(name, "text", found.labels, found.twinned, distinct)
        return structs.replace(described, mostly_missing=mostly_missing, doubtful_na=column.doubtful_na)
    filled = column[~missing] if gaps else column
    sample = filled[:SAMPLE]
    return structs.replace(
        _numbers(name, filled, min_count),
        mostly_missing=mostly_missing,
        identifier=as_identifier(name, column),
        ambiguous_point=ambiguous or _has_three_decimals(sample),
        few=few_values(filled, min_count),
        high_code=has_high_code(filled),
        thousands=bool(
            sample[0] % 1 == 0 and np.abs(sample).max() >= 1000 and (sample == np.rint(sample)).all()
        ),
    )


def _has_three_decimals(sample: Array) -> bool:
    """Whether the numbers are what 69.520 and 850 become when the point is read as a decimal one."""
    size = np.abs(sample)
    if size.max() >= 1000 or (np.round(size, 3) != size).any() or ((size > 0) & (size < 1)).any():
        return False
    return bool((np.round(size, 2) != size).any())


def few_values(filled: Array, min_count: int) -> list[str]:
    for part in (filled[: FEW + 1], filled[:SAMPLE], filled):
        values, counts = np.unique(part, return_counts=True)
        if len(values) > FEW or (values % 1).any():
            return []
    return [spell(value) for value in values[counts >= min_count].tolist()]


def count_values(y: Array) -> int:
    """How many different numbers there are, counted up to one past `MAX_CODES`."""
    for part in (y[:SAMPLE], y):
        if (count := len(np.unique(part[~np.isnan(part)]))) > MAX_CODES:
            return MAX_CODES + 1
    return count


def check_levels(name: str, levels: list[str]) -> None:
    if len(levels) > limits.LEVELS:
        fault = f"column {name} has over {limits.LEVELS:,} levels, which is the limit; "
        raise InputError(fault + option("drop") + " it")


def check_classes(name: str, labels: list[str]) -> None:
    if len(labels) > limits.CLASSES:
        raise InputError(f"{name} has over {limits.CLASSES:,} classes, which is the limit")


def _numbers(name: str, filled: Array, min_count: int) -> ColumnDescription:
    negatives, codes = find_codes(filled, min_count)
    counts = _two_values(filled[:SAMPLE]) and _two_values(filled)
    levels = [spell(value) for value, count in counts.items() if count >= min_count]
    zero_one = bool(counts) and counts.keys() <= {0, 1}
    distinct = len(levels) if zero_one else len(counts) or MANY  # or else it would give away a rare 1
    return ColumnDescription(
        name, "numbers", levels, [], distinct, zero_one, negatives=negatives, codes=codes
    )


def _two_values(filled: Array) -> dict[float, int]:
    """The rows of each value, if there are two values at most."""
    if len(set(filled[:8].tolist())) > 2:
        return {}
    ends = (float(filled.min()), float(filled.max()))
    counts = {value: int(np.count_nonzero(filled == value)) for value in ends}
    return counts if sum(counts.values()) == len(filled) else {}


def _matrix(table: Table, plan: DataPlan) -> MatrixDescription:
    matrix = table.matrix
    if matrix is None:
        return MatrixDescription()
    width = matrix.shape[1]
    if is_sparse(matrix):
        return MatrixDescription(width, sparse=True)
    lowest = matrix.min(axis=0)
    has_gaps = bool(np.isnan(lowest).any())
    if width > EXAMINED_WIDTH:
        return MatrixDescription(width, has_gaps=has_gaps)
    if has_gaps:
        lowest = np.fmin.reduce(matrix, axis=0)
    # One column of a large matrix is slow to read, so a sample of rows tells which have two values.
    sample = matrix[:: max(len(matrix) // SAMPLE, 1)]
    is_end = (sample == lowest) | (sample == np.fmax.reduce(sample, axis=0)) | np.isnan(sample)
    is_coded = is_code(lowest)
    examined = is_coded | (is_end.all(axis=0) & ~np.isnan(lowest) & (not table.dealt))
    elsewhere = [matrix_position(table, name) for name in (*table.columns, *plan.drop)]
    examined[[position for position in elsewhere if position is not None]] = False
    columns = []
    for position in np.flatnonzero(examined).tolist():
        values = (matrix if is_coded[position] else sample)[:, position]
        if len(filled := values[~np.isnan(values)]):
            columns.append(_numbers(str(position + 1), filled, plan.min_count))
    signed = np.flatnonzero((lowest < 0) & ~examined) + 1
    return MatrixDescription(width, False, has_gaps, columns, signed.tolist())


def _target(shard: Shard, plan: DataPlan) -> TargetDescription:
    name = shard.target
    table = shard.train
    y = shard.y
    column = describe_column(name, y, plan.min_count, name in table.ambiguous_points)
    if isinstance(y, Text):
        if plan.numeric_target:
            raise InputError(option("family") + f" {plan.family} needs numbers, but {name} holds text")
        if all(as_number(value) is not None for value in y.values):
            column = structs.replace(
                column, kind="numbers", zero_one={*map(label_key, y.values)} <= {"0", "1"}
            )
        whole = True
        small = False
        distinct = min(frequent(y, 1).distinct, MAX_CODES + 1)
    else:
        whole = bool((y == np.rint(y)).all())
        small = whole and bool(y.min() >= 0 and y.max() < MAX_CODES)
        distinct = MAX_CODES + 1 if plan.numeric_target else count_values(y)
        if plan.family is not None and "code" not in column.negatives:  # the root says more of a code
            family_named(plan.family).check_target(name, y)
    is_quantity = (
        not isinstance(y, Text) and (plan.numeric_target or not plan.family) and distinct > MAX_CODES
    )
    if not is_quantity:
        column = _with_labels(column, labels_of(table, name), plan)
    return TargetDescription(column, whole, small, distinct, table.uncut_target_values)


def _with_labels(column: ColumnDescription, y: Text, plan: DataPlan) -> ColumnDescription:
    found = frequent(y, plan.min_count)
    present = frequent(y, 1)
    public = {*PUBLIC_LABELS, *map(label_key, plan.positive)} - set(map(label_key, found.labels))
    # A rare label leaves in the spelling that everyone knows, unless the job gave its own.
    known = {label_key(label): label for label in (*PUBLIC_LABELS, *plan.positive)}
    rare = {known[name] for label in present.labels if (name := label_key(label)) in public}
    labels = in_order([*found.labels, *rare])
    check_classes(column.name, labels)
    distinct = column.distinct if column.kind == "text" else min(present.distinct, MANY)
    return structs.replace(column, levels=labels, twinned=found.twinned, distinct=distinct)
