"""A fit's scores out of fold, and the penalty that they choose."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import INTERCEPT, Encoding
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.evaluate.content import Tuning
from gradmesh_core.jobs.evaluate.rows import Scored
from gradmesh_core.jobs.evaluate.scoring import score
from gradmesh_core.jobs.evaluate.screening import screen
from gradmesh_core.jobs.evaluate.validation import is_of_site
from gradmesh_core.jobs.folds import Folds, make_folds
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.jobs.result import Result
from gradmesh_core.jobs.tuning import before_tuning, tune, tuned_problem, with_penalty
from gradmesh_core.methods.exact.refit import Refit, refit
from gradmesh_core.objectives.folds import Start, Training
from gradmesh_core.objectives.supervised import LinearModel
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import Message, listed, option


@dataclass
class CrossValidation:
    """Its three steps come before set-up, before training and after it. A resumed job takes each again."""

    job: Job
    folds: Folds | None = None
    tuning: Tuning | None = None

    def check_options(self) -> None:
        spec = self.job.spec
        if spec.nonconvex:
            raise InputError(
                self._asked + " is for convex models, so it cannot go with " + option("nonconvex")
            )
        if spec.case_weights:
            raise InputError(
                self._asked + " counts each row once, so it cannot go with " + option("case_weights")
            )
        if spec.cluster and spec.cv != "site":
            fault = " would part the rows of a cluster, and flatter the model; give "
            raise InputError(self._asked + fault + option("cv") + " site")
        if len(spec.tuned) > 1:
            raise InputError(
                "cv chooses one penalty; give a number to " + option("l1") + " or " + option("l2")
            )
        if spec.tuned and spec.family == "negative-binomial":
            raise InputError(
                self._asked + " is not for the negative binomial; use " + option("family") + " poisson"
            )
        if spec.cv == "site" and self.job.mesh.n < 2:
            raise InputError(option("cv") + " site needs two sites or more; give a number of folds")
        if spec.tuned:
            self.job.spec = before_tuning(spec)

    def prepare(self, problem: Problem) -> Routine[Problem]:
        """Deal the folds. If they choose a penalty, the job and the problem then have it."""
        job = self.job
        encoding = problem.encoding
        assert encoding is not None
        predictors = encoding.derivation.predictors([feature.name for feature in encoding.features])
        if job.spec.cv == "site" and any(is_of_site(encoding, name) for name in predictors):
            fault = (
                " site cannot score a site whose term was not fitted; take site out of the model, or give "
            )
            raise InputError(option("cv") + fault + "a number of folds")
        if not problem.f.penalty and len(problem.f.start) > limits.HESSIAN_PARAMETERS:
            fault = f" needs a penalty past {limits.HESSIAN_PARAMETERS:,} parameters; give "
            raise InputError(option("cv") + fault + option("l2"))
        self.folds = yield from make_folds(job, problem)
        if not job.spec.tuned:
            return problem
        self.tuning = tuning = yield from tune(job.spec.tuned[0], problem, self.folds)
        job.spec = replace(with_penalty(job.spec, tuning.penalty, tuning.chosen), tuned=())
        return tuned_problem(problem, tuning)

    def assess(self, problem: Problem, x: Array, result: Result) -> Routine[Result]:
        job = self.job
        folds = self.folds
        f = problem.f
        model = result.model
        assert folds and model and isinstance(f, LinearModel)
        for fold in folds.objectives:
            if fold.part:
                fold.part.family = f.family  # with any dispersion that training found
        start = Start(f, x.astype(float))
        fits = yield from refit([Training(start, fold, f.penalty) for fold in folds.objectives], problem.rows)
        result.warnings.extend(_failures(folds, fits, f, model.encoding))
        if all(fit.x is None for fit in fits):
            return result
        scored = [self._out_of_fold(problem, f, model, fits, name) for name in job.local_sites]
        screened = yield from screen(job, model.encoding, scored, problem.min_count)
        result.warnings.extend("in cross-validation, " + each for each in screened.warnings(job.mesh.names))
        found = yield from score(job, model.encoding, scored, screened, problem.min_count)
        shared = "The columns' scaling, levels and knots come from all rows"
        shared += ", as do the imputed values" * problem.imputed
        shared += ", as does the dispersion" * (model.encoding.family == "negative-binomial")
        notes = [shared + ".", *folds.notes, *found.notes]
        found = structs.replace(found, folds=job.spec.cv, tuning=self.tuning, notes=notes)
        return replace(result, cross_validation=found)

    @property
    def _asked(self) -> Message:
        tuned = self.job.spec.tuned
        return option(tuned[0]) + " cv" if tuned else option("cv")

    def _out_of_fold(
        self, problem: Problem, f: LinearModel, model: Model, fits: list[Refit], site: str
    ) -> Scored:
        """The site's rows, each scored by the fit that did not see it."""
        assert self.folds and problem.prepared
        prints = problem.prepared.cohort.prints.get(site)
        parts = [Scored.none(model.encoding.outputs)]
        for j, (shards, (x, _)) in enumerate(zip(self.folds.held_out, fits, strict=True)):
            if x is not None and site in shards:
                shard = shards[site]
                own = Model.unscaled(model.encoding, [], x, f.design.scaling)
                with at_site(site):
                    parts.append(
                        Scored.of(own, shard.train, None if prints is None else prints[shard.positions], j)
                    )
        return Scored.joined(parts)


def _failures(folds: Folds, fits: list[Refit], f: LinearModel, encoding: Encoding) -> list[str]:
    """A warning for each cause for which folds have no fit."""
    failed: dict[str, list[str]] = {}
    for name, (x, flat) in zip(folds.names, fits, strict=True):
        if flat is not None:
            weights = np.abs(f.design.scaling.standardised(flat.reshape(encoding.outputs, -1))).max(axis=0)
            columns = np.array(encoding.names())[weights > 1e-4 * weights.max()].tolist()
            columns = [column for column in columns if column != INTERCEPT] or columns
            failed.setdefault(f"cannot fit {listed(columns)}, as when they lack a level", []).append(name)
        elif x is None:
            failed.setdefault("have no best fit, as when they are separated", []).append(name)
    remedy = "; a small " + option("l2") + " gives every fold a fit"
    return [
        f"cross-validation does not score {listed(names)}: the other rows {cause}" + remedy
        for cause, names in failed.items()
    ]
