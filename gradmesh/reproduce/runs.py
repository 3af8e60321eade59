"""Running the simulator, and the numbers that experiments read off a curve."""

import math
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.table import Table
from gradmesh_core.errors import ConvergenceError
from gradmesh_core.jobs.result import Result
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.split import cut, numbered_sites
from gradmesh_core.simulator import OnCheck, simulate

AS_GIVEN = {"standardize": False, "min_count": 1}  # the talk's problems have no set-up


def attempt(table: Table | None, watch: OnCheck | None = None, /, **options: Any) -> Result:
    """One job on a table cut into sites, or with no table on a test function. It may fail."""
    spec = Spec.of(options if table is None else AS_GIVEN | options)
    sites = dict.fromkeys(numbered_sites(spec.nodes or 1)) if table is None else cut(table, spec)
    return simulate(spec, dict(sites), watch=watch)


def run(table: Table | None, watch: OnCheck | None = None, /, **options: Any) -> Result:
    """Exactly `iterations` iterations. A run that diverges must not pass for one that stalls."""
    result = attempt(table, watch, tol=0, **options)
    if result.error:
        outcome = f"{result.algorithm} {result.status.replace('_', ' ')} by iteration {result.iterations:,}"
        raise ConvergenceError(f"an experiment could not be measured: {outcome}")
    return result


def exponent(x: Array, y: Array) -> float:
    """The p of the best fit y = c·xᵖ."""
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def straightness(x: Array, y: Array, floor: float) -> float:
    """R² of log y against x until y first reaches the floor: 1 for a linear rate, 0 for no fall."""
    falling = np.minimum.accumulate(y) > floor
    if falling.sum() < 5:
        return math.nan
    return min(float(np.corrcoef(x[falling], np.log(y[falling]))[0, 1]), 0.0) ** 2


def level(y: Array) -> float:
    """The mean over the last quarter of a run."""
    return float(y[len(y) * 3 // 4 :].mean())


def flatness(y: Array) -> float:
    """The last quarter's mean over the third quarter's: 1 for a curve that has stalled."""
    return level(y) / float(y[len(y) // 2 : len(y) * 3 // 4].mean())
