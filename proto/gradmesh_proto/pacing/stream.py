"""A paced stream on an event loop, for a caller or a server."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc

from gradmesh_proto.pacing import window
from gradmesh_proto.pacing.pacer import HEADER, OVERHEAD, Pacer

EOF = grpc.aio.EOF
BACKLOG = 2 * window.LARGEST  # bytes; a peer that keeps to its window never leaves this many unread
Codec = Callable[[Any], Any] | None


class Unconfirmed(grpc.aio.BaseError):  # type: ignore[misc]
    """The other end has gone, or only sends."""


class PacedStream:
    """Stands in for a call, or a server's context, that carries bytes. It takes one reader and one writer.

    gRPC allows one read and one write at a time, but our reader also writes echoes, and our writer reads
    them. Flags keep them apart, as locks would cost every round of a small model.
    """

    def __init__(self, stream: Any, serialize: Codec, deserialize: Codec) -> None:
        self._stream = stream
        self._serialize = serialize or bytes
        self._deserialize = deserialize or bytes
        self._pacer = Pacer()
        self._backlog: deque[bytes] = deque()  # read by the writer, for the reader
        self._backlog_bytes = 0
        self._is_reading = False
        self._read_ended: asyncio.Future[None] | None = None  # for the one of the two that waits
        self._is_writing = False
        self._echoing: asyncio.Task[None] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        while (message := await self.read()) is not EOF:
            yield message

    async def read(self) -> Any:
        while True:
            if self._backlog:
                data = self._backlog.popleft()
                self._backlog_bytes -= len(data) + OVERHEAD
            elif (data := await self._next()) is EOF:
                return EOF
            message = None if data is None else self._pacer.incoming(data)
            self._echo_soon()
            if message is not None:
                return self._deserialize(message)

    async def write(self, message: Any) -> None:
        for data in self._pacer.outgoing(self._serialize(message)):
            if data is None:
                await self._read_ahead()
                continue
            self._is_writing = True
            if self._echoing:
                await self._echoing
            await self._stream.write(data)
            self._is_writing = False
            self._echo_soon()

    async def _next(self) -> Any:
        """What gRPC brings next; or None once it has come, if another task is reading already."""
        if self._is_reading:
            self._read_ended = asyncio.get_running_loop().create_future()
            return await self._read_ended
        self._is_reading = True
        try:
            return await self._stream.read()
        finally:
            self._is_reading = False
            if self._read_ended and not self._read_ended.done():
                self._read_ended.set_result(None)

    async def _read_ahead(self) -> None:
        """Look for an echo. Our reader may have paused, and waiting for it could deadlock a ring of sites."""
        data = await self._next()
        if data is EOF or self._backlog_bytes > BACKLOG:
            raise Unconfirmed
        if data is not None and not self._pacer.take_echo(data):
            self._backlog.append(data)
            self._backlog_bytes += len(data) + OVERHEAD

    def _echo_soon(self) -> None:
        """In a task, as a reader must never wait for a write."""
        if self._pacer.owes_echo and not (self._is_writing or self._echoing):
            self._echoing = asyncio.create_task(self._echo())

    async def _echo(self) -> None:
        with contextlib.suppress(Exception):  # the reader learns why the stream ended
            await self._stream.write(self._pacer.echo())
        self._echoing = None
        self._echo_soon()


class PacedChannel:
    """Give a stub this in place of its channel, and its two-way streams are paced."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._channel = channel

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def stream_stream(
        self, method: str, request_serializer: Codec = None, response_deserializer: Codec = None, **_: Any
    ) -> Callable[..., PacedStream]:
        def start(**options: Any) -> PacedStream:
            call = self._channel.stream_stream(method)(metadata=[HEADER], **options)
            return PacedStream(call, request_serializer, response_deserializer)

        return start
