"""The part of a job's plan that a gossip method runs on."""

from dataclasses import dataclass
from typing import Any

from gradmesh_core.methods.gossip.checks import CheckBudget
from gradmesh_core.methods.gossip.estimators import Estimator
from gradmesh_core.methods.gossip.mixer import Mixer
from gradmesh_core.methods.gossip.optimisers import Optimiser
from gradmesh_core.methods.gossip.rules import Rule
from gradmesh_core.methods.gossip.steps import StepRule
from gradmesh_core.methods.gossip.stopping import StoppingRule


@dataclass(frozen=True)
class Sampling:
    seed: int
    noise: float | None  # the deviation of online measurements, which then replace minibatches
    batch: int
    epoch: int  # iterations in which the samples add up to a shard
    inner: int  # T
    beta: float  # the hybrid estimator's
    shard_cost: float  # component gradients in a full gradient, as a mean over the nodes
    batch_cost: float  # and in a sample


@dataclass(frozen=True)
class GossipPlan:
    estimator: Estimator[Any]
    optimiser: Optimiser[Any]
    rule: Rule[Any]
    steps: StepRule[Any]
    stopping: StoppingRule
    sampling: Sampling
    local_steps: int
    averages: bool  # whether an inner loop ends at its average
    mixer: Mixer
    compress: str  # the name of its compressor
    check_every: int | None
    budget: CheckBudget | None  # a network's, whose checks also count as its work

    def settings(self) -> dict[str, Any]:
        """Those that this method uses, for the result."""
        form = {"form": self.rule.form} if self.rule.has_forms else {}
        compress = {"compress": self.compress} if self.mixer.compressor else {}
        return form | compress | {name: getattr(self.sampling, name) for name in self.estimator.settings}
