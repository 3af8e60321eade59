"""Leaving rows out for their safety. A site that leaves out one leaves out K, the rest by secret choice."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.disclosure import differencing
from gradmesh_core.disclosure.differencing import RowMemory
from gradmesh_core.disclosure.fingerprints import secret_choice
from gradmesh_core.errors import InputError
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import listed, option, rows_of

MAX_PASSES = 12


class Padding(NamedTuple):
    positions: list[Array]  # of the rows that each local site is to leave out
    cause: str


def padding_needed(
    memories: Sequence[RowMemory], in_use: Sequence[Array], k: int, secret: int, may_pad: bool
) -> Routine[Padding | None]:
    """None if these rows differ enough from those of every earlier job, and the sites then remember them."""
    if not memories:
        return None
    compared = yield from differencing.compare(memories, in_use, k)
    if not compared.too_close:
        for memory, rows in zip(memories, in_use, strict=True) if not compared.repeats else ():
            memory.remember(rows)
        return None
    earlier = compared.too_close[-1].job
    if not may_pad:
        raise InputError(
            f"this job's rows differ by only a few from those of job {earlier}, so the two would "
            "subtract to those rows; give " + option("pad") + " to let the sites leave out a few more"
        )
    extra = [
        secret_choice(rows, k, secret, rows)
        if differencing.differs_by_few(memory, rows, compared, k)
        else rows[:0]
        for memory, rows in zip(memories, in_use, strict=True)
    ]
    return Padding(extra, f"the rest were too like those of job {earlier}")


def staying(exposed: Array, rows: Array, k: int, secret: int, cause: str) -> Array:
    """Whether each of a site's rows, given as fingerprints, stays once those at these positions go."""
    stays = np.ones(len(rows), dtype=bool)
    stays[exposed] = False
    padding = max(k - int(np.count_nonzero(~stays)), 0)
    stays[np.flatnonzero(stays)[secret_choice(rows[stays], padding, secret, rows)]] = False
    if np.count_nonzero(stays) < k:
        raise InputError(
            f"under {k} of its rows would stay, once those that could be read go ({cause}); "
            + option("drop")
            + " some columns, or leave the site out"
        )
    return stays


def loss_warnings(lost: Mapping[str, int], causes: Sequence[str]) -> list[str]:
    """`lost` has each site's count of rows."""
    if not any(lost.values()):
        return []
    where = listed([f"{name}: {rows:,}" for name, rows in lost.items() if rows], 20)
    finding = f"the sites' rules left out {rows_of(sum(lost.values()))} ({where}), so that none can be read"
    return [f"{finding}: {'; '.join(causes)}"]
