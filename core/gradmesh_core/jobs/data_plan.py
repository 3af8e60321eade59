"""The part of a job's plan that is made before any data is seen."""

from gradmesh_core.data.plan import DataPlan
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec


def data_plan(spec: Spec, policy: Policy) -> DataPlan:
    family = "logistic" if spec.positive else spec.family
    return DataPlan(
        target=spec.target,
        family=None if family == "auto" else family,
        positive=spec.positive,
        drop=spec.drop,
        categorical=spec.categorical,
        baseline=spec.baseline,
        mentioned=spec.mentioned(),
        complete_rows=spec.missing == "drop",
        holdout=spec.holdout,
        intercept=spec.intercept,
        seed=spec.seed,
        min_count=max(spec.min_count, policy.min_count),
        site_min_count=policy.min_count,
    )
