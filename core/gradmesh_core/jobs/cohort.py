"""The rows and columns that a job is about: its definitions, its condition and the columns that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.computing import with_site
from gradmesh_core.data.flow import Flow
from gradmesh_core.data.narrowing import Criteria, narrow
from gradmesh_core.data.sources import screen_sources
from gradmesh_core.data.table import Table
from gradmesh_core.disclosure.definitions import refuse_singling_out, steps_of, tally_steps
from gradmesh_core.disclosure.fingerprints import fingerprints
from gradmesh_core.disclosure.leaving_out import MAX_PASSES, loss_warnings, padding_needed, staying
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.expressions.tree import Definition
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.data_plan import criteria_of
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed, option

BY_THE_RULES = "by the sites' rules"


@dataclass
class Cohort:
    """The first three are the local sites'. The rest is of the whole federation, and known to all."""

    tables: dict[str, Table]
    prints: dict[str, Array]  # each row's fingerprint, as the file has it; empty if no rules can bind
    positions: dict[str, Array]  # of the rows in the file
    excluded: list[tuple[str, int]] = field(default_factory=list)  # each reason, and the rows that it cost
    warnings: list[str] = field(default_factory=list)
    # These two are known only once something has been summed.
    rows: list[int] = field(default_factory=list)  # at each site
    min_count: int = 1  # the largest of the sites' own; above 1, the rules on totals bind

    def keep(self, site: str, stays: Array) -> None:
        if not stays.all():
            self.tables[site] = self.tables[site].take(np.flatnonzero(stays))
            self.positions[site] = self.positions[site][stays]
            if site in self.prints:
                self.prints[site] = self.prints[site][stays]

    def flow(self) -> Flow:
        return Flow.of(self.excluded, sum(self.rows), self.min_count)

    def sites(self, names: list[str]) -> list[dict[str, object]]:
        return [{"name": name, "rows": rows} for name, rows in zip(names, self.rows, strict=True)]


def select_cohort(
    job: Job, sites: dict[str, Table], needed: Sequence[str] = (), more: Sequence[Definition] = ()
) -> Routine[Cohort]:
    """`sites` is emptied, to free the tables. `more` definitions follow the job's own.

    A row must have a value in each role and each `needed` column, which the tables then have under that
    very name. It takes a Sum, unless it is a fit with nothing to do, and a Gather if it screens any column.
    """
    spec = job.spec
    if spec.pad and not job.memories:
        raise InputError(option("pad") + " is for standing sites, which remember earlier jobs; leave it out")
    # A standing site with no rules of its own still takes part in those of the others.
    may_have_rules = job.policy.min_count > 1 or job.memories
    prints = {name: fingerprints(table) for name, table in sites.items() if may_have_rules}
    positions = {name: np.arange(table.rows) for name, table in sites.items()}
    cohort = Cohort({name: sites.pop(name) for name in job.local_sites}, prints, positions)
    criteria = criteria_of(spec, job.policy, needed, more)
    if criteria.steps or criteria.definitions or spec.kind != "fit":
        yield from _apply(job, criteria, cohort)
    return cohort


def guarded_cohort(
    job: Job, sites: dict[str, Table], needed: Sequence[str] = (), more: Sequence[Definition] = ()
) -> Routine[Cohort]:
    """For a job that sums over all its cohort's rows: those also differ enough from every earlier job's."""
    cohort = yield from select_cohort(job, sites, needed, more)
    yield from keep_apart_from_earlier_jobs(job, cohort)
    return cohort


def keep_apart_from_earlier_jobs(job: Job, cohort: Cohort) -> Routine[None]:
    k = cohort.min_count
    causes: list[str] = []
    while k > 1:
        in_use = list(cohort.prints.values())
        if not (padding := (yield from padding_needed(job.memories, in_use, k, job.secret, job.spec.pad))):
            break
        causes.append(padding.cause)
        if len(causes) > MAX_PASSES:
            raise InputError(f"after leaving rows out {MAX_PASSES} times, {padding.cause}; change the cohort")
        leave_out(job, cohort, padding.positions, padding.cause)
    if causes:
        yield from count_losses(job, cohort, list(dict.fromkeys(causes)))


def leave_out(job: Job, cohort: Cohort, exposed: Sequence[Array], cause: str) -> None:
    """The rows at these positions at each local site, and enough others of its secret choice to make K."""
    for name, positions in zip(job.local_sites, exposed, strict=True):
        if len(positions):
            with at_site(name):
                cohort.keep(
                    name, staying(positions, cohort.prints[name], cohort.min_count, job.secret, cause)
                )


def count_losses(job: Job, cohort: Cohort, causes: Sequence[str]) -> Routine[None]:
    """One Sum, after `leave_out`. It brings the rows, the flow and the warnings up to date."""
    now = (yield Sum(_own_rows(job, cohort))).astype(int).tolist()
    lost = dict(zip(job.mesh.names, np.subtract(cohort.rows, now).tolist(), strict=True))
    cohort.rows = now
    cohort.excluded.append((BY_THE_RULES, sum(lost.values())))
    cohort.warnings[:0] = loss_warnings(lost, causes)


def _apply(job: Job, criteria: Criteria, cohort: Cohort) -> Routine[None]:
    names = job.mesh.names
    excluded = np.zeros((len(cohort.tables), len(criteria.steps)))
    lacks = np.zeros((len(criteria.labels), len(names)))
    apart = np.zeros((2, sum(1 for each in criteria.definitions for _ in steps_of(each))))
    sources = []
    for i, (name, node) in enumerate(zip(job.local_sites, job.local_nodes, strict=True)):
        with at_site(name):
            narrowed = narrow(cohort.tables[name], name, criteria)
            if name in cohort.prints and apart.size:
                rows_as_read = with_site(cohort.tables[name], name).take(narrowed.positions)
                apart += tally_steps(rows_as_read, criteria.definitions, job.policy.min_count)
        cohort.tables[name] = narrowed.table
        cohort.positions[name] = narrowed.positions
        if name in cohort.prints:
            cohort.prints[name] = cohort.prints[name][narrowed.positions]
        excluded[i] = narrowed.excluded
        lacks[:, node] = narrowed.lacks
        sources.append(narrowed.sources)
    if criteria.screened:
        cohort.warnings += yield from screen_sources(names, sources)
    own_k = np.full(len(excluded), job.policy.min_count)

    def judge(totals: Array, lacks: Array, rows: Array, apart: Array, k: float) -> list[Any]:
        refuse_singling_out(criteria.definitions, apart, int(k))
        return [totals, lacks, rows, k]

    parts = excluded, lacks[None], _own_rows(job, cohort), apart[None]
    totals, lacks, rows, k = yield Sum(*parts, peak=own_k, then=judge)
    cohort.rows = rows.astype(int).tolist()
    cohort.min_count = int(k)
    steps = zip(criteria.steps, totals.astype(int).tolist(), strict=True)
    asked = len(criteria.conditions) - bool(job.spec.case_weights)  # the last is then that a row has cases
    cohort.excluded = [step for i, step in enumerate(steps) if step[1] or i < asked]
    for (column, label), flags in zip(criteria.labels, lacks, strict=True):
        if where := [names[node] for node in np.flatnonzero(flags)]:
            finding = f"no row, or nearly none, has {column} = {label} at {listed(where)}"
            cohort.warnings.append(f"{finding}; check how it is spelled there")


def _own_rows(job: Job, cohort: Cohort) -> Array:
    rows = np.zeros((1, job.mesh.n))
    rows[0, job.local_nodes] = [table.rows for table in cohort.tables.values()]
    return rows
