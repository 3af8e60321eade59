"""One end of a paced stream, with no I/O.

A message that fits in the window travels as it is. Anything else starts with a zero byte, which no
protobuf message does, and then has a kind, a position in the stream and, in a part, the message's next bytes.
"""

import struct
from collections.abc import Iterator

from gradmesh_proto.pacing.window import Window

MAX_MESSAGE = 4 << 20
HEADER = ("gradmesh-paced", "1")  # the metadata with which a caller asks for this
OVERHEAD = 64  # bytes that gRPC, TLS and TCP add to a message, roughly
_HEAD = struct.Struct("<xBQ")
_MARK, _LAST_PART, _ECHO = range(3)  # a mark may carry a part, and the last part is a mark too


class Pacer:
    def __init__(self, window: Window | None = None) -> None:
        self.window = window or Window()
        self.owes_echo = False
        self._reached = 0  # the other end's latest mark
        self._parts = bytearray()

    def outgoing(self, message: bytes) -> Iterator[bytes | None]:
        """What to write for a message. None means: read on, until the window is no longer full."""
        if (end := self.window.sent + len(message) + OVERHEAD) < self.window.free_until:  # most rounds
            self.window.sent = end
            return iter((message,))
        return self._with_marks(message)

    def _with_marks(self, message: bytes) -> Iterator[bytes | None]:
        window = self.window
        while window.is_full:
            yield None
        # gRPC itself refuses a message that is too large.
        if len(message) <= max(window.room, window.part) or len(message) > MAX_MESSAGE:
            window.sent += len(message) + OVERHEAD
            yield message
            if window.needs_mark:
                yield _HEAD.pack(_MARK, window.mark())
            return
        rest = memoryview(message)
        while rest:
            while window.is_full:
                yield None
            part = rest[: window.part]
            rest = rest[len(part) :]
            window.sent += len(part) + OVERHEAD
            yield _HEAD.pack(_MARK if rest else _LAST_PART, window.mark()) + part

    def take_echo(self, data: bytes) -> bool:
        """Whether this is an echo. One may be taken ahead of what came before it."""
        if len(data) != _HEAD.size or data[0] or data[1] != _ECHO:
            return False
        self.window.confirm(_HEAD.unpack(data)[1])
        return True

    def incoming(self, data: bytes) -> bytes | None:
        """The message that these bytes complete, if any. Anything malformed is a ValueError."""
        if not data or data[0]:
            return data
        if self.take_echo(data):
            return None
        if len(data) < _HEAD.size or len(self._parts) + len(data) - _HEAD.size > MAX_MESSAGE:
            raise ValueError("a part of a message has the wrong size")
        kind, self._reached = _HEAD.unpack_from(data)
        self.owes_echo = True
        self._parts += memoryview(data)[_HEAD.size :]
        if kind != _LAST_PART:
            return None
        message = bytes(self._parts)
        self._parts.clear()
        return message

    def echo(self) -> bytes:
        self.owes_echo = False
        return _HEAD.pack(_ECHO, self._reached)
