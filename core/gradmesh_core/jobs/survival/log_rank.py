"""The log-rank test.

A group expects Σ share · events, over the steps, where `share` is its part of the rows at risk. On intervals
the shares and the hazard are estimates, and the sites use their rows' own times to add

    Σ hazard · (the group's rows at risk − share · all rows at risk),

which is 0 if the shares are right. What error remains is a product of the errors in the two estimates.
"""

from collections.abc import Sequence

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.jobs.survival.content import LogRank
from gradmesh_core.jobs.survival.estimates import ROUNDING, TAIL_RISK, FollowUp, LifeTable, life_table
from gradmesh_core.jobs.survival.histogram import Histogram, Times
from gradmesh_core.protocol.requests import Routine, Sum

PARTS = 8  # steps of each interval, so that its events do not count as ties
DECIMALS = 1  # of a site's expected events: too few to solve for a row's time, if all others are known


def log_rank(
    names: list[str], groups: Sequence[FollowUp], series: list[Times], k: int, is_exact: bool
) -> Routine[LogRank | None]:
    """None unless two groups were at risk together when an event came. On intervals it takes a Sum."""
    if len(groups) < 2:
        return None
    ends = np.unique(np.concatenate([_step_ends(group.events) for group in groups]))
    if not len(ends):
        return None
    table = life_table(groups, ends)
    if not is_exact:  # the last few rows' times are hardly known, so the test stops before them
        is_known = table.at_risk.sum(axis=0) >= k
        table = LifeTable(*(each[..., is_known] for each in table))
        if not is_known.any():
            return None
    d = table.events.sum(axis=0)
    n = table.at_risk.sum(axis=0)
    share = table.at_risk / n
    if is_exact:
        expected = share @ d
    else:
        # Events after the last step are shared out as in that step, or else do not count in the test.
        tail = np.outer(share[:, -1], np.ones(len(groups))) if n[-1] >= TAIL_RISK * k else np.eye(len(groups))
        expected = yield Sum(_own_expected(table, share, d / n, tail, series)[None])
    weight = d * np.divide(n - np.maximum(d, 1), n - 1, out=np.zeros(len(d)), where=n > 1)
    covariance = np.diag(share @ weight) - (share * weight) @ share.T
    observed = np.array([group.events.count.sum() for group in groups])
    return _test(names, observed, expected, covariance)


def _step_ends(events: Histogram) -> Array:
    wide = ~events.is_narrow
    inside = np.linspace(events.start[wide], events.end[wide], PARTS + 1)[1:-1]
    return np.append(events.end, inside)


def _own_expected(table: LifeTable, share: Array, hazard: Array, tail: Array, series: list[Times]) -> Array:
    """One site's part, or the sum of several's."""
    expected = np.zeros(len(share))
    for own in zip(*(times.at_sites for times in series), strict=True):
        passed = np.array([np.searchsorted(times, table.end, "right") for times in own[::2]])
        events = np.diff(passed.sum(axis=0), prepend=0)
        later = [len(times) for times in own[::2]] - passed[:, -1]
        exposure = np.array([_exposure(table, times) for times in own])
        exposure = exposure[::2] + exposure[1::2]
        correction = (exposure - share * exposure.sum(axis=0)) @ hazard
        expected += np.round(share @ events + correction + tail @ later, DECIMALS)
    return expected


def _exposure(table: LifeTable, times: Array) -> Array:
    """The rows at risk in each step. One whose time is inside it counts for the part that it saw."""
    outlived = np.searchsorted(table.end, times, "right")  # how many steps
    inside = outlived < len(table.end)
    step = outlived[inside]
    since = times[inside] - table.start[step]
    part = np.divide(since, (table.end - table.start)[step], out=np.zeros(len(step)), where=since > 0)
    return len(times) - np.searchsorted(times, table.end) + np.bincount(step, part, len(table.end))


def _test(names: list[str], observed: Array, expected: Array, covariance: Array) -> LogRank | None:
    from scipy.special import chdtrc

    variances, directions = np.linalg.eigh(covariance)
    varies = variances > ROUNDING * max(variances.max(), 1.0)
    if not varies.any():
        return None
    statistic = float(np.sum(((observed - expected) @ directions[:, varies]) ** 2 / variances[varies]))
    freedom = int(varies.sum())
    return LogRank(names, expected.tolist(), statistic, freedom, float(chdtrc(freedom, statistic)))
