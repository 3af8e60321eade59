"""Which options a job has a use for. One that would do nothing is refused, and never ignored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.table import key
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import columns_in
from gradmesh_core.jobs.choice import (
    GOSSIP_OPTIONS,
    asks_for_optimizer,
    compresses_gossip,
    has_own_start,
    may_gossip,
    may_train_network,
    topology_changes,
)
from gradmesh_core.jobs.data_plan import family_of
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.jobs.spec import DATA, Spec
from gradmesh_core.methods.gossip.node import Node
from gradmesh_core.methods.gossip.rules import Rule
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS, Recipe
from gradmesh_core.objectives.functions import FUNCTIONS
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import Message, option, rows_of

DATA_OPTIONS = tuple(item.name for item in Spec.options() if item.metadata["group"] == DATA)
ROLE_OPTIONS = ("exposure", "offset", "case_weights", "time", "event")
TABLE_OPTIONS = (
    *DATA_OPTIONS,
    *ROLE_OPTIONS,
    "family",
    "se",
    "cv",
    "standardize",
    "intercept",
    "hidden",
    "split",
)
COUNT_FAMILIES = ("poisson", "negative-binomial")


@dataclass(frozen=True)
class Run:
    """What is known of a job. Before set-up there is no problem, and the algorithm may still be `auto`."""

    spec: Spec
    problem: Problem | None = None

    @property
    def algorithm(self) -> str:
        return self.problem.choice.algorithm if self.problem else self.spec.algorithm

    @property
    def family(self) -> str | None:
        """None until it is known."""
        return (
            self.problem.encoding.family if self.problem and self.problem.encoding else family_of(self.spec)
        )

    @property
    def is_penalised(self) -> bool:
        spec = self.spec
        return bool(spec.l1 or spec.l2 or spec.nonconvex or spec.tuned or (self.problem and self.problem.l2))

    @property
    def recipe(self) -> Recipe | None:
        return GOSSIP.get(self.algorithm)

    @property
    def plugin(self) -> bool:
        return self.algorithm not in ("auto", *SOLVERS, *GOSSIP)

    @property
    def full_gradients(self) -> bool:
        return bool(self.recipe and not self.recipe.estimator.samples)

    @property
    def draws_for_itself(self) -> bool:
        """Whether the objective is online and makes its own measurements."""
        f = self.problem and self.problem.f
        return bool(f and f.rows is None and f.noise is None and self.spec.noise is None)

    @property
    def has_optimizer(self) -> bool:
        """Whether it is certain that the run is one of `methods.networks`."""
        if self.problem:
            return bool(self.problem.choice.optimizer)
        return asks_for_optimizer(self.spec) and may_train_network(self.spec)

    @property
    def lacks_optimizer(self) -> bool:
        return not self.has_optimizer if self.problem else self.algorithm not in ("auto", "gt-dsgd")

    @property
    def refuses_optimizer(self) -> bool:
        return self.lacks_optimizer and (asks_for_optimizer(self.spec) or self.algorithm != "gt-dsgd")

    @property
    def averages_exactly(self) -> bool:
        """Whether it is certain that an optimizer's gradients are compressed, and so never gossiped."""
        return bool(self.problem and self.problem.choice.compress != "none")

    def lacks(self, setting: str) -> bool:
        return self.plugin or bool(self.recipe and setting not in self.recipe.estimator.settings)


class Use(NamedTuple):
    options: tuple[str, ...]
    idle: Callable[[Run], object]  # true only once it is certain
    used_by: str
    but: str  # why not here; it may name the {algorithm} or the {family}


def _users_of(setting: str) -> str:
    return " and ".join(name for name, recipe in GOSSIP.items() if setting in recipe.estimator.settings)


