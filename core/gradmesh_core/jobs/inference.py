"""What a statistician expects of an unpenalised fit. One more Sum gives the Hessian at the answer."""

from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.methods.exact.newton import relative_size, solve
from gradmesh_core.objectives.supervised import LinearModel, square, triangle
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed, option


class Inference(Struct, tag=True, frozen=True):
    std_errors: Array
    statistics: dict[str, Any]


class Separation(Struct, tag=True, frozen=True):
    """The likelihood has no maximum: it keeps rising as these columns' coefficients grow."""

    target: str
    columns: list[str]

    def message(self) -> str:
        verb = "predicts" if len(self.columns) == 1 else "predict"
        cause = f"separation: {listed(self.columns)} {verb} {self.target} perfectly in some rows"
        return f"{cause}, so no finite fit is best; a penalty such as " + option("l2") + " 0.001 mends it"


def infer(f: LinearModel, x: Array, encoding: Encoding, rows: list[int]) -> Routine[Inference | Separation]:
    assert f.rows is not None
    values, gradients = f.loss(np.broadcast_to(x, (len(f.rows), len(x))))
    constants = np.array([f.family.constants(f.design.y)])
    summarise = partial(_summarise, f, x, encoding, len(rows), sum(rows))
    hessian = triangle(f.hessian(x))
    return (yield Sum(values, gradients, hessian, *constants.T, then=summarise, reply=Inference | Separation))


def _summarise(
    f: LinearModel, x: Array, encoding: Encoding, n: int, rows: int, *totals: Array
) -> Inference | Separation:
    loss, gradient, packed, perfect, omitted = totals
    hessian = f.penalised_hessian(square(packed) / n)
    c, p = f.scores.shapes[0]
    step = solve(hessian, gradient / n)
    flat = step @ hessian @ step < 1e-4 * step @ step
    if f.family.can_separate and relative_size(step, x) > 1e-3 and flat:
        return _separation(np.abs(step).reshape(c, p).max(axis=0), encoding)

    free = p * max(c - 1, 1)
    total_loss = float(loss) * rows / n * f.unit**2
    fit = f.family.likelihood(total_loss, float(perfect), float(omitted), rows, free)

    def as_reported(w: Array) -> Array:
        """Each row, as coefficients on the original scale that sum to zero over the classes."""
        raw = f.design.scaling.undo(w.reshape(-1, c, p))
        return (raw - raw.mean(axis=1, keepdims=True) if c > 1 else raw).reshape(len(w), -1)

    inverse = np.linalg.pinv(hessian, 0.0, hermitian=True)
    covariance = as_reported(as_reported(inverse).T) * fit.dispersion / rows
    statistics = {
        "log_likelihood": fit.log_likelihood,
        "deviance": fit.deviance,
        "aic": 2 * free - 2 * fit.log_likelihood,
        "residual_df": rows - free,
    }
    return Inference(np.sqrt(np.diag(covariance)), statistics)


def _separation(drift: Array, encoding: Encoding) -> Separation:
    names = encoding.names()
    drift[: encoding.intercept] = 0
    return Separation(encoding.target, [names[j] for j in np.argsort(-drift) if drift[j] > 0.1 * drift.max()])
