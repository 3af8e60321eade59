"""A penalty chosen by cross-validated deviance, from a path of them."""

from dataclasses import replace
from functools import partial

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.evaluate.content import Tuning
from gradmesh_core.jobs.folds import Folds
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.exact.refit import refit
from gradmesh_core.objectives.folds import WHOLE, Start, Training, total_loss
from gradmesh_core.objectives.penalty import Penalty
from gradmesh_core.objectives.supervised import LinearModel
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import option

DEFAULT_FOLDS = 10
PATH = 20  # penalties, evenly spaced in their logarithm


def before_tuning(spec: Spec) -> Spec:
    """Set-up sees a penalty of 1, of which the path's are multiples."""
    return with_penalty(spec, spec.tuned[0], 1.0)


def with_penalty(spec: Spec, name: str, value: float) -> Spec:
    spec = replace(spec, cv=spec.cv or DEFAULT_FOLDS)
    return replace(spec, l1=value) if name == "l1" else replace(spec, l2=value)


def tune(name: str, problem: Problem, folds: Folds) -> Routine[Tuning]:
    """The fits of all rows share their rounds, and then so do those of the folds, which start from them."""
    f = problem.f
    assert isinstance(f, LinearModel)
    values = yield from _path(name, f, problem.rows)
    penalties = [_times(f.penalty, name, value) for value in values]
    null = Start(f, f.start)
    whole = yield from refit([Training(null, WHOLE, penalty) for penalty in penalties], problem.rows)
    starts = [null if fit.x is None else Start(f, fit.x) for fit in whole]
    trainings = [
        Training(start, fold, penalty)
        for start, penalty in zip(starts, penalties, strict=True)
        for fold in folds.objectives
    ]
    fits = yield from refit(list(trainings), problem.rows)
    losses = [
        0.0 if x is None else each.held_out_loss(x) for each, (x, _) in zip(trainings, fits, strict=True)
    ]
    converged = np.reshape([fit.x is not None for fit in fits], (PATH, -1)).all(axis=1)
    totals = yield Sum(np.reshape(losses, (PATH, -1)).sum(axis=1)[None], wide=True)
    deviances = np.where(converged, 2 * totals / len(problem.rows) * f.unit**2, np.nan)
    if np.isnan(deviances).all():
        raise InputError(option(name) + " cv found no penalty at which all folds converge; give a number")
    known = [None if np.isnan(deviance) else deviance for deviance in deviances.tolist()]
    return Tuning(name, values[int(np.nanargmin(deviances))], values, known)


def tuned_problem(problem: Problem, tuning: Tuning) -> Problem:
    f = problem.f
    f.penalty = _times(f.penalty, tuning.penalty, tuning.chosen)
    vars(f).pop("sizes", None)  # both of these follow from the ridge
    f.pl_constant = f.pl_constant and float(np.min(f.penalty.ridge))
    note = f"cross-validation chose the penalty {tuning.penalty} = {tuning.chosen:.3g}"
    if tuning.chosen == tuning.values[0]:
        note += ", the largest that it tried: the columns predict next to nothing"
    elif tuning.chosen == tuning.values[-1]:
        note += ", the smallest that it tried: the model hardly needs one"
    l2 = tuning.chosen if tuning.penalty == "l2" else problem.l2
    return replace(problem, l2=l2, notes=[*problem.notes, note])


def _times(penalty: Penalty, name: str, value: float) -> Penalty:
    if name == "l1":
        return replace(penalty, l1=penalty.l1 * value)
    return replace(penalty, l2=penalty.l2 * value)


def _path(name: str, f: LinearModel, rows: list[int]) -> Routine[list[float]]:
    """From a penalty that leaves next to nothing of the coefficients, to one that hardly moves them."""
    scale = np.broadcast_to(f.penalty.scale, len(f.start))
    if not scale.any():
        raise InputError(option(name) + " cv has no coefficient to penalise; leave it out")
    if name == "l2":
        curvatures = f.scale * np.tile(f.column_sizes, f.factor_size)[scale > 0] ** 2
        even = curvatures / (f.penalty.l2 * scale[scale > 0] ** 2)  # the penalty that doubles each
        ends = 100 * even.max(), 0.01 * even.min() / sum(rows)
    else:
        lasso = np.broadcast_to(f.penalty.lasso, len(f.start)) * len(rows)
        largest = yield Sum(total_loss(f, f.start)[None, 1:], then=partial(_zeroing, lasso))
        ends = largest, largest * (1e-3 if sum(rows) > len(f.start) else 1e-2)
    return [float(f"{value:.4g}") for value in np.geomspace(*ends, PATH)]


def _zeroing(lasso: Array, gradient: Array) -> float:
    """The least multiple of this penalty at which every coefficient is 0."""
    return float((np.abs(gradient)[lasso > 0] / lasso[lasso > 0]).max()) or 1.0
