"""What follows from a model's coefficients and their covariance: ratios, and a joint test of each term."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.expressions.formula import CURVES
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.nesting import meaning

Z_95 = 1.959963984540054  # the normal distribution's 97.5th percentile
SINGULAR = 1e-12  # a correlation matrix's least eigenvalue, under which rounding would decide a test


class Ratios(NamedTuple):
    """Each is in the order of the model's parameters, with NaN where there is none."""

    ratio: Array
    lower_95: Array
    upper_95: Array


class JointTest(NamedTuple):
    """Wald's test that all of a term's coefficients are 0. It is NaN if their covariance is singular."""

    statistic: float  # F or χ²
    df: int
    p_value: float


def ratio_name(model: Model) -> str:
    """What exp(coefficient) is called; empty if it means nothing."""
    if model.hidden:
        return ""
    return "odds ratio" if model.encoding.outputs > 1 else model.family.ratio or ""


def ratios(model: Model, std_errors: Array | None, covariance: Array | None) -> Ratios:
    """exp(β), with the interval exp(β ± 1.96 se). Among many classes, β is a class's less the first's."""
    encoding = model.encoding
    beta = model.parameters.reshape(encoding.outputs, -1)
    error = np.nan if std_errors is None else std_errors.reshape(beta.shape)
    if encoding.outputs > 1:
        beta = beta - beta[0]
        beta[0] = np.nan
        error = np.nan if covariance is None else _errors_against_first(covariance, encoding.outputs)
    beta = np.where(has_ratio(encoding), beta, np.nan)
    with np.errstate(over="ignore"):
        return Ratios(*(np.exp(beta + side * error if side else beta).ravel() for side in (0, -Z_95, Z_95)))


def _errors_against_first(covariance: Array, classes: int) -> Array:
    size = len(covariance) // classes
    by_column = np.einsum("kjlj->klj", covariance.reshape(classes, size, classes, size))
    variance = np.einsum("kkj->kj", by_column) + by_column[0, 0] - 2 * by_column[0]
    return np.sqrt(np.maximum(variance, 0))


def has_ratio(encoding: Encoding) -> Array:
    """For each column of the design, whether its coefficient compares two kinds of row.

    The intercept compares nothing, nor do levels that stand in for it. A piece of a curve cannot change
    while the other pieces stay as they are.
    """
    found = np.ones(encoding.columns, dtype=bool)
    found[: encoding.intercept] = False
    positions = encoding.terms() if encoding.derivation.terms else {}
    curves = curve_terms(encoding)
    for term in encoding.derivation.terms:
        if term.name in curves or all(coding.every_level for coding in term.codings):
            found[positions.get(term.name, [])] = False
    return found


def curve_terms(encoding: Encoding) -> set[str]:
    """Those with a spline or a polynomial, also one that is written out as x + I(x**2)."""
    terms = encoding.derivation.terms
    columns = {coding.feature.name for term in terms for coding in term.codings}
    held = {name: meaning(encoding, name) for name in columns}
    powers = Counter(each.variable for each in set(held.values()))
    return {
        term.name
        for term in terms
        for coding in term.codings
        if coding.factor.kind in CURVES or powers[held[coding.feature.name].variable] > 1
    }


def joint_tests(model: Model, covariance: Array, residual_df: float | None) -> dict[str, JointTest]:
    """W = βᵀV⁻¹β for each term, on χ²(q); or with `residual_df`, W/q on F(q, residual_df)."""
    from scipy import special

    encoding = model.encoding
    # Among many classes the coefficients sum to 0, so the first class's follow from the others'.
    layers = np.arange(encoding.outputs > 1, encoding.outputs) * encoding.columns
    found = {}
    for term, columns in encoding.terms().items():
        own = np.add.outer(layers, columns).ravel()
        wald = _wald(model.parameters[own], covariance[np.ix_(own, own)])
        q = len(own)
        if residual_df is None:
            found[term] = JointTest(wald, q, float(special.chdtrc(q, wald)))
        else:
            found[term] = JointTest(wald / q, q, float(special.fdtrc(q, residual_df, wald / q)))
    return found


def _wald(beta: Array, covariance: Array) -> float:
    """It is found on the scale of correlations, so that the columns' units do not matter."""
    variances = np.diag(covariance)
    if not (np.isfinite(covariance).all() and variances.min() > 0):
        return np.nan
    errors = np.sqrt(variances)
    values, vectors = np.linalg.eigh(covariance / errors / errors[:, None])
    return float(np.sum((vectors.T @ (beta / errors)) ** 2 / values)) if values[0] > SINGULAR else np.nan
