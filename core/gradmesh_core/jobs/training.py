"""Training, to an answer that is near the optimum or to the reason why there is none.

A method stops at a small gradient. The distance to the optimum is then measured, and if that is too large
the method goes on with a smaller tolerance.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.dispersion import improve_alpha
from gradmesh_core.jobs.hazards import examine_cox
from gradmesh_core.jobs.inference import Inference, infer, infer_robustly
from gradmesh_core.jobs.plan import Plan
from gradmesh_core.jobs.resuming import keeping_buffers, resume
from gradmesh_core.jobs.sandwich import Sandwich
from gradmesh_core.jobs.separation import find_separation
from gradmesh_core.methods.distance import distance
from gradmesh_core.methods.exact.line_search import LineSearch, SolverPlan, SolverState
from gradmesh_core.methods.gossip.loop import Gossip, GossipState
from gradmesh_core.methods.gossip.plan import GossipPlan
from gradmesh_core.methods.gossip.stopping import Progress
from gradmesh_core.methods.networks.loop import NetworkPlan, NetworkState
from gradmesh_core.objectives.cox import CoxModel
from gradmesh_core.objectives.supervised import LinearModel, Supervised
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import option

NEAR = 1e-6  # the relative error of a coefficient that has converged
NEAR_IN_FLOAT32 = 1e-2
MAX_RETRIES = 4
OVERSHOOT = 30  # a retry aims this much nearer than it must, as the gradient falls faster than the distance


@dataclass
class Trained:
    state: GossipState | SolverState | NetworkState
    inference: Inference | None = None  # for an unpenalised linear score
    error: str | None = None  # why it did not converge, where more is known than the method can say
    notes: list[str] = field(default_factory=list)


def train(job: Job, plan: Plan) -> Routine[Trained]:
    notes = yield from resume(job, plan)
    s: Any = job.state.training or _loop(job, plan, None).init()
    job.state.training = s
    f = plan.problem.f
    trained = Trained(s, notes=notes)
    near = _near(plan)
    while True:
        run = _loop(job, plan, s.tolerances[-1] if s.tolerances else None).run(s)
        yield from keeping_buffers(job, f, run)
        if s.status not in ("converged", "not_converged"):
            return trained
        if isinstance(f, LinearModel) and s.status == "converged" and (yield from improve_alpha(f, s.x)):
            s.status = None
            s.root = None  # what it remembers is of another objective
            continue
        yield from _examine(plan, trained)
        if trained.error or not (s.status == "converged" or s.tolerances):
            return trained
        away = yield from _distance(job, plan, trained, near)
        if away <= near:
            s.status = "converged"
            yield from _finish(job, plan, trained)
            return trained
        if not _worth_retrying(plan, trained, away):
            s.status = "not_converged"
            trained.error = _too_far(job, plan, s.k, away)
            return trained
        gradient = s.measures["stationary_gap"] ** 0.5 / f.unit / f.scale
        s.tolerances = [*s.tolerances, gradient * max(near / away, 1e-8) / OVERSHOOT]
        s.status = None
        if isinstance(s, GossipState) and s.root:  # its records are of an error that is now weighed anew
            s.root.history.progress = Progress(since=s.k)


def _finish(job: Job, plan: Plan, trained: Trained) -> Routine[None]:
    """What is worked out only once the answer stands."""
    problem = plan.problem
    f = problem.f
    if not isinstance(f, LinearModel) or problem.encoding is None:
        return
    if f.family.alpha == 0:
        target = problem.encoding.target
        trained.notes.append(
            f"alpha is 0, so this is the Poisson fit: {target} varies no more than that allows"
        )
    if not trained.inference:
        return
    x = trained.state.x
    if job.spec.se != "model":
        sandwich = Sandwich(
            problem.min_count, job.secret, [node == job.mesh.root for node in job.local_nodes]
        )
        trained.inference = yield from infer_robustly(
            f, x, problem.encoding, problem.rows, problem.rows_mark, sandwich
        )
    if isinstance(f, CoxModel):
        trained.inference = yield from examine_cox(job, problem, x, trained.inference)


def _method(plan: Plan) -> GossipPlan | SolverPlan:
    assert not isinstance(plan.method, NetworkPlan)
    return plan.method


def _loop(job: Job, plan: Plan, tol: float | None) -> Any:
    """`tol` replaces the plan's."""
    method = _method(plan)
    problem = plan.problem
    if isinstance(method, SolverPlan):
        return LineSearch(replace(method, tol=tol or method.tol), problem.f, job.local_nodes, problem.rows)
    stopping = replace(method.stopping, gradient_tol=tol)
    return Gossip(replace(method, stopping=stopping), problem.f, job.mesh, job.local_nodes, problem.rows)


