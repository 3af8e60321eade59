"""The part of a job's plan that is made before any data is seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gradmesh_core.data.missing_codes import codes_by_column
from gradmesh_core.data.narrowing import Criteria
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.roles import Roles
from gradmesh_core.data.table import key
from gradmesh_core.expressions.formula import column_name
from gradmesh_core.expressions.tree import Call, Column, Definition, Number, conditions, labels_sought
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.stored_model import stored_model


def reading(spec: Spec) -> dict[str, Any]:
    """The keywords of `read` for this job, but for `named`, which a site's rules may withhold."""
    if spec.kind == "evaluate":
        model = stored_model(spec).model
        own = reading(replace(spec, kind="fit", model=None, na=(*model.encoding.na, *spec.na)))
        encoding = model.encoding
        amounts = [] if encoding.labels else [encoding.target]
        return own | {
            "labels": (*own["labels"], *model.reading["labels"]),
            "target": encoding.target,
            "quantities": (*amounts, *encoding.derivation.roles.numeric),
        }
    formula = spec.terms()
    compared = [column for column, _ in labels_sought(*spec.expressions())]
    compared += [factor.column for factor in formula.factors if factor.kind == "C"] if formula else []
    return {
        "labels": (*spec.categorical, *spec.baseline, *spec.levels, *compared, *filter(None, [spec.cluster])),
        "target": target_of(spec),
        "na": codes_by_column(spec.na),
        "sought": _values_named(spec),
        "quantities": _quantities(spec),
    }


def _values_named(spec: Spec) -> dict[str, list[str]]:
    """By column. In a file with value labels, they may be labels or codes."""
    formula = spec.terms()
    pairs: list[tuple[str | None, str | None]] = [(target_of(spec), value) for value in spec.positive]
    pairs += spec.baseline.items()
    pairs += [(name, level) for name, levels in spec.levels.items() for level in levels]
    pairs += [(factor.column, factor.reference) for factor in formula.factors] if formula else []
    named: dict[str, list[str]] = {}
    for name, value in pairs:
        if name and value:
            named.setdefault(name, []).append(value)
    return named


def _quantities(spec: Spec) -> list[str]:
    """The columns that must be numbers, whatever value labels they have."""
    target = None if spec.family in ("auto", "logistic", "softmax", "cox") else target_of(spec)
    return [*roles_of(spec).numeric, *filter(None, [target])]


def target_of(spec: Spec) -> str | None:
    formula = spec.terms()
    return column_name(formula.target) if formula and formula.target else spec.target or spec.event


def family_of(spec: Spec) -> str | None:
    """The one that the options name or imply. None leaves it to the target's values."""
    if spec.family != "auto":
        return spec.family
    return "cox" if spec.time or spec.event else "logistic" if spec.positive else None


def wants_errors(spec: Spec) -> bool:
    """Whether the options are those of inference, so that a classifier gets no penalty by default."""
    return bool(spec.formula) or spec.se != "model" or family_of(spec) == "cox"


def roles_of(spec: Spec) -> Roles:
    return Roles(spec.exposure, spec.offset, spec.case_weights, spec.time, spec.cluster)


def criteria_of(spec: Spec, policy: Policy, needed: Sequence[str], more: Sequence[Definition]) -> Criteria:
    condition = spec.condition()
    roles = roles_of(spec)
    # A row that stands for no case must not count towards K, or towards any level.
    has_cases = [Call("!=", (Column(spec.case_weights), Number(0.0)))] if spec.case_weights else []
    return Criteria(
        definitions=[*spec.definitions(), *more],
        conditions=[*(conditions(condition) if condition else []), *has_cases],
        needed=list({key(name): name for name in (*roles.columns, *needed)}.values()),
        roles=roles,
        as_is=spec.as_is,
        screens_needed=spec.kind not in ("fit", "describe"),
        min_count=max(spec.min_count, policy.min_count),
        site_min_count=policy.min_count,
    )


def data_plan(spec: Spec, policy: Policy) -> DataPlan:
    family = family_of(spec)
    is_plain = not (spec.hidden or spec.l1 or spec.nonconvex)
    return DataPlan(
        target=target_of(spec),
        family=family,
        positive=spec.positive,
        drop=(*spec.drop, *roles_of(spec).columns),
        categorical=(*spec.categorical, *spec.levels),
        baseline=spec.baseline,
        levels=spec.levels,
        na=spec.na,
        as_is=spec.as_is,
        mentioned=spec.model_columns(),
        missing=spec.missing,
        regression_has_errors=is_plain and not spec.l2,
        classifier_has_errors=is_plain and (spec.l2 == 0 or (wants_errors(spec) and spec.l2 is None)),
        holdout=spec.holdout,
        intercept=spec.intercept and family != "cox",
        seed=spec.seed,
        min_count=max(spec.min_count, policy.min_count),
        job_min_count=spec.min_count,
        site_min_count=policy.min_count,
    )
