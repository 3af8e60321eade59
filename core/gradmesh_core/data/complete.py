"""Leaving out the rows that have a missing cell, once the sites know which columns the model uses."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from msgspec import structs

from gradmesh_core.arrays import Array
from gradmesh_core.data.counts import Counts
from gradmesh_core.data.messages import Layout, Selection
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.selection import select
from gradmesh_core.data.shard import Shard
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import count_of, listed, option, rows_of


def keep_complete_rows(plan: DataPlan, shards: dict[str, Shard], layout: Layout, first: Selection) -> Layout:
    """Replace each shard by its complete rows. Returns the layout of the columns that stay."""
    for name in shards:
        with at_site(name):
            shards[name] = shards[name].complete(list(first.gaps), plan)
    kept = {feature.name for feature in first.encoding.features}
    return structs.replace(layout, columns=[column for column in layout.columns if column.name in kept])


def count_again(
    plan: DataPlan,
    names: list[str],
    shards: dict[str, Shard],
    layout: Layout,
    first: Selection | None,
    complete: list[int] | None = None,
) -> Routine[Selection]:
    """One Sum, now that the shards have lost rows.

    `first` is from before the incomplete ones went, if they did. `complete` has each site's rows just after
    that, if others have gone since.
    """
    rows = np.array([shards[name].train.rows if name in shards else 0 for name in names], dtype=float)
    counts = sum((Counts.of(shard, layout).packed() for shard in shards.values()), np.zeros(1))
    decide = partial(_select_again, plan, layout, first, complete)
    return (yield Sum(rows[None], counts[None], then=decide, reply=Selection))


def _select_again(
    plan: DataPlan,
    layout: Layout,
    first: Selection | None,
    complete: list[int] | None,
    rows: Array,
    total: Array,
) -> Selection:
    now = structs.replace(layout, rows=list(map(int, rows)))
    if first is None:
        return select(plan, now, total)
    k = layout.site_min_count
    before = sum(layout.rows)
    lost = before - sum(complete or now.rows)
    if plan.missing == "auto" and 2 * lost > before:
        raise InputError(
            f"standard errors need complete rows, and {lost:,} of {before:,} rows have a missing cell "
            f"({_costs(first.gaps, k)}); " + option("drop") + " such columns, or give " + option("missing")
            + " drop to fit the rest, or " + option("missing") + " impute for no standard errors"
        )  # fmt: skip
    second = select(plan, now, total)
    cost = [f"{rows_of(lost, k)} with a missing cell left out ({_costs(first.gaps, k)})"] if lost else []
    left_out = [note for note in first.left_out if note not in second.notes]
    return structs.replace(second, notes=[*left_out, *cost, *second.notes])


def _costs(gaps: Mapping[str, int], k: int) -> str:
    worst_first = sorted(gaps, key=lambda name: -max(gaps[name], k - 1))
    return listed([f"{name}: {count_of(gaps[name], k)}" for name in worst_first], 20)
