"""What a Cox model needs after set-up: which columns its risk sets can tell anything of, and its own rule."""

from dataclasses import replace
from functools import partial

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.table import Table
from gradmesh_core.disclosure import carriers
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.set_up import Prepared
from gradmesh_core.objectives.cox import FollowUp
from gradmesh_core.objectives.risk_sets import is_at_risk
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import option

WITHIN_SITES = "the same in all rows at risk within each site, and every site has its own baseline hazard"


def prepare_cox(job: Job, prepared: Prepared) -> Routine[Prepared]:
    """It takes one Sum."""
    agreed = prepared.agreed
    encoding = agreed.encoding
    k = agreed.site_min_count
    tables = [shard.train for shard in prepared.shards.values()]
    varies = np.any([_varies(table, encoding) for table in tables], axis=0)
    found = {
        node: follow_up.null_risks().residuals[None]
        for node, table in zip(job.local_nodes, tables, strict=True)
        if k > 1 and (follow_up := FollowUp.of(table, encoding))
    }
    tally = carriers.tally(list(found.values()), [node == job.mesh.root for node in found])
    judge = partial(_constant_columns, k, str(job.spec.time))
    constant = yield Sum(varies[None].astype(float), tally[None], then=judge, wide=True)
    if constant.all():
        raise InputError(f"no column is left to fit: each is {WITHIN_SITES}")
    return replace(prepared, agreed=agreed.without(constant, WITHIN_SITES))


def _constant_columns(k: int, time: str, varies: Array, tally: Array) -> Array:
    if carriers.are_too_few(tally, k):
        raise InputError(
            f"with these values of {time}, under {k} rows would carry the fit and could be read from it, "
            "which a site's " + option("min_count") + " does not allow; use the whole follow-up, or add sites"
        )
    return varies == 0


def _varies(table: Table, encoding: Encoding) -> Array:
    """For each column, whether it does among the site's rows at risk."""
    at_risk = is_at_risk(table.roles["time"], encoding.targets(table), table.roles.get("weight", 1.0))
    varies = np.zeros(encoding.columns, dtype=bool)
    first = None
    for rows, chunk in encoding.dense_chunks(table):
        X = chunk[at_risk[rows]]
        first = X[0] if first is None and len(X) else first
        varies |= np.any(first != X, axis=0)
        if varies.all():
            break
    return varies
