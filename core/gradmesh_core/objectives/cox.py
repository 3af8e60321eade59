"""Cox regression, stratified by site: each site's function is its own partial likelihood."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.table import Table
from gradmesh_core.objectives.base import Sample
from gradmesh_core.objectives.design import Design, Scaling
from gradmesh_core.objectives.penalty import Penalty
from gradmesh_core.objectives.risk_sets import Risks, RiskSets
from gradmesh_core.objectives.scores import Scores
from gradmesh_core.objectives.supervised import LinearModel


class FollowUp(NamedTuple):
    """A site's risk sets, and its rows' offsets in their order."""

    sets: RiskSets
    offset: Array

    @classmethod
    def of(cls, table: Table, encoding: Encoding) -> "FollowUp | None":
        """None for a site with no event, which adds nothing to the likelihood."""
        weight = table.roles.get("weight", np.ones(table.rows))
        event = encoding.targets(table)
        if not (event * weight > 0).any():
            return None
        sets = RiskSets(table.roles["time"], event, weight)
        return cls(sets, table.roles.get("offset", np.zeros(table.rows))[sets.order])

    def null_risks(self) -> Risks:
        """Where every coefficient is 0."""
        return Risks(self.sets, self.offset)


class Stratum:
    """The rows of a site that take part. Centring them changes no likelihood, and keeps its digits."""

    def __init__(self, follow_up: FollowUp, X: Array) -> None:
        self.follow_up = follow_up
        self.sets = follow_up.sets
        self.X = X[self.sets.order]
        self.X -= self.X.mean(axis=0)
        self._last: tuple[Array, Risks] | None = None

    def risks(self, x: Array) -> Risks:
        """The loss and the Hessian are wanted at the same point, so the last one's are kept."""
        if self._last is None or not np.array_equal(self._last[0], x):
            self._last = x.copy(), Risks(self.sets, self.X @ x + self.follow_up.offset)
        return self._last[1]


class CoxDesign(Design):
    def __init__(
        self, tables: Sequence[Table], encoding: Encoding, scaling: Scaling, weight: float, units: int = 0
    ) -> None:
        super().__init__(tables, encoding, scaling, weight, units)
        self.follow_ups = [FollowUp.of(table, encoding) for table in tables]
        self.factor = weight / scaling.mean_weight  # of a site's loss, in which the weights are as given

    @cached_property
    def strata(self) -> dict[int, Stratum]:
        """By position among the local nodes, for those that have events."""
        X = np.vstack(list(self.dense_chunks())) if self.sparse else self.X
        return {
            node: Stratum(follow_up, X[self.starts[node] : self.starts[node] + self.rows[node]])
            for node, follow_up in enumerate(self.follow_ups)
            if follow_up
        }

    def combined(self, matrix: Array) -> "CoxDesign":
        design = cast(CoxDesign, super().combined(matrix))
        vars(design).pop("strata", None)
        return design

    def gram(self, matrix: Array | None = None) -> Array:
        """The Hessian at 0. It is singular where columns are aliased within the risk sets."""
        size = (self.X if matrix is None else matrix).shape[1]
        total = np.zeros((size, size))
        for stratum in self.strata.values():
            X = stratum.X if matrix is None else stratum.X @ matrix
            risks = stratum.follow_up.null_risks()
            total += risks.information(X, risks.means(X))
        return total * self.factor


class CoxModel(LinearModel):
    design: CoxDesign

    def loss(self, x: Array) -> tuple[Array, Array]:
        values = np.zeros(len(x))
        gradients = np.zeros(x.shape)
        for node, stratum in self.design.strata.items():
            risks = stratum.risks(x[node])
            values[node] = risks.loss
            gradients[node] = -risks.residuals @ stratum.X
        return values * self.design.factor, gradients * self.design.factor

    def values(self, x: Array) -> Array:
        return self.loss(x)[0]

    def loss_gradient(self, x: Array, sample: Sample | None = None) -> Array:
        assert sample is None or sample.rows is None, "a minibatch has other risk sets"
        return self.loss(x)[1]

    def hessian(self, x: Array) -> Array:
        if not x.any():
            return self.gram
        total = np.zeros((len(x), len(x)))
        for stratum in self.design.strata.values():
            risks = stratum.risks(x)
            total += risks.information(stratum.X, risks.means(stratum.X))
        return total * self.design.factor

    def row_gradients(self, x: Array) -> Iterator[Array]:
        """The score residuals, negated."""
        for node, rows in enumerate(self.design.rows.tolist()):
            gradients = np.zeros((rows, len(x)))
            if stratum := self.design.strata.get(node):
                sets = stratum.sets
                gradients[sets.order] = stratum.risks(x).score_residuals(stratum.X) / -sets.weight[:, None]
            yield gradients

    def margins(self, direction: Array) -> Iterator[Array]:
        for stratum in self.design.strata.values():
            yield stratum.sets.margins(stratum.X @ direction)

    def combined(self, matrix: Array) -> "CoxModel":
        scores = Scores(matrix.shape[1], [], 1)
        f = CoxModel(self.design.combined(matrix), scores, self.family, Penalty(), seed=0)
        f.column_sizes = np.ones(matrix.shape[1])
        f.total_rows = self.total_rows
        return f
