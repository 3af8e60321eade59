"""Rows that stand apart in a Cox model's Hessian, though not in the table.

That Hessian compares a row only with those of its own site, and weighs it by its expected events, which are
0 if it was censored before the first. So a crafted time can leave one row of a level at risk, and a column
that is the same throughout each site but for one row is that row's alone. The rules on small groups and on
leverage are applied again, to the rows as the Hessian has them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.setup import Agreement
from gradmesh_core.data.table import Table
from gradmesh_core.disclosure import few
from gradmesh_core.disclosure.dominance import Weighted, find_dominant
from gradmesh_core.disclosure.groups import groups_of
from gradmesh_core.disclosure.leverage import Rows, Screened, found_anywhere
from gradmesh_core.objectives.cox import FollowUp
from gradmesh_core.protocol.requests import Routine, Sum

NONE = np.zeros(0, dtype=int)


def find_lone_at_risk(
    sites: Sequence[Screened], agreed: Agreement, k: int, with_gram: bool
) -> Routine[list[Array] | None]:
    """The positions of such rows at each local site. None if no site has any, or the model is another."""
    encoding = agreed.encoding
    if encoding.family != "cox":
        return None
    expected = [_expected_events(site.table, encoding) for site in sites]
    groups = [
        _minorities(site.table, np.flatnonzero(own), encoding, k)
        for site, own in zip(sites, expected, strict=True)
    ]
    tallies = [few.tally(np.array([len(rows) for rows in own]), k) for own in groups]
    small = np.flatnonzero((yield Sum(np.sum(tallies, axis=0)[None], then=partial(few.too_few, k=k))))
    if len(small):
        return [np.concatenate([NONE, *(own[i] for i in small if len(own[i]) < k)]) for own in groups]
    if not with_gram:
        return None
    totals = [[_within_site(site, agreed, own, k)] for site, own in zip(sites, expected, strict=True)]
    dominant = yield from find_dominant(totals)
    lone = [rows[own[rows] > 0] for rows, own in zip(dominant, expected, strict=True)]
    return lone if (yield from found_anywhere(lone)) else None


def _expected_events(table: Table, encoding: Encoding) -> Array:
    """Where every coefficient is 0."""
    expected = np.zeros(table.rows)
    if follow_up := FollowUp.of(table, encoding):
        expected[follow_up.sets.order] = follow_up.null_risks().expected()
    return expected


def _minorities(table: Table, at_risk: Array, encoding: Encoding, k: int) -> list[Array]:
    """For each of the predictors' groups, its rows at risk; or the others at risk, if those are fewer."""
    rows = table.take(at_risk) if 0 < len(at_risk) < table.rows else table
    groups = [group.rows for group in groups_of(rows, encoding, k) if group.column != encoding.target]
    if not len(at_risk):
        return [NONE] * len(groups)
    return [at_risk[own] if 2 * len(own) <= len(at_risk) else np.delete(at_risk, own) for own in groups]


def _within_site(site: Screened, agreed: Agreement, expected: Array, k: int) -> Weighted:
    """Each row less the weighted mean of its site's other rows. A heavy row lies close to that of all."""
    rows = Rows(site.table, agreed)
    shares = expected / (expected.sum() or 1.0)
    centre = sum(shares[block] @ rows.at(block) for block in rows.blocks(np.arange(rows.count)))
    others = np.maximum(1 - shares, 1e-6)

    def centred(index: Array) -> Array:
        return (rows.at(index) - centre)[:, 1:] / others[index, None]

    return Weighted(centred, rows.width - 1, expected, k, site.rng, site.is_root)
