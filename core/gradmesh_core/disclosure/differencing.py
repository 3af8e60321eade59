"""No two jobs may use rows that differ by a few: their totals would subtract to those rows."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.disclosure import few
from gradmesh_core.protocol.requests import Gather, Routine, Sum


class RowSet(Struct, frozen=True, order=True):
    """The name of the rows over which a job summed. It may sum over several sets, as it leaves rows out."""

    job: str
    number: int


class RowMemory(Protocol):
    """One site's record of the rows that were summed with the same other sites as now."""

    predates_rules: bool  # the job began under a release without them, and has summed over all its rows

    def earlier(self) -> list[RowSet]:
        """Those of the other jobs that came before this job's next set."""

    def rows(self, name: RowSet) -> Array: ...

    def remember(self, rows: Array) -> None:
        """Keep these fingerprints as this job's next set. They are on disk when this returns."""


class Comparison(Struct, frozen=True):
    """From the root to every site."""

    repeats: bool  # an earlier job summed over just these rows, so there is nothing new to learn
    too_close: list[RowSet]


class Remembered(Struct, frozen=True):
    names: list[RowSet]
    everywhere: list[bool]  # whether every site still has it


def compare(memories: Sequence[RowMemory], rows: Sequence[Array], k: int) -> Routine[Comparison]:
    """Each local site's memory, and the fingerprints of the rows that it is about to sum."""
    earlier = [memory.earlier() for memory in memories]
    known: Remembered = yield Gather(earlier, _union, item=list[RowSet], reply=Remembered)
    if not known.names:
        return Comparison(False, [])
    total = np.zeros((2, len(known.names)))
    for memory, own, now in zip(memories, map(set, earlier), rows, strict=True):
        counts = [difference(memory.rows(name), now) if name in own else 0 for name in known.names]
        total += few.tally(np.array(counts), k)
    return (yield Sum(total[None], then=partial(_judge, known, k), reply=Comparison))


def differs_by_few(memory: RowMemory, rows: Array, compared: Comparison, k: int) -> bool:
    """Whether this site is one of those at which the rows are too close to an earlier job's."""
    names = set(compared.too_close).intersection(memory.earlier())
    return any(0 < difference(memory.rows(name), rows) < k for name in names)


def difference(one: Array, other: Array) -> int:
    """The rows added or the rows removed, whichever are more. A changed row is one of each."""
    return max(len(one), len(other)) - len(np.intersect1d(one, other, assume_unique=True))


def _union(earlier: list[list[RowSet]]) -> Remembered:
    sites = Counter(name for names in earlier for name in set(names))
    names = sorted(sites)
    return Remembered(names, [sites[name] == len(earlier) for name in names])


def _judge(known: Remembered, k: int, total: Array) -> Comparison:
    if ((total.sum(axis=0) == 0) & np.array(known.everywhere)).any():
        return Comparison(True, [])
    return Comparison(False, [known.names[i] for i in np.flatnonzero(few.too_few(total, k))])
