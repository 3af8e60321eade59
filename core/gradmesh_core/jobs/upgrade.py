"""Checkpoints of version 1, which kept a whole run's variables in one flat namespace."""

import math
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.jobs.context import Checkpoint
from gradmesh_core.jobs.plan import Plan
from gradmesh_core.methods.exact.lbfgs import LBFGSState
from gradmesh_core.methods.exact.line_search import SearchState, SolverState
from gradmesh_core.methods.exact.newton import NewtonState
from gradmesh_core.methods.exact.solver import Point
from gradmesh_core.methods.gossip.adaptive import AdaptiveState
from gradmesh_core.methods.gossip.estimators import EstimatorState, RecursiveState, SagaState, SvrgState
from gradmesh_core.methods.gossip.loop import GossipState, RootState
from gradmesh_core.methods.gossip.node import NodeState
from gradmesh_core.methods.gossip.optimisers import HeavyBallState
from gradmesh_core.methods.gossip.oracle import OracleState
from gradmesh_core.methods.gossip.plan import GossipPlan
from gradmesh_core.methods.gossip.plugin import PluginState
from gradmesh_core.methods.gossip.rules import CorrectionState, Iterate, TrackingState
from gradmesh_core.methods.gossip.steps import Secant, StepState, TheoryState
from gradmesh_core.methods.gossip.stopping import History, Progress
from gradmesh_core.methods.recipes import GOSSIP
from gradmesh_core.protocol.meter import Meter
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Routine, Sum

BUILT_IN = ("x", "k", "calls", "first_draw", "spent", "survived", "velocity")  # beside a plug-in's own names


def belongs(old: State, plan: Plan, local_count: int) -> Routine[bool]:
    """Whether it is of this problem. Set-up has run again, and may have chosen other rows or columns."""
    f = plan.problem.f
    sites = len(plan.problem.rows)
    if old.x.shape != f.start.shape:
        return False
    x = old.x
    # A solver measured its last accepted point, which only the root has.
    if not isinstance(plan.method, GossipPlan):
        x = yield Sum(np.zeros(local_count), then=lambda _: getattr(old, "base", old.x))

    def same(loss: Array, gradient: Array) -> bool:
        """The gradient counts too, as F at the start can be the same for any data."""
        value = float(loss) / sites + f.penalty.value(x)
        norm = f.penalty.stationarity(x, f.penalty.added_to(gradient / sites, x))
        rounding = 1e3 * float(np.finfo(x.dtype).eps)
        stored = old.measures["objective"] / f.unit**2, old.measures["stationary_gap"] ** 0.5 / f.unit
        return all(
            math.isclose(now, then, rel_tol=100 * rounding, abs_tol=rounding * f.scale)
            for now, then in zip((value, norm), stored, strict=True)
        )

    buffers = f.buffers
    if buffers is not None and "buffers" in old:
        f.set_buffers(old.buffers)
    totals = f.loss(np.broadcast_to(x, (local_count, len(x))))
    if buffers is not None:
        f.set_buffers(buffers)
    return (yield Sum(*totals, then=same))


def from_version_1(old: State, plan: Plan) -> Checkpoint:
    """`old` is emptied, so that its arrays are freed as the run replaces them."""
    training: GossipState | SolverState
    if isinstance(plan.method, GossipPlan):
        training = _gossip(old, plan.method, is_plugin=plan.problem.choice.algorithm not in GOSSIP)
    else:
        training = SolverState(old.x, old.k, None, old.measures, _search(old) if "base" in old else None)
    checkpoint = Checkpoint(Meter(old.rounds, old.bytes), old.trace, training, getattr(old, "buffers", None))
    vars(old).clear()
    return checkpoint


def _search(old: State) -> SearchState:
    solver: LBFGSState | NewtonState
    if "moves" in old:
        solver = LBFGSState(old.moves, old.changes, getattr(old, "orthant", None))
    else:
        solver = NewtonState(old.futile)
    accepted = Point(old.base, old.value, old.gradient, old.norm)
    return SearchState(solver, accepted, old.direction, old.length, old.promise)


def _gossip(old: State, plan: GossipPlan, is_plugin: bool) -> GossipState:
    node = old.node
    node_state = NodeState(
        k=node.k,
        oracle=OracleState(node.calls, node.first_draw, node.spent),
        estimator=None if is_plugin else _estimator(node),
        optimiser=HeavyBallState(node.velocity) if plan.steps.uses_momentum and node.calls else None,
        inner_total=node.inner_total if plan.averages and node.k else None,
    )
    return GossipState(
        x=old.x,
        rule=_rule(node, is_plugin),
        node=node_state,
        steps=_steps(old, plan.steps.init()),
        k=old.k,
        checks=old.checks,
        measures=old.measures,
        root=_root(old) if "first" in old else None,
    )


def _rule(node: State, is_plugin: bool) -> Iterate:
    if is_plugin:
        return PluginState(node.x, {key: value for key, value in vars(node).items() if key not in BUILT_IN})
    if "y" in node:
        return TrackingState(node.x, node.y, node.v)
    return CorrectionState(node.x, node.c) if "c" in node else Iterate(node.x)


def _estimator(node: State) -> EstimatorState:
    if "table" in node:
        return SagaState(node.table, node.table_mean)
    if "snapshot" in node:
        return SvrgState(node.snapshot, node.snapshot_gradient)
    return RecursiveState(node.last_x, node.last_v) if "last_x" in node else None


def _steps(old: State, s: Any) -> StepState:
    s.size = old.step
    s.gamma = old.gamma
    s.momentum = old.momentum
    if isinstance(s, TheoryState | AdaptiveState):
        s.L = old.L
    if isinstance(s, AdaptiveState):
        s.best = old.best
        s.mu = old.mu
        s.damping = old.caution
        s.passed_a_check = old.node.survived
        s.probe = getattr(old, "probe", None)
    return s


def _root(old: State) -> RootState:
    progress = Progress(old.idle_since, old.idle, old.best_error, old.mark and tuple(old.mark))
    history = History(old.first, old.best_objective, progress, old.retreats)
    return RootState(history, Secant(*old.seen) if "seen" in old else None)
