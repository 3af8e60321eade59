"""What an update rule, or a user's own method, has at hand during one iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.estimators import Estimator, Oracle
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Routine


@dataclass
class Node:
    """The nodes held here. Arrays have one row for each."""

    state: State
    oracle: Oracle
    estimator: Estimator
    nodes: int  # n, in the whole network
    local_steps: int = 1
    momentum: float | None = None  # this iteration's β, in a run that may have any
    averages: bool = False  # whether an inner loop ends at its average
    step: float = 0.0  # this iteration's; with momentum, a/(1 − β)

    def gradient(self, x: Array) -> Array:
        """The job's estimate v of each node's own gradient at x; with momentum, m⁺ = βm + (1 − β)v."""
        s = self.state
        v = self.estimator(s, self.oracle, x)
        if self.momentum is not None:
            v = s.velocity = self.momentum * (s.velocity if s.calls else 0) + (1 - self.momentum) * v
        s.calls += 1
        return v

    def settle(self, x: Array) -> Array:
        """Finish a new iterate: L1's proximal step, and the end of an averaged inner loop."""
        x = self.oracle.objective.penalty.prox(x, self.step)
        if self.averages:
            s, inner = self.state, self.oracle.inner
            s.inner_total = s.inner_total + x if s.k % inner else x
            if (s.k + 1) % inner == 0:
                return s.inner_total / inner
        return x


Method: TypeAlias = Callable[[State, Node], Routine[None]]
"""One iteration, which replaces `s.x`. `s.k` counts the earlier ones; keep anything else in `s` too."""
