"""A fit's charts: the curve of each spline, whose coefficients say nothing one by one."""

import numpy as np

from gradmesh_core.data.table import Table
from gradmesh_core.data.terms import Coding
from gradmesh_core.jobs.exhibits import Chart, Series
from gradmesh_core.jobs.result import Result

POINTS = 61  # on a curve; odd, so that the middle is one


def fit_charts(result: Result) -> list[Chart]:
    """A spline that is also in a product has no one curve, and is left out."""
    scores = result.cross_validation.charts() if result.cross_validation else []
    model = result.model
    if model is None or model.hidden or model.encoding.outputs > 1:
        return scores
    terms = model.encoding.derivation.terms
    uses = [coding.factor.column for term in terms for coding in term.codings]
    alone = [term.codings[0] for term in terms if len(term.codings) == 1]
    splines = [coding for coding in alone if coding.knots and uses.count(coding.factor.column) == 1]
    names = model.encoding.names()
    return [*(_curve(result, each, names) for each in splines if set(each.names()) <= set(names)), *scores]


def _curve(result: Result, spline: Coding, names: list[str]) -> Chart:
    """(b(x) − b(x₀))·β between the outer knots, where b is the basis and x₀ the middle."""
    column = spline.factor.column
    x = np.linspace(spline.knots[0], spline.knots[-1], POINTS)
    basis = np.column_stack(spline.columns(Table(POINTS, {spline.feature.name: x})))
    contrasts = basis - basis[POINTS // 2]
    own = [names.index(name) for name in spline.names()]
    effect = contrasts @ result.parameters[own]
    curves = [effect]
    if result.covariance is not None:
        variance = np.sum(contrasts @ result.covariance[np.ix_(own, own)] * contrasts, axis=1)
        error = np.sqrt(np.maximum(variance, 0))
        curves += [effect - result.reach_95 * error, effect + result.reach_95 * error]
    if result.ratio_name:
        curves = [np.exp(np.clip(curve, -200, 200)) for curve in curves]  # a log axis overflows past these
    return Chart(
        title=f"The curve in {column}",
        x_label=column,
        y_label=f"{result.ratio_name or 'difference'} against {x[POINTS // 2]:.4g}",
        style="lines",
        series=[Series(column, x.tolist(), *(curve.tolist() for curve in curves))],
        log_y=bool(result.ratio_name),
    )
