"""A site's renames, units and recodes: SQL over its file, through DuckDB."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gradmesh_agent.queries.base import Query, in_query
from gradmesh_agent.queries.dates import typed_dates
from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import read, relation
from gradmesh_core.data.readers.duck import sealed
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.spellings import may_mark_thousands
from gradmesh_core.data.table import Column, Dates, Table, Text
from gradmesh_core.errors import InputError


class FileQuery(Query):
    """The file is the table `data`. The table `codes` is the same, with codes in place of value labels."""

    def __init__(self, path: Path, sql: str) -> None:
        super().__init__(sql)
        self._path = path

    def read(self, options: ReadOptions) -> Table:
        import duckdb

        file = self._file()
        with in_query(), sealed() as database:
            if file.matrix is not None:
                raise InputError("it needs a file with named columns, which .npz and LIBSVM files lack")
            try:
                _load(database, "data", file.columns)
                if re.search(r"\bcodes\b", self._sql, re.IGNORECASE):
                    _load(database, "codes", {name: _coded(each) for name, each in file.columns.items()})
                if [each.type.name for each in database.extract_statements(self._sql)] != ["SELECT"]:
                    raise InputError("it must be one SELECT from the table data")
                result = database.sql(self._sql)
                self._check_names(each for each in enumerate(result.columns) if each[1] not in file.columns)
                result.create("result")
                table = relation.read(database, "result", options, result.columns)
                table = _with_flaws(table, file, database)
            except duckdb.Error as error:
                detail = " ".join(str(error).partition("\n\nLINE")[0].split())
                raise InputError(
                    "it fails on the file, which is the table data; mend the SQL", detail
                ) from None
        ambiguous = file.ambiguous_points.intersection(table.columns)
        return replace(table, notes=[*file.notes, *table.notes], ambiguous_points=ambiguous)

    def _file(self) -> Table:
        """No job has a say here. An NA that may be a code stays text, for the job's --na to settle."""
        file = read(self._path, keep_dates=True)
        doubtful: dict[str | None, list[str]] = {
            name: [""]
            for name, column in file.columns.items()
            if isinstance(column, Text) and (column.doubtful_na or (column.flaw and column.flaw.cell == "NA"))
        }
        return read(self._path, keep_dates=True, na=doubtful) if doubtful else file


def _load(database: Any, table: str, columns: dict[str, Column]) -> None:
    """Cells reach DuckDB as arrays, never as SQL. It takes NaN for NULL."""
    arrays: dict[str, Array] = {}
    selected = []
    for place, (name, column) in enumerate(columns.items()):
        own = f"c{place}"
        if isinstance(column, Dates):
            assert column.cells is not None
            arrays[own], cast = typed_dates(database, column.cells)
        elif isinstance(column, Text):
            arrays[own] = np.array([*column.values, ""], dtype=object)[column.codes]
            cast = "nullif({}::VARCHAR, '')"
        else:
            arrays[own] = np.ascontiguousarray(column)
            cast = "{}"
        quoted = name.replace('"', '""')
        selected.append(f'{cast.format("cells." + own)} AS "{quoted}"')
    database.register(f"{table}_cells", arrays)
    database.execute(f"CREATE VIEW {table} AS SELECT {', '.join(selected)} FROM {table}_cells AS cells")


def _coded(column: Column) -> Column:
    if not isinstance(column, Text) or not column.aliases:
        return column
    codes = [column.aliases.get(label, label) for label in column.values]
    try:
        return np.array([*codes, "nan"], dtype=np.float64)[column.codes]
    except ValueError:
        return Text(column.codes, codes)


def _with_flaws(table: Table, file: Table, database: Any) -> Table:
    """An ambiguous 1.234 that passes through keeps its flaw, which only its file shows."""
    flawed = [each for each in file.columns.values() if isinstance(each, Text) and each.flaw]
    if not flawed:
        return table
    columns = dict(table.columns)
    for place, (name, kind, *_) in enumerate(database.execute("DESCRIBE result").fetchall(), 1):
        if kind != "VARCHAR" or not isinstance(column := columns.get(name), np.ndarray):
            continue
        cells = {cell for (cell,) in database.execute(f"SELECT DISTINCT #{place} FROM result").fetchall()}
        for source in flawed:
            assert source.flaw is not None
            if source.flaw.cell in cells and may_mark_thousands([source.flaw.cell]):
                columns[name] = replace(table.as_labels(name, column), flaw=source.flaw)
    return replace(table, columns=columns)
