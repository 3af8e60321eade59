"""How many bytes may be on their way at once: few enough that they are all confirmed in about a second."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

FIRST = 8 << 10  # bytes, before anything is known of the link
SMALLEST = 2 << 10
LARGEST = 12 << 20  # above gRPC's own window, so that a fast link is held back by nothing new
QUEUEING = 0.5  # seconds that our bytes may add to a round trip
LONGEST_TRIP = 2.0  # seconds; we add nothing to a longer one, as a ping must still get through
CREEP = 0.02  # seconds an echo: too little for a passing queue of our own to count as the round trip
MARKS = 4  # in a window, so that it moves on before it is empty


class Mark(NamedTuple):
    start: int  # the position of the mark before it
    position: int
    sent_at: float
    window: int  # its size then


class Window:
    """The sender marks its position now and then, and the receiver echoes each mark that it reaches."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.size = FIRST
        self.sent = 0
        self.free_until = 0  # the position up to which there is no need of a mark, or of an echo
        self._confirmed = 0
        self._marked = 0
        self._clock = clock
        self._round_trip = LONGEST_TRIP
        self._awaited: deque[Mark] = deque()
        self._recent: deque[Mark] = deque()  # echoed, and sent only a moment ago

    @property
    def room(self) -> int:
        return self.size - (self.sent - self._confirmed)

    @property
    def is_full(self) -> bool:
        """It is never full without a mark on its way, whose echo will open it."""
        return bool(self._awaited) and self.room <= 0

    @property
    def part(self) -> int:
        """The bytes between two marks."""
        return max(self.size // MARKS, SMALLEST // 2)

    @property
    def needs_mark(self) -> bool:
        """The first message does, however small: its echo times a round trip before there is any queue."""
        return self.sent - self._marked >= self.part or not self._marked

    def mark(self) -> int:
        self._awaited.append(Mark(self._marked, self.sent, self._clock(), self.size))
        self._marked = self.sent
        self._plan()
        return self.sent

    def confirm(self, position: int) -> None:
        """Take in an echo, which also stands for the marks before it. Any other position changes nothing."""
        if not self._awaited or not self._awaited[0].position <= position <= self._marked:
            return
        while self._awaited and self._awaited[0].position <= position:
            self._recent.append(self._awaited.popleft())
        mark = self._recent[-1]
        self._confirmed = mark.position
        now = self._clock()
        delay = now - mark.sent_at
        if mark.window == SMALLEST:  # a delay that this keeps meeting is the link's, or other traffic's
            self._round_trip += CREEP
        self._round_trip = min(self._round_trip, delay, LONGEST_TRIP)
        target = self._round_trip + QUEUEING
        while self._recent and self._recent[0].sent_at < now - target:
            self._recent.popleft()
        if self._recent:  # the link has carried this much in time; an idle one could carry more
            carried = self._confirmed - self._recent[0].start
            self.size = max(self.size, min(SMALLEST + 2 * carried, LARGEST))
        else:
            self.size = max(min(self.size, int(mark.window * target / delay)), SMALLEST)
        self._plan()

    def _plan(self) -> None:
        self.free_until = min(self._marked + self.part, self._confirmed + self.size)
