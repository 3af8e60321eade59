"""Set-up: the sites agree on columns, levels and scales. It takes one Gather and three Sums.

Leaving out incomplete rows takes one Sum more.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.agree import agree
from gradmesh_core.data.complete import count_again, keep_complete_rows
from gradmesh_core.data.counts import Counts
from gradmesh_core.data.describe import EXAMINED_WIDTH, describe
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.messages import Description, Layout, Selection
from gradmesh_core.data.moments import Numbers, moments
from gradmesh_core.data.plan import DataPlan
from gradmesh_core.data.scales import scale_warning
from gradmesh_core.data.selection import select
from gradmesh_core.data.shard import Shard
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.protocol.requests import Gather, Routine, Sum
from gradmesh_core.wording import listed


@dataclass(frozen=True)
class Agreement:
    """What every site knows after set-up."""

    encoding: Encoding
    mean: Array  # of each column of the design; 1 for the intercept
    deviation: Array  # 0 for the intercept
    target_mean: float
    target_deviation: float
    rows: list[int]  # at each site
    notes: list[str]
    warnings: list[str] = field(default_factory=list)  # what is legal, but suspect
    imputed: bool = False  # whether any missing cell was filled in
    class_rows: list[int] = field(default_factory=list)  # as in `Selection`
    site_min_count: int = 1  # as in `Layout`
    protected: int = 0  # rows that the sites' rules left out

    def without(self, unwanted: Array, why: str) -> "Agreement":
        """Leave out the columns where `unwanted` is true, and say why."""
        if not unwanted.any():
            return self
        names = self.encoding.names()
        gone = [names[position] for position in np.flatnonzero(unwanted)]
        note = f"column{'s' if len(gone) > 1 else ''} {listed(gone, 20)} left out: {why}"
        return replace(
            self,
            encoding=self.encoding.without(unwanted),
            mean=self.mean[~unwanted],
            deviation=self.deviation[~unwanted],
            notes=[*self.notes, note],
        )


def agree_on_layout(plan: DataPlan, names: list[str], shards: dict[str, Shard]) -> Routine[Layout]:
    """`names` has every site, and `shards` the local ones."""
    descriptions = []
    for name, shard in shards.items():
        with at_site(name):
            descriptions.append(describe(shard, plan))
    return (yield Gather(descriptions, partial(agree, plan, names), item=Description, reply=Layout))


def set_up(plan: DataPlan, names: list[str], shards: dict[str, Shard], layout: Layout) -> Routine[Agreement]:
    """Where no site has rules. The shards lose the rows that the job cannot use."""
    selection = yield from select_columns(plan, layout, (Counts.of(own, layout) for own in shards.values()))
    if selection.gaps and plan.complete_rows(layout.family):
        layout = keep_complete_rows(plan, shards, layout, selection)
        selection = yield from count_again(plan, names, shards, layout, selection)
    return (yield from measure(plan, names, shards, layout, selection))


def select_columns(plan: DataPlan, layout: Layout, counts: Iterable[Counts]) -> Routine[Selection]:
    total = sum((own.packed() for own in counts), np.zeros(1))
    return (yield Sum(total[None], then=partial(select, plan, layout), reply=Selection))


def measure(
    plan: DataPlan, names: list[str], shards: dict[str, Shard], layout: Layout, selection: Selection
) -> Routine[Agreement]:
    """The means and deviations of the columns that stay."""
    encoding = selection.encoding
    numbers = {}
    for index, name in enumerate(names):
        if name in shards:
            with at_site(name):
                shards[name] = shards[name].scorable(encoding, plan)
            numbers[index] = _numbers(shards[name], encoding)

    compared = [] if layout.dealt or len(names) == 1 else _compared(encoding)
    mean, deviation, flags = yield from moments(numbers, sum(selection.rows), len(compared))
    agreement = _with_moments(layout, selection, mean, deviation)
    for column, own in zip(compared, flags.T, strict=True):
        if plan.doubts(column) and (warning := scale_warning(column, own, names)):
            agreement.warnings.append(warning)

    # The first constant column stays: it is the intercept, or the user's own column of ones.
    constant = agreement.deviation == 0
    constant[np.flatnonzero(constant & (agreement.mean != 0))[:1]] = False
    agreement = agreement.without(constant, "constant")
    if not agreement.encoding.columns:
        raise InputError(f"no column is left to fit ({'; '.join(agreement.notes) or 'there were none'})")
    return agreement


def _with_moments(layout: Layout, selection: Selection, mean: Array, deviation: Array) -> Agreement:
    """`mean` and `deviation` are in the order of `_numbers`."""
    encoding = selection.encoding
    measured = zip(mean.tolist(), deviation.tolist(), strict=True)
    target_mean, target_deviation = (0.0, 1.0) if encoding.labels else next(measured)
    features = []
    pairs = [(1.0, 0.0)] * encoding.intercept
    for feature in encoding.features:
        if feature.levels is None:
            pairs.append(next(measured))
            feature = replace(feature, fill=pairs[-1][0])
        else:
            pairs += [(share, (share * (1 - share)) ** 0.5) for share in selection.shares[feature.name]]
        features.append(feature)
    matrix = slice(len(mean) - len(encoding.kept), None)
    return Agreement(
        encoding=replace(encoding, features=features, fills=mean[matrix]),
        mean=np.concatenate([[pair[0] for pair in pairs], mean[matrix]]),
        deviation=np.concatenate([[pair[1] for pair in pairs], deviation[matrix]]),
        target_mean=target_mean,
        target_deviation=target_deviation,
        rows=selection.rows,
        notes=[*layout.notes, *selection.notes],
        class_rows=selection.class_rows,
        site_min_count=layout.site_min_count,
        warnings=list(layout.warnings),
        imputed=bool(selection.gaps),
    )


def _compared(encoding: Encoding) -> list[str]:
    """The columns whose scales the sites compare: the first of those in `_numbers`."""
    target = [] if encoding.labels else [encoding.target]
    named = [feature.name for feature in encoding.features if feature.levels is None]
    numbered = (encoding.kept + 1).tolist() if encoding.width <= EXAMINED_WIDTH else []
    return [*target, *named, *map(str, numbered)]


def _numbers(shard: Shard, encoding: Encoding) -> Numbers:
    target: Sequence[Array] = [] if encoding.labels else [encoding.targets(shard.train)]
    columns = [feature.values(shard.train) for feature in encoding.features if feature.levels is None]
    matrix = shard.train.matrix if len(encoding.kept) else None
    return Numbers([*target, *columns], matrix, encoding.kept, encoding.width)
