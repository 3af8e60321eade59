"""Paced calls for code with no event loop."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from gradmesh_proto.pacing.pacer import HEADER, Pacer

Codec = Callable[[Any], Any]


class Stalled(grpc.RpcError):  # type: ignore[misc]
    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode.DEADLINE_EXCEEDED

    def details(self) -> str:
        return "Deadline Exceeded"


class PacedBlockingChannel:
    """Give a stub this in place of its channel. A call's `timeout` then counts only time with no progress."""

    def __init__(self, channel: grpc.Channel) -> None:
        self._channel = channel

    def unary_stream(
        self, method: str, request_serializer: Codec, response_deserializer: Codec, **_: Any
    ) -> Callable[..., Iterator[Any]]:
        def call(request: Any, **options: Any) -> Iterator[Any]:
            start = self._channel.stream_stream(method)
            return map(response_deserializer, _responses(start, request_serializer(request), **options))

        return call

    def unary_unary(self, method: str, **codecs: Any) -> Callable[..., Any]:
        def call(request: Any, **options: Any) -> Any:
            (response,) = self.unary_stream(method, **codecs)(request, **options)
            return response

        return call


def _responses(start: Any, request: bytes, timeout: float | None = None, **options: Any) -> Iterator[bytes]:
    """The call begins when the first response is asked for, and is cancelled if the rest are dropped."""
    pacer = Pacer()
    unsent = pacer.outgoing(request)
    outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def send() -> None:
        if pacer.owes_echo:
            outbox.put(pacer.echo())
        while (data := next(unsent, None)) is not None:
            outbox.put(data)

    send()
    call = start(iter(outbox.get, None), metadata=[HEADER], **options)
    watchdog = _Watchdog(call, timeout)
    try:
        for data in call:
            watchdog.heard = time.monotonic()
            message = pacer.incoming(data)
            send()
            if message is not None:
                yield message
    except grpc.RpcError:
        if watchdog.has_fired:
            raise Stalled from None
        raise
    finally:
        watchdog.stopped.set()
        call.cancel()
        outbox.put(None)


class _Watchdog:
    """Cancels a call that has brought nothing for `timeout` seconds."""

    def __init__(self, call: Any, timeout: float | None) -> None:
        self.heard = time.monotonic()
        self.has_fired = False
        self.stopped = threading.Event()
        if timeout is not None:
            threading.Thread(target=self._watch, args=[call, timeout], daemon=True).start()

    def _watch(self, call: Any, timeout: float) -> None:
        while (left := self.heard + timeout - time.monotonic()) > 0:
            if self.stopped.wait(min(left, threading.TIMEOUT_MAX)):
                return
        self.has_fired = True
        call.cancel()
