"""Pacing: the window on modelled links, the parts of a message, and real gRPC streams on loopback."""

import asyncio
import heapq
import random
from contextlib import asynccontextmanager

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradmesh_proto import channels
from gradmesh_proto.pacing import window
from gradmesh_proto.pacing.blocking import PacedBlockingChannel
from gradmesh_proto.pacing.pacer import MAX_MESSAGE, Pacer
from gradmesh_proto.pacing.stream import PacedChannel
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity

AUTHORITY = Authority.create()
HUB = Identity.parse(AUTHORITY.issue("hub", "orchestrator", 1), "orchestrator")
SITE = Identity.parse(AUTHORITY.issue("site", "agent", 1), "agent")
LARGE = b"\1" + random.Random(0).randbytes(700_000)
BYTES = {"request_serializer": bytes, "response_deserializer": bytes}


def flood(bits, round_trip, streams, seconds):
    """Streams that always have more to send share one queue. Gives the link's use, and the wait."""
    now = free_at = carried = longest = 0.0
    windows = [window.Window(lambda: now) for _ in range(streams)]
    echoes = []
    while now < seconds:
        for i, each in enumerate(windows):
            while not each.is_full:
                size = each.part if each.sent else 100  # a stream opens with a greeting
                each.sent += size
                free_at = max(free_at, now) + 8 * size / bits
                longest = max(longest, free_at - now)
                heapq.heappush(echoes, (free_at + round_trip, i, each.mark(), size))
        now, i, position, size = heapq.heappop(echoes)
        windows[i].confirm(position)
        carried += 8 * size
    return carried / now / bits, longest


@pytest.mark.parametrize(
    ("bits", "round_trip", "streams"),
    [(64e3, 0.1, 1), (128e3, 0.05, 1), (128e3, 0.05, 4), (256e3, 0.3, 8), (1e7, 0.6, 1), (1e9, 0.05, 1)],
)
def test_a_link_is_kept_busy_and_its_queue_short(bits, round_trip, streams):
    used, longest_wait = flood(bits, round_trip, streams, seconds=60)
    assert used > 0.85
    assert longest_wait < 5  # at the start, and well within a ping's timeout


def test_a_queue_of_other_traffic_does_not_starve_a_stream():
    assert flood(128e3, 2.0, 1, seconds=120)[0] > 0.3


def test_an_echo_of_no_mark_opens_nothing():
    sender = window.Window()
    sender.sent = window.FIRST
    position = sender.mark()
    for wrong in (0, position - 1, position + 1):
        sender.confirm(wrong)
        assert sender.is_full
    sender.confirm(position)
    assert not sender.is_full


@given(st.lists(st.integers(0, 100_000), max_size=8))
def test_messages_arrive_whole_and_in_order(sizes):
    sender, receiver = Pacer(), Pacer()
    arrived = []
    for size in sizes:
        for data in sender.outgoing(LARGE[:size]):
            if data is None:
                assert receiver.owes_echo
                sender.incoming(receiver.echo())
            elif (message := receiver.incoming(data)) is not None:
                arrived.append(message)
    assert arrived == [LARGE[:size] for size in sizes]


def test_parts_that_are_cut_short_or_never_end_are_refused():
    with pytest.raises(ValueError, match="wrong size"):
        Pacer().incoming(b"\0\0")
    receiver = Pacer()
    receiver.incoming(bytes(MAX_MESSAGE))
    with pytest.raises(ValueError, match="wrong size"):
        receiver.incoming(bytes(100))


@asynccontextmanager
async def serving(handler):
    server, port = channels.listen(HUB, "127.0.0.1:0")
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test", {"call": handler})])
    await server.start()
    try:
        async with asyncio.timeout(60):
            yield SITE, f"127.0.0.1:{port}", "orchestrator"
    finally:
        await server.stop(None)


def call_blocking(handler, use):
    async def scenario():
        async with serving(handler) as way:
            with channels.dial_blocking(*way) as channel:
                return await asyncio.to_thread(use, PacedBlockingChannel(channel))

    return asyncio.run(scenario())


def test_a_writer_goes_on_while_its_reader_pauses():
    async def write(stream):
        for _ in range(3):
            await stream.write(LARGE)

    async def read(stream):
        return [await stream.read() for _ in range(3)]

    async def serve(requests, context):
        _, messages = await asyncio.gather(write(context), read(context))
        await context.write(b"same" if messages == [LARGE] * 3 else b"other")
        await context.read()  # if it ended now, gRPC would fail the call for an echo on its way

    async def scenario():
        handler = grpc.stream_stream_rpc_method_handler(serve)
        async with serving(handler) as way, channels.dial(*way) as channel:
            stream = PacedChannel(channel).stream_stream("/test/call")()
            await write(stream)
            assert [await stream.read() for _ in range(4)] == [LARGE, LARGE, LARGE, b"same"]

    asyncio.run(scenario())


def test_a_large_request_gets_its_answer_or_its_refusal():
    async def serve(request, context):
        if request != LARGE:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "not that")
        return request + b"!"

    def use(channel):
        call = channel.unary_unary("/test/call", **BYTES)
        assert call(LARGE, timeout=60) == LARGE + b"!"
        for request, code in [(LARGE[:-1], "INVALID_ARGUMENT"), (LARGE * 6, "RESOURCE_EXHAUSTED")]:
            with pytest.raises(grpc.RpcError) as caught:
                call(request, timeout=60)
            assert caught.value.code().name == code

    call_blocking(grpc.unary_unary_rpc_method_handler(serve), use)


def test_a_call_that_brings_nothing_times_out():
    async def serve(request, context):
        await asyncio.Event().wait()

    with pytest.raises(grpc.RpcError) as caught:
        call_blocking(
            grpc.unary_unary_rpc_method_handler(serve),
            lambda channel: channel.unary_unary("/test/call", **BYTES)(b"", timeout=0.1),
        )
    assert caught.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
