"""From an agent's --data and --query to the source of its rows."""

from pathlib import Path

from gradmesh_agent.queries.base import Query
from gradmesh_agent.queries.over_database import DatabaseQuery
from gradmesh_agent.queries.over_file import FileQuery
from gradmesh_core.data.readers.addresses import is_address
from gradmesh_core.errors import InputError


def source_of(data: str, query: str | None) -> Path | Query:
    if not is_address(data):
        return Path(data) if query is None else FileQuery(Path(data), _sql(query))
    if query is None:
        raise InputError("--data is a database's URL, so give --query too, such as 'SELECT * FROM patients'")
    return DatabaseQuery(data, _sql(query))


def _sql(query: str) -> str:
    """A file is read once, so that an edit takes effect only through the checks of a start."""
    if query.lower().endswith(".sql") and not query.lower().lstrip().startswith(("select ", "with ")):
        try:
            query = Path(query).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            raise InputError(f"--query {query}: cannot read the file: {cause}") from None
    if not query.strip():  # as from an unset shell variable, which must not show the whole file
        raise InputError("--query is empty; give a SELECT, or leave the option out")
    return query
