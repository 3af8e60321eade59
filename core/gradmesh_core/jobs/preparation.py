"""From the sites' tables to the shards and columns that a job uses, under whatever rules the sites have."""

from dataclasses import replace
from functools import partial

from gradmesh_core import limits
from gradmesh_core.data.setup import Agreement, agree_on_layout, set_up
from gradmesh_core.data.shard import Shard
from gradmesh_core.data.table import Table
from gradmesh_core.disclosure.fingerprints import fingerprints
from gradmesh_core.disclosure.setup import GuardedSetUp
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.choice import NEWTON_SIZE
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.data_plan import data_plan
from gradmesh_core.objectives.scores import Scores
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import listed, option


def prepare(job: Job, sites: dict[str, Table]) -> Routine[tuple[Agreement, list[Shard]]]:
    """`sites` is emptied, to free the tables."""
    if job.spec.pad and not job.memories:
        raise InputError(option("pad") + " is for standing sites, which remember earlier jobs; leave it out")
    plan = replace(data_plan(job.spec, job.policy), seed=job.sample_seed)
    names = job.mesh.names
    # A standing site with no rules of its own still takes part in those of the others.
    may_have_rules = job.policy.min_count > 1 or job.memories
    prints = {name: fingerprints(table) for name, table in sites.items() if may_have_rules}
    shards = {}
    for name, index in zip(job.local_sites, job.local_nodes, strict=True):
        with at_site(name):
            shards[name] = Shard.of(sites.pop(name), plan, index)
    layout = yield from agree_on_layout(plan, names, shards)
    if layout.site_min_count > 1:
        guarded = GuardedSetUp(
            plan,
            names,
            job.mesh.root,
            shards,
            prints,
            job.memories,
            job.secret,
            job.spec.pad,
            partial(_check_model, job),
        )
        agreed = yield from guarded.run(layout)
    else:
        agreed = yield from set_up(plan, names, shards, layout)
        _check_model(job, agreed)
    return agreed, list(shards.values())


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
