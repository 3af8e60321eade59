"""Set-up for a formula: its factors are agreed as any columns are, and its products and curves follow.

The columns that those make are set up in turn, so the sites' rules apply to what is really summed.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
from msgspec import structs

from gradmesh_core import limits
from gradmesh_core.data.columns import ALL
from gradmesh_core.data.derivation import Derivation
from gradmesh_core.data.features import Feature
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.setup import Agreement, agree_on_layout
from gradmesh_core.data.shard import Shard
from gradmesh_core.data.table import Table, key
from gradmesh_core.data.terms import Term, code_terms, with_terms
from gradmesh_core.disclosure.quantiles import Sought, pooled_quantiles
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.expressions.formula import CURVES, Factor, Formula
from gradmesh_core.expressions.tree import Definition, Number, spelled
from gradmesh_core.jobs.cohort import BY_THE_RULES, Cohort, select_cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.data_plan import roles_of
from gradmesh_core.jobs.set_up import Prepared, set_up_cohort, set_up_shards
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import listed, option


def prepare_formula(job: Job, sites: dict[str, Table], plan: DataPlan, formula: Formula) -> Routine[Prepared]:
    spec = job.spec
    if plan.target is None:
        raise InputError(option("formula") + " needs a target before its ~, unless the family is cox")
    if plan.family == "cox":  # the baseline hazard takes the intercept's place, whatever the formula says
        formula = structs.replace(formula, intercept=True)
    values = [Definition(name, value) for name, value in formula.values().items()]
    needed = list(dict.fromkeys([plan.target, *formula.values()]))
    cohort = yield from select_cohort(job, sites, needed, values)
    _refuse_few_complete_rows(plan, cohort, needed)
    for name, table in cohort.tables.items():
        cohort.tables[name] = replace(table, columns={own: table.columns[own] for own in needed}, matrix=None)

    plan = _for_factors(plan, formula)
    prepared = yield from set_up_cohort(job, plan, cohort)
    by_name = {key(feature.name): feature for feature in prepared.agreed.encoding.features}
    features = {
        factor: by_name[key(factor.column)] for factor in formula.factors if key(factor.column) in by_name
    }
    knots = yield from _knots(prepared, features)
    terms = code_terms(formula, features, knots, intercept=formula.intercept)
    if plan.stage == "factors":
        prepared = yield from _set_up_terms(
            job, replace(plan, intercept=plan.intercept and formula.intercept), prepared, terms
        )
    prepared = prepared.derived_by(Derivation([*spec.definitions(), *values], terms, roles_of(spec)))
    names = [":".join(factor.name for factor in term) for term in formula.terms]
    if lost := [name for name in names if name not in prepared.agreed.encoding.terms()]:
        prepared.agreed.warnings.append(f"the model lacks {listed(lost)} of its formula; the notes say why")
    return prepared


def _refuse_few_complete_rows(plan: DataPlan, cohort: Cohort, needed: list[str]) -> None:
    costs = {name: rows for reason, rows in cohort.excluded for name in needed[1:] if reason == f"no {name}"}
    lost = sum(costs.values())
    if plan.missing == "auto" and lost > sum(cohort.rows):
        raise InputError(
            f"a formula needs complete rows, and {lost:,} of {lost + sum(cohort.rows):,} have a missing cell "
            f"({listed(list(costs))}); take such columns out, or give "
            + option("missing")
            + " drop to fit the rest"
        )


def _for_factors(plan: DataPlan, formula: Formula) -> DataPlan:
    """The cohort has no missing cell left, so none is looked for."""
    as_labels = [factor for factor in formula.factors if factor.kind == "C"]
    references = {factor.column: factor.reference for factor in as_labels if factor.reference is not None}
    columns = set(map(key, formula.values()))
    for name in ("baseline", "levels"):
        if strangers := [column for column in getattr(plan, name) if key(column) not in columns]:
            raise InputError(option(name) + f" names {listed(strangers)}, which is no factor of the formula")
    is_simple = formula.intercept and all(
        len(term) == 1 and term[0].kind not in CURVES for term in formula.terms
    )
    return replace(
        plan,
        drop=(),
        categorical=(*plan.categorical, *(factor.column for factor in as_labels)),
        baseline={**plan.baseline, **references},
        as_is=(*plan.as_is, "site"),
        mentioned=(),
        missing="impute",
        stage="only" if is_simple else "factors",
    )


def _knots(prepared: Prepared, features: Mapping[Factor, Feature]) -> Routine[dict[Factor, list[float]]]:
    """Each spline's, with the two outer ones. Those that the formula does not give are pooled quantiles."""
    agreed = prepared.agreed
    for factor, feature in features.items():
        if factor.kind in CURVES and feature.levels is not None:
            raise InputError(f"{factor.spelled()} needs numbers, but {factor.column} holds labels")
    splines = [factor for factor in features if factor.kind in ("bs", "ns")]
    open_ended = [factor for factor in splines if factor.df or not factor.bounds]
    sought = [
        _sought(agreed, prepared.shards, features[factor], factor.knot_shares()) for factor in open_ended
    ]
    quantiles = dict(
        zip(open_ended, (yield from pooled_quantiles(sought, agreed.site_min_count)), strict=True)
    )
    return {factor: _all_knots(factor, quantiles.get(factor, [0.0, 0.0])) for factor in splines}


