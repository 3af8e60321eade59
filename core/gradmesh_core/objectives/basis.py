"""Orthogonalising the design across sites, as CholeskyQR2 does, and finding its aliased columns.

The Gram matrix XᵀX squares the condition number, so one Sum cannot tell a column that is close to the
earlier ones from one that they add up to. Such a column is replaced by what they leave of it, and the next
Sum measures that remainder itself.
"""

from functools import partial

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.design import Design
from gradmesh_core.objectives.supervised import LinearModel, square, triangle
from gradmesh_core.protocol.requests import Routine, Sum

CELL_ROUNDING = 1e-14  # relative to a cell's size: a spreadsheet writes 15 digits
FLOAT32_ROUNDING = 2e-7
GRAM_ROUNDING = 1e-14  # bounds the error in a Gram matrix of columns of size 1
TRUSTED = 100  # times that error, from which a pivot is known well enough to divide by
MAGNIFIED = 1e10  # a remainder, so that its square stays far above the step of a masked sum
MAX_SUMS = 8
FEW_COLUMNS = 100  # past this only the close columns are replaced, so that a sparse design stays sparse
CLOSE = 10  # the growth from which a column counts as close to the earlier ones


class Basis(Struct, frozen=True):
    """A column's growth is the norm of its column of T: how much of it cancels against the earlier ones."""

    aliased: Array  # for each column, whether the earlier ones add up to it
    matrix: Array | None  # the upper triangular T for which XT is orthonormal; None if X will do
    final: bool = True


def orthogonalise(
    f: LinearModel, sites: int, magnitudes: Array, max_growth: float, ridge: Array | float = 0.0
) -> Routine[Basis]:
    """`magnitudes` are the columns' sizes before centring, which set their rounding. A `ridge` adds rows.

    The matrix leaves out the aliased columns, and is None unless a column's growth is over `max_growth`.
    """
    basis = Basis(np.zeros(len(magnitudes), dtype=bool), None, final=False)
    sums = 0
    while not basis.final:
        sums += 1
        if basis.matrix is None:
            parts = [triangle(f.gram)]
        else:
            parts = [triangle(f.design.gram(basis.matrix)), _precision(f.design)]
        refine = partial(_refine, basis, sites, magnitudes, max_growth, ridge, sums == MAX_SUMS)
        basis = yield Sum(*parts, then=refine, reply=Basis)
    return basis


def _precision(design: Design) -> Array:
    """For each column: whether any cell has more digits than a float32, and whether any looks rounded."""
    scaling = design.scaling
    flags = np.zeros((2, len(scaling.centre)), dtype=bool)
    for X in design.dense_chunks():
        cells = X * scaling.spread + scaling.centre
        slack = CELL_ROUNDING * (np.abs(cells) + np.abs(scaling.centre))
        flags[0] |= (np.abs(cells - cells.astype(np.float32)) > slack).any(axis=0)
        flags[1] |= (np.abs(cells - np.round(cells * 16) / 16) > slack).any(axis=0)  # 3 and 2.5 are exact
    return flags[None].astype(float)


def _refine(
    before: Basis,
    sites: int,
    magnitudes: Array,
    max_growth: float,
    ridge: Array | float,
    last: bool,
    total: Array,
    precision: Array | None = None,
) -> Basis:
    """At the root: a Cholesky factor of the Gram matrix of XT, with only the pivots it can trust."""
    p = len(magnitudes)
    is_float32 = False if precision is None else (precision[0] == 0) & (precision[1] > 0)
    rounding = magnitudes * np.where(is_float32, FLOAT32_ROUNDING, CELL_ROUNDING)
    gram = square(total) / sites
    if before.matrix is None:
        gram[np.diag_indices(p)] += ridge
    elif np.any(ridge):
        gram += before.matrix.T * ridge @ before.matrix
    sizes = np.sqrt(np.diag(gram))
    factor = np.zeros((p, p))
    inverse = np.zeros((p, p))  # of the factor: row j combines the columns of XT into the new column j
    columns = np.zeros((p, p))  # row j combines the columns of X into it
    aliased = before.aliased.copy()
    final = True
    for j in np.flatnonzero(~aliased).tolist():
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        weights = np.append(-factor[j, :j] @ inverse[:j, :j], 1.0)
        column = weights if before.matrix is None else before.matrix[: j + 1, : j + 1] @ weights
        error = GRAM_ROUNDING * np.square(weights * sizes[: j + 1]).sum()
        trusted = rest[0] > TRUSTED * error
        if rest[0] + error <= np.square(column * rounding[: j + 1]).sum() or (last and not trusted):
            aliased[j] = True
        elif trusted:
            pivot = np.sqrt(rest[0])
            factor[j:, j] = rest / pivot
            inverse[j, : j + 1] = weights / pivot
            columns[j, : j + 1] = column / pivot
        else:
            final = False
            columns[j, : j + 1] = column * (MAGNIFIED / np.linalg.norm(column))
    if not final:
        return Basis(aliased, columns.T.copy(), final=False)
    return Basis(aliased, _worth_using(columns.T[np.ix_(~aliased, ~aliased)], max_growth))


def _worth_using(matrix: Array, max_growth: float) -> Array | None:
    growth = np.linalg.norm(matrix, axis=0)
    if growth.max() <= max_growth:
        return None
    return matrix if len(matrix) <= FEW_COLUMNS else np.where(growth > CLOSE, matrix, np.eye(len(matrix)))
