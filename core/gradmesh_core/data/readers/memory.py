"""Data frames and arrays in memory. Neither pandas nor polars is imported."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.readers.assemble import RawColumn, assemble
from gradmesh_core.data.readers.cells import TYPED, Cells, spell_cell
from gradmesh_core.data.readers.meaning import spelled_in_type
from gradmesh_core.data.readers.missing import matrix_without
from gradmesh_core.data.readers.names import check_rows, check_width
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Dates, Table, key
from gradmesh_core.errors import InputError


def read(source: Any, options: ReadOptions) -> Table:
    """A frame, a matrix, or a pair of either with its target."""
    X, y = source if _is_pair(source) else (source, None)
    if hasattr(X, "collect"):
        raise InputError("this frame is lazy; call .collect() on it first")
    if hasattr(X, "columns"):
        return _with_target(len(X), [str(name) for name in X.columns], _series(X), y, options)
    table = _matrix(X, options)
    if y is None:
        return table
    target = _with_target(table.rows, [], [], y, replace(options, keep_totals=True))
    return replace(target, matrix=table.matrix, spellings=table.spellings | target.spellings)


def _with_target(rows: int, names: list[str], series: Iterable[Any], y: Any, options: ReadOptions) -> Table:
    target = None
    if y is not None:
        shape = y.shape if hasattr(y, "shape") else _array(y, "y").shape
        if shape not in ((rows,), (rows, 1)):
            raise InputError(f"X has {rows:,} rows, but y has shape {shape}; give one target for each row")
        target = "y"
        while target in map(key, names):
            target += "_"
        names = [*names, target]
        series = [*series, y]
        options = replace(options, target=options.target or target)
    columns = (_column(each, options.is_categorical(name)) for name, each in zip(names, series, strict=True))
    return replace(assemble(rows, names, columns, options, TYPED), target=target)


def _matrix(source: Any, options: ReadOptions) -> Table:
    if hasattr(source, "tocsr"):
        return Table(source.shape[0], {}, _sparse(source, options))
    typed = _array(source, "X")
    X = _dense(typed, options)
    spellings = {}
    for name in options.labels:
        if name.isdecimal() and 0 <= (j := int(name) - 1) < X.shape[1]:
            spellings[name] = spelled_in_type(typed[:, j], X[:, j])
    return Table(len(X), {}, X, spellings={name: text for name, text in spellings.items() if text})


def _is_pair(source: Any) -> bool:
    """A tuple of two is a pair. So is a list of two, unless it is two rows."""
    if not isinstance(source, tuple | list) or len(source) != 2:
        return False
    return isinstance(source, tuple) or len(getattr(source[0], "shape", ())) == 2


def _series(frame: Any) -> list[Any]:
    check_width(len(frame.columns))
    if hasattr(frame, "iter_columns"):
        return list(frame.iter_columns())
    if hasattr(frame, "items"):
        return [column for _, column in frame.items()]
    raise InputError(f"cannot read a {type(frame).__name__}; give a pandas or polars frame")


def _column(series: Any, is_categorical: bool) -> RawColumn:
    values = _array(series, "a column").reshape(-1)
    kind = values.dtype.kind
    is_category = str(getattr(series, "dtype", "")) == "category"
    if kind in "biuf" and not is_category:
        return values
    if kind in "mM" and not is_categorical:
        return Dates()
    if kind in "mM":
        spelled = np.datetime_as_string(values, unit="auto") if kind == "M" else values.astype(str)
        return Cells.of(np.where(np.isnat(values), "", spelled).tolist(), is_category=True)
    # `tolist` would widen a float32, and spell 0.2 as 0.20000000298023224.
    cells = values if kind == "f" else values.tolist()
    return Cells.of(list(map(spell_cell, cells)), is_category and kind != "b")


def _array(values: Any, what: str) -> Array:
    if np.ma.isMaskedArray(values):
        return np.where(values.mask, np.nan if values.dtype.kind in "biuf" else None, values.data)  # type: ignore[arg-type]
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {what} differ in length") from None


def _check_matrix(X: Matrix) -> None:
    if X.ndim != 2 or not X.shape[1]:
        raise InputError(f"X has shape {X.shape}; give a path, a data frame, or a matrix of rows by columns")
    check_rows(X.shape[0])
    check_width(X.shape[1], limits.MATRIX_COLUMNS)
    if X.dtype.kind in "cmMV":
        raise InputError(f"X holds {X.dtype.name} values; give real numbers")


def _dense(X: Array, options: ReadOptions) -> Array:
    _check_matrix(X)
    try:
        X = X if X.dtype.kind in "biuf" else X.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError("X holds cells that are not numbers; give text columns in a data frame") from None
    X = np.asarray(matrix_without(X, options), dtype=np.float64)
    if np.isinf([np.fmin.reduce(X, axis=None), np.fmax.reduce(X, axis=None)]).any():
        row, column = np.unravel_index(np.isinf(X).argmax(), X.shape)
        raise InputError(f"row {row + 1}, column {column + 1} of X is infinite; use NaN for a missing value")
    return X


def _sparse(source: Any, options: ReadOptions) -> Matrix:
    from scipy.sparse import csr_array

    _check_matrix(source)
    X = csr_array(source, dtype=np.float64)
    if not X.has_canonical_format or not X.data.all():
        X = X.copy()  # the caller's matrix stays as it was
        X.sum_duplicates()
        X.eliminate_zeros()
    if not (finite := np.isfinite(X.data)).all():
        at = finite.argmin()
        row = np.searchsorted(X.indptr, at, side="right")
        column = X.indices[at] + 1
        raise InputError(f"row {row}, column {column} of X is not finite; sparse data has no missing values")
    return matrix_without(X, options)
