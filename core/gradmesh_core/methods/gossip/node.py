"""What an update rule, or a user's own method, has at hand during one iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from msgspec import Struct, field

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.methods.gossip.estimators import Estimator, EstimatorState
from gradmesh_core.methods.gossip.mixer import MixerState
from gradmesh_core.methods.gossip.optimisers import Optimiser, OptimiserState
from gradmesh_core.methods.gossip.oracle import Oracle, OracleState
from gradmesh_core.objectives.base import Sample
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import option


class NodeState(Struct):
    k: int = 0  # iterations since the method last started
    oracle: OracleState = field(default_factory=OracleState)
    estimator: EstimatorState = None
    optimiser: OptimiserState = None
    inner_total: Array | None = None  # of this inner loop's iterates, if it ends at their average
    mixer: MixerState = field(default_factory=MixerState)


@dataclass
class Node:
    """The local nodes. Arrays have one row for each."""

    state: NodeState
    oracle: Oracle
    estimator: Estimator[Any]
    optimiser: Optimiser[Any]
    nodes: int  # n, in the whole network
    index: Array  # (h,): each local node's number, from 0 to n − 1
    local_steps: int
    averages: bool  # whether an inner loop ends at its average
    momentum: float  # this iteration's β
    step: float = 0.0  # this iteration's; with momentum, a/(1 − β)

    def sample(self) -> Sample:
        """A new minibatch or measurement at each node, to take gradients on at any number of points."""
        if not self.estimator.samples:
            raise InputError("`node.sample` needs the size of a minibatch; give " + option("batch"))
        sample = self.oracle.draw()
        self.state.oracle.first_draw += 1
        return sample

    def full_gradient(self, x: Array) -> Array:
        """∇f(x), even if the job samples."""
        return self.oracle(x)

    def gradient(self, x: Array, sample: Sample | None = None) -> Array:
        """The job's estimate of each node's own gradient at x, with any momentum. Or, plainly, ∇f_s(x)."""
        if sample is not None:
            return self.oracle(x, sample)
        s = self.state
        if s.oracle.calls == 0:
            v, s.estimator = self.estimator.init(self.oracle, x)
            s.optimiser = self.optimiser.init(v)
        else:
            v = self.estimator.update(s.estimator, self.oracle, x)
        s.oracle.calls += 1
        return self.optimiser.update(s.optimiser, v, self.momentum)

    def settle(self, x: Array) -> Array:
        """Finish a new iterate: L1's proximal step, and the end of an averaged inner loop."""
        x = self.oracle.objective.penalty.prox(x, self.step)
        if self.averages:
            s = self.state
            inner = self.oracle.inner
            s.inner_total = total = s.inner_total + x if s.k % inner else x
            if (s.k + 1) % inner == 0:
                return total / inner
        return x


Method: TypeAlias = Callable[[State, Node], Routine[None]]
"""A plug-in: one iteration, which replaces `s.x`. `s.k` counts the earlier ones; any other name is free."""
