"""Running the simulator, and the numbers that experiments read off a curve."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gradmesh.reproduce.controls import Control
from gradmesh.reproduce.rows import Rows
from gradmesh_core.arrays import Array
from gradmesh_core.data.table import Table
from gradmesh_core.errors import ConvergenceError
from gradmesh_core.graphs import build
from gradmesh_core.jobs.result import Result
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.split import cut, numbered_sites
from gradmesh_core.simulator import OnCheck, simulate

T = TypeVar("T")
Data: TypeAlias = Table | list[Table] | None  # one table to cut, a table for each site, or a test function
AS_GIVEN = {"standardize": False, "min_count": 1}  # the talk's problems have no set-up


@dataclass(frozen=True)
class Runner:
    """Every run of an experiment goes through it, so that a control can take a method's place."""

    rows: Rows
    small: bool = False  # a reduced size, with the same thresholds
    control: Control | None = None

    def size(self, full: T, small: T) -> T:
        return small if self.small else full

    def attempt(self, data: Data, watch: OnCheck | None = None, /, **job: Any) -> Result:
        """One job, which may fail."""
        job = self.control.applied(job) if self.control else job
        methods = {}
        if callable(method := job["algorithm"]):
            methods[method.__name__] = method
            job["algorithm"] = method.__name__
        spec = Spec.of(job if data is None else AS_GIVEN | job)
        if isinstance(data, Table):
            return simulate(spec, cut(data, spec), methods, watch)
        names = numbered_sites(job["nodes"])
        sites = dict.fromkeys(names) if data is None else dict(zip(names, data, strict=True))
        return simulate(spec, sites, methods, watch)

    def run(self, data: Data, watch: OnCheck | None = None, /, **job: Any) -> Result:
        """Exactly `iterations` iterations. A run that diverges must not pass for one that stalls."""
        result = self.attempt(data, watch, tol=0, **job)
        if result.error:
            status = result.status.replace("_", " ")
            outcome = f"{result.algorithm} {status} by iteration {result.iterations:,}"
            raise ConvergenceError(f"an experiment could not be measured: {outcome}")
        return result

    def observe(self, measure: Callable[[Array], Any], /, **job: Any) -> tuple[Array, Array]:
        """GT-DSGD on a test function: the iteration of each check, and a measure of the nodes' x there."""
        seen = []
        job = {"algorithm": "gt-dsgd", "topology": "exponential" if job["nodes"] > 1 else "auto"} | job
        result = self.run(None, lambda check: seen.append(measure(check.state.rule.x)), **job)
        return result.trace["iteration"], np.array(seen)


def graph_lambda(graph: str, nodes: int) -> float:
    return build(numbered_sites(nodes), graph).mesh.lam


def tuned(cost: Callable[[float], float]) -> float:
    """The least cost(factor), as a step's factor doubles or else halves from 1. NaN is a failed run's."""

    @cache
    def at(factor: float) -> float:
        return float(np.nan_to_num(cost(factor), nan=math.inf))

    factor = 1.0
    for ratio in (2, 1 / 2):
        while at(factor * ratio) < at(factor):
            factor *= ratio
    return at(factor) if at(factor) < math.inf else math.nan


def max_over_min(values: Array) -> float:
    return float(values.max() / values.min())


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