# fmt: off
USES = (
    Use(TABLE_OPTIONS, lambda run: run.spec.objective,
        "a model of a table", "this job minimises an objective, which prepares any data itself"),
    Use(("exposure",), lambda run: run.family not in (None, *COUNT_FAMILIES),
        f"the families of counts, {' and '.join(COUNT_FAMILIES)}", "this model is {family}"),
    Use(("offset",), lambda run: run.family == "softmax",
        "models with one score", "softmax has one for each class, and adding to all changes nothing"),
    Use(("time", "event"), lambda run: run.family not in (None, "cox"),
        "the family cox", "this model is {family}"),
    Use(("target",), lambda run: run.family == "cox",
        "the other families", "a cox model's outcome is its time and its event"),
    Use(("intercept",), lambda run: run.family == "cox",
        "the other families", "a cox model has each site's baseline hazard in place of an intercept"),
    Use(("hidden",), lambda run: run.family == "cox",
        "the other families", "a cox model has a linear score"),
    Use(("holdout",), lambda run: run.family == "cox",
        "the other families", "a cox model is scored by cross-validation or by evaluate"),
    Use(("batch", "epochs", "noise"), lambda run: run.family == "cox",
        "losses that add up over rows", "a cox model's ties each row to all the others at risk"),
    Use(("se",), lambda run: run.spec.hidden,
        "linear scores", "a network has no standard errors"),
    Use(("se",), lambda run: run.spec.tol == 0 or (run.recipe and run.recipe.estimator.noisy),
        "fits that converge", "this one runs for its budget, and so has no standard errors"),
    Use(("se",), lambda run: run.problem and run.problem.imputed,
        "complete rows", "this fit imputes missing cells, and so has no standard errors"),
    Use(("se",), lambda run: run.problem and len(run.problem.f.start) > limits.HESSIAN_PARAMETERS,
        f"models of up to {limits.HESSIAN_PARAMETERS:,} parameters", "this one has more"),
    Use(("cv",), lambda run: run.spec.hidden,
        "linear scores", "this job trains a network, which a holdout can score"),
    Use(("dimension", "spread"), lambda run: run.spec.objective not in FUNCTIONS,
        f"the test functions {' and '.join(FUNCTIONS)}", "this job has none"),
    # The optimum of pl is known, so its trace has what the option promises.
    Use(("find_optimum",),
        lambda run: run.spec.objective != "pl"
            and (run.spec.objective or run.spec.hidden or run.spec.nonconvex),
        "convex linear models", "this job fits none"),
    Use(GOSSIP_OPTIONS, lambda run: run.algorithm in SOLVERS,
        "the gossip methods, such as gt", "this job runs {algorithm}"),
    Use(("init",), lambda run: not has_own_start(run.spec),
        "networks and your own objectives", "this job has neither"),
    Use(("warmup", "weight_decay", "clip"), lambda run: run.lacks_optimizer,
        "gt-dsgd on an objective with rows", "this job runs {algorithm} with no optimizer"),
    Use(("optimizer",), lambda run: run.refuses_optimizer,
        "gt-dsgd on an objective with rows", "this job runs {algorithm} with no optimizer"),
    Use(("compress",),
        lambda run: run.refuses_optimizer and run.spec.compress.startswith(("lowrank", "int8")),
        "gt-dsgd on an objective with rows, unless it is randk or topk",
        "this job runs {algorithm} with no optimizer"),
    Use(("form", "schedule", "local_steps", "noise", "mixing", "l1"), lambda run: run.has_optimizer,
        "the talk's own recursions", "this job has an optimizer"),
    Use(("tol",), lambda run: run.has_optimizer and run.spec.tol,
        "methods that converge", "an optimizer runs for its budget"),
    Use(("weights", "link_loss"), lambda run: run.averages_exactly,
        "gossip", "compressed gradients are averaged exactly"),
    Use(("epochs",),
        lambda run: run.algorithm in SOLVERS or run.full_gradients or run.spec.noise is not None
            or (run.plugin and not run.spec.batch) or (run.problem and not any(run.problem.rows)),
        "methods that take minibatches of rows, such as gt-dsgd", "here {algorithm} takes none"),
    Use(("check_every",), lambda run: run.algorithm in SOLVERS,
        "the gossip methods, such as gt", "{algorithm} checks at every iteration"),
    Use(("weights", "mixing", "link_loss", "compress"), lambda run: not may_gossip(run.algorithm),
        "methods that average with neighbours, such as gt", "{algorithm} never does"),
    Use(("form",), lambda run: run.recipe and not run.recipe.rule.tracks,
        "the tracking methods, such as gt", "{algorithm} has no tracker"),
    Use(("form", "local_steps"), lambda run: run.algorithm in ("push-pull", "exact-diffusion"),
        "gt and its kin", "{algorithm} has one recursion, with one gradient a round"),
    Use(("weights", "mixing"), lambda run: run.algorithm == "push-pull",
        "doubly stochastic weights", "push-pull has its own, from the degrees or from a given matrix"),
    Use(("form",), lambda run: run.plugin and run.spec.step != "auto",
        "the built-in tracking methods and the automatic step", "{algorithm} has its own recursion"),
    Use(("batch",), lambda run: run.full_gradients,
        "methods that sample, such as gt-dsgd", "{algorithm} takes full gradients"),
    Use(("noise",), lambda run: run.full_gradients and run.spec.noise != 0,
        "methods that sample, such as gt-dsgd", "{algorithm} takes full gradients"),
    Use(("batch",), lambda run: run.draws_for_itself,
        "objectives with `rows`", "this one draws its own measurements"),
    Use(("batch",), lambda run: run.spec.noise == 0,
        "minibatches and noisy measurements", "this job measures gradients exactly"),
    Use(("inner", "inner_end"), lambda run: run.lacks("inner"),
        _users_of("inner"), "{algorithm} has no inner loop"),
    Use(("beta",), lambda run: run.lacks("beta"),
        _users_of("beta"), "this job runs {algorithm}"),
    Use(("local_steps",), lambda run: run.plugin,
        "the built-in gossip methods", "{algorithm} decides for itself when to exchange"),
)
# fmt: on


