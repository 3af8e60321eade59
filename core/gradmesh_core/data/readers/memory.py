"""Data frames and arrays in memory. Neither pandas nor polars is imported."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.readers.cells import from_cells, from_numbers, labels
from gradmesh_core.data.readers.names import check_rows, check_width, named_table
from gradmesh_core.data.table import Column, Dates, Table, key
from gradmesh_core.errors import InputError


def read(source: Any) -> Table:
    """A frame, a matrix, or a pair of either with its target."""
    X, y = source if _is_pair(source) else (source, None)
    if hasattr(X, "collect"):
        raise InputError("this frame is lazy; call .collect() on it first")
    if hasattr(X, "columns"):
        table = _frame(X)
    else:
        matrix = _sparse(X) if hasattr(X, "tocsr") else _dense(X)
        table = Table(matrix.shape[0], {}, matrix)
    if y is None:
        return table
    shape = y.shape if hasattr(y, "shape") else _array(y, "y").shape
    if shape not in ((table.rows,), (table.rows, 1)):
        raise InputError(f"X has {table.rows:,} rows, but y has shape {shape}; give one target for each row")
    target = "y"
    taken = set(map(key, table.columns))
    while target in taken:
        target += "_"
    return replace(table, columns={**table.columns, target: _column(y)}, target=target)


def _is_pair(source: Any) -> bool:
    """A tuple of two is a pair. So is a list of two, unless it is two rows."""
    if not isinstance(source, tuple | list) or len(source) != 2:
        return False
    return isinstance(source, tuple) or len(getattr(source[0], "shape", ())) == 2


def _frame(frame: Any) -> Table:
    check_width(len(frame.columns))
    if hasattr(frame, "iter_columns"):
        series = frame.iter_columns()
    elif hasattr(frame, "items"):
        series = (column for _, column in frame.items())
    else:
        raise InputError(f"cannot read a {type(frame).__name__}; give a pandas or polars frame")
    return named_table(len(frame), [str(name) for name in frame.columns], list(map(_column, series)))


def _column(series: Any) -> Column:
    values = _array(series, "a column").reshape(-1)
    is_category = str(getattr(series, "dtype", "")) == "category"
    if values.dtype.kind in "biuf" and not is_category:
        return from_numbers(values)
    if values.dtype.kind in "mM":
        return Dates()
    cells = [_cell(value) for value in values.tolist()]
    return labels(cells) if is_category and values.dtype.kind != "b" else from_cells(cells)


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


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


def _dense(source: Any) -> Array:
    X = _array(source, "X")
    _check_matrix(X)
    try:
        X = X.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        raise InputError("X holds cells that are not numbers; give text columns in a data frame") from None
    if np.isinf([np.fmin.reduce(X, axis=None), np.fmax.reduce(X, axis=None)]).any():
        row, column = np.unravel_index(np.isinf(X).argmax(), X.shape)
        raise InputError(f"row {row + 1}, column {column + 1} of X is infinite; use NaN for a missing value")
    return X


def _sparse(source: Any) -> Matrix:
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
    return X
