"""Table 1: what the sites hold, pooled, by site and by a column.

`columns` agrees how each column is read. In `site`, each site makes the figures that it may publish as its
own. `groups` and `totals` add up the rest under masks, and `table` has the records.
"""

from functools import partial

from gradmesh_core.data.computing import SITE
from gradmesh_core.data.table import Table, key
from gradmesh_core.jobs.cohort import guarded_cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.describe.columns import agree_on_columns
from gradmesh_core.jobs.describe.content import Table1
from gradmesh_core.jobs.describe.groups import form_groups
from gradmesh_core.jobs.describe.site import Published, SiteFigures, own_column, publish
from gradmesh_core.jobs.describe.table import Part, TableBuilder, Variable
from gradmesh_core.jobs.describe.totals import pooled_figures
from gradmesh_core.jobs.findings import Findings
from gradmesh_core.protocol.requests import Gather, Routine

CONTENT = Table1


def run(job: Job, sites: dict[str, Table]) -> Routine[Findings]:
    cohort = yield from guarded_cohort(job, sites)
    k = max(job.spec.min_count, cohort.min_count)
    names = job.mesh.names
    agreed = yield from agree_on_columns(job, cohort, k)
    columns = [column for column in agreed.columns if column.is_summarised]
    own = [[own_column(table, column, k) for column in columns] for table in cohort.tables.values()]

    at_sites: list[list[SiteFigures]] = []  # only the root has them
    published: Published = yield Gather(
        [[column.figures for column in site] for site in own],
        partial(publish, job.spec, names, columns, k, at_sites),
        item=list[SiteFigures],
        reply=Published,
    )
    groups = yield from form_groups(job, cohort, agreed.by, k)
    pooled = yield from pooled_figures(columns, own, groups, published.crowds, at_sites, k)

    builder = TableBuilder(columns)
    builder.add(Part("all", "All", sum(cohort.rows)), pooled[0])
    for label, rows, figures in zip(groups.labels, groups.rows, pooled[1:], strict=True):
        builder.add(Part("group", label, rows), figures)
    for name, rows, site in zip(names, cohort.rows, at_sites, strict=False):
        builder.add(Part("site", name, rows), [column.shown() for column in site])
    variables = [Variable(column.name, column.kind) for column in agreed.columns]
    by = agreed.by.name if agreed.by else None
    content = Table1(by, k, builder.parts, variables, builder.summaries, builder.levels)
    notes = agreed.notes
    if job.spec.by and not agreed.by and key(job.spec.by) == SITE:
        notes = [*notes, "the figures by site are always given"]
    warnings = [*published.warnings, *agreed.warnings, *groups.warnings]
    return Findings.of(job, cohort, content, notes, list(map(str, warnings)))
