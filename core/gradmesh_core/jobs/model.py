"""A fitted model: weights on the columns' own scales, and the encoding that goes with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import unnamed_cells
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.missing_codes import codes_by_column
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.families.base import Family
from gradmesh_core.families.negative_binomial import NegativeBinomial
from gradmesh_core.objectives.blocks import Block, SparseBlock
from gradmesh_core.objectives.design import Scaling, block_rows
from gradmesh_core.objectives.scores import Scores


@dataclass(frozen=True)
class Model:
    encoding: Encoding
    hidden: list[int]
    parameters: Array  # flat, layer after layer
    alpha: float | None = None  # a negative binomial's

    @classmethod
    def unscaled(
        cls, encoding: Encoding, hidden: list[int], x: Array, scaling: Scaling, alpha: float | None = None
    ) -> "Model":
        """The model with a method's x, once its scaling is folded into the first and last layers."""
        model = cls(encoding, hidden, x.astype(float), alpha)
        layers = model.network.layers(model.parameters)
        layers[0][:] = scaling.undo(layers[0])
        layers[-1] *= scaling.target.unit
        layers[-1][:, 0] += scaling.target.offset - scaling.offset_centre
        if encoding.outputs > 1 and encoding.intercept and not hidden:
            layers[0][:, 0] -= layers[0][:, 0].mean()
        return model

    def scaled(self, scaling: Scaling) -> Array:
        """A network's x, for a method that sees the data so scaled. `unscaled` undoes it."""
        x = self.parameters.copy()
        first, *_, last = self.network.layers(x)
        last[:, 0] -= scaling.target.offset - scaling.offset_centre
        last /= scaling.target.unit
        first[:, 0] += first @ scaling.centre
        first *= scaling.spread
        return x

    @property
    def network(self) -> Scores:
        return Scores(self.encoding.columns, self.hidden, self.encoding.outputs)

    @property
    def family(self) -> Family:
        return NegativeBinomial(self.alpha) if self.alpha else family_named(self.encoding.family)

    @property
    def classes(self) -> list[str]:
        """What each column of `means` is the probability of."""
        return self.family.classes(self.encoding.labels, self.encoding.positive)

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `read` for rows to predict, each of which gets an answer."""
        encoding = self.encoding
        derivation = encoding.derivation
        labels = [feature.name for feature in encoding.features if feature.levels is not None]
        labels += derivation.labelled()
        _, sources = derivation.needed_for(
            [encoding.target, *derivation.predictors(self._features), *derivation.roles.columns]
        )
        return {
            "named": sources,
            "labels": [*labels, encoding.target] if encoding.labels else labels,
            "na": codes_by_column(encoding.na),
            "keep_totals": True,
        }

    @property
    def _features(self) -> list[str]:
        return [feature.name for feature in self.encoding.features]

    def has_target(self, table: Table) -> bool:
        """Whether a table as read has the target, or what it is made of."""
        return self.encoding.derivation.has(table, self.encoding.target)

    def derived(
        self, table: Table, more: Sequence[str] = (), site: str | None = None, min_count: int = 1
    ) -> Table:
        """From a table as read, the one that `scores` takes. It keeps `more`, such as the target.

        A row that lacks the model's exposure or offset has NaN in `roles`, and so in its score.
        """
        cells = unnamed_cells(table)
        trained = self.encoding.cells
        # With no header, only a target that came last can be left out and shift no other column.
        if 0 < cells < trained and (cells + 1, self.encoding.target) != (trained, str(trained)):
            raise InputError(
                f"it has {cells} columns and no header, but the model's files had {trained}; "
                "keep every column in its place, empty if need be"
            )
        return self.encoding.derivation.applied(table, self._features, list(more), site, min_count)

    def scores(self, table: Table) -> Array:
        """The scores of each row of a `derived` table, (c, m)."""
        encoding = self.encoding
        for feature in encoding.features:
            feature.check_coding(table)
        network = self.network
        x = self.parameters[None]
        node = slice(0, 1)
        none = np.zeros((1, 1, table.rows))
        most = block_rows(sum(self.hidden))
        blocks: Iterator[Block]
        if encoding.suits_sparse(table):
            X = encoding.sparse(table)
            starts = range(0, table.rows, most)
            blocks = (SparseBlock(node, X[i : i + most], none[..., i : i + most], 1.0, None) for i in starts)
        else:
            chunks = (X for _, X in encoding.dense_chunks(table))
            blocks = (
                Block(node, X[None, i : i + most], none, 1.0) for X in chunks for i in range(0, len(X), most)
            )
        scores = np.hstack([np.zeros((encoding.outputs, 0)), *(network(x, block)[0][0] for block in blocks)])
        return scores + table.roles["offset"] if encoding.derivation.roles.in_score.columns else scores

    def means(self, scores: Array) -> Array:
        """Expected targets, (m,); or for a classifier the probability of each of `classes`, (m, classes)."""
        with np.errstate(over="ignore"):
            return self.family.predictions(scores)

    def judge(self, table: Table, scores: Array) -> dict[str, float]:
        """How well the scores predict the rows of `table` whose target is there and known."""
        y = self.encoding.targets(table)
        known = ~np.isnan(y + scores[0])
        if not known.any():
            return {}
        totals = self.family.tally(scores[:, known], y[known], float(y[known].mean()))
        return self.family.scores(totals, 1.0)

    def to_record(self) -> dict[str, Any]:
        return {**vars(self), "encoding": self.encoding.to_record()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Model":
        parameters = np.asarray(record["parameters"], dtype=float)
        model = cls(
            Encoding.from_record(record["encoding"]), list(record["hidden"]), parameters, record.get("alpha")
        )
        if parameters.shape != (model.network.size,):
            raise ValueError("the parameters do not fit the columns")
        return model
