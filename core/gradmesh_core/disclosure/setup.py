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
from gradmesh_core.disclosure.at_risk import find_lone_at_risk
from gradmesh_core.disclosure.differencing import RowMemory
from gradmesh_core.disclosure.dominance import find_heavy_rows
from gradmesh_core.disclosure.fingerprints import seed_of
from gradmesh_core.disclosure.groups import find_small_groups
from gradmesh_core.disclosure.leaving_out import MAX_PASSES, loss_warnings, padding_needed, staying
from gradmesh_core.disclosure.leverage import Screened, find_lone_rows, found_anywhere
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed, option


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
        for passes in range(MAX_PASSES):
            is_compared = self.plan.stage == "columns" and not passes
            if not (is_compared or (yield from self._differs_enough(k))):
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
            if self.plan.stage == "factors":  # no product of two columns is summed over these
                return self._with_warning(agreed, usable)
            screened = self._screened()
            with_gram = self.check_model(agreed)
            lone = yield from find_lone_rows(screened, agreed, with_gram)
            if (yield from found_anywhere(lone)):
                self._leave_out(lone, k, "one was an outlier, or alone in a combination of columns")
                continue
            if heavy := (yield from find_heavy_rows(screened, agreed, k, with_gram)):
                self._leave_out(heavy, k, "a case weight, an exposure or an offset set one apart")
                continue
            if alone := (yield from find_lone_at_risk(screened, agreed, k, with_gram)):
                self._leave_out(alone, k, "a few stood apart among their site's rows at risk")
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
        padding = yield from padding_needed(self.memories, self._in_use(), k, self.secret, self.pad)
        if padding:
            self._leave_out(padding.positions, k, padding.cause)
        return padding is None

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
            if len(positions):
                with at_site(name):
                    stays = staying(positions, rows, k, self.secret, cause)
                self.shards[name] = self.shards[name].keeping(stays)

    def _with_warning(self, agreed: Agreement, usable: list[int]) -> Agreement:
        lost = {name: before - now for name, before, now in zip(self.names, usable, agreed.rows, strict=True)}
        warnings = [*loss_warnings(lost, self.causes), *agreed.warnings]
        return replace(agreed, warnings=warnings, protected=sum(lost.values()))


def _without_matrix_columns(selection: Selection, positions: Array) -> Selection:
    """In wide, sparse data most rows have some rare column, so there it is the column that goes."""
    if not len(positions):
        return selection
    encoding = selection.encoding
    note = f"{numbered(encoding.kept[positions])} left out: non-zero in too few rows outside one site"
    encoding = replace(encoding, kept=np.delete(encoding.kept, positions))
    return structs.replace(selection, encoding=encoding, notes=[*selection.notes, note])
