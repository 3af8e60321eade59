"""The automatic step of a plug-in.

A recursion that remembers earlier steps, as EXTRA's does, goes to the wrong point if the step changes under
it. So the step stays as it is until it is wrong by a factor of two, and then the method starts afresh from
the nodes' average.
"""

from dataclasses import dataclass

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.adaptive import AdaptiveState, AdaptiveStep
from gradmesh_core.methods.gossip.curvature import Curvature
from gradmesh_core.methods.gossip.network_step import NetworkStep
from gradmesh_core.methods.gossip.stopping import FINAL, Verdict
from gradmesh_core.theory import compressed_step


@dataclass(frozen=True)
class HeldStep(AdaptiveStep):
    def update(
        self, s: AdaptiveState, verdict: Verdict, curvature: Curvature, x: Array, k: int
    ) -> Array | None:
        if s.size and verdict in FINAL:
            return None
        held = s.size
        restart = super().update(s, verdict, curvature, x, k)
        s.size *= min(compressed_step(curvature.share) / self.edge, 1)
        if self.schedule.name == "stages":
            s.size *= self.schedule.faded(s.started + k)
        if restart is None and held:
            if verdict != "slow_down" and held / 2 < s.size < 2 * held:
                s.size = held
                return None
            restart = x
        s.started += k
        return restart


@dataclass(frozen=True)
class HeldNetworkStep(HeldStep, NetworkStep):
    """The same, for a plug-in that samples on a network."""
