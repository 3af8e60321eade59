"""One site's partial likelihood, with Efron's rule for ties.

Row i has the score sᵢ, the weight wᵢ and the risk rᵢ = wᵢ·exp(sᵢ). At a time with d events of mean weight w̄,
let R be the total risk of the rows still followed, and D that of the d. The loss there is

    w̄ Σₖ log(R − D·k/d) − Σ wᵢsᵢ,    over k = 0, …, d − 1 and over the d events.

Each k is called a term. Rows are kept from the latest time to the earliest, so R is a running total.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from gradmesh_core.arrays import Array

SHIFT_STEP = 200.0  # of a score: risks are held relative to a multiple of this, so none overflows


def is_at_risk(time: Array, event: Array, weight: Array | float) -> Array:
    """Whether each row is still followed at the site's first event. The others take no part."""
    return (weight > 0) & (time >= np.where(event * weight > 0, time, np.inf).min())


class RiskSets:
    """What follows from the times alone. `order` has the positions of the rows that some event finds at risk.

    Every other array of rows, here and in `Risks`, is in that order.
    """

    def __init__(self, time: Array, event: Array, weight: Array) -> None:
        is_event = event > 0
        at_risk = np.flatnonzero(is_at_risk(time, event, weight))
        self.order = at_risk[np.argsort(-time[at_risk], kind="stable")]
        self.weight = weight[self.order]
        self.events = np.flatnonzero(is_event[self.order])
        self.observed = self.weight * is_event[self.order]
        earliness = -time[self.order]
        times, self.first_terms, self.ties = np.unique(
            earliness[self.events], return_index=True, return_counts=True
        )
        self.ends = np.searchsorted(earliness, times, side="right")  # of each event time's risk set
        entering = np.diff(self.ends, prepend=0)
        self.starts = self.ends - entering
        self.row_times = np.repeat(np.arange(len(times)), entering)  # the last that each row is at risk at
        self.term_times = self.row_times[self.events]
        ties = self.ties[self.term_times]
        self.fractions = (np.arange(len(ties)) - self.first_terms[self.term_times]) / ties
        self.term_weights = self.over_terms(self.weight[self.events])[self.term_times] / ties

    def over_terms(self, values: Array) -> Array:
        """For each event time, the total over its terms, or over its events."""
        return values if len(values) == len(self.ties) else np.add.reduceat(values, self.first_terms)

    def margins(self, s: Array) -> Array:
        """For scores that grow as s without end: negative where the loss grows, positive where it falls."""
        last = self.ends[self.term_times] - 1
        extremes = (np.maximum.accumulate(s), np.minimum.accumulate(s))
        return np.concatenate([s[self.events] - extreme[last] for extreme in extremes])


class Risks:
    """The partial likelihood at these scores. `g` multiplies each event time's part of it."""

    def __init__(self, sets: RiskSets, s: Array) -> None:
        self.sets = sets
        self.s = s
        highest = np.maximum.accumulate(np.maximum.reduceat(s, sets.starts))
        self.shifts = SHIFT_STEP * np.round(highest / SHIFT_STEP)
        self.risks = sets.weight * np.exp(s - self.shifts[sets.row_times])
        self.denominators = self._over_risk_sets(self.risks[:, None])[:, 0]

    @property
    def loss(self) -> float:
        sets = self.sets
        scores = self.s[sets.events] - self.shifts[sets.term_times]
        return float(sets.term_weights @ np.log(self.denominators) - sets.weight[sets.events] @ scores)

    @cached_property
    def residuals(self) -> Array:
        """The martingale residuals, observed less expected events. They are minus the loss's slopes."""
        return self.sets.observed - self.expected()

    def expected(self, g: Array | float = 1.0) -> Array:
        """Each row's risk times the cumulative hazard until its time."""
        return self._while_at_risk(self._by_term(g)[:, None])[:, 0]

    def timed_residuals(self, g: Array) -> Array:
        """Their product with X is Σ g·(x − mean) over the events: the Schoenfeld residuals, weighted."""
        return self.sets.observed * g[self.sets.row_times] - self.expected(g)

    def means(self, X: Array) -> Array:
        """For each term, the mean of the rows at risk, weighted by their risks."""
        totals = self._over_risk_sets(self.risks[:, None] * X)
        totals /= self.denominators[:, None]
        return totals

    def information(self, X: Array, means: Array, g: Array | float = 1.0) -> Array:
        """The loss's Hessian: the total, over the terms, of the covariance of the rows at risk."""
        return (X.T * self.expected(g)) @ X - (means.T * self._by_term(g)) @ means

    def score_residuals(self, X: Array) -> Array:
        """Each row's part of the log-likelihood's gradient, its weight included."""
        sets = self.sets
        means = self.means(X)
        parts = X * self.residuals[:, None] + self._while_at_risk(sets.term_weights[:, None] * means)
        at_its_time = (sets.over_terms(means) / sets.ties[:, None])[sets.term_times]
        parts[sets.events] -= sets.weight[sets.events, None] * at_its_time
        return parts

    def _by_term(self, g: Array | float) -> Array:
        return self.sets.term_weights * np.broadcast_to(g, len(self.sets.ties))[self.sets.term_times]

    def _over_risk_sets(self, values: Array) -> Array:
        """R − D·k/d for each term, of each column of the rows' values."""
        sets = self.sets
        totals = _running_total(np.add.reduceat(values, sets.starts), self.shifts)
        if len(totals) == len(sets.events):
            return totals
        tied = sets.over_terms(values[sets.events])
        return totals[sets.term_times] - sets.fractions[:, None] * tied[sets.term_times]

    def _while_at_risk(self, values: Array) -> Array:
        """For each row, the total of the terms' values, each times the row's share of that term's risk."""
        sets = self.sets
        hazards = values / self.denominators[:, None]
        totals = _running_total(sets.over_terms(hazards)[::-1], -self.shifts[::-1])[::-1][sets.row_times]
        totals[sets.events] -= sets.over_terms(hazards * sets.fractions[:, None])[sets.term_times]
        return totals * self.risks[:, None]


def _running_total(values: Array, shifts: Array) -> Array:
    """Σ valuesⱼ·exp(shiftsⱼ − shiftsᵢ) over j ≤ i, for shifts that rise in a few steps."""
    totals = np.empty_like(values)
    edges = [0, *(np.flatnonzero(np.diff(shifts) > 0) + 1).tolist(), len(shifts)]
    for start, stop in pairwise(edges):
        np.cumsum(values[start:stop], axis=0, out=totals[start:stop])
        if start:
            totals[start:stop] += totals[start - 1] * np.exp(shifts[start - 1] - shifts[start])
    return totals
