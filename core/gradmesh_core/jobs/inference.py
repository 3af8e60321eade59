"""What a statistician expects of an unpenalised fit. One more Sum gives the Hessian at the answer."""

import math
from functools import partial
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.methods.exact.newton import relative_size, solve
from gradmesh_core.objectives.supervised import LinearModel, square, triangle
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed


def infer(f: LinearModel, x: Array, encoding: Encoding, rows: list[int]) -> Routine[dict[str, Any]]:
    """`std_errors` and `statistics`; or, where the likelihood has no maximum, `separation`."""
    assert f.rows is not None
    values, gradients = f.loss(np.broadcast_to(x, (len(f.rows), len(x))))
    constants = np.array([f.pointwise.constants(f.design.y)])
    summarise = partial(_summarise, f, x, encoding, len(rows), sum(rows))
    return (yield Sum(values, gradients, triangle(f.hessian(x)), *constants.T, then=summarise))


def _summarise(
    f: LinearModel, x: Array, encoding: Encoding, n: int, rows: int, *totals: Array
) -> dict[str, Any]:
    loss, gradient, packed, perfect, omitted = totals
    hessian = f.regular(square(packed) / n)
    c, p = f.scores.shapes[0]
    step = solve(hessian, gradient / n)
    if (
        encoding.family != "linear"
        and relative_size(step, x) > 1e-3
        and step @ hessian @ step < 1e-4 * step @ step
    ):
        return {"separation": _separation(np.abs(step).reshape(c, p).max(axis=0), encoding)}

    total, free = float(loss) * rows / n * f.unit**2, p * max(c - 1, 1)
    deviance, dispersion = 2 * (total - float(perfect)), 1.0
    likelihood = -total - float(omitted)
    if encoding.family == "linear":
        dispersion = deviance / (rows - free) if rows > free else math.nan
        likelihood = -rows / 2 * (math.log(2 * math.pi * deviance / rows) + 1) if deviance > 0 else math.inf

    def as_reported(w: Array) -> Array:
        """Each row, as coefficients on the original scale that sum to zero over the classes."""
        raw = f.design.scaling.undo(w.reshape(-1, c, p))
        return (raw - raw.mean(axis=1, keepdims=True) if c > 1 else raw).reshape(len(w), -1)

    covariance = as_reported(as_reported(np.linalg.pinv(hessian, 0.0, hermitian=True)).T) * dispersion / rows
    statistics = {
        "log_likelihood": likelihood,
        "deviance": deviance,
        "aic": 2 * free - 2 * likelihood,
        "residual_df": rows - free,
    }
    return {"std_errors": np.sqrt(np.diag(covariance)), "statistics": statistics}


def _separation(drift: Array, encoding: Encoding) -> str:
    names = encoding.names()
    drift[: encoding.intercept] = 0
    culprits = [names[j] for j in np.argsort(-drift) if drift[j] > 0.1 * drift.max()]
    return (
        f"separation: {listed(culprits)} predict{'s' * (len(culprits) == 1)} {encoding.target} perfectly in "
        "some rows, so no finite fit is best; a penalty such as --l2 0.001 mends it"
    )
