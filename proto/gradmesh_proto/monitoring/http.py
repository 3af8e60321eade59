"""A service's read-only HTTP side: probes for anyone, and pages for those who may see them.

It runs on the service's own event loop, so a page reads the service's state with no lock.
"""

import asyncio
import contextlib
import hashlib
import hmac
import io
import logging
import re
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import IO
from urllib.parse import parse_qs, urlsplit

import h11

from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.files import atomic
from gradmesh_proto import channels

log = logging.getLogger("gradmesh.http")
CALLERS = 128  # connections yet to say what they want; past this the oldest is dropped
READERS = 32  # pages on their way out at once
PATIENCE = 10.0  # seconds in which a caller must send its request, or take the next chunk
CHUNK = 1 << 16
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Connection": "close",
}


@dataclass(frozen=True)
class Reply:
    body: bytes | IO[bytes]  # a file is closed once it is sent
    kind: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Pages = Callable[[str], Awaitable[Reply | None]]  # from a path; None if there is no such page


def read_token(path: Path) -> str:
    try:
        with path.open("rb") as file:
            token = file.read(1024).strip()
    except OSError as error:
        raise InputError(f"cannot read the token {path}: {error.strerror}") from error
    if not re.fullmatch(rb"[!-~]{16,512}", token):
        raise InputError(
            f"{path} must hold one token of 16 to 512 ASCII characters; `openssl rand -hex 32` makes one"
        )
    return token.decode()


@contextlib.asynccontextmanager
async def serving(
    address: str, token: str | None, state: Path, pages: Pages, ready: Callable[[], bool]
) -> AsyncIterator[int]:
    """Yields the port. Anywhere but on loopback a token is needed, and one is made if none is given."""
    with _listen(address) as listener:
        host, port = listener.getsockname()[:2]
        if token is None and not channels.is_loopback(host):
            token = _own_token(state / "http-token")
        server = _Server(token, pages, ready)
        accepting = await asyncio.start_server(server.accept, sock=listener)
        log.info("HTTP is at http://%s/", channels.join_address(host, port))
        try:
            yield port
        finally:
            accepting.close()
            for task in server.tasks:
                task.cancel()


def _listen(address: str) -> socket.socket:
    try:
        family, *_, place = min(socket.getaddrinfo(*channels.split_address(address), type=socket.SOCK_STREAM))
        return socket.create_server(place, family=family, dualstack_ipv6=place[0] == "::")
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise NetworkError(f"cannot listen on {address}: {cause}; choose another address or port") from error


def _own_token(path: Path) -> str:
    if not path.exists():
        with atomic(path, private=True) as file:
            file.write(secrets.token_urlsafe(32).encode() + b"\n")
    log.info("HTTP needs the token in %s", path)
    return read_token(path)


