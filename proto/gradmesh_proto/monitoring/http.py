"""A service's read-only HTTP server: probes for anyone, and pages for those whom `access` lets in.

It runs on the service's own event loop, so a page reads the service's state with no lock. aiohttp is slow to
import, so import this module only to serve a port.
"""

import asyncio
import contextlib
import io
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, cast

from aiohttp import web

from gradmesh_proto import channels
from gradmesh_proto.monitoring import access
from gradmesh_proto.monitoring.pages import Pages, Reply

log = logging.getLogger("gradmesh.http")
MAX_IDLE = 128  # connections yet to send a request; past this the oldest is dropped
MAX_READERS = 32  # pages on their way out at once
MAX_REQUEST = 1 << 16  # bytes
TIMEOUT = 10.0  # seconds in which a client must send its request, or take the next chunk
CHUNK = 1 << 16
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "gradmesh",  # in place of the versions of Python and aiohttp
}


@contextlib.asynccontextmanager
async def serving(
    address: str,
    token: str | None,
    state: Path,
    pages: Pages,
    ready: Callable[[], bool],
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[int]:
    """Yields the port. With no `token` one is made, and /metrics on loopback does not need that one."""
    with _listen(address) as listener:
        host, port = listener.getsockname()[:2]
        open_metrics = token is None and channels.is_loopback(host)
        rules = access.Access(token or access.own_token(state), open_metrics, secure=tls is not None)
        server = web.Server(_Handler(rules, pages, ready).handle)
        idle: list[_Connection] = []
        accepting = await asyncio.get_running_loop().create_server(
            lambda: _Connection(server, idle),
            sock=listener,
            ssl=tls,
            ssl_handshake_timeout=TIMEOUT if tls else None,
        )
        try:
            yield port
        finally:
            accepting.close()
            for connection in server.connections:
                cast(_Connection, connection).abort()
            await server.shutdown(timeout=0.1)  # to aiohttp, 0 would mean no limit


def _listen(address: str) -> socket.socket:
    try:
        family, *_, place = min(socket.getaddrinfo(*channels.split_address(address), type=socket.SOCK_STREAM))
        return socket.create_server(place, family=family, dualstack_ipv6=place[0] == "::")
    except socket.gaierror as error:
        raise channels.cannot_listen(address, error.strerror) from error
    except OSError as error:
        cause = (error.strerror or "").partition(" (while")[0].rstrip(".")
        raise channels.cannot_listen(address, cause) from error


class _Connection(web.RequestHandler):
    """aiohttp's connection, with limits on what a client can hold before it has shown a token."""

    def __init__(self, server: web.Server, idle: "list[_Connection]") -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]  # aiohttp documents None as no log
            max_field_size=MAX_REQUEST,  # on localhost, a browser sends the cookies of every port
            auto_decompress=False,
            lingering_time=0,
        )
        self.idle = idle  # of the whole server, oldest first
        self.received = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if len(self.idle) >= MAX_IDLE:  # so that silent connections cannot shut a probe out
            self.idle[0].abort()
        self.idle.append(self)
        self.deadline = asyncio.get_running_loop().call_later(TIMEOUT, self.abort)
        # With no buffer, a reply counts as sent only once the system has taken every byte of it.
        # TLS pauses at its limit and not past it, so with a limit of 0 it would never go on.
        limit = 1 if transport.get_extra_info("sslcontext") else 0
        cast(asyncio.Transport, transport).set_write_buffer_limits(limit)
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        if self.received > MAX_REQUEST:
            self.abort()
        else:
            super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.stop_idling()
        super().connection_lost(exc)

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, *args: Any, **kwargs: Any
    ) -> web.StreamResponse:
        """aiohttp's own answer to a malformed request echoes it and logs it, with any token in it."""
        if status != 400:
            return super().handle_error(request, status, *args, **kwargs)
        response = web.Response(status=400, text="that is not an HTTP request\n", headers=HEADERS)
        response.force_close()
        return response

    def stop_idling(self) -> None:
        if self in self.idle:
            self.idle.remove(self)
            self.deadline.cancel()

    def abort(self) -> None:
        self.stop_idling()
        if self.transport:
            self.transport.abort()


class _Handler:
    """Answers one request on each connection."""

    def __init__(self, rules: access.Access, pages: Pages, ready: Callable[[], bool]) -> None:
        self.rules = rules
        self.pages = pages
        self.ready = ready
        self.readers = 0

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        cast(_Connection, request.protocol).stop_idling()
        path = request.rel_url.raw_path
        if reply := self._probe_or_refusal(request, path):
            return await _send(request, reply)
        self.readers += 1
        try:
            return await _send(request, await self._page(path))
        finally:
            self.readers -= 1

    def _probe_or_refusal(self, request: web.BaseRequest, path: str) -> Reply | None:
        if request.method not in ("GET", "HEAD"):
            return Reply(b"this service is read-only\n", status=405, headers={"Allow": "GET, HEAD"})
        if path == "/readyz" and not self.ready():
            return Reply(b"not ready\n", status=503)
        if path in ("/healthz", "/readyz"):
            return Reply(b"ok\n")
        if refusal := self.rules.check(path, request.rel_url.raw_query_string, request.headers):
            return refusal
        if self.readers >= MAX_READERS:
            return Reply(b"too many readers; try again\n", status=503, headers={"Retry-After": "1"})
        return None

    async def _page(self, path: str) -> Reply:
        try:
            return await self.pages(path) or Reply(b"there is no such page\n", status=404)
        except Exception:
            log.exception("cannot make the page %r", path[:100])
            return Reply(b"cannot make this page; see the service's log\n", status=500)


async def _send(request: web.BaseRequest, reply: Reply) -> web.StreamResponse:
    headers = {**HEADERS, "Content-Type": reply.content_type, **reply.headers}
    response = web.StreamResponse(status=reply.status, headers=headers)
    response.force_close()
    with io.BytesIO(reply.body) if isinstance(reply.body, bytes) else reply.body as body:
        response.content_length = body.seek(0, io.SEEK_END)
        body.seek(0)
        try:
            await response.prepare(request)
            while request.method != "HEAD" and (chunk := body.read(CHUNK)):
                await asyncio.wait_for(response.write(chunk), TIMEOUT)
            await asyncio.wait_for(response.write_eof(), TIMEOUT)
        except (OSError, RuntimeError):  # the client left or stalled; uvloop says so with a RuntimeError
            cast(_Connection, request.protocol).abort()
    return response
