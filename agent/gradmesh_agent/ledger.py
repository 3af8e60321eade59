"""Exactly-once delivery on one link, with no I/O. A lost or repeated frame biases the tracker for good."""

from collections import deque
from typing import Any

from gradmesh_core.errors import NetworkError
from gradmesh_proto.v1.link_pb2 import Frame

KIND_RECEIPT = Frame.KIND_RECEIPT
RECEIPT: dict[str, Any] = {"kind": KIND_RECEIPT}
# A link that only listens owes a receipt after this much.
RECEIPT_FRAMES = 64
RECEIPT_BYTES = 8 << 20
# Past this backlog we stop reading, and the sender waits.
INBOX_FRAMES = 4096
INBOX_BYTES = 4 << 20
HEADER = ("kind", "round", "layout", "more", "flag", "peak")  # what an exchange reads beside the payload


class BrokenProtocol(NetworkError):
    """The neighbour's fault, not ours."""

    def __init__(self, neighbour: str, fault: str) -> None:
        super().__init__(f"{neighbour} broke the protocol: {fault}")


class Ledger:
    """Frames are numbered, kept until the other end has them, and all sent again on a new stream."""

    def __init__(self, neighbour: str, job: str, epoch: int) -> None:
        self.neighbour = neighbour
        self.job = job
        self.epoch = epoch
        self.inbox: deque[tuple[Frame, bytes]] = deque()
        self.sent_bytes = self.received_bytes = 0
        self._kept: deque[dict[str, Any]] = deque()  # numbered from `_confirmed`
        self._confirmed = self._next = self._received = self._inbox_bytes = 0
        self._told = 0, 0  # the frames and bytes received, as of the last frame that we sent
        self._owes_receipt = True

    def post(self, fields: dict[str, Any]) -> None:
        """Queue a frame. `fields` is not changed, so several links may share it."""
        self._kept.append(fields)

    def rewind(self) -> None:
        """A new stream: whatever is not confirmed goes again, and a receipt opens it if nothing else does."""
        self._next = self._confirmed
        self._owes_receipt = True

    @property
    def has_news(self) -> bool:
        return self._owes_receipt or self._next < self._confirmed + len(self._kept)

    def outgoing(self) -> dict[str, Any]:
        """The fields of the next frame to write."""
        self._told = (self._received, self.received_bytes)
        self._owes_receipt = False
        number = self._next
        fields = RECEIPT
        if number < self._confirmed + len(self._kept):
            fields = self._kept[number - self._confirmed]
            self._next += 1
            self.sent_bytes += len(fields["payload"])
        return dict(fields, job=self.job, epoch=self.epoch, number=number, received=self._received)

    def incoming(self, frame: Frame) -> bool:
        """Take in a frame, and say whether it calls for a receipt. Stale and repeated ones change nothing."""
        if frame.epoch != self.epoch or frame.job != self.job:
            return False
        received = frame.received
        if received > self._confirmed + len(self._kept):
            raise BrokenProtocol(self.neighbour, "it confirmed frames that were never sent")
        while self._confirmed < received:
            self._kept.popleft()
            self._confirmed += 1
        if self._next < received:
            self._next = received
        if frame.kind == KIND_RECEIPT or (number := frame.number) < self._received:
            return False
        if number > self._received:
            raise BrokenProtocol(self.neighbour, f"frame {number} came before frame {self._received}")
        payload = frame.payload  # each read of the field copies it
        if len(self.inbox) > 2:  # in a backlog, hold only what `full` counts
            frame = Frame(**{name: getattr(frame, name) for name in HEADER})
        self.inbox.append((frame, payload))
        self._received += 1
        self._inbox_bytes += len(payload)
        self.received_bytes += len(payload)
        frames, size = self._told
        if self._received - frames >= RECEIPT_FRAMES or self.received_bytes - size >= RECEIPT_BYTES:
            self._owes_receipt = True
        return self._owes_receipt

    @property
    def full(self) -> bool:
        return len(self.inbox) >= INBOX_FRAMES or self._inbox_bytes >= INBOX_BYTES

    def take(self, kind: int, round: int, layout: int) -> tuple[Frame, bytes]:
        """The oldest frame in the inbox, which must be the one that this exchange expects."""
        frame, payload = self.inbox.popleft()
        self._inbox_bytes -= len(payload)
        if frame.round != round:
            raise BrokenProtocol(
                self.neighbour, f"its frame for round {frame.round} does not fit round {round}"
            )
        if frame.kind != kind:
            raise BrokenProtocol(self.neighbour, f"its frame for round {round} is of the wrong kind")
        if frame.layout != layout:
            raise BrokenProtocol(self.neighbour, "its arrays have another shape or type than ours")
        return frame, payload
