"""A site's table from an SQL database, through SQLAlchemy."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import numpy as np

from gradmesh_agent.queries.base import Query, in_query
from gradmesh_core.data.readers.assemble import RawColumn, assemble
from gradmesh_core.data.readers.cells import Cells, Style
from gradmesh_core.data.readers.names import check_rows, check_width
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.data.readers.typed import TypedColumn
from gradmesh_core.data.table import Dates, Table, Text
from gradmesh_core.disclosure.fingerprints import fingerprints
from gradmesh_core.errors import GradmeshError, InputError, NetworkError

BATCH_CELLS = 50_000
CONNECT_SECONDS = 10
# With any other database, the transaction is only never committed.
READ_ONLY = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
    "mariadb": "SET SESSION TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = ON",
}
PACKAGES = {
    "psycopg": "psycopg[binary]",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
}  # by module
MALFORMED = (
    "--data is neither a file nor a database's URL; write SCHEME://USER:PASSWORD@HOST:PORT/DATABASE, with a "
    "scheme such as postgresql, and %40 for any @ in the user or the password"
)
_SECRET_SETTING = re.compile(r"pass|pwd|secret|token|key|odbc", re.IGNORECASE)


class DatabaseQuery(Query):
    def __init__(self, url: str, sql: str) -> None:
        super().__init__(sql)
        self._engine = _engine(url)

    def read(self, options: ReadOptions) -> Table:
        with in_query():
            with self._connection() as connection:
                names, rows, columns = self._fetch(connection, options)
            self._check_names((place, name) for place, name in enumerate(names) if name in self._sql)
            check_rows(rows)
            style = Style(where=lambda row: "one of the query's rows")
            return assemble(rows, names, _in_fixed_order(rows, columns), options, style)

    def _fetch(self, connection: Any, options: ReadOptions) -> tuple[list[str], int, list[RawColumn]]:
        if statement := READ_ONLY.get(self._engine.name):
            connection.exec_driver_sql(statement)
        # The text goes as it is: neither % nor : marks a parameter.
        streamed = {"stream_results": True, "no_parameters": True}
        with connection.exec_driver_sql(self._sql, execution_options=streamed) as result:
            names = list(map(str, result.keys()))
            check_width(len(names))
            columns = [TypedColumn(options.is_categorical(name)) for name in names]
            rows = 0
            for batch in result.partitions(BATCH_CELLS // len(names) + 1):
                rows += len(batch)
                for column, values in zip(columns, zip(*batch, strict=True), strict=True):
                    column.extend(values)
        return names, rows, [columns.pop(0).finish() for _ in names if rows]

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        """A driver's own error may quote cells, the SQL or the URL, so it stays at the site."""
        connection = None
        try:
            if self._engine.name == "sqlite" and not self._has_file():
                raise FileNotFoundError("there is no such file")  # SQLite would make an empty one
            with self._engine.connect() as connection:
                yield connection
        except GradmeshError:
            raise
        except Exception as error:
            detail = self._without_secrets(str(getattr(error, "orig", None) or error))
            if connection is None:
                fault = "its database does not answer, or refuses the login; check the database and --data"
                raise NetworkError(fault, detail) from None
            if self._is_passing(error):
                raise NetworkError("its database broke off the query; check the database", detail) from None
            raise InputError("the database cannot run it; it must be one SELECT that works", detail) from None

    def _has_file(self) -> bool:
        return "uri" in self._engine.url.query or os.path.isfile(self._engine.url.database or "")

    def _is_passing(self, error: Exception) -> bool:
        """Whether the same query may work later, as after a shutdown, a lock or a time limit."""
        from sqlalchemy.exc import OperationalError

        if getattr(error, "connection_invalidated", False):
            return True
        if not isinstance(error, OperationalError):
            return False
        return (
            self._engine.name == "postgresql" or getattr(error.orig, "sqlite_errorname", "") == "SQLITE_BUSY"
        )

    def _without_secrets(self, text: str) -> str:
        url = self._engine.url
        settings = url.normalized_query.items()
        secrets = [value for name, values in settings if _SECRET_SETTING.search(name) for value in values]
        secrets += re.findall(r"(?i)(?:pwd|password)=\{?([^;}]+)", ";".join(secrets))  # in an ODBC string
        secrets += [url.password, os.environ.get("PGPASSWORD")]
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
        return " ".join(text.split())


def _engine(address: str) -> Any:
    """It connects anew for each job. No error quotes the address, any part of which may be a password."""
    try:
        import sqlalchemy
    except ImportError:
        raise InputError("a database needs SQLAlchemy: pip install 'sqlalchemy'") from None
    try:
        url = sqlalchemy.make_url(re.sub(r"^postgres:", "postgresql:", address))
        backend = url.get_backend_name()
        # The rest of a password with a bare @ would pass for the host, which drivers quote.
        if backend != "sqlite" and address.count("@") != (url.username is not None):
            raise ValueError
        waits = backend in ("postgresql", "mysql", "mariadb") and url.get_driver_name() != "pg8000"
        if waits and "connect_timeout" not in url.query:
            url = url.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
        if url.get_dialect().is_async:
            raise ValueError
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        module = (error.name or "psycopg").partition(".")[0]  # psycopg names none when it lacks libpq
        raise InputError(
            f"this database needs a driver: pip install '{PACKAGES.get(module, module)}'"
        ) from None
    except Exception:
        raise InputError(MALFORMED) from None


def _in_fixed_order(rows: int, columns: list[RawColumn]) -> Iterator[RawColumn]:
    """A database may give its rows in another order each time, which would change the last bits of every
    sum, and with them a resumed job. So rows go in the order of a hash of their cells."""
    cells = {
        str(place): Text(column.codes, column.values) if isinstance(column, Cells) else column
        for place, column in enumerate(columns)
    }
    order = np.argsort(fingerprints(Table(rows, cells)))
    del cells
    while columns:
        column = columns.pop(0)
        yield column if isinstance(column, Dates) else column.take(order)
