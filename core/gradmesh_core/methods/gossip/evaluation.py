"""What the local nodes compute at a check, and what that costs."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.plan import GossipPlan
from gradmesh_core.methods.gossip.sampling import Sampler
from gradmesh_core.methods.gossip.steps import StepState
from gradmesh_core.methods.measures import FORWARD_COST
from gradmesh_core.objectives.base import Objective


class Evaluation:
    def __init__(self, plan: GossipPlan, f: Objective, local_nodes: list[int]) -> None:
        self.plan = plan
        self.f = f
        sampling = plan.sampling
        # Checks draw from a seed that no job can have, so they never see the method's own samples.
        self.sampler = Sampler(f, local_nodes, sampling.seed + 2**53, sampling.batch, sampling.noise)

    def __call__(self, state: StepState, x: Array, k: int, checks: int) -> tuple[Array, Array, Array, Array]:
        """Each node's loss and its gradient at x, and what the step rule measures there."""
        f = self.f
        plan = self.plan
        # Objectives from a minibatch can be compared only if it is always the same one.
        number = 0 if plan.budget and plan.budget.sampled else checks
        sample = self.sampler(number) if plan.estimator.samples else None
        all_rows = self._takes_all_rows(k)
        if all_rows:
            values, gradients = f.loss(x)
        else:
            assert sample is not None
            values, gradients = f.sample_loss(x, sample)
            values = values if f.has_sample_loss else f.values(x)
        if not self._measures_curvature(k):
            return values, gradients, np.zeros(len(x)), np.zeros(len(x))
        probed = f.loss_gradient(x, sample) if plan.steps.probes_samples and all_rows else gradients
        return values, gradients, *plan.steps.measure(state, x, probed, sample)

    def cost(self, k: int, state: StepState) -> float:
        """Of a network's check at iteration k, in gradients of one row."""
        steps = self.plan.steps
        shard = self.plan.sampling.shard_cost
        batch = self.plan.sampling.batch_cost
        all_rows = self._takes_all_rows(k)
        cost = shard if all_rows else batch
        if not (all_rows or self.f.has_sample_loss):
            cost += FORWARD_COST * shard
        if not self._measures_curvature(k):
            return cost
        if steps.probes_samples:
            return cost + (steps.probes(state) + all_rows) * batch
        return cost + steps.probes(state) * shard

    def _takes_all_rows(self, k: int) -> bool:
        budget = self.plan.budget
        return budget is None or budget.takes_all_rows(k, self.plan.sampling.shard_cost)

    def _measures_curvature(self, k: int) -> bool:
        """A network saves that work where no step follows."""
        return self.plan.budget is None or k < self.plan.stopping.iterations
