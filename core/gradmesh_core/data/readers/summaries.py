"""What a row of totals may hold, and how likely a real row is to match it."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from gradmesh_core.arrays import Array


def without_gaps(values: Array) -> Array:
    is_gap = np.isnan(values)
    return values[~is_gap] if is_gap.any() else values


def sum_and_mean(values: Array) -> Sequence[float]:
    total = float(values.sum())
    return (total, total / len(values)) if len(values) else (0,)


def other_statistics(values: Array) -> Sequence[float]:
    if len(values) < 2:
        return (len(values),)
    variances = [values.var(), values.var(ddof=1)]
    return (len(values), *np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), *variances, *np.sqrt(variances))


def any_statistic(values: Array) -> Sequence[float]:
    """What a row next to a total may hold. Medians and extremes are left out, as real rows hold those."""
    deviations = (values.std(), values.std(ddof=1)) if len(values) > 1 else ()
    return (*sum_and_mean(values), *deviations)


def last_digit(value: float) -> float:
    """The place of a number's last digit: 0.1 for 26.7, and 1 for a whole number."""
    return 1.0 if value.is_integer() else 10.0 ** int(Decimal(repr(value)).as_tuple().exponent)


def cell_chance(value: float, rounding: float, column: Array) -> float:
    """Roughly how often a cell of the column lies this near the value; 1 for a common value."""
    sample = column[:5000]
    sample = np.append(sample[~np.isnan(sample)], value)
    others = max(0, int(np.count_nonzero(np.abs(sample - value) <= rounding)) - 2)
    spread = float(np.ptp(sample))
    share = others / len(sample)
    return 1.0 if share > 0.1 else max(share, 2 * rounding / (spread + 2 * rounding))
