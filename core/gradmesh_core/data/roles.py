"""Columns that are neither predictors nor the target, such as an exposure or a follow-up time.

Their values travel with the rows, in `Table.roles`:

| key | holds |
|---|---|
| offset | what is added to the row's score: any offset, plus the log of any exposure |
| weight | how many cases the row stands for |
| time | until the event, or until the row was censored |
| cluster | a number that the rows of one cluster share, within this site |
"""

from dataclasses import dataclass, replace

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import labels_of, refuse_flaw, require
from gradmesh_core.data.table import Table, Text
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import spelled_name
from gradmesh_core.wording import option


@dataclass(frozen=True)
class Roles:
    """The name of the column in each role, if any."""

    exposure: str | None = None
    offset: str | None = None
    case_weights: str | None = None
    time: str | None = None
    cluster: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in vars(self).values() if name]

    @property
    def numeric(self) -> list[str]:
        return [name for name in self.columns if name != self.cluster]

    @property
    def in_score(self) -> "Roles":
        """Those that a prediction needs."""
        return Roles(self.exposure, self.offset)

    def attached(self, table: Table) -> Table:
        """The table with its `roles`, which are NaN where a cell is missing."""
        roles = {}
        if self.offset:
            roles["offset"] = _numbers(table, self.offset, "offset")
        if self.exposure:
            exposure = _numbers(table, self.exposure, "exposure")
            _refuse(exposure <= 0, self.exposure, "exposure", "above 0", "> 0")
            roles["offset"] = roles.get("offset", 0.0) + np.log(exposure)
        if self.case_weights:
            roles["weight"] = _numbers(table, self.case_weights, "case_weights")
            _refuse(roles["weight"] < 0, self.case_weights, "case_weights", "0 or more", ">= 0")
        if self.time:
            roles["time"] = _numbers(table, self.time, "time")
            _refuse(roles["time"] < 0, self.time, "time", "0 or more", ">= 0")
        if self.cluster:
            codes = labels_of(table, self.cluster).codes
            roles["cluster"] = np.where(codes < 0, np.nan, codes)
        return replace(table, roles=roles)


def _numbers(table: Table, name: str, role: str) -> Array:
    column = require(table, name)
    refuse_flaw(name, column)
    if isinstance(column, Text):
        raise InputError(option(role) + f" needs numbers, but {name} holds text")
    return column


def _refuse(is_wrong: Array, name: str, role: str, allowed: str, condition: str) -> None:
    if is_wrong.any():
        raise InputError(
            option(role) + f" must be {allowed}, but {name} is not in some rows; mend them, give a missing "
            "code in " + option("na") + ", or leave them out with " + option("where")
            + f" '{spelled_name(name)} {condition}'"
        )  # fmt: skip
