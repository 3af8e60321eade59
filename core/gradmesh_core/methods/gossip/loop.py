"""The run loop of every gossip method: iterations, with a check between them now and then.

A check is two Sums. The first gives the nodes' average; the second, the true F and ∇F there, how far the
nodes are from it, and their curvature. Checks fall on iteration counts, never on the clock.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip import estimators, mixing
from gradmesh_core.methods.gossip.estimators import Oracle
from gradmesh_core.methods.gossip.node import Node
from gradmesh_core.methods.gossip.sampling import Sampler
from gradmesh_core.methods.gossip.steps import Steps
from gradmesh_core.methods.gossip.stopping import BACK, BETTER, GO, SLOWER, Watch
from gradmesh_core.methods.measures import measures
from gradmesh_core.methods.recipes import Plan
from gradmesh_core.objectives.base import Objective
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Check, Routine, Sum


class Gossip:
    def __init__(
        self, spec: Spec, plan: Plan, mesh: Mesh, f: Objective, held: list[int], rows: list[int]
    ) -> None:
        self.spec, self.plan, self.mesh, self.f, self.held = spec, plan, mesh, f, held
        self.order = mixing.chebyshev_order(spec.mixing, mesh)
        mixed = mixing.as_mixed(mesh, self.order)
        self.steps = Steps(spec, plan, mixed, f)
        self.watch = Watch(plan, self.steps.automatic, spec.iterations is None, mixed.lam, f.scale)
        sampler = Sampler(f, held, spec.seed, plan.batch, plan.noise)
        self.probes = Sampler(f, held, spec.seed + 2**53, plan.batch, plan.noise)
        batch_cost = np.minimum(rows, plan.batch).mean() if plan.noise is None and any(rows) else plan.batch
        oracle = Oracle(f, sampler, plan.inner, plan.beta, max(sum(rows) / mesh.n, 1), float(batch_cost))
        averages = spec.inner_end == "average" and plan.estimator in (estimators.svrg, estimators.sarah)
        self.node = Node(State(), oracle, plan.estimator, mesh.n, spec.local_steps, averages=averages)

    def run(self, s: State) -> Routine[None]:
        """Train until `s.status` is set. The answer is then `s.x`."""
        if "k" not in s:
            vars(s).update(k=0, checks=0, L=0.0, mu=0.0, caution=1.0, best=self.f.start, node=None)
            self._start_from(s, self.f.start)
            yield from self._check(s, s.node.x)
        while s.status is None:
            momentum = s.momentum if s.momentum or self.steps.adds_momentum else None
            node, before = replace(self.node, state=s.node, momentum=momentum), s.node.x
            for k in range(s.k, until := min(s.k + self._gap(s.k), self.plan.iterations)):
                node.step, before = self.steps.at(s, k) / (1 - s.momentum), s.node.x
                iteration = self.plan.method(s.node, node)
                yield from (
                    mixing.accelerated(iteration, self.mesh.lam, self.order) if self.order > 1 else iteration
                )
                s.node.k += 1
            s.k = until
            yield from self._check(s, before)

    def _start_from(self, s: State, x: Array) -> None:
        """The method begins anew, but never draws a sample again or forgets the work done."""
        drawn, spent = (s.node.first_draw + s.node.calls, s.node.spent) if s.node else (0, 0.0)
        s.node = State(
            x=np.tile(x, (len(self.held), 1)), k=0, calls=0, survived=False, first_draw=drawn, spent=spent
        )

    def _gap(self, k: int) -> int:
        """A check costs a few full gradients and rounds, so checks grow rarer as the run grows longer."""
        if self.spec.check_every:
            return self.spec.check_every
        rounds, decides = 4 * self.mesh.height, self.plan.tol or self.steps.automatic
        first = 25 if len(self.f.start) > 10_000 else 10  # masking so many numbers costs five iterations
        wide, most = (k // 5, 250) if decides else (max(k, first), 250 if k < 1000 else 1000)
        return max(10, rounds, self.plan.epoch, min(wide, max(most, 10 * rounds)))

    def _check(self, s: State, before: Array) -> Routine[None]:
        """`before` is x one iteration ago."""
        f, x, n = self.f, s.node.x, self.mesh.n
        tracks = "y" in s.node and np.shape(s.node.y) == x.shape
        own = [x, s.node.y] if tracks else [x]
        means = yield Sum(*own, then=lambda *totals: [(total / n).astype(x.dtype) for total in totals])
        pairs = [(x, before), *zip(own, means, strict=True)]
        errors = [np.square(mine - other).sum(axis=1, dtype=float) for mine, other in pairs]
        s.x, everywhere = means[0], np.tile(means[0], (len(x), 1))
        buffers = f.buffers  # a check must not move them
        values, gradients = f.loss(everywhere)
        steep = L = np.zeros(len(x))
        if self.steps.needs_curvature(s):
            sample = None if self.plan.estimator is estimators.full else self.probes(s.checks)
            steep, L = self.steps.curvature(s, everywhere, f.penalty.added_to(gradients, everywhere), sample)
        if buffers is not None:
            f.set_buffers(buffers)
        said = yield Sum(values, gradients, steep, *errors, peak=L, then=partial(self._judge, s))

        verdict, s.measures, s.checks = said["verdict"], said["measures"], s.checks + 1
        s.status = None if verdict in (GO, BETTER, SLOWER, BACK) else verdict
        if verdict == BETTER and self.steps.automatic:
            s.best = s.x
        if verdict == BACK:
            self.steps.back_off(s)
            self._start_from(s, s.best)
        else:
            s.caution /= 2 if verdict == SLOWER else 1
            s.node.survived = s.node.k > 0
            self.steps.update(s, **said["curvature"])
        yield Check(s, s.measures | {"step": self.steps.at(s, s.k), "gradients": s.node.spent})

    def _judge(self, s: State, loss: Array, gradient: Array, steep: Array, *rest: Any) -> dict[str, Any]:
        f, n = self.f, self.mesh.n
        *errors, L = rest
        objective = float(loss) / n + f.penalty.value(s.x)
        gradient = f.penalty.added_to(gradient / n, s.x)
        norm = f.penalty.stationarity(s.x, gradient)
        motion, *errors = (float(error) / n for error in errors)
        return {
            "verdict": self.watch.verdict(s, objective, norm, errors[0] ** 0.5, motion**0.5),
            "curvature": {"L": L, "typical": float(steep) / n, "mu": self.steps.flattest(s, gradient)},
            "measures": measures(f, s.k, s.x, objective, norm, *errors),
        }
