"""Set-up: the sites agree on columns, levels and scales. It takes one Gather and three Sums.

Leaving out incomplete rows takes one Sum more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.agree import agree
from gradmesh_core.data.complete import keep_complete_rows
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


def set_up(plan: DataPlan, names: list[str], shards: dict[str, Shard]) -> Routine[Agreement]:
    """`names` has every site, and `shards` the local ones, which lose the rows that the job cannot use."""
    descriptions = []
    for name, shard in shards.items():
        with at_site(name):
            descriptions.append(describe(shard, plan))
    layout: Layout = yield Gather(descriptions, partial(agree, plan, names), item=Description, reply=Layout)

    counts = sum((Counts.of(shard, layout).packed() for shard in shards.values()), np.zeros(1))
    selection: Selection = yield Sum(counts[None], then=partial(select, plan, layout), reply=Selection)
    del counts  # it is as long as the matrix is wide

    if selection.gaps and plan.complete_rows(layout.family):
        selection = yield from keep_complete_rows(plan, names, shards, layout, selection)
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
