"""The limit: tracking on a ring over grpc.aio streams, with mutual TLS, uvloop, raw bytes and nothing else.

`python -m benchmarks.bare TUNED PROCESSES ITERATIONS STEP L2 FILE...` prints the seconds and the answer.
With a step of 0 it does no arithmetic, and only moves the bytes.
"""

import asyncio
import json
import multiprocessing
import sys
import time
from typing import Any

import grpc
import numpy as np
import uvloop

from gradmesh_core.data.readers import read
from gradmesh_proto import channels
from gradmesh_proto.codec import PIECE
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity


class Node:
    def __init__(self, index: int, identity: Identity, file: str, l2: float, width: int) -> None:
        table = read(file)
        self.index = index
        self.identity = identity
        self.l2 = l2
        self.X = table.matrix
        self.y = (table.columns["y"] > 0) * 1.0
        if self.X.shape[1] < width:
            self.X.resize(table.rows, width)

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.X.T @ ((1 / (1 + np.exp(-(self.X @ x))) - self.y) / len(self.y)) + self.l2 * x

    async def listen(self) -> int:
        self.incoming = asyncio.get_running_loop().create_future()

        async def serve(requests: Any, context: Any) -> None:
            self.incoming.set_result(context)
            await asyncio.Future()

        self.server, port = channels.listen(self.identity, "127.0.0.1:0")
        handlers = {"Exchange": grpc.stream_stream_rpc_method_handler(serve)}
        self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", handlers)])
        await self.server.start()
        return port

    async def connect(self, ports: Any) -> None:
        right = (self.index + 1) % len(ports)
        self.channel = channels.dial(self.identity, f"127.0.0.1:{ports[right]}", "agent", str(right))
        call = self.channel.stream_stream("/Bare/Exchange")(wait_for_ready=True)
        await call.wait_for_connection()
        self.streams = call, await self.incoming

    async def exchange(self, data: bytes) -> list[bytes]:
        if len(data) <= PIECE:
            for stream in self.streams:
                await stream.write(data)
            return [await stream.read() for stream in self.streams]
        pieces = [data[start : start + PIECE] for start in range(0, len(data), PIECE)]

        async def write(stream: Any) -> None:
            for piece in pieces:
                await stream.write(piece)

        async def receive(stream: Any) -> bytes:
            return b"".join([await stream.read() for _ in pieces])

        return (await asyncio.gather(*map(receive, self.streams), *map(write, self.streams)))[:2]

    async def track(self, iterations: int, step: float) -> np.ndarray:
        x = np.zeros(self.X.shape[1])
        y = v = self.gradient(x)
        same_bytes = bytes(2 * x.nbytes)
        for _ in range(iterations):
            if not step:
                await self.exchange(same_bytes)
                continue
            own = np.concatenate([x - step * y, y])
            one, other = map(np.frombuffer, await self.exchange(own.tobytes()))
            x, mixed = ((own + one + other) / 3).reshape(2, -1)
            fresh = self.gradient(x)
            y = mixed + fresh - v
            v = fresh
        return x


async def host(
    nodes: list[Node], ports: Any, barrier: Any, results: Any, iterations: int, step: float
) -> None:
    for node in nodes:
        ports[node.index] = await node.listen()
    await asyncio.to_thread(barrier.wait)
    await asyncio.gather(*(node.connect(ports) for node in nodes))
    await asyncio.to_thread(barrier.wait)
    began = time.perf_counter()
    points = await asyncio.gather(*(node.track(iterations, step) for node in nodes))
    results.put((time.perf_counter() - began, sum(points)[:1000]))
    await asyncio.Future()


def main() -> None:
    tuned, processes, iterations = map(int, sys.argv[1:4])
    step, l2 = map(float, sys.argv[4:6])
    files = sys.argv[6:]
    if tuned:
        channels.use_batch_scheduling()
    authority = Authority.create()
    fork = multiprocessing.get_context("fork")
    n = len(files)
    identities = [Identity.parse(authority.issue(str(i), "agent", 1), "agent") for i in range(n)]
    width = max(read(file).matrix.shape[1] for file in files)
    ports = fork.Array("i", n)
    barrier = fork.Barrier(processes)
    results = fork.Queue()

    def work(indices: range) -> None:
        nodes = [Node(i, identities[i], files[i], l2, width) for i in indices]
        uvloop.run(host(nodes, ports, barrier, results, iterations, step))

    for process in range(processes):
        indices = range(process * n // processes, (process + 1) * n // processes)
        fork.Process(target=work, args=[indices], daemon=True).start()
    seconds, totals = zip(*(results.get() for _ in range(processes)), strict=True)
    print(json.dumps({"seconds": max(seconds), "point": (sum(totals) / n).tolist()}))


if __name__ == "__main__":
    main()
