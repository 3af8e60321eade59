"""Parquet files, read with DuckDB."""

from pathlib import Path

from gradmesh_core.data.readers import relation
from gradmesh_core.data.readers.duck import opened
from gradmesh_core.data.readers.lines import starts_with
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table


def recognise(path: Path) -> bool:
    return starts_with(path, b"PAR1\x15")


def read(path: Path, options: ReadOptions) -> Table:
    with opened(path) as (database, file):
        return relation.read(database, f"read_parquet({file})", options)
