"""Two ledgers and a wire that a script controls: frames come late, twice, from an old epoch, or never."""

from collections import deque

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradmesh_agent.ledger import INBOX_BYTES, INBOX_FRAMES, RECEIPT_FRAMES, BrokenProtocol, Ledger
from gradmesh_proto.v1.link_pb2 import Frame

MIX = Frame.KIND_MIX


class End:
    """One end of a link, with the frames that it has put on the wire. Its n-th message says n."""

    def __init__(self):
        self.ledger, self.posted, self.taken = Ledger("other", "job", 2), 0, []
        self.wire, self.arrived = deque(), []

    def post(self):
        self.posted += 1
        self.ledger.post({"kind": MIX, "round": self.posted, "payload": b"%d" % self.posted})

    def write(self):
        if self.ledger.has_news:
            self.wire.append(Frame(**self.ledger.outgoing()))

    def take(self):
        if self.ledger.inbox:
            self.taken.append(int(self.ledger.take(MIX, len(self.taken) + 1, 0)[1]))


def play(script):
    """Each step is a verb, the end that it is about, and a number for those that pick a frame."""
    ends = End(), End()
    for verb, side, pick in script:
        end, other = ends[side], ends[1 - side]
        if verb == "arrive" and end.wire:
            end.arrived.append(end.wire.popleft())
            other.ledger.incoming(end.arrived[-1])
        elif verb == "repeat" and end.arrived:  # as from an old stream, however late
            other.ledger.incoming(end.arrived[pick % len(end.arrived)])
        elif verb == "stale":
            job, epoch = [("job", 1), ("job", 3), ("another", 2)][pick % 3]
            other.ledger.incoming(Frame(job=job, epoch=epoch, kind=MIX, number=pick, received=pick))
        elif verb == "cut":
            for each in ends:
                each.wire.clear()
                each.ledger.rewind()
        elif verb in ("post", "write", "take"):
            getattr(end, verb)()
        assert other.taken == list(range(1, len(other.taken) + 1))
    return ends


def calm(rounds):
    return [(verb, side, 0) for _ in range(rounds) for verb in ("write", "arrive", "take") for side in (0, 1)]


def steps(text):
    return [(verb, 0, 0) for verb in text.split()]


@pytest.mark.parametrize(
    "script",
    {
        "lost on the wire": "post post write cut",
        "arrived, but its receipt was lost": "post post write arrive write arrive cut",
        "repeated at once": "post write arrive repeat repeat post",
        "late, from a stream that has been replaced": "post post write arrive cut write arrive write repeat",
        "stale, with the very number that is due": "stale post post write stale arrive",
    }.values(),
)
def test_each_frame_is_applied_once(script):
    assert play(steps(script) + calm(3))[1].taken == [1, 2]


VERBS = st.sampled_from(["post", "write", "arrive"] * 3 + ["take", "repeat", "stale", "cut"])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(VERBS, st.integers(0, 1), st.integers(0, 5)), min_size=30, max_size=120))
def test_any_schedule_delivers_every_frame_once_and_in_order(script):
    one, other = play(script + calm(len(script)))
    assert other.taken == list(range(1, one.posted + 1)) and one.taken == list(range(1, other.posted + 1))


def test_a_link_that_goes_one_way_does_not_keep_its_frames_for_ever():
    sender, _ = play((steps("post") + calm(1)) * 10 * RECEIPT_FRAMES + steps("cut"))
    resent = 0
    while sender.ledger.has_news:
        resent += sender.ledger.outgoing()["kind"] == MIX
    assert resent <= RECEIPT_FRAMES


@pytest.mark.parametrize(("size", "frames"), [(0, INBOX_FRAMES), (1 << 20, INBOX_BYTES >> 20)])
def test_the_inbox_is_bounded_and_a_backlog_keeps_each_header(size, frames):
    ledger, header = Ledger("other", "job", 1), {"more": True, "flag": True, "peak": 2.5}
    for number in range(frames):
        assert not ledger.full
        fields = {"number": number, "round": number, "layout": 7, "payload": bytes(size), **header}
        ledger.incoming(Frame(job="job", epoch=1, kind=MIX, **fields))
    assert ledger.full
    for number in range(frames):
        frame, payload = ledger.take(MIX, number, 7)
        assert {name: getattr(frame, name) for name in header} == header and len(payload) == size
    assert not ledger.full


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"number": 1}, "frame 1 came before frame 0"),
        ({"received": 1}, "confirmed frames that were never sent"),
        ({"round": 2}, "round 2 does not fit round 1"),
        ({"kind": Frame.KIND_SUM}, "wrong kind"),
        ({"layout": 1}, "another shape or type"),
    ],
)
def test_a_frame_out_of_turn_is_the_neighbours_fault(fields, fault):
    ledger = Ledger("other", "job", 1)
    with pytest.raises(BrokenProtocol, match=f"other broke the protocol: .*{fault}"):
        ledger.incoming(Frame(**{"job": "job", "epoch": 1, "kind": MIX, "round": 1} | fields))
        ledger.take(MIX, 1, 0)
