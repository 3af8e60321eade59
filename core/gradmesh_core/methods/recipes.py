"""The papers' names as rows of one table, and every choice that a job leaves to us."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradmesh_core import limits
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec, dashed
from gradmesh_core.methods.gossip import estimators, rules
from gradmesh_core.methods.gossip.estimators import Estimator
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.objectives.base import Objective


class Recipe(NamedTuple):
    estimator: Estimator
    update: str  # local, dgd, or the default form of tracking
    alone: str  # its name on one node, where it is the centralized baseline


GOSSIP = {
    "local": Recipe(estimators.full, "local", "GD"),
    "dgd": Recipe(estimators.full, "dgd", "GD"),
    "dsgd": Recipe(estimators.stochastic, "dgd", "minibatch SGD"),
    "gt": Recipe(estimators.full, "semi-atc", "GD"),
    "gt-dsgd": Recipe(estimators.stochastic, "atc", "minibatch SGD"),
    "gt-saga": Recipe(estimators.saga, "cta", "SAGA"),
    "gt-svrg": Recipe(estimators.svrg, "cta", "SVRG"),
    "gt-sarah": Recipe(estimators.sarah, "cta", "SARAH"),
    "gt-hsgd": Recipe(estimators.hybrid, "atc", "hybrid SGD"),
}
CURVATURE = ("newton", "lbfgs")
GOSSIP_OPTIONS = (
    "form", "step", "schedule", "batch", "inner", "inner_end", "beta", "momentum",
    "local_steps", "noise", "mixing",
)  # fmt: skip
NEWTON_SIZE = 1_000  # parameters, past which `auto` finds a Hessian too large to send
NEWTON_WORK = 1e11  # rows × parameters², past which it finds one too slow to form
SAGA_TABLE = 500_000_000  # numbers


def check_algorithm(spec: Spec, plugins: Mapping[str, Method]) -> None:
    if spec.algorithm not in ("auto", *CURVATURE, *GOSSIP, *plugins):
        known = ", ".join([*CURVATURE, *GOSSIP, *plugins])
        raise InputError(f"there is no algorithm {spec.algorithm!r:.60}; choose from {known}")


def choose(spec: Spec, size: int, rows: list[int]) -> tuple[str, str]:
    """The algorithm, and why. An online objective has zeros for rows."""
    convex_linear = not (spec.objective or spec.hidden or spec.nonconvex)
    asked = [dashed(name) for name in GOSSIP_OPTIONS if name in spec.changes()]
    if spec.algorithm in CURVATURE and asked:
        raise InputError(f"{asked[0]} is for the gossip methods; {spec.algorithm} has no use for it")
    if spec.algorithm == "newton" and not convex_linear:
        raise InputError("newton needs a convex linear model; use lbfgs or a tracking method")
    if spec.algorithm == "newton" and size > limits.HESSIAN_PARAMETERS:
        raise InputError(f"newton takes {limits.HESSIAN_PARAMETERS:,} parameters, not {size:,}; use lbfgs")
    if spec.algorithm != "auto":
        return spec.algorithm, "it was asked for"
    if spec.noise is not None or not any(rows):
        return "gt-dsgd", "the objective is online"
    if spec.hidden or (spec.objective and size > NEWTON_SIZE):
        return "gt-dsgd", "a network, or any large objective, is trained on minibatches"
    if spec.batch:
        return "gt-svrg", "--batch asks for minibatches, and variance reduction keeps the answer exact"
    if asked:
        return "gt", f"{asked[0]} asks for a gossip method"
    if not convex_linear:
        return "gt", "the objective is not known to be convex"
    if size <= NEWTON_SIZE and max(rows) * size**2 <= NEWTON_WORK:
        return "newton", f"a convex linear model whose Hessian is small ({size:,} parameters)"
    return "lbfgs", f"a convex linear model whose Hessian is too large ({size:,} parameters)"


@dataclass(frozen=True)
class Plan:
    """A gossip method with all its settings."""

    method: Method
    estimator: Estimator
    update: str  # which recursion bounds the step: local, dgd, or a form of tracking
    noisy: bool  # the estimate's variance never vanishes
    exact: bool  # the method's limit is a stationary point of F
    noise: float | None
    batch: int
    epoch: int  # iterations in which the samples add up to a shard
    inner: int
    beta: float
    iterations: int
    tol: float
    eps: float  # of the parameters' type

    def settings(self) -> dict[str, Any]:
        """Those that this method uses, for the result."""
        used = {
            "form": self.update if self.update in rules.FORMS else None,
            "batch": None if self.estimator is estimators.full else self.batch,
            "inner": self.inner if self.estimator in (estimators.svrg, estimators.sarah) else None,
            "beta": self.beta if self.estimator is estimators.hybrid else None,
        }
        return {name: value for name, value in used.items() if value is not None}


def plan(spec: Spec, algorithm: str, f: Objective, rows: list[int], plugins: Mapping[str, Method]) -> Plan:
    noise = f.noise if spec.noise is None else spec.noise
    online = noise is not None or f.rows is None
    if algorithm in GOSSIP:
        estimator, update, _ = GOSSIP[algorithm]
    else:
        estimator, update = estimators.stochastic if spec.batch or online else estimators.full, "semi-atc"
    if spec.form != "auto":
        if update not in rules.FORMS:
            raise InputError(f"--form is for the tracking methods; {algorithm} has none")
        update = spec.form
    if spec.local_steps > 1 and update in rules.FORMS:
        if spec.form not in ("auto", "semi-atc"):
            raise InputError(f"tracking with --local-steps has the form semi-atc, not {spec.form}")
        update = "semi-atc"
    if estimator is estimators.full and (spec.noise or spec.batch):
        option = "--noise" if spec.noise else "--batch"
        raise InputError(f"{algorithm} takes full gradients, so {option} does nothing; use dsgd or gt-dsgd")
    if online and estimator in (estimators.saga, estimators.svrg, estimators.sarah):
        raise InputError(f"{algorithm} needs rows to sample, and this objective is online; use gt-hsgd")
    if estimator is estimators.saga and max(rows) * f.factor_size > SAGA_TABLE:
        raise InputError(f"gt-saga's table would pass {SAGA_TABLE:,} numbers; gt-svrg needs none")
    if spec.l1 and spec.local_steps > 1:
        raise InputError("--l1 cannot go with --local-steps, which would not reach its optimum")

    m = sum(rows) / len(rows)
    batch = spec.batch or 1 if online else min(spec.batch or math.ceil(m**0.5), max(rows))
    epoch = 10 if online else math.ceil(m / batch)
    noisy = estimator in (estimators.stochastic, estimators.hybrid) and noise != 0
    exact = not noisy and (update in rules.FORMS or len(rows) == 1)
    eps = float(np.finfo(f.start.dtype).eps)
    return Plan(
        method=plugins[algorithm] if algorithm not in GOSSIP else _rule(update, spec.local_steps),
        estimator=estimator,
        update=update,
        noisy=noisy,
        exact=exact,
        noise=noise,
        batch=batch,
        epoch=1 if estimator is estimators.full else epoch,
        inner=spec.inner or epoch,
        beta=spec.beta or 1 / epoch,
        iterations=spec.iterations or (200_000 if exact else min(max(2_000, 10 * epoch), 20_000)),
        tol=max(1e-10, 100 * eps) if spec.tol is None else spec.tol,
        eps=eps,
    )


def _rule(update: str, local_steps: int) -> Method:
    if update == "local":
        return rules.local
    if update == "dgd":
        return rules.dgd if local_steps == 1 else rules.local_dgd
    return rules.FORMS[update] if local_steps == 1 else rules.local_tracking
