"""A job's checks, as the dashboard's curves."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Check: TypeAlias = dict[str, float]

POINTS = 600  # of one curve, at most
MEASURES = (
    "iteration", "rounds", "bytes", "objective", "stationary_gap", "agreement_error", "residual",
    "validation_loss", "validation_accuracy",
)  # fmt: skip


def extend(checks: list[Check], values: Mapping[str, float]) -> None:
    """Add a check in place. One that is no later than the last follows a rollback, and replaces its like."""
    check = {name: values[name] for name in MEASURES if name in values}
    if not 0 <= check.get("iteration", -1) < math.inf:
        return
    while checks and checks[-1]["iteration"] >= check["iteration"]:
        checks.pop()
    checks.append(check)
    if len(checks) > POINTS:
        checks[:] = _thinned(checks, POINTS * 2 // 3)


def curve(checks: Sequence[Check]) -> dict[str, list[float | None]]:
    """The values of each measure, as JSON."""
    kept = checks if len(checks) <= POINTS else _thinned(checks, POINTS - 1)
    return {name: [finite(check.get(name)) for check in kept] for name in MEASURES}


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _thinned(checks: Sequence[Check], bins: int) -> list[Check]:
    """The first check in each bin, and the last of all. The bins suit a linear axis and a log axis alike."""
    last = max(checks[-1]["iteration"], 1)
    firsts: dict[int, Check] = {}
    for check in checks[:-1]:
        along = (check["iteration"] / last + math.log1p(check["iteration"]) / math.log1p(last)) / 2
        firsts.setdefault(min(int(along * bins), bins - 1), check)
    return [*firsts.values(), checks[-1]]
