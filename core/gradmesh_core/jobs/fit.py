"""The job that fits a model: set-up, training, and what is said of the answer."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from gradmesh_core import VERSION
from gradmesh_core.jobs.choice import NEWTON_SIZE, check_algorithm, has_own_start
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.holdout import score_holdout
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.network_training import train_network
from gradmesh_core.jobs.plan import Plan, resolve
from gradmesh_core.jobs.plugin_names import prefer_plugin
from gradmesh_core.jobs.problem import Problem, build_problem
from gradmesh_core.jobs.record import resolved_options
from gradmesh_core.jobs.result import SUCCESS, Result
from gradmesh_core.jobs.resuming import as_begun
from gradmesh_core.jobs.scale import with_room_for
from gradmesh_core.jobs.training import Trained, train
from gradmesh_core.jobs.uses import refuse_idle_options
from gradmesh_core.jobs.warm_start import keep_for_later, start_from
from gradmesh_core.methods.exact.line_search import LineSearch, SolverPlan, SolverState
from gradmesh_core.methods.gossip.loop import GossipState
from gradmesh_core.methods.gossip.plan import GossipPlan
from gradmesh_core.methods.networks.loop import NetworkPlan, NetworkState
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS
from gradmesh_core.objectives.batch_norm import check_batch_norm
from gradmesh_core.objectives.buffers import mean_buffers
from gradmesh_core.objectives.custom import Custom
from gradmesh_core.objectives.supervised import LinearModel, Supervised
from gradmesh_core.protocol.requests import Routine, unchecked
from gradmesh_core.wording import option

if TYPE_CHECKING:
    from gradmesh_core.jobs.cross_validation import CrossValidation


def fit(job: Job, sites: dict[str, Any]) -> Routine[Result]:
    check_algorithm(job.spec, job.methods)
    yield from prefer_plugin(job)
    _check_options(job)
    validation = _cross_validation(job)
    problem = as_begun(job, (yield from build_problem(job, sites)))
    _check_options(job, problem)
    return (yield from with_room_for(problem.f, _fit(job, problem, validation)))


def _fit(job: Job, problem: Problem, validation: "CrossValidation | None") -> Routine[Result]:
    if validation:
        problem = yield from validation.prepare(problem)
    if job.spec.init:
        start_from(job.spec.init, job, problem)
    yield from check_batch_norm(problem.f, problem.f.start, problem.rows)
    plan = resolve(job, problem)
    if job.spec.find_optimum and isinstance(problem.f, LinearModel) and not job.spec.nonconvex:
        yield from _find_optimum(job, problem)
    if isinstance(plan.method, NetworkPlan):
        trained = yield from train_network(job, plan, plan.method)
    else:
        trained = yield from train(job, plan)
    result = yield from _assess(job, problem, trained, _result(job, plan, trained.state))
    if validation and result.model:
        result = yield from validation.assess(problem, trained.state.x, result)
    if job.policy.standing and has_own_start(job.spec) and not result.error:
        yield from keep_for_later(job, result)
    return replace(result, rounds=job.state.meter.rounds)


def _cross_validation(job: Job) -> "CrossValidation | None":
    if not (job.spec.cv or job.spec.tuned):
        return None
    from gradmesh_core.jobs.cross_validation import CrossValidation

    validation = CrossValidation(job)
    validation.check_options()
    return validation


def _check_options(job: Job, problem: Problem | None = None) -> None:
    """A job that is half done goes on, even if the release that began it let more options pass."""
    if job.saved is None:
        refuse_idle_options(job.spec, problem)


def _find_optimum(job: Job, problem: Problem) -> Routine[None]:
    """Solve the model outright. It is a yardstick, so its rounds and bytes are not the method's."""
    f = problem.f
    meter = structs.replace(job.state.meter)
    name, tol = ("newton", 1e-8) if len(f.start) <= NEWTON_SIZE else ("lbfgs", 1e-10)
    solver = SOLVERS[name]
    search = LineSearch(SolverPlan(solver, tol, solver.max_iterations), f, job.local_nodes, problem.rows)
    solved = search.init()
    yield from unchecked(search.run(solved))
    if solved.status == "converged":
        f.optimum = solved.x, solved.measures["objective"] / f.unit**2
    job.state.meter = meter


