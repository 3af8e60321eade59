"""A table that DuckDB holds or can scan, by the types of its columns."""

from typing import Any

import numpy as np

from gradmesh_core.data.readers.assemble import RawColumn, assemble
from gradmesh_core.data.readers.cells import TYPED, Cells, spell_cell
from gradmesh_core.data.readers.duck import fetch
from gradmesh_core.data.readers.names import check_width
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Dates, Table

_NUMBERS = ("BOOLEAN", "DECIMAL", "DOUBLE", "FLOAT", "INT", "INTEGER")
_LONG_NUMBERS = ("DECIMAL", "BIGINT", "HUGEINT")  # may have more digits than a float64 holds


def read(database: Any, source: str, options: ReadOptions, names: list[str] | None = None) -> Table:
    """`source` follows FROM. `names` replace those that DuckDB gives."""
    schema = database.execute(f"DESCRIBE FROM {source}").fetchall()
    check_width(len(schema))
    names = names or [name for name, *_ in schema]
    kinds = [kind.partition("(")[0] if "[" not in kind else "LIST" for _, kind, *_ in schema]
    numeric = [
        j
        for j, kind in enumerate(kinds)
        if kind.endswith(_NUMBERS) and not (kind.endswith(_LONG_NUMBERS) and options.is_categorical(names[j]))
    ]
    found = {}
    step = len(numeric) // 8 + 1  # DuckDB holds what it fetches about three times over
    for batch in (numeric[start : start + step] for start in range(0, len(numeric), step)):
        expressions = [f"#{j + 1}::{'FLOAT' if kinds[j] == 'FLOAT' else 'DOUBLE'}" for j in batch]
        for j, numbers in zip(batch, fetch(database, expressions, source), strict=True):
            found[j] = np.ma.filled(numbers, np.nan)

    def column(j: int) -> RawColumn:
        if j in found:
            return found.pop(j)
        if kinds[j].startswith(("DATE", "TIME", "INTERVAL")) and not options.needs_dates(names[j]):
            return Dates()
        if kinds[j] in ("BLOB", "DECIMAL"):  # a BLOB is text, from a writer that does not mark it as such
            values = database.execute(f"SELECT #{j + 1} FROM {source}").fetchall()
            return Cells.of([spell_cell(value) for (value,) in values])
        return Cells.of(fetch(database, [f"coalesce(#{j + 1}::VARCHAR, '')"], source)[0].tolist())

    (rows,) = database.execute(f"SELECT count(*) FROM {source}").fetchone()
    return assemble(rows, names, map(column, range(len(names))), options, TYPED)
