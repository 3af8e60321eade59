"""How one named column becomes columns of the design."""

from dataclasses import dataclass, field

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.columns import labels_of, refuse_flaw, require
from gradmesh_core.data.labels import RARE, Matching, positions
from gradmesh_core.data.table import Table, Text
from gradmesh_core.errors import InputError
from gradmesh_core.wording import listed

FEW_LEVELS = 4


@dataclass(frozen=True)
class Feature:
    """A named column. Numbers give one column of the design; labels give one for each of `levels`."""

    name: str
    fill: float = 0.0  # stands in for a missing number
    levels: list[str] | None = None
    baselines: list[str] = field(default_factory=list)  # the known levels that have no column
    other: int = -1  # the position in `levels` for an unknown label, or −1 for none
    missing: int = -1  # likewise for a missing one
    matching: Matching = "loose"  # as in a model file of version 1, which does not say

    @property
    def names(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}={level}" for level in self.levels]

    def values(self, table: Table) -> Array:
        """Numbers with NaN where missing, or positions in `levels` (any other number: no level)."""
        if self.levels is not None:
            known = [*self.levels, *self.baselines]
            return positions(labels_of(table, self.name), known, self.other, self.missing, self.matching)
        column = require(table, self.name)
        refuse_flaw(self.name, column)
        if not isinstance(column, Text):
            return column
        numbers = positions(column, ["0", "1"] if self.matching == "answers" else [], -2, -1, self.matching)
        if (numbers == -2).any():
            raise InputError(f"column {self.name} holds text, but the model was fitted to numbers")
        return np.where(numbers < 0, np.nan, numbers)

    def check_coding(self, table: Table) -> None:
        """Training met all of this column's few values, so rows with only others must code it differently."""
        known = [*(self.levels or ()), *self.baselines]
        if self.levels is None or RARE in known or len(known) > FEW_LEVELS:
            return
        column = labels_of(table, self.name)
        if len(column.values) > 1 and (positions(column, known, -1, -1, self.matching) < 0).all():
            fault = f"column {self.name} has none of the model's values ({listed(known)})"
            raise InputError(fault + "; code it as the training rows did")

    def sparse(self, values: Array) -> Matrix:
        """Its columns of the design, from its `values`."""
        from scipy.sparse import csr_array

        if self.levels is None:
            return csr_array(np.where(np.isnan(values), self.fill, values)[:, None])
        rows = np.flatnonzero((values >= 0) & (values < len(self.levels)))
        return csr_array((np.ones(len(rows)), (rows, values[rows])), shape=(len(values), len(self.levels)))
