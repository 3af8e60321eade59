"""One edge of the graph: a ledger, carried by whichever gRPC stream is alive."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

import grpc

from gradmesh_agent.ledger import RECEIPT, BrokenProtocol, Ledger
from gradmesh_proto import channels
from gradmesh_proto.pacing.stream import PacedChannel
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1.link_pb2 import ExchangeRequest, Frame
from gradmesh_proto.v1.link_pb2_grpc import LinkServiceStub

log = logging.getLogger("gradmesh.agent")
SECOND_DIALLER = 1.5  # seconds that a link is down before its other end dials too
EXPLAIN_AFTER = 4.0  # and before we find out why


class Signal:
    """Wakes the one task that waits on it. Lighter than an Event, on the path of every round."""

    __slots__ = ("_future", "_waiter")

    def __init__(self) -> None:
        self._future = asyncio.get_running_loop().create_future  # finding the loop costs a system call
        self._waiter: asyncio.Future[None] | None = None

    def wait(self) -> asyncio.Future[None]:
        self._waiter = self._future()
        return self._waiter

    def wake(self) -> None:
        if (waiter := self._waiter) is not None and not waiter.done():
            waiter.set_result(None)


class Link:
    def __init__(self, neighbour: str, job: str, epoch: int) -> None:
        self.neighbour = neighbour
        self.ledger = Ledger(neighbour, job, epoch)
        self.up = asyncio.Event()  # set while the current stream has brought a frame
        self.opened = asyncio.Event()  # set for good once any stream has
        self.streams = 0  # that have been up
        self.fault = ""
        self.waiting_since: float | None = None
        self._broken: BrokenProtocol | MemoryError | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._news = Signal()
        self._arrival = Signal()
        self._room = Signal()

    def send(self, fields: dict[str, Any]) -> None:
        self.ledger.post(fields)
        self._news.wake()

    async def receive(self, kind: int, round: int, layout: int = 0) -> tuple[Frame, bytes]:
        while not self.ledger.inbox:
            if self._broken:
                raise self._broken
            self.waiting_since = time.monotonic()
            await self._arrival.wait()
            self.waiting_since = None
        self._room.wake()
        return self.ledger.take(kind, round, layout)

    async def carry(self, stream: Any, message: Callable[..., Any], first: Frame | None = None) -> None:
        """Use this stream, in place of any other, until it breaks. It gets one reader and one writer."""
        self.hang_up()
        self.ledger.rewind()
        tasks = [
            asyncio.create_task(self._read(stream, first)),
            asyncio.create_task(self._write(stream, message)),
        ]
        self._tasks = tasks
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if self._tasks is tasks:
                self.hang_up()

    def hang_up(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._tasks = []
        self.up.clear()

    async def _read(self, stream: Any, first: Frame | None) -> None:
        ledger = self.ledger
        try:
            frame = first or (await stream.read()).frame
            self.up.set()
            self.opened.set()
            self.streams = self.streams + 1
            self.fault = ""
            while True:
                while ledger.full:
                    await self._room.wait()
                if ledger.incoming(frame):
                    self._news.wake()
                self._arrival.wake()
                frame = (await stream.read()).frame
        except (BrokenProtocol, MemoryError) as error:
            self._break(error)
        except Exception:  # the stream is over: gRPC raised, or gave its end mark, which has no frame
            pass

    async def _write(self, stream: Any, message: Callable[..., Any]) -> None:
        ledger = self.ledger
        try:
            # A stream counts as up from its first frame, which must not be one that takes minutes to arrive.
            await stream.write(message(frame=Frame(job=ledger.job, epoch=ledger.epoch, **RECEIPT)))
            while True:
                while not ledger.has_news:
                    await self._news.wait()
                await stream.write(message(frame=ledger.outgoing()))
        except MemoryError as error:
            self._break(error)
        except Exception:  # gRPC has many ways to say that a stream is over
            pass

    def _break(self, error: BrokenProtocol | MemoryError) -> None:
        """End the job: a new stream would meet the same."""
        self._broken = error
        self._arrival.wake()

    async def dial(self, identity: Identity, address: str, at_once: bool) -> None:
        """Keep the link up from this end. One end dials at once; the other, only while that fails."""
        async with channels.dial(identity, address, "agent", self.neighbour) as channel:
            stub = LinkServiceStub(PacedChannel(channel))
            while True:
                if not at_once or self._tasks:
                    await asyncio.sleep(SECOND_DIALLER)
                if self._tasks:
                    continue
                call = stub.Exchange(wait_for_ready=True)
                try:
                    await self._connected(call, identity, address)
                    if not self.up.is_set():
                        await self.carry(call, ExchangeRequest)
                except (grpc.RpcError, grpc.aio.BaseError):
                    pass
                finally:
                    call.cancel()
                await asyncio.sleep(0.05 if self.streams and not self.fault else 0.2)

    async def _connected(self, call: Any, identity: Identity, address: str) -> None:
        connecting = asyncio.ensure_future(call.wait_for_connection())
        try:
            await asyncio.wait([connecting], timeout=EXPLAIN_AFTER)
            if not connecting.done() and not self.up.is_set():
                fault = await asyncio.to_thread(channels.explain, identity, address, "agent", self.neighbour)
                if fault and not self.up.is_set():
                    self.fault = fault
                    log.warning("no link to %s: %s", self.neighbour, fault)
            await connecting
        finally:
            connecting.cancel()
