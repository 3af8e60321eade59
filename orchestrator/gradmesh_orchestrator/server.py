"""The orchestrator as a service."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gradmesh_core.errors import NetworkError
from gradmesh_core.files import atomic, claimed_folder
from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.services import Control, Operator
from gradmesh_orchestrator.store import Store
from gradmesh_proto import channels, service
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1 import control_pb2_grpc, operator_pb2_grpc

log = logging.getLogger("gradmesh.orchestrator")
TICK = 0.25  # seconds


@dataclass(frozen=True)
class Settings:
    identity: Identity
    state: Path
    listen: str
    http: str | None = None  # of the dashboard and the metrics
    token: str | None = None  # that they need; one is made if this is None
    revoked: Path | None = None  # the authority's revocation list, watched for changes
    tls: ssl.SSLContext | None = None  # for HTTPS in place of HTTP


async def serve(settings: Settings, listening: Callable[[int, int | None], None] | None = None) -> None:
    """Serve until cancelled. `listening` gets the gRPC and HTTP ports once both are open."""
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(claimed_folder(settings.state))
        federation = Federation(stack.enter_context(contextlib.closing(Store(settings.state))))
        revocations = Revocations(settings, federation)
        server, port = channels.listen(settings.identity, settings.listen)
        control_pb2_grpc.add_ControlServiceServicer_to_server(Control(federation), server)
        operator_pb2_grpc.add_OperatorServiceServicer_to_server(Operator(federation), server)
        service.add_health(server)
        await server.start()
        stack.push_async_callback(server.stop, None)
        log.info("the orchestrator listens on port %d", port)
        http_port = None
        if settings.http:
            from gradmesh_orchestrator.web import Web
            from gradmesh_proto.monitoring import access, http

            web = Web(federation, settings.state, settings.identity.expires)
            ready = partial(is_ready, federation, settings.identity)
            http_port = await stack.enter_async_context(
                http.serving(settings.http, settings.token, settings.state, web.page, ready, settings.tls)
            )
            # A token of the user's own may be a shared secret, so it stays out of the log.
            token = "TOKEN, from --token-file" if settings.token else access.own_token(settings.state)
            url = access.front_page(settings.http, http_port, secure=settings.tls is not None)
            log.info("dashboard: %s?token=%s", url, token)
        if listening:
            listening(port, http_port)
        while True:
            await asyncio.sleep(TICK)
            revocations.refresh()
            federation.tick()
            if federation.fault:
                raise NetworkError(f"cannot write the state in {settings.state}: {federation.fault}")


def is_ready(federation: Federation, identity: Identity) -> bool:
    """No agent or operator can connect once the certificate has expired."""
    return federation.clock.time() < identity.expires and not federation.fault


class Revocations:
    """The newest list is also kept with the state, so that losing the file lets no one back in."""

    def __init__(self, settings: Settings, federation: Federation) -> None:
        self.settings = settings
        self.federation = federation
        self.seen = b""  # the list as last read, so that a bad one is logged only once
        self.own_copy = settings.state / "revoked.pem"
        for path in (self.own_copy, settings.revoked):
            self._load(path)

    def refresh(self) -> None:
        try:
            self._load(self.settings.revoked)
        except NetworkError as error:
            log.warning("%s: %s", self.settings.revoked, error)

    def _load(self, path: Path | None) -> None:
        try:
            signed = path.read_bytes() if path else self.seen
        except FileNotFoundError:
            return
        except OSError as error:
            raise NetworkError(f"cannot read the revocation list {path}: {error.strerror}") from error
        if signed == self.seen:
            return
        self.seen = signed
        serials = self.settings.identity.revoked(signed)
        if serials - self.federation.revoked:
            with atomic(self.own_copy, private=True) as file:
                file.write(signed)
            log.info("%d certificates are revoked", len(serials))
            self.federation.revoke(serials, signed)
