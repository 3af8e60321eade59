"""A Spec says what the user asked for. A Plan is what runs: every choice that was left to us, made once.

Nothing outside `jobs` sees a Spec; each module gets its own part of the Plan.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradmesh_core import theory
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs.choice import is_hidden_or_large
from gradmesh_core.jobs.clashes import refuse_clashes
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.network_plan import iterations_for, network_plan
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.jobs.scale import check_gossip_scale
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.uses import needing_settle
from gradmesh_core.methods.exact.line_search import SolverPlan
from gradmesh_core.methods.gossip import mixing, rules
from gradmesh_core.methods.gossip.adaptive import AdaptiveStep
from gradmesh_core.methods.gossip.checks import CheckBudget
from gradmesh_core.methods.gossip.compression import compressor_named, in_full, share_of
from gradmesh_core.methods.gossip.estimators import Estimator, Full, Stochastic
from gradmesh_core.methods.gossip.held_step import HeldNetworkStep, HeldStep
from gradmesh_core.methods.gossip.mixer import Mixer
from gradmesh_core.methods.gossip.network_step import FADING, NetworkStep
from gradmesh_core.methods.gossip.optimisers import HeavyBall, Plain
from gradmesh_core.methods.gossip.plan import GossipPlan, Sampling
from gradmesh_core.methods.gossip.plugin import plugin_rule
from gradmesh_core.methods.gossip.steps import FixedStep, Schedule, StepRule, TheoryStep
from gradmesh_core.methods.gossip.stopping import StoppingRule
from gradmesh_core.methods.networks.loop import NetworkPlan
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS, Recipe
from gradmesh_core.objectives.base import Objective
from gradmesh_core.wording import listed, option

SAGA_TABLE = 500_000_000  # numbers
MAX_AVERAGING_GAIN = 3


@dataclass(frozen=True)
class Plan:
    problem: Problem  # the objective, with its columns and penalty
    method: GossipPlan | SolverPlan | NetworkPlan
    notes: list[str]


def resolve(job: Job, problem: Problem) -> Plan:
    spec = job.spec
    name = problem.choice.algorithm
    if solver := SOLVERS.get(name):
        tol = 1e-8 if spec.tol is None else spec.tol
        return Plan(problem, SolverPlan(solver, tol, spec.iterations or solver.max_iterations), [])
    if problem.choice.optimizer:
        return Plan(problem, network_plan(job, problem), [])
    check_gossip_scale(problem.f, name)
    method = _gossip(job, name, problem)
    notes = []
    if job.mesh.n == 1 and name in GOSSIP:
        notes.append(f"on one site, {name} is centralized {GOSSIP[name].centralized}")
    elif name in GOSSIP and not method.stopping.exact and (method.estimator.noisy or not method.rule.tracks):
        why = "its gradients are noisy" if method.rule.tracks else "it has no tracking"
        notes.append(f"this is not the pooled fit: {name} stops short of it, as {why}")
    return Plan(problem, method, notes)


def _gossip(job: Job, name: str, problem: Problem) -> GossipPlan:
    spec = job.spec
    f = problem.f
    rows = problem.rows
    noise = f.noise if spec.noise is None else spec.noise
    online = noise is not None or f.rows is None
    refuse_clashes(spec, name, job.mesh)
    mixer = _mixer(job, name)
    if name in GOSSIP:
        recipe = GOSSIP[name]
    else:
        rule = plugin_rule(name, job.methods[name], job.local_sites, spec.seed, mixer)
        if spec.l1 and job.saved is None:
            rule = needing_settle(name, rule)
        recipe = Recipe(Stochastic() if spec.batch or online else Full(), rule, name, has_theorem=True)
    estimator = recipe.estimator
    local_steps = spec.local_steps or recipe.local_steps
    network = not online and _is_network(spec, f)
    # On a network the step matters more than a round, and cta bears the smallest.
    default = rules.ATC if network and recipe.rule is rules.CTA and spec.step == "auto" else recipe.rule
    rule = _rule(spec, name, default, local_steps)
    recipe = recipe._replace(rule=rule, local_steps=local_steps)
    _check_estimator(name, estimator, online, max(rows) * f.factor_size)
    if spec.l1 and (local_steps > 1 or rule.sums):
        clash = option("l1") + " cannot go with " + (name if rule.sums else option("local_steps"))
        raise InputError(clash + ", which would not reach its optimum")

    sampling = _sampling(job, problem, noise, online)
    if problem.encoding and estimator.samples and not online:
        with at_site(listed(job.local_sites)):
            job.policy.check_batch(sampling.batch)
    mesh = mixing.as_mixed(job.mesh, mixer.chebyshev_order)
    share = share_of(spec.compress)
    edge = _edge(rule, mesh, share)
    if share:
        mesh = mixing.as_compressed(mesh, share)
    if spec.epochs and not online:
        iterations = iterations_for(spec.epochs / local_steps, sampling.batch, rows)
        spec = replace(spec, iterations=iterations, tol=spec.tol or 0.0)
    stopping = _stopping(spec, estimator, rule, sampling, mesh, f)
    budget = _budget(spec, recipe, sampling, stopping) if network else None
    stopping = replace(stopping, wary=network and estimator.samples)
    if budget and budget.sampled:
        stopping = replace(stopping, tol=0.0, exact=False, noisy=True)
    steps = _steps(spec, recipe, sampling, stopping, mesh, f, network, edge)
    return GossipPlan(
        estimator=estimator,
        optimiser=HeavyBall() if steps.uses_momentum else Plain(),
        rule=rule,
        steps=steps,
        stopping=stopping,
        sampling=sampling,
        local_steps=local_steps,
        averages=spec.inner_end == "average" and "inner" in estimator.settings,
        mixer=mixer,
        compress=in_full(spec.compress),
        check_every=spec.check_every,
        budget=budget,
    )


def _mixer(job: Job, name: str) -> Mixer:
    spec = job.spec
    compressor = compressor_named(spec.compress, spec.seed)
    return Mixer(
        compressor,
        compresses=compressor is not None or name not in GOSSIP,
        chebyshev_order=mixing.chebyshev_order(spec.mixing, job.mesh),
        lam=job.mesh.lam,
        weights_change=job.mesh.changes,
    )


def _is_network(spec: Spec, f: Objective) -> bool:
    """A small model with only one matrix is a linear one."""
    matrices = sum(len(shape) > 1 for shape in f.shapes)
    return matrices > 1 or is_hidden_or_large(spec, len(f.start))


def _rule(spec: Spec, name: str, rule: rules.Rule[Any], local_steps: int) -> rules.Rule[Any]:
    if spec.form != "auto":
        if local_steps > 1 and spec.form != "semi-atc":
            raise InputError(
                "tracking with " + option("local_steps") + f" has the form semi-atc, not {spec.form}"
            )
        # A plug-in keeps its own recursion; the form only says how large a step it bears.
        rule = rules.FORMS[spec.form] if name in GOSSIP else replace(rule, form=spec.form)
    return (rule.with_local_steps or rule) if local_steps > 1 else rule


def _check_estimator(name: str, estimator: Estimator[Any], online: bool, table: int) -> None:
    if estimator.needs_rows and online:
        raise InputError(f"{name} needs rows to sample, and this objective is online; use gt-hsgd")
    if estimator.has_table and table > SAGA_TABLE:
        raise InputError(f"{name}'s table would pass {SAGA_TABLE:,} numbers; gt-svrg needs none")


def _sampling(job: Job, problem: Problem, noise: float | None, online: bool) -> Sampling:
    spec = job.spec
    rows = problem.rows
    if online:
        batch = spec.batch or 1
        epoch = 10
        batch_cost = float(batch)
    else:
        mean_rows = sum(rows) / len(rows)
        batch = min(spec.batch or max(math.ceil(mean_rows**0.5), problem.min_count), max(rows))
        epoch = math.ceil(mean_rows / batch)
        batch_cost = float(np.minimum(rows, batch).mean())
    return Sampling(
        job.sample_seed,
        noise,
        batch,
        epoch,
        inner=spec.inner or epoch,
        beta=spec.beta or 1 / epoch,
        shard_cost=max(sum(rows) / len(rows), 1),
        batch_cost=batch_cost,
    )


def _stopping(
    spec: Spec, estimator: Estimator[Any], rule: rules.Rule[Any], sampling: Sampling, mesh: Mesh, f: Objective
) -> StoppingRule:
    noisy = estimator.noisy and sampling.noise != 0
    exact = not noisy and (rule.tracks or rule.is_plugin or mesh.n == 1)
    eps = float(np.finfo(f.start.dtype).eps)
    return StoppingRule(
        iterations=spec.iterations or (200_000 if exact else min(max(2_000, 10 * sampling.epoch), 20_000)),
        tol=max(1e-10, 100 * eps) if spec.tol is None else spec.tol,
        exact=exact,
        noisy=noisy,
        mixes=rule.mixes or rule.sums,
        adaptive=spec.step == "auto",
        may_give_up=spec.iterations is None,
        memory=max(10, sampling.epoch if estimator.samples else 1, 1 / (1 - mesh.lam)),
        scale=f.scale,
        eps=eps,
        limit_is_unknown=rule.is_plugin,
    )


def _budget(spec: Spec, recipe: Recipe, sampling: Sampling, stopping: StoppingRule) -> CheckBudget:
    """A tolerance needs the true gradient, and a job that sets its own checks wants true measures."""
    estimator = recipe.estimator
    may_converge = bool(spec.tol) or (stopping.exact and spec.tol is None)
    cost = estimator.cost(sampling.shard_cost, sampling.batch_cost, sampling.inner)
    return CheckBudget(
        sampled=estimator.samples and not (may_converge or spec.check_every),
        iterations=stopping.iterations,
        iteration_cost=recipe.local_steps * cost,
        may_stop_early=may_converge,
    )


def _edge(rule: rules.Rule[Any], mesh: Mesh, share: float | None) -> float:
    """The a·L up to which the rule is stable. `share` is that of a compressor."""
    if not rule.mixes:
        return 2.0
    edge = theory.stable_step(rule.form, mesh.spectrum)
    if rule is rules.PUSH_PULL and mesh.push_pull:
        edge /= mesh.push_pull.largest_share
    if mesh.changes and not mesh.symmetric:  # each turn rotates the disagreement, which the mean of W hides
        edge = min(edge, 1.0)
    if share:
        edge = min(edge, theory.compressed_step(share))
    return edge


def _steps(
    spec: Spec,
    recipe: Recipe,
    sampling: Sampling,
    stopping: StoppingRule,
    mesh: Mesh,
    f: Objective,
    network: bool,
    edge: float,
) -> StepRule[Any]:
    name, _, gamma = spec.schedule.partition(":")
    if name == "auto":
        fade = "stages" if recipe.rule.is_plugin else "fade"
        name = fade if stopping.adaptive and stopping.noisy else "constant"
    K = stopping.iterations
    offset = float(gamma or (K / 10 if stopping.adaptive else 1))
    schedule = Schedule(name, offset, K, math.sqrt(mesh.n / K), FADING if network else 1.0)
    momentum = spec.momentum or 0.0
    if isinstance(spec.step, float):
        return FixedStep(f, schedule, momentum, spec.step)
    if spec.step == "theory":
        if not recipe.has_theorem:
            raise InputError("the talk gives a step with constants only for gt, gt-dsgd and gt-sarah")
        inner = sampling.inner if "inner" in recipe.estimator.settings else None
        return TheoryStep(f, schedule, momentum, mesh.n, mesh.lam, inner)

    rule = recipe.rule
    long_strides = (
        schedule.name == "constant"
        and rule.stable_with_momentum
        and not recipe.estimator.samples
        and (mesh.symmetric or recipe.local_steps == 1)
    )
    # Nodes' minibatches are steep in different directions, so their average bears a larger step.
    risks_more = f.tolerates_large_steps and (mesh.symmetric or rule.sums)
    kind = NetworkStep if network and recipe.estimator.samples else AdaptiveStep
    if rule.is_plugin:
        kind = HeldNetworkStep if kind is NetworkStep else HeldStep
    return kind(
        f,
        schedule,
        momentum,
        edge=edge,
        spectral_gap=1 - max((real for real, _ in mesh.spectrum), default=0.0),
        local_steps=recipe.local_steps,
        exact=stopping.exact and not rule.is_plugin,
        noisy=stopping.noisy,
        long_strides=long_strides,
        adds_momentum=long_strides and spec.momentum is None and recipe.local_steps == 1,
        averaging_gain=min(math.sqrt(mesh.n), MAX_AVERAGING_GAIN) if risks_more else 1,
    )
