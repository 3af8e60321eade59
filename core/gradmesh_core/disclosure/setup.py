"""Set-up under the sites' rules. Each total waits until the rule that guards it has passed.

A site that must leave a row out leaves out K, and set-up begins again. The root has then seen totals with
and without those rows, and had they been fewer, it could subtract to one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import structs

from gradmesh_core.arrays import Array
from gradmesh_core.data import setup
from gradmesh_core.data.complete import count_again, keep_complete_rows
from gradmesh_core.data.counts import Counts
from gradmesh_core.data.messages import Layout, Selection
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.selection import numbered
from gradmesh_core.data.setup import Agreement
from gradmesh_core.data.shard import Shard
from gradmesh_core.disclosure import differencing
from gradmesh_core.disclosure.differencing import RowMemory
from gradmesh_core.disclosure.fingerprints import secret_choice, seed_of
from gradmesh_core.disclosure.groups import find_small_groups
from gradmesh_core.disclosure.leverage import Screened, find_lone_rows
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed, option, rows_of

MAX_PASSES = 12


@dataclass
class GuardedSetUp:
    plan: DataPlan
    names: list[str]
    root: int
    shards: dict[str, Shard]  # the local ones, which lose the rows that are left out
    prints: dict[str, Array]  # the fingerprints of each local site's whole table
    memories: Sequence[RowMemory]  # in the order of `shards`; empty where the sites keep none
    secret: int
    pad: bool
    # It raises if the model is too large for its rows, and says whether a Gram matrix is worth summing.
    check_model: Callable[[Agreement], bool]
    causes: list[str] = field(default_factory=list)  # for which rows were left out

    def run(self, layout: Layout) -> Routine[Agreement]:
        if any(memory.predates_rules for memory in self.memories):  # its checkpoints fit no other rows
            return (yield from setup.set_up(self.plan, self.names, self.shards, layout))
        k = layout.site_min_count
        first = None
        if self.plan.complete_rows(layout.family):
            first = yield from self._find_gaps(layout)
            layout = keep_complete_rows(self.plan, self.shards, layout, first)
        usable = (yield from self._rows_at_each_site()) if first and first.gaps else layout.rows
        for _ in range(MAX_PASSES):
            if not (yield from self._differs_enough(k)):
                continue
            selection = yield from count_again(self.plan, self.names, self.shards, layout, first, usable)
            tables = [shard.train for shard in self.shards.values()]
            found = yield from find_small_groups(tables, selection.encoding, k)
            if found.columns:
                noun = "column" if len(found.columns) == 1 else "columns"
                self._leave_out(found.exposed, k, f"a few stood apart in {noun} {listed(found.columns)}")
                continue
            selection = _without_matrix_columns(selection, found.matrix)
            agreed = yield from setup.measure(self.plan, self.names, self.shards, layout, selection)
            lone = yield from find_lone_rows(self._screened(), agreed, self.check_model(agreed))
            if (yield Sum(np.array([float(any(map(len, lone)))]))):
                self._leave_out(lone, k, "one was an outlier, or alone in a combination of columns")
                continue
            return self._with_warning(agreed, usable)
        raise InputError(
            f"rows still stand apart after leaving some out {MAX_PASSES} times ({'; '.join(self.causes)}); "
            + option("drop")
            + " columns with rare values or long tails, or add sites"
        )

    def _find_gaps(self, layout: Layout) -> Routine[Selection]:
        """Which columns stay, and which have gaps. Exact counts would subtract to the incomplete rows."""
        counts = [Counts.of(shard, layout).capped(layout) for shard in self.shards.values()]
        return (yield from setup.select_columns(self.plan, layout, counts))

    def _rows_at_each_site(self) -> Routine[list[int]]:
        rows = [self.shards[name].train.rows if name in self.shards else 0 for name in self.names]
        return (yield Sum(np.array([rows], dtype=float), then=lambda total: total.astype(int).tolist()))

    def _in_use(self) -> list[Array]:
        return [self.prints[name][shard.positions] for name, shard in self.shards.items()]

    def _differs_enough(self, k: int) -> Routine[bool]:
        """From the rows of every earlier job. If not, and the job may pad, a few more are left out."""
        if not self.memories:
            return True
        in_use = self._in_use()
        compared = yield from differencing.compare(self.memories, in_use, k)
        if not compared.too_close:
            for memory, rows in zip(self.memories, in_use, strict=True) if not compared.repeats else ():
                memory.remember(rows)
            return True
        earlier = compared.too_close[-1].job
        if not self.pad:
            raise InputError(
                f"this job's rows differ by only a few from those of job {earlier}, so the two would "
                "subtract to those rows; give " + option("pad") + " to let the sites leave out a few more"
            )
        extra = [
            secret_choice(rows, k, self.secret, rows)
            if differencing.differs_by_few(memory, rows, compared, k)
            else rows[:0]
            for memory, rows in zip(self.memories, in_use, strict=True)
        ]
        self._leave_out(extra, k, f"the rest were too like those of job {earlier}")
        return False

    def _screened(self) -> list[Screened]:
        return [
            Screened(
                shard.train, np.random.default_rng(seed_of(self.secret, rows)), name == self.names[self.root]
            )
            for (name, shard), rows in zip(self.shards.items(), self._in_use(), strict=True)
        ]

    def _leave_out(self, exposed: list[Array], k: int, cause: str) -> None:
        """Those rows at each local site, and enough others of its secret choice to make K."""
        if cause not in self.causes:
            self.causes.append(cause)
        for name, positions, rows in zip(self.shards, exposed, self._in_use(), strict=True):
            if not len(positions):
                continue
            stays = np.ones(len(rows), dtype=bool)
            stays[positions] = False
            padding = max(k - int(np.count_nonzero(~stays)), 0)
            stays[np.flatnonzero(stays)[secret_choice(rows[stays], padding, self.secret, rows)]] = False
            with at_site(name):
                if np.count_nonzero(stays) < k:
                    raise InputError(
                        f"under {k} of its rows would stay, once those that could be read go ({cause}); "
                        + option("drop")
                        + " some columns, or leave the site out"
                    )
            self.shards[name] = self.shards[name].keeping(stays)

    def _with_warning(self, agreed: Agreement, usable: list[int]) -> Agreement:
        lost = {name: before - now for name, before, now in zip(self.names, usable, agreed.rows, strict=True)}
        if not any(lost.values()):
            return agreed
        where = listed([f"{name}: {rows:,}" for name, rows in lost.items() if rows], 20)
        warning = (
            f"the sites' rules left out {rows_of(sum(lost.values()))} ({where}), so that none can be read: "
        )
        return replace(agreed, warnings=[warning + "; ".join(self.causes), *agreed.warnings])


def _without_matrix_columns(selection: Selection, positions: Array) -> Selection:
    """In wide, sparse data most rows have some rare column, so there it is the column that goes."""
    if not len(positions):
        return selection
    encoding = selection.encoding
    note = f"{numbered(encoding.kept[positions])} left out: non-zero in too few rows outside one site"
    encoding = replace(encoding, kept=np.delete(encoding.kept, positions))
    return structs.replace(selection, encoding=encoding, notes=[*selection.notes, note])
