"""What a query of a database and a query of a file share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError


class Query(ABC):
    """No dataclass, whose repr would show the SQL and the password."""

    def __init__(self, sql: str) -> None:
        self._sql = sql

    @abstractmethod
    def read(self, options: ReadOptions) -> Table:
        """Today's rows. An error's message holds no cell, no SQL and no part of an address."""

    def _check_names(self, computed: Iterable[tuple[int, str]]) -> None:
        """An expression with no AS is called by its own text, and the names of columns leave the site."""
        for place, name in computed:
            is_given = any(f"{left}{name}{right}" in self._sql for left, right in ('""', "``", "[]"))
            if not is_given and not re.fullmatch(r"\w+", name):
                raise InputError(f"column {place + 1} has no name; give it one with AS", name)


@contextmanager
def in_query() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError("its --query: " + error.message, error.private) from None
