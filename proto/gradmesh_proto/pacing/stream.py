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


class PacedStream:
    """Stands in for a call, or a server's context, that carries bytes. It takes one reader and one writer."""

    def __init__(self, stream: Any, serialize: Codec, deserialize: Codec) -> None:
        self._stream = stream
        self._serialize = serialize or bytes
        self._deserialize = deserialize or bytes
        self._pacer = Pacer()
        self._backlog: deque[Any] = deque()  # read from gRPC, but not yet by our reader
        self._backlog_bytes = 0
        self._reading = asyncio.Lock()
        self._writing = asyncio.Lock()
        self._echoing: asyncio.Task[None] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        while (message := await self.read()) is not EOF:
            yield message

    async def read(self) -> Any:
        pacer = self._pacer
        while True:
            if self._backlog:
                data = self._from_backlog()
            else:
                async with self._reading:  # by the time that we have it, the writer may have read ahead
                    data = self._from_backlog() if self._backlog else await self._stream.read()
            if data is EOF:
                return EOF
            message = pacer.incoming(data)
            if pacer.owes_echo and not self._echoing:  # in a task, as a reader must never wait for a write
                self._echoing = asyncio.create_task(self._echo())
            if message is not None:
                return self._deserialize(message)

    async def write(self, message: Any) -> None:
        for data in self._pacer.outgoing(self._serialize(message)):
            if data is None:
                await self._read_ahead()
                continue
            async with self._writing:
                await self._stream.write(data)

    async def _read_ahead(self) -> None:
        """Look for an echo. Our reader may have paused, and waiting for it could deadlock the two ends."""
        async with self._reading:
            if not self._pacer.window.is_full:
                return
            data = await self._stream.read()
            if data is EOF or self._backlog_bytes > BACKLOG:
                raise grpc.aio.BaseError("the other end confirms nothing that it is sent")
            if not self._pacer.take_echo(data):
                self._backlog.append(data)
                self._backlog_bytes += len(data) + OVERHEAD

    def _from_backlog(self) -> bytes:
        data: bytes = self._backlog.popleft()
        self._backlog_bytes -= len(data) + OVERHEAD
        return data

    async def _echo(self) -> None:
        with contextlib.suppress(Exception):  # the reader learns why the stream ended
            while self._pacer.owes_echo:
                async with self._writing:
                    await self._stream.write(self._pacer.echo())
            self._echoing = None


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
