"""How well scores rank rows: the AUC with DeLong's interval, and Harrell's concordance."""

import math

import numpy as np

from gradmesh_core.arrays import Array

Z_95 = 1.959963984540054


def auc(zeros: Array, ones: Array) -> dict[str, float]:
    """From the cases of each class at each score, in rising order. DeLong et al., 1988.

    >>> auc(np.array([2.0, 1, 0]), np.array([0.0, 1, 3]))["auc"] == 11.5 / 12
    True
    """
    m = ones.sum()
    n = zeros.sum()
    if not (m and n):
        return {}
    zeros_below = (np.cumsum(zeros) - zeros / 2) / n
    ones_above = 1 - (np.cumsum(ones) - ones / 2) / m
    area = float(ones @ zeros_below / m)
    if min(m, n) <= 1:
        return {"auc": area}
    variance = ones @ (zeros_below - area) ** 2 / (m * (m - 1))
    variance += zeros @ (ones_above - area) ** 2 / (n * (n - 1))
    reach = Z_95 * math.sqrt(variance)
    return {"auc": area, "auc_lower": max(area - reach, 0.0), "auc_upper": min(area + reach, 1.0)}


def auc_of_rows(s: Array, y: Array, weight: Array) -> dict[str, float]:
    ranks = np.unique(s, return_inverse=True)[1]
    return auc(np.bincount(ranks, weight * (1 - y)), np.bincount(ranks, weight * y))


def concordant_pairs(s: Array, time: Array, event: Array, weight: Array) -> Array:
    """The pairs in which the row that failed first has the higher score, with ties as half; and all pairs.

    With the latest times first, the rows that outlived an event are a range. All the ranges are narrowed
    together, by one bit of the score's rank at a time, as in a wavelet matrix. That takes O(m log m).
    """
    order = np.lexsort((event, -time))  # a row censored at the time of an event outlived it
    ranks = np.unique(s, return_inverse=True)[1][order]
    time = time[order]
    event = event[order]
    weight = weight[order]
    begins_tie = np.append(True, (time[1:] != time[:-1]) | (event[1:] != event[:-1]))
    failed = np.flatnonzero(event)
    high = np.maximum.accumulate(np.arange(len(time)) * begins_tie)[failed]
    low = np.zeros_like(high)
    own_rank = ranks[failed]
    own_weight = weight[failed]
    pairs = own_weight @ _running(weight)[high]
    concordant = 0.0
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_zero = (ranks >> bit) & 1 == 0
        has_one = (own_rank >> bit) & 1 == 1
        lower = _running(weight * is_zero)
        concordant += (own_weight * has_one) @ (lower[high] - lower[low])
        zeros = _running(is_zero)
        low, high = (np.where(has_one, zeros[-1] + end - zeros[end], zeros[end]) for end in (low, high))
        zeros_first = np.argsort(~is_zero, kind="stable")
        ranks = ranks[zeros_first]
        weight = weight[zeros_first]
    tied = _running(weight)
    return np.array([concordant + own_weight @ (tied[high] - tied[low]) / 2, pairs])


def _running(values: Array) -> Array:
    """The total before each position, and then that of all."""
    return np.append(0, np.cumsum(values))
