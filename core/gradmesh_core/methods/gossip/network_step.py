"""The automatic step of a method that samples, on a network.

A network grows steeper as it learns, until it is as steep as its step allows (Cohen et al., 2021), and one
node's minibatch is steeper still than F. A step that followed those curvatures would shrink without end. So
the curvature at the start sets the step, and a later one counts only where the objective has stopped falling.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.adaptive import MARGIN, AdaptiveState, AdaptiveStep, rounded
from gradmesh_core.methods.gossip.curvature import Curvature, power_method
from gradmesh_core.methods.gossip.steps import Secant
from gradmesh_core.methods.gossip.stopping import Verdict
from gradmesh_core.objectives.base import Sample

FADING = 0.25  # a network is far from its optimum for most of a run, and noise matters only at the end


@dataclass(frozen=True)
class NetworkStep(AdaptiveStep):
    probes_samples: ClassVar[bool] = True

    def probes(self, s: AdaptiveState) -> int:
        return 4 if s.probe is None else 2

    def measure(
        self, s: AdaptiveState, x: Array, loss_gradient: Array, sample: Sample | None
    ) -> tuple[Array, Array]:
        gradient = self.f.penalty.added_to(loss_gradient, x)
        steepest, s.probe = power_method(self.f, x, gradient, sample, s.probe, self.probes(s))
        return steepest, np.zeros(len(x))  # only the mean is used, so no node's own value need leave it

    def flattest(
        self, s: AdaptiveState, before: Secant | None, x: Array, gradient: Array
    ) -> tuple[float, Secant | None]:
        return 0.0, None

    def update(
        self, s: AdaptiveState, verdict: Verdict, curvature: Curvature, x: Array, k: int
    ) -> Array | None:
        L = rounded(curvature.typical / (MARGIN * self.edge * self.averaging_gain))
        if not s.L:
            s.L = L or 1.0
        elif verdict == "better":
            s.best = x
        elif verdict == "restart":
            s.L *= 4
            s.probe = None
        elif verdict == "slow_down":
            s.L *= 2
        else:
            s.L = min(max(L, s.L), 2 * s.L)
        s.momentum = self.momentum
        # Stability bounds the step by 1/L. Noise, and the drift of local steps, may bound the whole stride
        # by as much, so this is midway between the two. Bounded slopes keep the drift small.
        drift = 1 if self.f.tolerates_large_steps else self.local_steps
        self._resize(s, math.sqrt((1 - s.momentum) / drift) / s.L)
        return s.best if verdict == "restart" else None
