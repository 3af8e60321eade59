"""A column of Python values, as a database's driver gives them."""

import datetime
from collections.abc import Hashable, Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.readers.assemble import RawColumn
from gradmesh_core.data.readers.cells import Cells, spell_cell
from gradmesh_core.data.table import Dates, spell

_NUMBERS = {bool, int, float, Decimal}
_DATES = {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}


class TypedColumn:
    """Takes values in batches, and keeps no Python object for each row. The batches' sizes change nothing."""

    def __init__(self, is_categorical: bool) -> None:
        self._is_categorical = is_categorical
        self._kinds: set[type] = set()
        self._batches: list[Array] = []  # float64 numbers, or int32 positions in `_distinct`
        self._distinct: dict[Any, int] = {}

    def extend(self, values: Sequence[Any]) -> None:
        kinds = set(map(type, values)) - {NoneType}
        self._kinds |= kinds
        if kinds <= _NUMBERS and not self._is_categorical:  # a long code may not fit a float64
            self._batches.append(np.array(values, dtype=np.float64) + 0.0)
        elif all(issubclass(kind, Hashable) for kind in kinds):
            self._batches.append(self._positions(values))
        else:
            self._batches.append(self._positions(list(map(self._spelled, values))))

    def finish(self) -> RawColumn:
        if not self._is_categorical:
            if self._kinds <= _NUMBERS:
                return np.concatenate(self._batches)
            if self._kinds <= _DATES:
                return Dates()
        codes = [self._positions(part.tolist()) if part.dtype.kind == "f" else part for part in self._batches]
        return Cells.coded(list(map(self._spelled, self._distinct)), np.concatenate(codes))

    def _positions(self, values: Sequence[Any]) -> Array:
        for value in dict.fromkeys(values):
            self._distinct.setdefault(value, len(self._distinct))
        return np.fromiter(map(self._distinct.__getitem__, values), np.int32, len(values))

    def _spelled(self, value: Any) -> str:
        """Equal values get one spelling, whichever comes first: 1, 1.0 and true."""
        if type(value) in (int, Decimal) and self._is_categorical and value:
            return spell_cell(value)
        if type(value) in _NUMBERS:
            return "" if value != value else spell(float(value))
        if isinstance(value, datetime.datetime):
            return str(value).removesuffix(" 00:00:00")
        return spell_cell(bytes(value) if isinstance(value, memoryview) else value)