def idle_options(spec: Spec, problem: Problem | None = None) -> dict[str, Message]:
    """The options that this job has no use for, whether it gives them or not, each with its refusal."""
    run = Run(spec, problem)
    idle: dict[str, Message] = {}
    for use in USES if spec.kind == "fit" else ():  # `Spec` gives any other kind only those that it uses
        for name in use.options if use.idle(run) else ():
            named = option(name, off=getattr(Spec, name, None) is True)
            but = use.but.format(algorithm=run.algorithm, family=run.family)
            idle.setdefault(name, named + f" is for {use.used_by}, but {but}; leave it out")
    return idle


def refuse_idle_options(spec: Spec, problem: Problem | None = None) -> None:
    """Without the problem, this refuses what the options alone show."""
    given = spec.changes()
    refusals = [refusal for name, refusal in idle_options(spec, problem).items() if name in given]
    for refusal in refusals or _idle_values(spec, problem):
        raise InputError(refusal)


def _idle_values(spec: Spec, problem: Problem | None) -> Iterator[Message]:
    """Options that the job has a use for, but not with these values."""
    if spec.kind != "fit":
        if topology_changes(spec):
            fault = f" is for gossip, but {spec.kind} adds up over one tree; give a fixed graph"
            yield "a changing " + option("topology") + fault
        return
    if spec.tuned and (spec.objective or spec.hidden):
        yield option(spec.tuned[0]) + " cv is for a linear score of a table's columns; give a number"
    yield from _unfit_for_rates(Run(spec, problem))
    if family_of(spec) == "cox":
        yield from _unfit_for_cox(Run(spec, problem))
    target = problem.encoding.target if problem and problem.encoding else spec.target or spec.event
    for name in ("categorical", "baseline"):  # `drop` may list every outcome, as the target is no predictor
        if target and key(target) in map(key, getattr(spec, name)):
            remedy = option("family") + " and " + option("positive") + " say how that is modelled"
            yield option(name) + f" is for the other columns, but {target} is the target; " + remedy
    run = Run(spec, problem)
    if topology_changes(spec) and (run.averages_exactly or not may_gossip(run.algorithm)):
        fault = "compressed gradients are averaged" if run.averages_exactly else f"{run.algorithm} adds up"
        fault = f" is for gossip, but {fault} over one tree; "
        yield "a changing " + option("topology") + fault + "give a fixed graph, or a gossip method such as gt"
    if compresses_gossip(spec) and run.has_optimizer:
        fault = f" {spec.compress} is for the gossip methods, but this job has an optimizer; "
        yield option("compress") + fault + "give lowrank or int8, or no optimizer"
    if spec.step == "theory" and run.has_optimizer:
        yield option("step") + " theory is for the talk's own recursions, but this job has an optimizer"
    if spec.objective and problem and problem.f.validation_rows and not problem.choice.optimizer:
        fault = f"validation needs an optimizer, but this job runs {problem.choice.algorithm} with none; "
        remedy = "give " + option("optimizer") + " adamw or muon and no " + option("algorithm")
        online = "give the objective `rows`"
        yield Message(fault + (remedy if any(problem.rows) else online) + ", or no validation")
    largest = max(problem.rows) if problem else 0
    if not largest:
        return
    if spec.batch and spec.batch > largest and spec.noise is None:
        fault = f" {spec.batch:,} is more than any site has, which is {rows_of(largest)} at most"
        yield option("batch") + fault + "; lower it, or use gt for full gradients"
    if spec.holdout and not round(spec.holdout * largest):
        yield option("holdout") + f" {spec.holdout:g} of {rows_of(largest)} keeps none back; raise it"


