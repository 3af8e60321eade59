"""Many fits of one model, such as those of its folds, in the rounds of the slowest."""

from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.methods.exact.lbfgs import LBFGS
from gradmesh_core.methods.exact.line_search import LineSearch, SolverPlan, SolverState, Trial
from gradmesh_core.methods.exact.newton import Newton, NewtonState
from gradmesh_core.methods.exact.solver import Point, Stop
from gradmesh_core.objectives.base import Objective
from gradmesh_core.objectives.supervised import LinearModel
from gradmesh_core.protocol.requests import Routine, together, unchecked

NEWTON_SIZE = 300  # parameters, up to which a penalised fit sums Hessians; an unpenalised one always does
NUMBERS = 2_000_000  # that the fits of one round may sum, or keep as their history
TOL = 1e-8
FLAT = 1e-11  # a curvature, as a share of the largest, that only rounding gives


class Refit(NamedTuple):
    x: Array | None  # None if the objective has no one minimum
    flat: Array | None = None  # at the root: a direction in which the rows do not vary, if that is why


class _FullRankNewton(Newton):
    """A fit that starts from the full one would keep its answer in any direction that its own rows lack."""

    flat: Array | None = None

    def update(
        self,
        state: NewtonState,
        f: Objective,
        point: Point,
        previous: Point | None,
        hessian: Array | None,
        tol: float,
    ) -> Array | Stop:
        assert isinstance(f, LinearModel) and hessian is not None
        if previous is None and not f.penalty:
            sizes = f.sizes
            curvatures, directions = np.linalg.eigh(f.penalised_hessian(hessian / sizes / sizes[:, None]))
            if curvatures[0] < FLAT * max(curvatures[-1], f.scale):
                self.flat = directions[:, 0]
                return Stop("not_converged", point.x)
        return super().update(state, f, point, previous, hessian, tol)


def refit(objectives: list[LinearModel], rows: list[int]) -> Routine[list[Refit]]:
    """Each from its own `start`. `rows` has those of every site."""
    size = len(objectives[0].start)
    uses_hessian = size <= NEWTON_SIZE or not objectives[0].penalty
    at_once = max(NUMBERS // (size * size // 2 + 1 if uses_hessian else 100 * size), 1)
    found: list[Refit] = []
    for first in range(0, len(objectives), at_once):
        fits = [_fit(f, rows, uses_hessian) for f in objectives[first : first + at_once]]
        found += yield from together(fits, Trial)
    return found


def _fit(f: LinearModel, rows: list[int], uses_hessian: bool) -> Routine[Refit]:
    newton = _FullRankNewton()
    solver = newton if uses_hessian else LBFGS()
    s = SolverState(f.start)
    yield from unchecked(LineSearch(SolverPlan(solver, TOL, solver.max_iterations), f, [0], rows).run(s))
    return Refit(s.x if s.status == "converged" else None, newton.flat)
