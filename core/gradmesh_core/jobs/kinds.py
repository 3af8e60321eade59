"""A whole job, from tables to a result, as one generator. The simulator and the agents both run this."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs.inference import infer
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.problem import Problem, pose
from gradmesh_core.jobs.result import SUCCESS, Result
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.exact.lbfgs import LBFGS
from gradmesh_core.methods.exact.newton import Newton
from gradmesh_core.methods.gossip.loop import Gossip
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.methods.gossip.plugin import guarded
from gradmesh_core.methods.recipes import CURVATURE, GOSSIP, NEWTON_SIZE, check_algorithm, plan
from gradmesh_core.objectives.custom import Custom
from gradmesh_core.objectives.supervised import LinearModel, Supervised
from gradmesh_core.protocol.meter import metered
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Check, Routine, Sum, intercept
from gradmesh_core.scoring import scores_of, tally


def run(
    spec: Spec,
    mesh: Mesh,
    sites: dict[str, Any],
    *,
    methods: Mapping[str, Method] = {},
    floor: int = 1,
    saved: State | None = None,
) -> Routine[Result]:
    """Run a job for the nodes held here, whose data `sites` has by name (see `pose`).

    `floor` is the site's own least `min_count`. `saved` is a Check's state: set-up runs again, and
    training then goes on from there.
    """
    s = State()
    return metered(_run(spec, mesh, sites, methods, floor, saved, s), s, mesh)


def _run(
    spec: Spec,
    mesh: Mesh,
    sites: dict[str, Any],
    methods: Mapping[str, Method],
    floor: int,
    saved: State | None,
    s: State,
) -> Routine[Result]:
    check_algorithm(spec, methods)
    index = {name: position for position, name in enumerate(mesh.names)}
    held, plugins = (
        [index[name] for name in sites],
        {name: guarded(name, m, list(sites)) for name, m in methods.items()},
    )
    problem = yield from pose(spec, mesh.names, sites, floor)
    f, notes = problem.f, list(problem.notes)
    if spec.find_optimum and isinstance(f, LinearModel) and not spec.nonconvex:
        yield from _find_optimum(problem, len(held), s)
    if saved is not None:
        vars(s).update(vars(saved))
        vars(saved).clear()
        if f.buffers is not None:
            f.set_buffers(s.buffers)

    settings: dict[str, Any] = {}
    if problem.algorithm in CURVATURE:
        training = (Newton if problem.algorithm == "newton" else LBFGS)(spec, f, len(held), problem.rows).run(
            s
        )
    else:
        chosen = plan(spec, problem.algorithm, f, problem.rows, plugins)
        training = Gossip(spec, chosen, mesh, f, held, problem.rows).run(s)
        settings = chosen.settings()
        if mesh.n == 1 and problem.algorithm in GOSSIP:
            notes.append(f"on one site, {problem.algorithm} is centralized {GOSSIP[problem.algorithm].alone}")
        elif not chosen.exact:
            why = "its gradients are noisy" if chosen.update not in ("local", "dgd") else "it has no tracking"
            notes.append(f"this is not the pooled fit: {problem.algorithm} stops short of it, as {why}")
    yield from training if f.buffers is None else intercept(training, Check, partial(_with_buffers, f))

    if getattr(s, "momentum", 0):
        settings["momentum"] = s.momentum
    extras = yield from _assess(spec, problem, s, notes)
    return Result(
        status=s.status,
        algorithm=problem.algorithm,
        reason=problem.reason,
        family=problem.encoding.family if problem.encoding else None,
        iterations=s.k,
        rounds=s.rounds,
        sites=[{"name": name, "rows": rows} for name, rows in zip(mesh.names, problem.rows, strict=True)],
        objective=s.measures["objective"],
        gradient_norm=s.measures["stationary_gap"] ** 0.5,
        disagreement=s.measures["agreement_error"] ** 0.5,
        network={"topology": mesh.topology, "weights": mesh.weights, "lambda": mesh.lam},
        settings=settings,
        notes=notes,
        history=s.trace,
        **extras,
    )


def _with_buffers(f: Any, milestone: Check) -> Routine[None]:
    milestone.state.buffers = f.buffers
    yield milestone


def _find_optimum(problem: Problem, held: int, s: State) -> Routine[None]:
    """Solve the model outright. It is a yardstick, so its rounds and bytes are not the method's."""
    f, solved, counts = problem.f, State(), (s.rounds, s.bytes)
    solver = Newton if len(f.start) <= NEWTON_SIZE else LBFGS
    talk = solver(Spec(tol=1e-8 if solver is Newton else 1e-10), f, held, problem.rows).run(solved)
    yield from intercept(talk, Check, _skip)
    if solved.status == "converged":
        f.optimum = solved.x, solved.measures["objective"] / f.unit**2
    s.rounds, s.bytes = counts