def _unfit_for_rates(run: Run) -> Iterator[Message]:
    spec = run.spec
    if spec.se != "model" and run.is_penalised:
        penalty = [*spec.tuned, *(name for name in ("l1", "nonconvex") if getattr(spec, name)), "l2"][0]
        fault = " needs standard errors, but this fit has a penalty, and so has none; leave out "
        yield option("se") + fault + option(penalty)
    if spec.case_weights and spec.holdout:
        fault = " keeps back rows and not cases, so it cannot go with "
        yield option("holdout") + fault + option("case_weights") + "; leave one out"
    is_solved = run.algorithm in ("auto", *SOLVERS) and not (spec.hidden or spec.tol == 0)
    if run.family == "negative-binomial" and not is_solved:
        yield (
            "negative-binomial finds its alpha only for a linear score that newton or lbfgs fits to the end; "
            "leave out the options of other methods, or give " + option("family") + " poisson"
        )
    samples = spec.batch or (run.recipe and run.recipe.estimator.samples)
    for role in ("exposure", "offset", "case_weights"):
        if getattr(spec, role) and samples and run.problem and run.problem.min_count > 1:
            fault = " could let one row stand out in a minibatch, which a site's "
            remedy = " does not allow; use newton, lbfgs or gt, with a linear score"
            yield option(role) + fault + option("min_count") + remedy


def _unfit_for_cox(run: Run) -> Iterator[Message]:
    spec = run.spec
    if not (spec.time and spec.event):
        yield (
            "a cox model needs both " + option("time") + ", the column of follow-up times, and "
            + option("event") + ", the column that says whether the event happened then"
        )  # fmt: skip
    elif key(spec.time) == key(spec.event):
        yield option("time") + " and " + option("event") + f" both name {spec.time}; give each its own column"
    formula = spec.terms()
    if formula and spec.time and key(spec.time) in map(key, columns_in(*formula.expressions())):
        yield f"{spec.time} is part of the outcome, so it cannot predict it; take it out of " + option(
            "formula"
        )
    if formula and formula.target:
        yield "a cox model's outcome is its time and its event; begin " + option("formula") + " with its ~"
    if run.recipe and run.recipe.estimator.samples:
        fault = (
            f"{run.algorithm} takes minibatches, but a cox model ties each row to all the others at risk; "
        )
        yield fault + "give " + option("algorithm") + " newton, lbfgs or gt"


def needing_settle(name: str, rule: Rule[Any]) -> Rule[Any]:
    """A plug-in's rule for a job with an L1 penalty, which only `node.settle` applies.

    Only running it can tell. It has two iterations, as a method's first may just set things up.
    """
    settled = False

    class Watched(Node):
        def settle(self, x: Array) -> Array:
            nonlocal settled
            settled = True
            return super().settle(x)

    def update(state: Any, node: Node) -> Routine[None]:
        yield from rule.update(state, node if settled else Watched(**vars(node)))
        if not settled and node.state.k > 0:
            fault = f" is for methods that pass each new iterate through `node.settle`, but {name} does not"
            raise InputError(option("l1") + fault)

    return replace(rule, update=update)