def _uses_hessian(plan: Plan) -> bool:
    return isinstance(plan.method, SolverPlan) and plan.method.solver.needs_hessian


def _examine(plan: Plan, trained: Trained) -> Routine[None]:
    """For an unpenalised linear score: inference, and the search for separation."""
    problem = plan.problem
    f = problem.f
    s = trained.state
    if not isinstance(f, LinearModel) or f.penalty or problem.encoding is None:
        return
    if len(s.x) > limits.HESSIAN_PARAMETERS:
        note = f"no standard errors: they take {limits.HESSIAN_PARAMETERS:,} parameters at most"
        trained.notes += [] if note in trained.notes else [note]
        return
    trained.inference = yield from infer(f, s.x, problem.encoding, problem.rows, problem.rows_mark)
    if trained.inference.may_be_separated:
        newton_end = s.x if _uses_hessian(plan) else None
        if separation := (yield from find_separation(f, newton_end, problem.encoding, problem.rows)):
            s.status = "not_converged"
            trained.error = separation.message()


def _near(plan: Plan) -> float:
    """A tolerance above the method's default allows a distance that is as many times larger."""
    method = _method(plan)
    if plan.problem.f.start.dtype == np.float32:
        return NEAR_IN_FLOAT32 if _tol(method) < 1e-4 else 0.1
    default = 1e-8 if isinstance(method, SolverPlan) else 1e-10
    return min(NEAR * max(_tol(method) / default, 1), 0.1)


def _tol(method: GossipPlan | SolverPlan) -> float:
    return method.tol if isinstance(method, SolverPlan) else method.stopping.tol


def _distance(job: Job, plan: Plan, trained: Trained, near: float) -> Routine[float]:
    """The relative error of the answer, or a bound on it that is under `near`."""
    f = plan.problem.f
    s = trained.state
    # Newton's method stops by this very distance, and a network has no one optimum to be near.
    if _uses_hessian(plan) or (isinstance(f, Supervised) and not f.scores.linear):
        return 0.0
    if trained.inference:
        return trained.inference.distance
    value = s.measures["objective"] / f.unit**2
    gradient = s.measures["stationary_gap"] ** 0.5 / f.unit / np.min(f.sizes)
    if f.convexity and (bound := f.error_bound(gradient / f.convexity, value)) <= near:
        return bound
    max_sums = min(max(s.k, 30), 300)
    return (yield from distance(f, s.x, value, len(job.local_sites), job.mesh.n, near, max_sums))


def _worth_retrying(plan: Plan, trained: Trained, away: float) -> bool:
    s = trained.state
    assert not isinstance(s, NetworkState)
    f = plan.problem.f
    method = _method(plan)
    budget = method.iterations if isinstance(method, SolverPlan) else method.stopping.iterations
    # Going on along a direction of separation would only take the gradient to where nothing can be measured.
    if f.may_have_no_minimum and not trained.inference and away > 1e-4:
        return False
    can_go_on = s.k < budget and s.measures["stationary_gap"] > 0
    return s.status == "converged" and can_go_on and len(s.tolerances) < MAX_RETRIES


def _too_far(job: Job, plan: Plan, k: int, away: float) -> str:
    spec = job.spec
    problem = plan.problem
    how_far = f"{away:.1g} of their size or more" if math.isfinite(away) else "far"
    fault = (
        f"{problem.choice.algorithm} did not converge in {k:,} iterations: the gradient is small, "
        f"but the parameters are still {how_far} from the optimum"
    )
    if k == spec.iterations:
        return f"{fault}; raise " + option("iterations")
    if not isinstance(problem.f, LinearModel):
        remedy = ", or change " + option("step") if spec.step != "auto" else ""
        return f"{fault}, as the objective is nearly flat; rescale it or its parameters" + remedy
    cause = f"{fault}, as columns are nearly collinear or on very different scales"
    if spec.step != "auto":
        return f"{cause}; leave out " + option("step")
    if problem.f.may_have_no_minimum:
        cause += ", or may predict the target perfectly"
    newton = len(problem.f.start) <= limits.HESSIAN_PARAMETERS and not spec.nonconvex
    remedy = "give " + option("algorithm") + " newton, or" if newton else "give"
    return f"{cause}; " + remedy + " a larger " + option("l2")
