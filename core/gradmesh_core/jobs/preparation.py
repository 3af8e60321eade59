"""From the sites' tables to the shards and columns that a job uses, under whatever rules the sites have."""

from dataclasses import replace

from gradmesh_core.data.derivation import Derivation
from gradmesh_core.data.table import Table
from gradmesh_core.jobs.cohort import select_cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.cox_set_up import prepare_cox
from gradmesh_core.jobs.data_plan import data_plan, roles_of
from gradmesh_core.jobs.formula_set_up import prepare_formula
from gradmesh_core.jobs.set_up import Prepared, set_up_cohort
from gradmesh_core.protocol.requests import Routine


def prepare(job: Job, sites: dict[str, Table]) -> Routine[Prepared]:
    """`sites` is emptied, to free the tables."""
    spec = job.spec
    plan = replace(data_plan(spec, job.policy), seed=job.sample_seed)
    if formula := spec.terms():
        prepared = yield from prepare_formula(job, sites, plan, formula)
    else:
        cohort = yield from select_cohort(job, sites)
        prepared = yield from set_up_cohort(job, plan, cohort)
        prepared = prepared.derived_by(Derivation(spec.definitions(), [], roles_of(spec)))
    return (yield from prepare_cox(job, prepared)) if plan.family == "cox" else prepared
