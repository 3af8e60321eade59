"""Set-up of a cohort's tables for a model: plain, or under the sites' rules."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.data.derivation import Derivation
from gradmesh_core.data.flow import Flow
from gradmesh_core.data.messages import Layout
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.setup import Agreement, agree_on_layout, set_up
from gradmesh_core.data.shard import Shard
from gradmesh_core.disclosure.setup import GuardedSetUp
from gradmesh_core.errors import at_site
from gradmesh_core.jobs.choice import NEWTON_SIZE
from gradmesh_core.jobs.cohort import BY_THE_RULES, Cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.objectives.scores import Scores
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import listed


@dataclass(frozen=True)
class Prepared:
    agreed: Agreement
    shards: dict[str, Shard]  # the local ones
    cohort: Cohort  # to whose rows the shards' positions refer
    excluded: list[tuple[str, int]]  # as in the cohort, and then by set-up

    def rows_mark(self, secret: int) -> float:
        """A number that follows from which local rows are used, and their targets. The sites add them up."""
        total = 0
        for name, shard in self.shards.items():
            digest = hashlib.blake2b(f"{secret} {name}".encode(), digest_size=5)
            digest.update(self.cohort.positions[name][shard.positions].astype("<i8").data)
            digest.update(np.ascontiguousarray(self.agreed.encoding.targets(shard.train), "<f8").data)
            if (times := shard.train.roles.get("time")) is not None:
                digest.update(np.ascontiguousarray(times, "<f8").data)
            total += int.from_bytes(digest.digest())
        return float(total % 2**40)

    @property
    def flow(self) -> Flow:
        totals: dict[str, int] = {}
        for reason, rows in self.excluded:
            totals[reason] = totals.get(reason, 0) + rows
        return Flow.of(list(totals.items()), sum(self.agreed.rows), self.agreed.site_min_count)

    def derived_by(self, derivation: Derivation) -> "Prepared":
        encoding = replace(self.agreed.encoding, derivation=derivation)
        return replace(self, agreed=replace(self.agreed, encoding=encoding))


def set_up_cohort(job: Job, plan: DataPlan, cohort: Cohort) -> Routine[Prepared]:
    """The cohort loses its tables."""
    shards = {}
    for name, index in zip(job.local_sites, job.local_nodes, strict=True):
        with at_site(name):
            shards[name] = Shard.of(cohort.tables.pop(name), plan, index)
    layout = yield from agree_on_layout(plan, job.mesh.names, shards)
    agreed = yield from set_up_shards(job, plan, shards, cohort.prints, layout)
    later = [
        (f"no {layout.target}", layout.unlabelled),
        ("held out, to score the model", layout.held_out),
        ("a predictor is missing", sum(layout.rows) - sum(agreed.rows) - agreed.protected),
        (BY_THE_RULES, agreed.protected),
    ]
    agreed = replace(agreed, warnings=list(dict.fromkeys([*agreed.warnings, *cohort.warnings])))
    return Prepared(agreed, shards, cohort, [*cohort.excluded, *(step for step in later if step[1])])


def set_up_shards(
    job: Job, plan: DataPlan, shards: dict[str, Shard], prints: dict[str, Array], layout: Layout
) -> Routine[Agreement]:
    names = job.mesh.names
    if layout.site_min_count == 1:
        agreed = yield from set_up(plan, names, shards, layout)
        _check_model(job, agreed)
        return agreed
    check = partial(_check_model, job)
    guarded = GuardedSetUp(
        plan, names, job.mesh.root, shards, prints, job.memories, job.secret, job.spec.pad, check
    )
    return (yield from guarded.run(layout))


def _check_model(job: Job, agreed: Agreement) -> bool:
    """Raise if the site's rules find the model too large. Otherwise, whether to sum a sketched Gram matrix.

    That is whenever a Hessian may be summed, and whenever it is cheap.
    """
    encoding = agreed.encoding
    spec = job.spec
    with at_site(listed(job.local_sites)):
        size = Scores(encoding.columns, spec.hidden, encoding.outputs).size
        job.policy.check_model(size, sum(agreed.rows), bool(spec.hidden))
    if encoding.columns <= NEWTON_SIZE:
        return True
    return encoding.columns <= limits.HESSIAN_PARAMETERS and not spec.hidden
