"""The talk's measures of a run, on the target's own scale, and the trace that keeps them."""

import math
from typing import Literal, TypeAlias

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.base import Objective

Status: TypeAlias = Literal["converged", "completed", "not_converged", "diverged"]

COLUMNS = (
    "iteration",
    "rounds",  # exchanges that had to happen one after another, set-up and checks included
    "bytes",  # of arrays, sent by all nodes together
    "gradients",  # component gradients computed, as a mean over the nodes; for a network, its checks' too
    "step",
    "objective",  # F(x̄)
    "stationary_gap",  # ‖∇F(x̄)‖²
    "agreement_error",  # mean ‖xᵢ − x̄‖²
    "tracking_error",  # mean ‖yᵢ − ȳ‖²
    "optimality_gap",  # F(x̄) − F*
    "residual",  # mean ‖xᵢ − x*‖²
    "simulated_seconds",  # until the last site has ended the check, on links of a given speed
)
VALIDATION = "validation_"  # begins the names of more measures, from rows that training does not see
FORWARD_COST = 1 / 3  # of a row's gradient, for its loss alone
TRACE_ROWS = 20_000  # past this the trace is thinned, so a run of any length has a bounded one


def measures(
    f: Objective,
    k: int,
    x: Array,
    value: float,
    norm: float,
    agreement: float = 0.0,
    tracking: float = math.nan,
) -> dict[str, float]:
    """From the objective and the gradient's norm at the average point x."""
    found = {
        "objective": value,
        "stationary_gap": norm * norm,
        "agreement_error": agreement,
        "tracking_error": tracking,
    }
    if f.optimum is not None:
        minimiser, minimum = f.optimum
        found["optimality_gap"] = value - minimum
        found["residual"] = float(np.square(x - minimiser).sum()) + agreement
    return {"iteration": k} | {name: measure * f.unit**2 for name, measure in found.items()}


def empty_trace() -> Array:
    return np.zeros((0, len(COLUMNS)))


def extended(trace: Array, found: dict[str, float]) -> Array:
    """The trace, with a row for one more check."""
    row = [found.get(name, math.nan) for name in COLUMNS]
    return np.vstack([widened(trace[thinned(trace[:, 0], TRACE_ROWS)]), row])


def widened(trace: Array) -> Array:
    """A trace that an earlier release stored lacks the last columns."""
    if not (absent := len(COLUMNS) - trace.shape[1]):
        return trace
    return np.pad(trace, [(0, 0), (0, absent)], constant_values=math.nan)


def thinned(iterations: Array, limit: int) -> Array:
    """Which of a curve's points to keep: all or, once there are `limit`, half as many, evenly spread."""
    if len(iterations) < limit:
        return np.arange(len(iterations))
    return np.unique(iterations * (limit // 2) // (iterations[-1] + 1), return_index=True)[1]
