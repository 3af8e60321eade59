"""The run loop of every gossip method: iterations, with a check between them now and then.

A check is two Sums. The first gives the nodes' average; the second, the true F and ∇F there, how far the
nodes are from it, and their curvature. Checks fall on iteration counts, never on the clock.
On a network they keep to a budget, and may estimate F and ∇F from a minibatch.
"""

from functools import partial
from typing import Any, cast

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.methods.gossip.adaptive import AdaptiveState
from gradmesh_core.methods.gossip.curvature import Curvature
from gradmesh_core.methods.gossip.evaluation import Evaluation
from gradmesh_core.methods.gossip.node import Node, NodeState
from gradmesh_core.methods.gossip.oracle import Oracle, OracleState
from gradmesh_core.methods.gossip.plan import GossipPlan
from gradmesh_core.methods.gossip.plugin import PluginState
from gradmesh_core.methods.gossip.rules import STEPS_IN_A_ROW, CorrectionState, Iterate, TrackingState
from gradmesh_core.methods.gossip.sampling import Sampler
from gradmesh_core.methods.gossip.steps import Secant, StepState, TheoryState
from gradmesh_core.methods.gossip.stopping import FINAL, History, Progress, Reading, Verdict
from gradmesh_core.methods.measures import Status, measures
from gradmesh_core.objectives.base import Objective
from gradmesh_core.protocol.requests import Check, Interlude, Routine, Sum


class RootState(Struct):
    """What only the root remembers."""

    history: History
    secant: Secant | None = None


class GossipState(Struct, tag=True):
    x: Array  # the nodes' average at the last check, and at the end the answer
    rule: Iterate | TrackingState | CorrectionState | PluginState
    node: NodeState
    steps: StepState | TheoryState | AdaptiveState
    k: int = 0  # iterations in the whole run
    checks: int = 0
    status: Status | None = None
    measures: dict[str, float] = {}
    root: RootState | None = None
    tolerances: list[float] = []  # the smaller ones that it went on with, having stopped too far away


class Review(Struct, frozen=True):
    """From the root to every site, at the end of a check."""

    verdict: Verdict
    curvature: Curvature
    measures: dict[str, float]


