"""What a statistician expects of an unpenalised fit. One more Sum gives the Hessian at the answer."""

from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.jobs.separation import FLAT
from gradmesh_core.methods.exact.newton import solve
from gradmesh_core.objectives.supervised import LinearModel, square, triangle
from gradmesh_core.protocol.requests import Routine, Sum


class Inference(Struct, tag=True, frozen=True):
    covariance: Array  # of the coefficients, on the columns' own scales
    rows_mark: int  # the same for two fits if their rows and targets are
    statistics: dict[str, Any]
    warnings: list[str]
    distance: float  # from the optimum: the relative size of Newton's step
    may_be_separated: bool


def infer(
    f: LinearModel, x: Array, encoding: Encoding, rows: list[int], rows_mark: float
) -> Routine[Inference]:
    assert f.rows is not None
    values, gradients = f.loss(np.broadcast_to(x, (len(f.rows), len(x))))
    constants = np.array([f.family.constants(f.design.y)])
    pearson = [f.pearson(x)] if f.family.can_be_overdispersed else []
    summarise = partial(_summarise, f, x, encoding, len(rows), sum(rows))
    sizes = f.sizes  # a masked sum has a fixed step, so its terms are standardised
    hessian = triangle(f.hessian(x) / sizes / sizes[:, None])
    return (
        yield Sum(
            values,
            gradients / sizes,
            hessian,
            np.array([rows_mark]),
            *constants.T,
            *pearson,
            then=summarise,
            reply=Inference,
        )
    )


def _summarise(f: LinearModel, x: Array, encoding: Encoding, n: int, rows: int, *totals: Array) -> Inference:
    loss, gradient, packed, rows_mark, perfect, omitted, *pearson = totals
    hessian = f.penalised_hessian(square(packed) / n)
    c, p = f.scores.shapes[0]
    free = p * max(c - 1, 1)
    total_loss = float(loss) * rows / n * f.unit**2
    fit = f.family.likelihood(total_loss, float(perfect), float(omitted), rows, free)

    def as_reported(w: Array) -> Array:
        """Each row, as coefficients on the original scale that sum to zero over the classes."""
        raw = f.design.scaling.undo((w / f.sizes).reshape(-1, c, p))
        return (raw - raw.mean(axis=1, keepdims=True) if c > 1 else raw).reshape(len(w), -1)

    inverse = np.linalg.pinv(hessian, 0.0, hermitian=True)
    covariance = as_reported(as_reported(inverse).T) * fit.dispersion / rows
    statistics = {
        "log_likelihood": fit.log_likelihood,
        "deviance": fit.deviance,
        "aic": 2 * free - 2 * fit.log_likelihood,
        "residual_df": rows - free,
    }
    step = solve(hessian, gradient / n)
    # Far along a direction of separation, the step is lost with the curvature.
    flat = not np.diag(hessian).min() > 0 or np.abs(inverse).max() * FLAT * f.scale > 1
    return Inference(
        covariance=covariance,
        rows_mark=round(float(rows_mark)) % 2**40,
        statistics=statistics,
        warnings=f.family.overdispersion(encoding.target, float(pearson[0]), rows - free) if pearson else [],
        distance=f.relative_error(step / f.sizes, x, float(loss) / n),
        may_be_separated=f.may_have_no_minimum and bool(flat or np.abs(step).max() > 1e-5),
    )
