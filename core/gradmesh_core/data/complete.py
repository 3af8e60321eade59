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
from gradmesh_core.wording import listed, option, rows_of


def keep_complete_rows(
    plan: DataPlan, names: list[str], shards: dict[str, Shard], layout: Layout, first: Selection
) -> Routine[Selection]:
    """Replace each shard by its complete rows, and count again. It takes one Sum."""
    kept = {feature.name for feature in first.encoding.features}
    layout = structs.replace(layout, columns=[column for column in layout.columns if column.name in kept])
    rows = np.zeros(len(names))
    counts = np.zeros(1)
    for index, name in enumerate(names):
        if name in shards:
            with at_site(name):
                shards[name] = shards[name].complete(list(first.gaps), plan)
            rows[index] = shards[name].train.rows
            counts = counts + Counts.of(shards[name], layout).packed()
    decide = partial(_select_again, plan, layout, first)
    return (yield Sum(rows[None], counts[None], then=decide, reply=Selection))


def _select_again(plan: DataPlan, layout: Layout, first: Selection, rows: Array, total: Array) -> Selection:
    before = sum(layout.rows)
    lost = before - int(rows.sum())
    if plan.missing == "auto" and 2 * lost > before:
        raise InputError(
            f"standard errors need complete rows, and {lost:,} of {before:,} rows have a missing cell "
            f"({_costs(first.gaps)}); " + option("drop") + " such columns, or give " + option("missing")
            + " drop to fit the rest, or " + option("missing") + " impute for no standard errors"
        )  # fmt: skip
    second = select(plan, structs.replace(layout, rows=list(map(int, rows))), total)
    left_out = [note for note in first.notes if note not in second.notes]
    cost = f"{rows_of(lost)} with a missing cell left out ({_costs(first.gaps)})"
    return structs.replace(second, notes=[*left_out, cost, *second.notes])


def _costs(gaps: Mapping[str, int]) -> str:
    worst_first = sorted(gaps, key=lambda name: -gaps[name])
    return listed([f"{name}: {gaps[name]:,}" for name in worst_first], 20)
