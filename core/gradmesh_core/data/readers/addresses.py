"""Telling a database's address from a file's name. An address may hold a password, so none is ever quoted."""

import os
import re

from gradmesh_core.errors import InputError

# A URL, also with a slip in its scheme or with the one slash that Path leaves; or a connection string.
_ADDRESS = re.compile(r"://|^[\w+:-]{2,}:/|(?<!^[a-z]):.*@|(?:password|pwd)\s*=", re.IGNORECASE | re.DOTALL)


def is_address(source: object) -> bool:
    """
    >>> [is_address(text) for text in ("postgresql://db/ward", "postgresql//me:secret@db", "rows@2024.csv")]
    [True, True, False]
    """
    if not isinstance(source, str | os.PathLike):
        return False
    return bool(_ADDRESS.search(str(source))) and not os.path.exists(source)


def refuse_address(source: object) -> None:
    if is_address(source):
        raise InputError(
            "a URL was given in place of a file; only `gradmesh agent --data URL --query SQL` reads a "
            "database, so start an agent, or export the rows to a file"
        )
