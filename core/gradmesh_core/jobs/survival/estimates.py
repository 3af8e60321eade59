"""The Kaplan-Meier estimate, from histograms of the times.

Where each bin is one time, it is the textbook's. On intervals it is a life table's: a censored row
is at risk for the share of a step's events that can be expected before it.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec import structs

from gradmesh_core.arrays import Array
from gradmesh_core.jobs.survival.content import Curve, Estimate, Landmark
from gradmesh_core.jobs.survival.histogram import Histogram, round_multiples

Z = NormalDist().inv_cdf(0.975)
LANDMARKS = 4  # after time 0, at least
ROUNDING = 1e-9
TAIL_RISK = 5  # times K: the rows that must stay at risk for a step in a last interval to be shown


class FollowUp(NamedTuple):
    """One group's."""

    events: Histogram
    censored: Histogram

    @property
    def rows(self) -> float:
        return float(self.events.count.sum() + self.censored.count.sum())

    def at_risk(self, times: Array) -> Array:
        """Just before each time. Many events in a narrow bin are likelier at its round end than before it."""
        events = self.events
        events = structs.replace(events, start=np.where(events.is_narrow, events.end, events.start))
        return self.rows - events.up_to(times, "left") - self.censored.up_to(times, "left")


class LifeTable(NamedTuple):
    """A column for each step. The counts have a row for each group."""

    start: Array  # before which the step has no event
    end: Array
    events: Array
    at_risk: Array


def life_table(groups: Sequence[FollowUp], ends: Array) -> LifeTable:
    # Between two neighbours among these times, every histogram is flat.
    edges = [edge for group in groups for own in group for edge in (own.start, own.end)]
    times = np.unique(np.concatenate([ends, *edges]))
    times = times[times <= ends[-1]]
    events = np.diff([group.events.up_to(times) for group in groups], prepend=0.0)
    since = np.append(-1.0, times[:-1])
    censored = np.array(
        [group.censored.up_to(since) + group.censored.up_to(times, "left") for group in groups]
    )
    firsts = np.append(0, np.searchsorted(times, ends[:-1], "right"))

    def by_step(values: Array) -> Array:
        return np.add.reduceat(values, firsts, axis=-1)

    weights = events.sum(axis=0)
    censored_before = by_step(weights * censored / 2) / by_step(weights)
    step_events = by_step(events)
    events_before = np.cumsum(step_events, axis=1) - step_events
    rows = np.array([[group.rows] for group in groups])
    is_spread = np.sum([group.events.up_to(times, "left") - group.events.up_to(since) for group in groups], 0)
    begins = np.where(is_spread > 0, since, np.where(weights > 0, times, np.inf))
    return LifeTable(
        np.minimum.reduceat(begins, firsts), ends, step_events, rows - events_before - censored_before
    )


def kaplan_meier(curve: Curve, groups: Sequence[FollowUp], landmarks: Array, k: int, is_exact: bool) -> Curve:
    """Fill in the curve of these groups' rows together."""
    if not groups:
        return curve
    ends = _step_ends(groups, k)
    if not len(ends):
        start = end = d = n = np.zeros(0)
    else:
        start, end, events, at_risk = life_table(groups, ends)
        d = events.sum(axis=0)
        n = at_risk.sum(axis=0)
    if not is_exact:
        # A last interval also counts a few events that came later, which matters unless many are at risk.
        is_late = end > min(group.events.start[-1] for group in groups)
        staying = np.minimum(n - d, np.sum([group.at_risk(end) for group in groups], axis=0))
        is_shown = staying >= np.where(is_late, TAIL_RISK * k, k) - ROUNDING
        start, end, d, n = (each[is_shown] for each in (start, end, d, n))

    survival = np.cumprod(1 - d / n)
    greenwood = np.cumsum(np.divide(d, n * (n - d), out=np.zeros(len(d)), where=n > d))
    with np.errstate(divide="ignore"):
        spread = Z * np.sqrt(greenwood) / -np.log(survival)  # of log(−log S)
    levels = np.array([survival, survival ** np.exp(spread), survival ** np.exp(-spread)])
    levels = np.column_stack([np.ones(3), levels])  # survival, lower and upper, from time 0
    time = np.append(0.0, end)
    median = Estimate(*(_median(start, end, level) for level in levels))

    last = max(own.end.max(initial=0.0) for group in groups for own in group) if is_exact else time[-1]
    landmarks = landmarks[landmarks <= last]
    remaining = np.rint(np.sum([group.at_risk(landmarks) for group in groups], axis=0)).astype(int).tolist()
    falls = [Histogram(start, end, -np.diff(level)).up_to(landmarks).tolist() for level in levels]
    marks = [
        Landmark(when, rows if rows >= k else None, Estimate(*(max(1 - fall, 0.0) for fall in own)))
        for when, rows, *own in zip(landmarks.tolist(), remaining, *falls, strict=True)
    ]
    if last > time[-1]:
        time = np.append(time, last)
        levels = np.column_stack([levels, levels[:, -1]])
    value, lower, upper = levels.tolist()
    return structs.replace(
        curve, time=time.tolist(), survival=value, lower=lower, upper=upper, median=median, landmarks=marks
    )


def round_times(groups: Sequence[FollowUp]) -> Array:
    """For the table of numbers at risk."""
    last = max(float(group.events.end.max(initial=0.0)) for group in groups)
    return round_multiples(0.0, last, LANDMARKS) if last else np.zeros(1)


def _step_ends(groups: Sequence[FollowUp], k: int) -> Array:
    """Those of the groups' own intervals, thinned so that K events lie between any two."""
    ends = np.unique(np.concatenate([group.events.end for group in groups]))
    totals = np.sum([group.events.up_to(ends) for group in groups], axis=0)
    kept = []
    before = 0.0
    for end, total in zip(ends.tolist(), totals.tolist(), strict=True):
        if total - before >= k - ROUNDING:
            kept.append(end)
            before = total
    return np.array(kept)


def _median(start: Array, end: Array, level: Array) -> float | None:
    """When a level, which starts at 1 and then has a value for each step, first falls to a half."""
    (reached,) = np.nonzero(level[1:] <= 0.5 + 1e-12)
    if not len(reached):
        return None
    i = reached[0]
    share = (level[i] - 0.5) / (level[i] - level[i + 1])
    return float(start[i] + share * (end[i] - start[i]))
