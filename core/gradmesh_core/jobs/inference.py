"""What a statistician expects of an unpenalised fit. One more Sum gives the Hessian at the answer."""

from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.dispersion import alpha_information
from gradmesh_core.jobs.sandwich import Sandwich, middle
from gradmesh_core.jobs.separation import FLAT
from gradmesh_core.methods.exact.newton import solve
from gradmesh_core.objectives.supervised import LinearModel, square, triangle
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import option

FEW_CLUSTERS = 30


class Inference(Struct, tag=True, frozen=True):
    std_errors: Array
    covariance: Array | None  # of the coefficients, on the columns' own scales; None past the limit
    rows_mark: int  # the same for two fits if their rows and targets are
    statistics: dict[str, Any]
    warnings: list[str]
    distance: float  # from the optimum: the relative size of Newton's step
    may_be_separated: bool


def infer(
    f: LinearModel, x: Array, encoding: Encoding, rows: list[int], rows_mark: float
) -> Routine[Inference]:
    return (yield from _infer(f, x, encoding, rows, rows_mark, {}))


def infer_robustly(
    f: LinearModel, x: Array, encoding: Encoding, rows: list[int], rows_mark: float, sandwich: Sandwich
) -> Routine[Inference]:
    """With the covariance H⁻¹MH⁻¹, which does not rest on the family's variance."""
    found = yield from middle(f, x, sandwich, rows_mark)
    parts = {"middle": triangle(found.matrix), "clusters": np.array([float(found.clusters)])}
    return (yield from _infer(f, x, encoding, rows, rows_mark, parts))


def _infer(
    f: LinearModel, x: Array, encoding: Encoding, rows: list[int], rows_mark: float, parts: dict[str, Array]
) -> Routine[Inference]:
    assert f.rows is not None
    design = f.design
    values, gradients = f.loss(np.broadcast_to(x, (len(f.rows), len(x))))
    weights = None if design.case_weights is None else design.case_weights * design.scaling.mean_weight
    perfect, omitted = f.family.constants(design.y, weights)
    sizes = f.sizes  # a masked sum has a fixed step, so its terms are standardised
    parts = parts | {
        "loss": values,
        "gradient": gradients / sizes,
        "hessian": triangle(f.hessian(x) / sizes / sizes[:, None]),
        "rows_mark": np.array([rows_mark]),
        "perfect": np.array([perfect]),
        "omitted": np.array([omitted]),
    }
    if f.family.can_be_overdispersed and "middle" not in parts:
        parts["pearson"] = f.pearson(x)
    if f.family.alpha:
        parts["alpha"] = alpha_information(f, x)[None] / np.append(sizes, 1.0)
    summarise = partial(_summarise, f, x, encoding, len(rows), sum(rows), list(parts))
    return (yield Sum(*parts.values(), then=summarise, reply=Inference))


def _summarise(
    f: LinearModel, x: Array, encoding: Encoding, n: int, rows: int, names: list[str], *arrays: Array
) -> Inference:
    totals = dict(zip(names, arrays, strict=True))
    family = f.family
    hessian = f.penalised_hessian(square(totals["hessian"]) / n)
    c, p = f.scores.shapes[0]
    free = p * max(c - 1, 1)
    cases = rows if f.design.case_weights is None else _tidy(rows * f.design.scaling.mean_weight)
    loss = float(totals["loss"])
    total_loss = loss * cases / n * f.unit**2
    fit = family.likelihood(total_loss, float(totals["perfect"]), float(totals["omitted"]), cases, free)
    estimated = free + (family.alpha is not None)
    statistics: dict[str, Any] = {
        "log_likelihood": fit.log_likelihood,
        "deviance": fit.deviance,
        "aic": 2 * estimated - 2 * fit.log_likelihood,
        "residual_df": cases - free,
    }
    if f.design.case_weights is not None:
        statistics["cases"] = cases
    warnings = []
    if "pearson" in totals:
        warnings += family.overdispersion(encoding.target, float(totals["pearson"]), cases - free)

    information = _bordered(hessian, totals["alpha"] / n) if family.alpha else hessian
    inverse = np.linalg.pinv(information, 0.0, hermitian=True)
    spread = inverse
    factor = fit.dispersion
    if "middle" in totals:
        spread = inverse @ (square(totals["middle"]) / rows) @ inverse
        factor = f.unit**2
        statistics["standard_errors"] = "robust"
    if f.design.clusters is not None and "middle" in totals:
        clusters = round(float(totals["clusters"]))
        warnings += _few_clusters(clusters, free)
        factor *= f.design.scaling.mean_weight * family.cluster_factor(clusters, cases, estimated)
        statistics |= {"standard_errors": "cluster", "clusters": clusters}
    if family.alpha:
        error = family.alpha * float(spread[-1, -1] * factor / cases) ** 0.5
        statistics |= {"alpha": family.alpha, "alpha_std_error": error}
    elif family.alpha == 0:
        statistics["alpha"] = 0.0

    def as_reported(w: Array) -> Array:
        """Each row, as coefficients on the original scale that sum to zero over the classes."""
        raw = f.design.scaling.undo((w / f.sizes).reshape(-1, c, p))
        return (raw - raw.mean(axis=1, keepdims=True) if c > 1 else raw).reshape(len(w), -1)

    step = solve(hessian, totals["gradient"] / n)
    coefficients = slice(len(x)), slice(len(x))
    # Far along a direction of separation, the step is lost with the curvature.
    flat = not np.diag(hessian).min() > 0 or np.abs(inverse[coefficients]).max() * FLAT * f.scale > 1
    covariance = as_reported(as_reported(spread[coefficients]).T) * factor / cases
    return Inference(
        std_errors=np.sqrt(np.diag(covariance)),
        covariance=covariance if len(covariance) <= limits.COVARIANCE_PARAMETERS else None,
        rows_mark=round(float(totals["rows_mark"])) % 2**40,
        statistics=statistics,
        warnings=warnings,
        distance=f.relative_error(step / f.sizes, x, loss / n),
        may_be_separated=f.may_have_no_minimum and bool(flat or np.abs(step).max() > 1e-5),
    )


def _tidy(cases: float) -> float:
    """Whole weights add up to a whole number, which their mean loses to rounding."""
    return round(cases) if abs(cases - round(cases)) < 1e-12 * cases else cases


def _bordered(matrix: Array, row: Array) -> Array:
    """The symmetric matrix with one more row and column."""
    return np.vstack([np.column_stack([matrix, row[:-1]]), row])


def _few_clusters(clusters: int, free: int) -> list[str]:
    if clusters < 2:
        raise InputError(
            "all the rows are in one cluster, which gives no errors; give " + option("se") + " robust"
        )
    if clusters >= FEW_CLUSTERS and clusters > free:
        return []
    return [
        f"there are only {clusters:,} clusters, so the standard errors are uncertain and likely too small; "
        f"they need about {FEW_CLUSTERS} or more, and more than the model has coefficients"
    ]