class _Server:
    """One request to a connection."""

    def __init__(self, token: str | None, pages: Pages, ready: Callable[[], bool]) -> None:
        self.token, self.pages, self.ready = token, pages, ready
        self.tasks: set[asyncio.Task[None]] = set()
        self.callers: dict[asyncio.StreamWriter, None] = {}  # oldest first
        self.readers = 0

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self.callers) >= CALLERS:  # so that silent connections cannot shut a probe out
            oldest = next(iter(self.callers))
            del self.callers[oldest]
            oldest.transport.abort()
        self.callers[writer] = None
        self.tasks.add(task := asyncio.create_task(self._converse(reader, writer)))
        task.add_done_callback(self.tasks.discard)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        http = h11.Connection(h11.SERVER, max_incomplete_event_size=CHUNK)
        try:
            writer.transport.set_write_buffer_limits(0)  # so that `drain` waits for every byte
            try:
                async with asyncio.timeout(PATIENCE):
                    while (request := http.next_event()) is h11.NEED_DATA:
                        http.receive_data(await reader.read(CHUNK))
                if not isinstance(request, h11.Request):
                    return None
                url = urlsplit(request.target.decode())
            except (h11.RemoteProtocolError, ValueError):
                return await _send(http, writer, Reply(b"that is not an HTTP request\n", status=400))
            self.callers.pop(writer, None)
            head = request.method == b"HEAD"
            if reply := self._at_the_door(request, url.path, url.query):
                return await _send(http, writer, reply, head)
            self.readers += 1
            try:
                await _send(http, writer, await self._page(url.path), head)
            finally:
                self.readers -= 1
        except (OSError, RuntimeError):  # the caller left or stalled; uvloop says so with a RuntimeError
            pass
        finally:
            self.callers.pop(writer, None)
            writer.transport.abort()

    def _at_the_door(self, request: h11.Request, path: str, query: str) -> Reply | None:
        """The answer to a probe, or to a request that gets no page."""
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        if request.method not in (b"GET", b"HEAD"):
            return Reply(b"this service is read-only\n", status=405, headers={"Allow": "GET, HEAD"})
        if path == "/readyz" and not self.ready():
            return Reply(b"not ready\n", status=503)
        if path in ("/healthz", "/readyz"):
            return Reply(b"ok\n")
        if refusal := _check_token(self.token, headers, path, query) if self.token else _check_host(headers):
            return refusal
        if self.readers >= READERS:
            return Reply(b"too many readers; try again\n", status=503, headers={"Retry-After": "1"})
        return None

    async def _page(self, path: str) -> Reply:
        try:
            return await self.pages(path) or Reply(b"there is no such page\n", status=404)
        except Exception:
            log.exception("cannot make the page %r", path[:100])
            return Reply(b"cannot make this page; see the service's log\n", status=500)


def _check_host(headers: dict[str, str]) -> Reply | None:
    """Any web page can point its own name at 127.0.0.1, but its requests then carry that name."""
    host = re.sub(r":[0-9]+$", "", headers.get("host", "")).removeprefix("[").removesuffix("]")
    if channels.is_loopback(host):
        return None
    return Reply(b"open this as localhost, or give the service a --token-file\n", status=403)


def _check_token(token: str, headers: dict[str, str], path: str, query: str) -> Reply | None:
    """A browser gives the token once, and gets a cookie. Ports share cookies, so each token has its own."""
    digest = hashlib.sha256(b"gradmesh cookie\0" + token.encode()).hexdigest()
    cookie = f"gradmesh-{digest[:8]}={digest[8:]}"
    if path == "/" and _same(parse_qs(query).get("token", [""])[0].strip(), token):
        swap = {"Location": "./", "Set-Cookie": f"{cookie}; HttpOnly; SameSite=Lax"}
        return Reply(b"", status=303, headers=swap)
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and _same(given.strip(), token):
        return None
    if any(_same(crumb.strip(), cookie) for crumb in headers.get("cookie", "").split(";")):
        return None
    advice = b"This needs the service's token. Add ?token=TOKEN to the address of its front page,\n"
    advice += b"or send the header `Authorization: Bearer TOKEN`.\n"
    return Reply(advice, status=401, headers={"WWW-Authenticate": "Bearer"})


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


async def _send(http: h11.Connection, writer: asyncio.StreamWriter, reply: Reply, head: bool = False) -> None:
    with io.BytesIO(reply.body) if isinstance(reply.body, bytes) else reply.body as body:
        headers = {**HEADERS, "Content-Type": reply.kind, **reply.headers}
        headers["Content-Length"] = str(body.seek(0, io.SEEK_END))
        reason = HTTPStatus(reply.status).phrase
        out = http.send(h11.Response(status_code=reply.status, reason=reason, headers=list(headers.items())))
        body.seek(0)
        while out := out + (b"" if head else http.send(h11.Data(body.read(CHUNK)))):
            writer.write(out)
            async with asyncio.timeout(PATIENCE):
                await writer.drain()
            out = b""
