"""The local gradients, as an estimator sees them."""

from dataclasses import dataclass

from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.sampling import Sampler
from gradmesh_core.objectives.base import Objective, Sample


class OracleState(Struct):
    calls: int = 0  # estimates made since the method last started
    first_draw: int = 0  # samples drawn before the method last started, or apart from its estimates
    gradients: float = 0.0  # component gradients computed in the whole run, as a mean over the nodes


@dataclass
class Oracle:
    """`grad(x)` is ∇f(x), and `grad(x, sample)` is ∇f_s(x). It counts the work done."""

    objective: Objective
    sampler: Sampler
    inner: int  # T
    beta: float
    shard_cost: float  # component gradients in a full gradient, as a mean over the nodes
    batch_cost: float  # and in a sample
    weights: Array  # (h, 1): n·mᵢ/N, or 1 for an online objective
    state: OracleState

    def __call__(self, x: Array, sample: Sample | None = None) -> Array:
        self.state.gradients += self.shard_cost if sample is None else self.batch_cost
        return self.objective.gradient(x, sample)

    def draw(self) -> Sample:
        """This estimate's sample."""
        return self.sampler(self.state.first_draw + self.state.calls)

    @property
    def starts_inner_loop(self) -> bool:
        return self.state.calls % self.inner == 0