class Gossip:
    def __init__(
        self, plan: GossipPlan, f: Objective, mesh: Mesh, local_nodes: list[int], rows: list[int]
    ) -> None:
        self.plan = plan
        self.f = f
        self.mesh = mesh
        self.local_nodes = local_nodes
        sampling = plan.sampling
        self.sampler = Sampler(f, local_nodes, sampling.seed, sampling.batch, sampling.noise)
        self.evaluation = Evaluation(plan, f, local_nodes)
        weights = np.array(rows) / sampling.shard_cost if any(rows) else np.ones(mesh.n)
        self.weights = weights[local_nodes, None].astype(f.start.dtype)

    def init(self) -> GossipState:
        start = self.f.start
        return GossipState(start, Iterate(self._at_every_node(start)), NodeState(), self.plan.steps.init())

    def run(self, s: GossipState) -> Routine[None]:
        """Train until `s.status` is set. The answer is then `s.x`."""
        plan = self.plan
        may_send_nothing = plan.rule.is_plugin or not (plan.rule.mixes or plan.rule.sums)
        if s.checks == 0:
            yield from self._check(s, s.rule.x)
        while s.status is None:
            node = self._node(s)
            if s.node.k == 0:
                s.rule = plan.rule.init(s.rule.x, node)
            until = min(s.k + self._iterations_to_next_check(s), plan.stopping.iterations)
            for k in range(s.k, until):
                node.step = plan.steps.schedule.at(s.steps, k) / (1 - node.momentum)
                before = s.rule.x
                yield from plan.mixer(plan.rule.update(s.rule, node), s.node.mixer, k)
                s.node.k += 1
                if may_send_nothing and s.node.k % STEPS_IN_A_ROW == 0:
                    yield Interlude()
            s.k = until
            yield from self._check(s, before)

    def _node(self, s: GossipState) -> Node:
        plan = self.plan
        sampling = plan.sampling
        costs = sampling.shard_cost, sampling.batch_cost
        return Node(
            state=s.node,
            oracle=Oracle(
                self.f, self.sampler, sampling.inner, sampling.beta, *costs, self.weights, s.node.oracle
            ),
            estimator=plan.estimator,
            optimiser=plan.optimiser,
            nodes=self.mesh.n,
            index=np.array(self.local_nodes),
            local_steps=plan.local_steps,
            averages=plan.averages,
            momentum=s.steps.momentum,
        )

    def _at_every_node(self, x: Array) -> Array:
        return np.tile(x, (len(self.local_nodes), 1))

    def _iterations_to_next_check(self, s: GossipState) -> int:
        """A check costs a few full gradients and rounds, so checks grow rarer as the run grows longer."""
        plan = self.plan
        k = s.k
        if plan.check_every:
            return plan.check_every
        if plan.stopping.tol or plan.steps.adaptive:
            wanted = k // 5
            cap = 250
        else:  # the checks only report; masking a large model costs about five iterations
            wanted = max(k, 25 if len(self.f.start) > 10_000 else 10)
            cap = 250 if k < 1000 else 1000
        rounds = 4 * self.mesh.height
        if plan.budget:
            cost = self.evaluation.cost
            ends = cost(0, plan.steps.init()) + cost(plan.stopping.iterations, s.steps)
            affordable = plan.budget.least_gap(k, cost(0, s.steps), ends)
        else:
            affordable = plan.sampling.epoch if plan.estimator.samples else 1
        return max(10, rounds, affordable, min(wanted, max(cap, 10 * rounds)))

    def _check(self, s: GossipState, before: Array) -> Routine[None]:
        """`before` is x one iteration ago."""
        f = self.f
        steps = self.plan.steps
        x = s.rule.x
        own = [x] if (y := s.rule.tracker()) is None else [x, y]
        means = yield Sum(*own, then=lambda *sums: [(total / self.mesh.n).astype(x.dtype) for total in sums])
        s.x = means[0]
        pairs = [(x, before), *zip(own, means, strict=True)]
        distances = [np.square(mine - other).sum(axis=1, dtype=float) for mine, other in pairs]

        if self.plan.budget:
            s.node.oracle.gradients += self.evaluation.cost(s.k, s.steps)
        buffers = f.buffers  # a check must not move them
        values, gradients, steepest, L = self.evaluation(s.steps, self._at_every_node(s.x), s.k, s.checks)
        if buffers is not None:
            f.set_buffers(buffers)
        review: Review = yield Sum(
            values, gradients, steepest, *distances, peak=L, then=partial(self._review, s), reply=Review
        )

        s.checks += 1
        s.measures = review.measures
        s.status = cast(Status, review.verdict) if review.verdict in FINAL else None
        restart = steps.update(s.steps, review.verdict, review.curvature, s.x, s.node.k)
        if restart is not None:
            done = s.node.oracle
            s.rule = Iterate(self._at_every_node(restart))
            s.node = NodeState(oracle=OracleState(0, done.first_draw + done.calls, done.gradients))
            if s.root:  # a fresh start has records of its own to set
                s.root.history.progress = Progress(since=s.k)
        extras = {"step": steps.schedule.at(s.steps, s.k), "gradients": s.node.oracle.gradients}
        yield Check(s.k, s.status is not None, s.measures | extras, s)

    def _review(self, s: GossipState, loss: Array, gradient: Array, steepest: Array, *rest: Any) -> Review:
        """At the root, with the second Sum's totals."""
        f = self.f
        n = self.mesh.n
        *distances, L = rest
        objective = float(loss) / n + f.penalty.value(s.x)
        gradient = f.penalty.added_to(gradient / n, s.x)
        norm = f.penalty.stationarity(s.x, gradient)
        motion, *errors = (float(distance) / n for distance in distances)

        root = s.root = s.root or RootState(self.plan.stopping.init(objective))
        error = self.plan.stopping.error(norm, errors[0] ** 0.5)
        share = s.node.mixer.share
        reading = Reading(s.k, objective, error, motion**0.5, s.steps.momentum, share)
        verdict = self.plan.stopping.update(root.history, reading)
        mu, secant = self.plan.steps.flattest(s.steps, root.secant, s.x, gradient)
        root.secant = None if verdict == "restart" else secant
        curvature = Curvature(L, float(steepest) / n, mu, share)
        return Review(verdict, curvature, measures(f, s.k, s.x, objective, norm, *errors))
