"""What a service gives the HTTP server: a reply for each path."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import IO


@dataclass(frozen=True)
class Reply:
    body: bytes | IO[bytes]  # a file is closed once it is sent
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Pages = Callable[[str], Awaitable[Reply | None]]  # from a path; None if there is no such page