def _sought(agreed: Agreement, shards: Mapping[str, Shard], feature: Feature, shares: list[float]) -> Sought:
    j = agreed.encoding.names().index(feature.name)
    values = np.sort(np.concatenate([feature.values(shard.train) for shard in shards.values()]))
    return Sought(values, sum(agreed.rows), float(agreed.mean[j]), float(agreed.deviation[j]), shares)


def _all_knots(factor: Factor, quantiles: list[float]) -> list[float]:
    lowest, *inner, highest = quantiles
    inner = list(factor.knots) or inner
    if factor.bounds:
        lowest, highest = factor.bounds
    elif factor.kind == "bs" and inner:  # its bounds change no curve, so they make way for the knots
        room = (max(highest, inner[-1]) - min(lowest, inner[0])) / 20
        lowest = lowest if lowest < inner[0] else inner[0] - room
        highest = highest if highest > inner[-1] else inner[-1] + room
    knots = [lowest, *inner, highest]
    if any(low >= high for low, high in pairwise(knots)):
        shown = listed([spelled(Number(knot)) for knot in knots], 10)
        raise InputError(
            f"the knots of {factor.spelled()} would be {shown}, which do not rise; give fewer, or your own"
        )
    return knots


def _set_up_terms(job: Job, plan: DataPlan, first: Prepared, terms: list[Term]) -> Routine[Prepared]:
    """Set up the terms' columns. The factors have been checked, and these would raise false alarms."""
    size = sum(term.size for term in terms)
    if size > limits.HESSIAN_PARAMETERS:
        raise InputError(f"the formula makes {size:,} columns; the limit is {limits.HESSIAN_PARAMETERS:,}")
    with at_site(listed(job.local_sites)):
        job.policy.check_model(size, sum(first.agreed.rows), bool(job.spec.hidden))
    alone = {key(term.name) for term in terms if term.is_a_column}
    features = first.agreed.encoding.features
    plan = replace(
        plan,
        family=first.agreed.encoding.family,
        baseline={
            each.name: each.baselines[0] for each in features if each.baselines and key(each.name) in alone
        },
        as_is=(ALL,),
        stage="columns",
    )
    shards = {name: _expanded(shard, terms) for name, shard in first.shards.items()}
    layout = yield from agree_on_layout(plan, job.mesh.names, shards)
    agreed = yield from set_up_shards(job, plan, shards, first.cohort.prints, layout)
    agreed = replace(
        agreed,
        notes=list(dict.fromkeys([*first.agreed.notes, *agreed.notes])),
        warnings=list(dict.fromkeys([*agreed.warnings, *first.agreed.warnings])),
    )
    protected = [(BY_THE_RULES, agreed.protected)] if agreed.protected else []
    return Prepared(agreed, shards, first.cohort, [*first.excluded, *protected])


def _expanded(shard: Shard, terms: list[Term]) -> Shard:
    train = with_terms(shard.train, terms, [shard.target])
    return replace(
        shard, train=train, holdout=shard.holdout and with_terms(shard.holdout, terms, [shard.target])
    )
