"""Serves any method as a paced two-way stream, to a caller that asks for one."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from gradmesh_proto.pacing.pacer import HEADER
from gradmesh_proto.pacing.stream import EOF, PacedStream, Unconfirmed


class PacingInterceptor(grpc.aio.ServerInterceptor):  # type: ignore[misc]
    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        handler = await continuation(details)
        if handler is None or HEADER not in details.invocation_metadata:
            return handler
        return grpc.stream_stream_rpc_method_handler(partial(_serve, handler))


class _Context(PacedStream):
    async def send_initial_metadata(self, metadata: Any) -> None:
        """It has gone already."""


async def _serve(handler: Any, requests: Any, call: Any) -> None:
    # Left to the first write, which may be an echo, this could race with the end of the call.
    await call.send_initial_metadata(())
    context = _Context(call, handler.response_serializer, handler.request_deserializer)
    request = context if handler.request_streaming else await context.read()
    if request is EOF:
        return
    method = handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream
    answer = method(request, context)
    try:
        if hasattr(answer, "__aiter__"):
            async for response in answer:
                await context.write(response)
        elif (response := await answer) is not None:
            await context.write(response)
    except Unconfirmed:
        call.set_code(grpc.StatusCode.CANCELLED)
