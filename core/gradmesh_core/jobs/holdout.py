"""Scoring a model on the rows that the sites kept back."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.disclosure.bins import coarse_bins
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.objectives.supervised import Supervised
from gradmesh_core.protocol.requests import Routine, Sum


def score_holdout(problem: Problem, f: Supervised, x: Array) -> Routine[dict[str, float]]:
    family = f.family
    centre = f.design.scaling.target.centre
    totals = np.sum([family.tally(s, y, centre) for s, y in f.held_out(x)], axis=0)
    if family.score_bins and problem.min_count > 1:  # a bin of one row would give its score and its label
        plain, histograms = np.split(totals, [-2 * family.score_bins])
        by_class = histograms.reshape(2, -1)
        starts = yield from coarse_bins(by_class.sum(axis=0), problem.min_count)
        totals = np.append(plain, np.add.reduceat(by_class, starts, axis=1))

    def scores_of(total: Array) -> dict[str, float]:
        return family.scores(total, f.unit) if total[0] > 0 else {}

    return (yield Sum(totals[None], wide=True, then=scores_of))
