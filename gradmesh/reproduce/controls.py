"""Broken and unsuitable methods. A verdict means something only if one of these cannot earn it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.node import Node
from gradmesh_core.methods.recipes import GOSSIP
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Mix, Routine

Options: TypeAlias = dict[str, Any]  # a job's; `algorithm` may be a plug-in's function


@dataclass(frozen=True)
class Control:
    """It stands in for a method in every run on several nodes. Centralized baselines stay as they are."""

    replaces: str
    change: Callable[[Options], Options]  # the options to override
    breaks: str  # words of the claims that must then fail

    def applied(self, job: Options) -> Options:
        stands_in = job["algorithm"] == self.replaces and job["nodes"] > 1
        return job | self.change(job) if stands_in else job


def other_method(algorithm: str, **options: Any) -> Callable[[Options], Options]:
    return lambda job: {"algorithm": algorithm, **options}


def never_steps(job: Options) -> Options:
    def averaging(s: State, node: Node) -> Routine[None]:
        """x⁺ = Wx"""
        s.x = yield Mix(s.x)

    return {"algorithm": averaging}


def never_mixes(job: Options) -> Options:
    def alone(s: State, node: Node) -> Routine[None]:
        """x⁺ = x − a v"""
        s.x = s.x - node.step * node.gradient(s.x)
        yield from ()

    return {"algorithm": alone}


def never_tracks(job: Options) -> Options:
    estimator = GOSSIP[job["algorithm"]].estimator

    def untracked(s: State, node: Node) -> Routine[None]:
        """x⁺ = Wx − a v, with the real method's v."""
        v = replace(node, estimator=estimator).gradient(s.x)
        s.x = (yield Mix(s.x)) - node.step * v

    return {"algorithm": untracked}


def ignores_shard_sizes(job: Options) -> Options:
    estimator = GOSSIP[job["algorithm"]].estimator

    def unweighted(s: State, node: Node) -> Routine[None]:
        """The real method, without the weight n·mᵢ/N on each node's loss."""

        def gradient(x: Array) -> Array:
            return replace(node, estimator=estimator).gradient(x) / node.oracle.weights

        if s.k == 0:
            s.y = s.v = gradient(s.x)
        x, y = yield Mix(s.x, s.y)
        s.x = x - node.step * s.y
        v = gradient(s.x)
        s.y = y + v - s.v
        s.v = v

    return {"algorithm": unweighted}


def never_decays(job: Options) -> Options:
    """The step stays at what it should be after a tenth of the run."""
    gamma = float(job["schedule"].removeprefix("decay:"))
    return {"schedule": "constant", "step": job["step"] / (job["iterations"] / 10 + gamma)}


def one_nodes_step(job: Options) -> Options:
    """The step does not grow with n."""
    return {"step": job["step"] / job["nodes"]}
