"""Parquet files, read with DuckDB."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from gradmesh_core.data.readers.cells import from_cells, from_numbers
from gradmesh_core.data.readers.duck import fetch, opened
from gradmesh_core.data.readers.lines import starts_with
from gradmesh_core.data.readers.names import check_width, named_table
from gradmesh_core.data.table import Column, Dates, Table

_NUMBERS = ("BOOLEAN", "DECIMAL", "DOUBLE", "FLOAT", "INT", "INTEGER")


def recognise(path: Path) -> bool:
    return starts_with(path, b"PAR1\x15")


def read(path: Path, named: Collection[str]) -> Table:
    with opened(path) as (database, file):
        source = f"read_parquet({file})"
        schema = database.execute(f"DESCRIBE FROM {source}").fetchall()
        check_width(len(schema))
        kinds = [kind.partition("(")[0] if "[" not in kind else "LIST" for _, kind, *_ in schema]
        numeric = [j for j, kind in enumerate(kinds) if kind.endswith(_NUMBERS)]
        found = {}
        step = len(numeric) // 8 + 1  # DuckDB holds what it fetches about three times over
        for batch in (numeric[start : start + step] for start in range(0, len(numeric), step)):
            for j, numbers in zip(
                batch, fetch(database, [f"#{j + 1}::DOUBLE" for j in batch], source), strict=True
            ):
                found[j] = from_numbers(np.ma.filled(numbers, np.nan))

        def column(j: int) -> Column:
            if j in found:
                return found[j]
            if kinds[j].startswith(("DATE", "TIME", "INTERVAL")):
                return Dates()
            return from_cells(fetch(database, [f"coalesce(#{j + 1}::VARCHAR, '')"], source)[0].tolist())

        (rows,) = database.execute(f"SELECT count(*) FROM {source}").fetchone()
        return named_table(rows, [name for name, *_ in schema], [column(j) for j in range(len(schema))])