def _skip(milestone: Check) -> Routine[None]:
    yield from ()


def _assess(spec: Spec, problem: Problem, s: State, notes: list[str]) -> Routine[dict[str, Any]]:
    """The result's model and all that is said of it. Separation turns the status to `not_converged`."""
    f, encoding, found = problem.f, problem.encoding, {}
    if (
        isinstance(f, LinearModel)
        and encoding
        and not f.penalty
        and s.status in ("converged", "not_converged")
    ):
        if len(s.x) <= limits.HESSIAN_PARAMETERS:
            found = dict((yield from infer(f, s.x, encoding, problem.rows)))
        else:
            notes.append(f"no standard errors: they take {limits.HESSIAN_PARAMETERS:,} parameters at most")
    if cause := found.pop("separation", None):
        s.status = "not_converged"
        return {"error": cause}
    if s.status not in SUCCESS:
        blame = (yield from f.blame()) if isinstance(f, Custom) else ""
        return {"error": _failure(spec, problem, s) + blame}
    if not isinstance(f, Supervised) or encoding is None:
        return {"point": s.x, "buffers": (yield from _mean_buffers(problem))}
    if spec.holdout:
        found["holdout"] = yield from _score_holdout(problem, f, encoding.family, s.x)
    return found | {"model": Model.unscaled(encoding, list(spec.hidden), s.x, f.design.scaling)}


def _failure(spec: Spec, problem: Problem, s: State) -> str:
    own_step = isinstance(spec.step, float)
    if s.status == "diverged":
        remedy = (
            "give a smaller --step, or none" if own_step else "check the scale of the data and the objective"
        )
        return f"{problem.algorithm} diverged by iteration {s.k:,}; {remedy}"
    remedy = "raise --iterations or --tol" + (", or change --step" if own_step else "")
    if not spec.standardize and problem.algorithm in GOSSIP:
        remedy += ", or leave out --no-standardize"
    norm = s.measures["stationary_gap"] ** 0.5
    return f"{problem.algorithm} did not converge in {s.k:,} iterations (‖∇F‖ = {norm:.2g}); {remedy}"


def _mean_buffers(problem: Problem) -> Routine[Array | None]:
    f = problem.f
    if f.buffers is None:
        return None
    shares = 1 / len(problem.rows) if f.rows is None else f.rows[:, None] / sum(problem.rows)
    return (yield Sum(f.buffers * shares, wide=True))


def _score_holdout(problem: Problem, f: Supervised, family: str, x: Array) -> Routine[dict[str, float]]:
    centre = f.scale if family == "poisson" else 0.0
    totals = tally(family, np.zeros((1, 0)), np.zeros(0))
    for block in problem.held_out.blocks if problem.held_out else []:
        scores, _ = f.scores(np.broadcast_to(x, (len(block.y), len(x))), block)
        totals = totals + tally(family, np.hstack(list(scores)), block.y.ravel(), centre)
    return (yield Sum(totals[None], wide=True, then=lambda total: scores_of(family, total, f.unit)))
