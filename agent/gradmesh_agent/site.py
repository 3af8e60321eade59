"""What a site's own operator decided: its data, its plug-ins and its rules. No job can loosen these."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gradmesh_agent.queries.base import Query
from gradmesh_core.data.columns import is_sparse, require
from gradmesh_core.data.readers import read
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table, Text, key
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.data_plan import reading
from gradmesh_core.jobs.policy import STANDING, Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.objectives.functions import FUNCTIONS
from gradmesh_core.objectives.user_code import plug_in
from gradmesh_core.wording import listed


@dataclass(frozen=True)
class Site:
    source: Callable[[], Any]  # a Query, or what `read` or a plug-in objective takes; called for every run
    policy: Policy = STANDING
    columns: tuple[str, ...] = ()  # the only ones that a job can see; empty for all
    objectives: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    methods: Mapping[str, Method] = field(default_factory=dict)

    def admit(self, spec: Spec, sites: int) -> None:
        self.policy.check_sites(sites)
        if spec.objective not in (None, *FUNCTIONS, *self.objectives):
            known = listed([*FUNCTIONS, *self.objectives], 20)
            raise InputError(f"it has no objective {spec.objective!r:.60}; it has {known} (see --plugin)")

    def open(self, spec: Spec) -> Any:
        """A Table, a plug-in's objective, or None for a test function.

        The file or database is read for each run and let go after set-up, so a job sees today's rows and
        the agent holds them once, as the design.
        """
        return self.open_with_fingerprint(spec, None)[0]

    def open_with_fingerprint(self, spec: Spec, terms: str | None) -> tuple[Any, str]:
        """`open`, and a digest of that data and these terms of a job."""
        source = data = None
        if spec.objective is None:
            data = self._table(spec)
        elif spec.objective not in FUNCTIONS:
            with plug_in(f"the objective {spec.objective}"):
                data = self.objectives[spec.objective](source := self.source())
        return data, "" if terms is None else _fingerprint(terms, data, source)

    def _table(self, spec: Spec) -> Table:
        if (source := self.source()) is None:
            raise InputError("it has no table of rows, only plug-in objectives")
        # A job that named a cell could pass its row off as the header, and column names leave the site.
        named = self.columns or (spec.mentioned() if self.policy.min_count == 1 else ())
        if isinstance(source, Query):
            table = source.read(ReadOptions(keep_totals=True, **reading(spec)))  # its WHERE chooses the rows
        else:
            table = read(source, named=named, **reading(spec))
        if not self.columns:
            return table
        allowed = set(map(key, self.columns))
        columns = {name: column for name, column in table.columns.items() if key(name) in allowed}
        found = set(map(key, columns))
        try:
            columns |= {name: require(table, name) for name in self.columns if key(name) not in found}
        except InputError as error:  # it lists the columns that are hidden
            what = "query" if isinstance(source, Query) else "file"
            raise InputError(f"its {what} lacks a column that its --columns names", str(error)) from None
        return replace(table, columns=columns, matrix=None)


def _fingerprint(terms: str, data: Any, source: Any) -> str:
    """A plug-in's objective shows only its count of rows, and its `source` if that is a file."""
    digest = hashlib.sha256(f"{terms} {getattr(data, 'rows', None)}".encode())
    if isinstance(source, Path) and source.is_file():
        with source.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    if isinstance(data, Table):
        arrays = []
        for name, column in data.columns.items():
            digest.update(json.dumps([name, getattr(column, "values", None)]).encode())
            arrays.append(column.codes if isinstance(column, Text) else column)
        matrix: Any = data.matrix
        arrays += [matrix.data, matrix.indices, matrix.indptr] if is_sparse(matrix) else [matrix]
        for array in arrays:
            if isinstance(array, np.ndarray):
                digest.update(array.ravel(order="A").data)
    return digest.hexdigest()
