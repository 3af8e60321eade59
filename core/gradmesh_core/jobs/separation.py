"""Separation: a direction along which no row's fit gets worse and some row's gets better without end.

Newton's method drifts along such a direction, but a slow fit can look the same. So it is claimed only when
every site has tried the direction on its own rows. A site answers yes or no, and sends no row's score.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.methods.exact.line_search import LineSearch, SolverPlan, SolverState, Trial
from gradmesh_core.methods.exact.newton import Newton, solve
from gradmesh_core.objectives.basis import orthogonalise
from gradmesh_core.objectives.supervised import LinearModel, square, triangle
from gradmesh_core.protocol.requests import Routine, Sum, together, unchecked
from gradmesh_core.wording import listed, option

FLAT = 1e-8  # the curvature under which a direction may be one of separation
TIED = 1e-7  # a change of score that counts as none, along a direction of length 1
MAX_SETS = 300  # of one size, up to which all sets of columns are tried
MAX_PRUNED = 40  # columns, up to which they are taken away one by one
MAX_CELLS = 20_000_000  # in the designs that are fitted side by side

Columns: TypeAlias = Sequence[int]  # positions in the design, the intercept aside


class Separation(Struct, tag=True, frozen=True):
    """The likelihood has no maximum: it keeps rising as these columns' coefficients grow."""

    target: str
    columns: list[str]

    def message(self) -> str:
        verb = "predicts" if len(self.columns) == 1 else "predict"
        cause = f"separation: {listed(self.columns)} {verb} {self.target} perfectly in some rows"
        return f"{cause}, so no finite fit is best; a penalty such as " + option("l2") + " 0.001 mends it"


class Drift(Struct, tag=True, frozen=True):
    """Where Newton's method stopped with no answer. Directions are rows."""

    flat: Array  # an orthonormal basis of the directions with no curvature, which hold any of separation
    directions: Array  # the likeliest to be one


def find_separation(
    f: LinearModel, newton_end: Array | None, encoding: Encoding, rows: list[int]
) -> Routine[Separation | None]:
    """`newton_end` is where Newton's method stopped, if that was the job's method."""
    basis = f.design.scaling.basis
    if newton_end is None:  # other methods may work on columns that are too close for Newton's
        f = f.combined(np.diag(1 / f.column_sizes)) if (f.column_sizes != 1).any() else f
        found = yield from orthogonalise(f, len(rows), np.zeros(encoding.columns), max_growth=1e3)
        if found.aliased.any():
            return None
        if found.matrix is not None:
            f = f.combined(found.matrix)
            basis = found.matrix if basis is None else basis @ found.matrix
    search = Search(f, basis, encoding.intercept, rows)
    drift = yield from search.drift(f, f.start if newton_end is None else newton_end)
    columns = None if drift is None else (yield from search.fewest(drift))
    names = encoding.names()
    return Separation(encoding.target, [names[j] for j in sorted(columns)]) if columns else None


