"""What the agent's and the orchestrator's gRPC services have in common."""

import asyncio
import contextlib
import json
import os
import re
import signal
import sys
import time
from collections.abc import Collection, Coroutine
from typing import Annotated, Any, TypeVar

import grpc
import msgspec
from grpc_health.v1 import health, health_pb2_grpc

from gradmesh_core import VERSION
from gradmesh_core.wording import Message, Option, printable
from gradmesh_proto import channels
from gradmesh_proto.security.identity import Principal, date

T = TypeVar("T")
PROTOCOL = 3  # rises whenever two releases would not compute the same rounds together
JOB_ID = re.compile(r"[0-9a-z][0-9a-z-]{0,39}")  # it names a folder at every site
MAX_PARTS = 16_000  # characters of a message's packed parts
_OptionName = Annotated[str, msgspec.Meta(pattern="^[a-z][a-z0-9_]*$")]


def run_loop(service: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on uvloop, or on asyncio's own loop on Windows, for which there is no uvloop."""
    if sys.platform == "win32":
        return asyncio.run(service)
    import uvloop

    return uvloop.run(service)


def run_until_stopped(service: Coroutine[Any, Any, None]) -> None:
    """Run a service until it fails. SIGTERM and Ctrl-C are no failure, and end the process with 0."""

    async def until_stopped() -> None:
        loop = asyncio.get_running_loop()
        task = asyncio.ensure_future(service)
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: loop.call_soon_threadsafe(task.cancel))
        with contextlib.suppress(asyncio.CancelledError):
            await task
        sys.stderr.flush()
        os._exit(0)  # a long gradient may still be running on its thread, and nothing needs its end

    run_loop(until_stopped())


def add_health(server: grpc.aio.Server) -> None:
    """The standard health service. It answers SERVING for as long as the server runs."""
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)


def objection(caller: Principal, role: str, revoked: Collection[int], now: float | None = None) -> str | None:
    """Why this caller may not act in `role`, if there is a reason."""
    if caller.role != role:
        return f"{caller.name} has the role {caller.role}, and this needs {role}"
    if caller.serial in revoked:
        return f"the certificate of {caller.name} is revoked"
    if caller.expires < (time.time() if now is None else now):
        return f"the certificate of {caller.name} expired on {date(caller.expires)}"
    return None


async def admit(context: Any, role: str, revoked: Collection[int]) -> Principal:
    """The caller, who has this role and a certificate in force. Any other call ends here."""
    caller = channels.caller(context)
    if cause := objection(caller, role, revoked):
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, cause)
    return caller


async def check_protocol(context: Any, who: str, protocol: int, version: str) -> None:
    if protocol != PROTOCOL:
        await context.abort(
            grpc.StatusCode.FAILED_PRECONDITION,
            f"{who} runs gradmesh {one_line(version, 40)} (protocol {protocol}), and the orchestrator "
            f"{VERSION} (protocol {PROTOCOL}); install the same release on both",
        )


def one_line(text: str, most: int = 1000) -> str:
    """Another party's text, fit for a log or a terminal."""
    return printable(text[:most])


def pack_message(message: str) -> str:
    """A Message's parts as JSON, to send beside its text. Empty if it names no option."""
    parts = Message(message).parts
    return json.dumps(parts) if any(isinstance(part, Option) for part in parts) else ""


def unpack_message(text: str, parts: str) -> Message:
    """Another party's message, as one line. Its parts count only if they spell the same text."""
    plain = Message(one_line(text))
    if len(parts) > MAX_PARTS:
        return plain
    try:
        decoded = msgspec.json.decode(parts, type=list[str | tuple[_OptionName, bool]])
    except msgspec.DecodeError:
        return plain
    message = Message.from_parts(printable(part) if isinstance(part, str) else part for part in decoded)
    return message if message == plain else plain
