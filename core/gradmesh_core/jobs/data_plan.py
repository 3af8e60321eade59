"""The part of a job's plan that is made before any data is seen."""

from typing import Any

from gradmesh_core.data.missing_codes import codes_by_column
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec


def reading(spec: Spec) -> dict[str, Any]:
    """The keywords of `read` for this job, but for `named`, which a site's rules may withhold."""
    return {
        "labels": (*spec.categorical, *spec.baseline),
        "target": spec.target,
        "na": codes_by_column(spec.na),
    }


def data_plan(spec: Spec, policy: Policy) -> DataPlan:
    family = "logistic" if spec.positive else spec.family
    is_plain = not (spec.hidden or spec.l1 or spec.nonconvex)
    return DataPlan(
        target=spec.target,
        family=None if family == "auto" else family,
        positive=spec.positive,
        drop=spec.drop,
        categorical=spec.categorical,
        baseline=spec.baseline,
        na=spec.na,
        as_is=spec.as_is,
        mentioned=spec.mentioned(),
        missing=spec.missing,
        regression_has_errors=is_plain and not spec.l2,
        classifier_has_errors=is_plain and spec.l2 == 0,
        holdout=spec.holdout,
        intercept=spec.intercept,
        seed=spec.seed,
        min_count=max(spec.min_count, policy.min_count),
        job_min_count=spec.min_count,
        site_min_count=policy.min_count,
    )