class Search:
    """For the fewest columns that separate. Every site takes the same steps on the same numbers."""

    def __init__(self, f: LinearModel, basis: Array | None, intercept: bool, rows: list[int]) -> None:
        self.f = f
        self.intercept = int(intercept)
        self.rows = rows
        self.c, self.p = f.scores.shapes[0]
        self.basis = np.eye(self.p) if basis is None else basis
        self.inverse = self.basis if basis is None else np.linalg.inv(basis)
        self.tied = TIED + 1e-15 * np.abs(self.basis).max()  # orthogonalising magnifies the rounding

    def drift(self, f: LinearModel, start: Array) -> Routine[Drift | None]:
        """None if the likelihood has a maximum."""
        assert f.rows is not None
        state = SolverState(start)
        plan = SolverPlan(Newton(), 1e-8, Newton.max_iterations)
        yield from unchecked(LineSearch(plan, f, list(range(len(f.rows))), self.rows).run(state))
        if state.status != "not_converged":
            return None
        _, gradients = f.loss(np.broadcast_to(state.x, (len(f.rows), len(start))))
        read = partial(_read_drift, f, state.x, len(self.rows))
        return (yield Sum(gradients, triangle(f.hessian(state.x)), then=read, reply=Drift))

    def fewest(self, drift: Drift) -> Routine[Columns | None]:
        """None if no direction holds. Past `MAX_SETS`, the columns may only be few."""
        suspects = self._suspects(drift)
        # One level of a categorical column is the usual cause, and it takes no more fits to show that.
        singles = [(j, d) for j in suspects for d in self._flat_within([j], drift)[: self.c]]
        directions = [sign * d for _, d in singles for sign in (1, -1)]
        holds = yield from self._hold(self.f, np.array([*directions, *drift.directions]))
        if holds[: len(directions)].any():
            return [singles[int(holds.argmax()) // 2][0]]
        if not holds.any():
            return None

        separating = partial(self._first_separating, drift)
        for size in range(1, len(suspects)):
            if math.comb(len(suspects), size) > MAX_SETS:
                return (yield from _pruned(suspects, separating))
            if found := (yield from separating(combinations(suspects, size))):
                return found
        return suspects

    def _suspects(self, drift: Drift) -> list[int]:
        """The columns that a flat direction moves, from the one that has drifted most."""

        def moved(directions: Array) -> Array:
            return np.abs(directions.reshape(-1, self.p) @ self.basis.T).max(axis=0)

        involved = moved(np.vstack([drift.flat, drift.directions])) > TIED * np.abs(self.basis).max(axis=1)
        order = np.argsort(-moved(drift.directions[-1]), kind="stable").tolist()
        return [j for j in order if involved[j] and j >= self.intercept]

    def _span(self, columns: Columns) -> Array:
        """The orthonormal combinations of the design that span the intercept and these columns."""
        q, r = np.linalg.qr(self.inverse[:, [*range(self.intercept), *columns]])
        return q * np.sign(np.diag(r))

    def _flat_within(self, columns: Columns, drift: Drift) -> Array:
        """The flat directions that move no other column."""
        contrasts = np.eye(self.c) - 1 / self.c if self.c > 1 else np.ones((1, 1))
        span = np.kron(contrasts, self._span(columns))
        _, cosines, vectors = np.linalg.svd(drift.flat @ span, full_matrices=False)
        return vectors[cosines > 1 - 1e-6] @ span.T

    def _first_separating(self, drift: Drift, sets: Iterable[Columns]) -> Routine[Columns | None]:
        """Each set that could separate is fitted alone, and the fits share their Sums."""
        waiting = [columns for columns in sets if len(self._flat_within(columns, drift))]
        while waiting:
            width = self.c * (len(waiting[-1]) + 1)
            count = max(MAX_CELLS // (width * (sum(self.rows) + width)), 1)
            fits = [self._separates(columns) for columns in waiting[:count]]
            found = yield from together(fits, Trial | Drift | int)
            if any(found):
                return waiting[found.index(True)]
            del waiting[:count]
        return None

    def _separates(self, columns: Columns) -> Routine[bool]:
        f = self.f.combined(self._span(columns))
        drift = yield from self.drift(f, f.start)
        if drift is None:
            return False
        holding = yield Sum(self._objections(f, drift.directions), then=lambda total: int(_held(total).sum()))
        return bool(holding)

    def _hold(self, f: LinearModel, directions: Array) -> Routine[Array]:
        """Whether each direction is one of separation."""
        return (yield Sum(self._objections(f, directions), then=_held))

    def _objections(self, f: LinearModel, directions: Array) -> Array:
        """For each direction: whether any local row's fit gets worse along it, and whether any gains."""
        flags = np.zeros((1, 2, len(directions)))
        for i, direction in enumerate(directions):
            unit = direction / (np.linalg.norm(direction) or 1.0)
            for margins in f.margins(unit):
                flags[0, :, i] += not margins.min() >= -self.tied, margins.max() > 100 * self.tied
        return np.minimum(flags, 1)


def _held(total: Array) -> Array:
    worse, better = total
    return (worse == 0) & (better > 0)


def _read_drift(f: LinearModel, x: Array, sites: int, gradient: Array, packed: Array) -> Drift:
    hessian = f.penalised_hessian(square(packed) / sites)
    curvatures, vectors = np.linalg.eigh(hessian)
    flat = vectors.T[curvatures < FLAT * f.scale]
    return Drift(flat, np.array([-solve(hessian, gradient / sites), flat @ x @ flat]))


def _pruned(ranked: Columns, separating: Callable[[Any], Routine[Columns | None]]) -> Routine[Columns]:
    """The shortest head of the ranking that separates, less each column that the rest can do without."""
    sizes = np.unique(np.geomspace(1, len(ranked), 20).astype(int)).tolist()
    columns = (yield from separating(ranked[:size] for size in sizes if size < len(ranked))) or ranked
    while 1 < len(columns) <= MAX_PRUNED:
        fewer = yield from separating(combinations(columns, len(columns) - 1))
        if fewer is None:
            break
        columns = fewer
    return columns
