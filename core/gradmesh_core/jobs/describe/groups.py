"""The groups of `--by`. One that is too small to hide in gets no figures."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.labels import MISSING, RARE
from gradmesh_core.disclosure import few
from gradmesh_core.disclosure.fingerprints import fingerprints, secret_choice
from gradmesh_core.jobs.cohort import Cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.describe.columns import Reading
from gradmesh_core.jobs.describe.site import level_codes
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed, rows_of


@dataclass(frozen=True)
class Groups:
    labels: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)  # over all sites
    # At each local site, the positions of each group's rows; and last, of those that are in no group.
    members: list[list[Array]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def form_groups(job: Job, cohort: Cohort, by: Reading | None, k: int) -> Routine[Groups]:
    if by is None:
        return Groups()
    labels = [*by.levels, RARE, MISSING]
    no_group = len(labels)
    codes = {name: level_codes(table, by) for name, table in cohort.tables.items()}
    withheld = np.zeros(len(labels), dtype=bool)
    while True:  # the rows that go with a small group's may leave another small
        counts = np.array([np.bincount(own, minlength=no_group + 1)[:no_group] for own in codes.values()])
        tallies = np.array([few.tally(own, k) for own in counts])
        small, rows = yield Sum(tallies, counts.astype(float), then=partial(_judge, k))
        if not any(small):
            break
        withheld |= small
        for name, own in codes.items():
            exposed = np.array([*small, False])[own]
            if exposed.any():
                prints = cohort.prints[name] if name in cohort.prints else fingerprints(cohort.tables[name])
                own[exposed] = no_group
                others = np.flatnonzero(own != no_group)
                more = max(k - (len(own) - len(others)), 0)
                own[others[secret_choice(prints[others], more, job.secret, prints)]] = no_group
    shown = np.flatnonzero(rows).tolist()
    members = [[np.flatnonzero(own == code) for code in (*shown, no_group)] for own in codes.values()]
    warnings = []
    if withheld.any():
        names = listed([labels[code] for code in np.flatnonzero(withheld)])
        warnings.append(
            f"{by.name} = {names} has too few rows to show, at least outside one site; with a few others "
            f"to hide them, {rows_of(sum(cohort.rows) - sum(rows), k)} are in no group"
        )
    return Groups([labels[code] for code in shown], [rows[code] for code in shown], members, warnings)


def _judge(k: int, tallies: Array, counts: Array) -> list[list[int]]:
    """The counts go out only once none is too small."""
    small = few.too_few(tallies, k)
    return [small.tolist(), [] if small.any() else counts.astype(int).tolist()]
