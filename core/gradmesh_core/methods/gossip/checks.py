"""When a gossip method checks on itself, and how a network keeps its checks cheap."""

import math
from dataclasses import dataclass

SHARE = 0.09  # of the training's gradients, that a network's checks may take
LAST_SHARE = 0.03  # of them, up to which the last check takes all rows even if the others do not


@dataclass(frozen=True)
class CheckBudget:
    """Work is in gradients of one row, as a mean over the nodes."""

    sampled: bool  # a check takes a minibatch in place of all rows
    iterations: int  # K
    iteration_cost: float
    may_stop_early: bool

    @property
    def training(self) -> float:
        return self.iterations * self.iteration_cost

    def takes_all_rows(self, k: int, shard_cost: float) -> bool:
        return not self.sampled or (k == self.iterations and shard_cost <= LAST_SHARE * self.training)

    def least_gap(self, k: int, cost: float, first_and_last: float) -> int:
        """From a check at iteration k to the next, which will cost so much."""
        if self.may_stop_early:  # so each check is paid for by the iterations just before it
            return math.ceil(cost / (SHARE * self.iteration_cost))
        # Check j of N falls at K(j/N)², as the curvature changes fastest early on.
        N = max((SHARE * self.training - first_and_last) // cost, 0) + 1
        j = round(N * math.sqrt(k / self.iterations))
        return max(math.ceil(self.iterations * ((j + 1) / N) ** 2) - k, 1)