def _result(job: Job, plan: Plan, trained: GossipState | SolverState | NetworkState) -> Result:
    """What training alone says, with no model yet."""
    mesh = job.mesh
    problem = plan.problem
    settings = plan.method.settings() if isinstance(plan.method, GossipPlan) else {}
    if isinstance(plan.method, NetworkPlan):
        settings = {name: plan.method.options()[name] for name in ("optimizer", "compress", "batch", "step")}
    if isinstance(trained, GossipState) and trained.steps.momentum:
        settings["momentum"] = trained.steps.momentum
    assert trained.status is not None
    return Result(
        status=trained.status,
        algorithm=problem.choice.algorithm,
        reason=problem.choice.reason,
        automatic=job.spec.algorithm == "auto",
        family=problem.encoding.family if problem.encoding else None,
        iterations=trained.k,
        rounds=job.state.meter.rounds,
        sites=[{"name": name, "rows": rows} for name, rows in zip(mesh.names, problem.rows, strict=True)],
        objective=trained.measures["objective"],
        gradient_norm=trained.measures["stationary_gap"] ** 0.5,
        disagreement=trained.measures["agreement_error"] ** 0.5,
        network={"topology": mesh.topology, "weights": mesh.weights, "lambda": mesh.lam},
        settings=settings,
        notes=[*problem.notes, *plan.notes, *_plugin_notes(plan, trained)],
        warnings=list(problem.warnings),
        history=job.state.trace,
        job={"version": VERSION, "options": resolved_options(job, plan)},
        default_penalty=job.spec.l2 is None and problem.l2 > 0,
        flow=problem.flow,
        class_rows=problem.class_rows,
        validation=trained.validation if isinstance(trained, NetworkState) else [],
    )


def _plugin_notes(plan: Plan, trained: GossipState | SolverState | NetworkState) -> list[str]:
    """Nothing is known of a plug-in's limit, so only the last check can tell where it ended."""
    f = plan.problem.f
    if not (isinstance(plan.method, GossipPlan) and plan.method.rule.is_plugin):
        return []
    norm = trained.measures["stationary_gap"] ** 0.5
    if trained.status != "completed" or norm / f.unit / f.scale < np.finfo(f.start.dtype).eps ** 0.5:
        return []
    return [f"this is not the pooled fit: {plan.problem.choice.algorithm} ended where ‖∇F‖ = {norm:.2g}"]


def _assess(job: Job, problem: Problem, trained: Trained, result: Result) -> Routine[Result]:
    """Add the model and all that is said of it; or the cause of a failure."""
    f = problem.f
    encoding = problem.encoding
    x = trained.state.x
    inference = trained.inference
    result.notes.extend(trained.notes)
    if result.status not in SUCCESS:
        blame = (yield from f.blame()) if isinstance(f, Custom) else ""
        return replace(result, error=(trained.error or _failure(job, result)) + blame)
    if not isinstance(f, Supervised) or encoding is None:
        buffers = yield from mean_buffers(f, problem.rows)
        if buffers is not None:
            f.set_buffers(np.tile(buffers, (len(job.local_nodes), 1)))
        # Trained features may tell the sites apart where random ones did not.
        yield from check_batch_norm(f, x, problem.rows)
        return replace(result, point=x, buffers=buffers)
    if inference and problem.imputed:
        result.notes.append("no standard errors: they would be wrong, as missing cells were imputed")
    elif inference:
        result = replace(
            result,
            std_errors=inference.std_errors,
            covariance=inference.covariance,
            statistics=inference.statistics,
            rows_mark=inference.rows_mark,
        )
        result.warnings.extend(inference.warnings)
    if job.spec.holdout:
        result = replace(result, holdout=(yield from score_holdout(problem, f, x)))
    model = Model.unscaled(encoding, list(job.spec.hidden), x, f.design.scaling, f.family.alpha)
    return replace(result, model=model)


def _failure(job: Job, result: Result) -> str:
    own_step = isinstance(job.spec.step, float)
    remedy: str
    if result.status == "diverged":
        remedy = "check the scale of the data and the objective"
        if own_step:
            remedy = "give a smaller " + option("step") + ", or none"
        return f"{result.algorithm} diverged by iteration {result.iterations:,}; " + remedy
    remedy = "raise " + option("iterations") + " or " + option("tol")
    if own_step:
        remedy += ", or change " + option("step")
    if not job.spec.standardize and result.algorithm in GOSSIP:
        remedy += ", or leave out " + option("standardize", off=True)
    if result.algorithm not in (*GOSSIP, *SOLVERS):
        remedy += "; if it has no exact limit, give " + option("tol") + " 0 and " + option("iterations")
    fault = f"{result.algorithm} did not converge in {result.iterations:,} iterations"
    return f"{fault} (‖∇F‖ = {result.gradient_norm:.2g}); " + remedy
