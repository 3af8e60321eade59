"""A `Table` as plain lists, to compare with another."""

import numpy as np

from gradmesh_core.data.table import Dates, Text


def plain(table):
    """A table as lists, with None for a missing cell and the flaw in place of a flawed column."""

    def cells(column):
        if isinstance(column, Dates):
            return "dates"
        if isinstance(column, Text):
            return column.flaw or [column.values[code] if code >= 0 else None for code in column.codes]
        assert column.dtype == np.float64
        return [None if np.isnan(number) else number for number in column.tolist()]

    return {name: cells(column) for name, column in table.columns.items()}
