"""Servers and channels: mutual TLS always, and every gRPC option with its reason."""

import contextlib
import errno
import ipaddress
import os
import re
import socket
import sys
from typing import Any

import grpc

from gradmesh_core import limits
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_proto.pacing import pacer
from gradmesh_proto.pacing.server import PacingInterceptor
from gradmesh_proto.proxy import Proxy, proxy_for
from gradmesh_proto.security.identity import Identity, Principal, host_name, principal

MAX_MESSAGE = pacer.MAX_MESSAGE

_BOTH = {
    # A peer cannot make us hold more than this for one message. Large arrays travel in chunks.
    "grpc.max_receive_message_length": MAX_MESSAGE,
    "grpc.max_send_message_length": MAX_MESSAGE,
    # A frozen peer is noticed 9 to 12 s after it stops. Most of that is the wait for the answer, which a
    # crowded machine needs. gRPC's own threads answer, so a long computation is not taken for death.
    # A ping waits behind whatever was written before it; `pacing` keeps that short on a slow link.
    "grpc.keepalive_time_ms": 3_000,
    "grpc.http2.ping_timeout_ms": 9_000,  # internal, but without it the wait is a minute; a test pins it
    # On Linux, also how long TCP may resend in vain. Behind a queue of 2 s, two losses in a row take 11.
    "grpc.keepalive_timeout_ms": 12_000,
    # Go on pinging when idle.
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.max_pings_without_data": 0,
    # A fixed, wide window spares the pings that measure the link, and the stalls of a narrow one.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": 2 * MAX_MESSAGE,
}
_SERVER = _BOTH | {
    # Otherwise two servers share a port, and each gets some of the callers.
    "grpc.so_reuseport": 0,
    # A server drops a caller that pings more often than this; the default is five minutes.
    "grpc.http2.min_ping_interval_without_data_ms": 1_000,
    # Pings that pile up while we are stopped arrive together, and must not get the caller dropped.
    "grpc.http2.max_ping_strikes": 0,
    # A stranger who connects and says nothing holds a socket this long, not for two minutes.
    "grpc.server_handshake_timeout_ms": 20_000,
    # Every agent may dial at once; by default calls are shed from the thousandth on.
    "grpc.server.max_pending_requests": 2 * limits.AGENTS,
}
_CLIENT = _BOTH | {
    # A peer that comes back is found within about a second, at its new address too.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1_000,
    "grpc.dns_min_time_between_resolutions_ms": 1_000,
    "grpc.min_reconnect_backoff_ms": 10_000,  # in spite of its name, the time allowed for connecting
    # Channels to one address otherwise share a connection, and its back-off.
    "grpc.use_local_subchannel_pool": 1,
    # Our links resend by themselves, so gRPC need not keep a copy of each message.
    "grpc.enable_retries": 0,
    # Settings come from here, never from a DNS record.
    "grpc.service_config_disable_resolution": 1,
    # `https_proxy` and its kin would catch even loopback. `_channel` dials GRADMESH_PROXY itself.
    "grpc.enable_http_proxy": 0,
}


def quiet() -> None:
    """Keep gRPC's own log of failed handshakes off standard error, unless GRPC_VERBOSITY asks for it.

    For a command to call before its first server or channel. Child processes inherit it.
    """
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def use_batch_scheduling() -> None:
    """Use Linux's batch scheduling, under which a thread that wakes does not preempt the running one.

    Each frame wakes several of gRPC's threads. By default each would interrupt the one that holds Python's
    lock, only to wait for that lock. Call it before any thread starts; they inherit it.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a sandbox may refuse, and only speed is lost
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def split_address(address: str) -> tuple[str, int]:
    """The host and port of `HOST:PORT` or `[IPV6]:PORT`."""
    host, _, port = address.rpartition(":")
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
        valid = ":" in host and host.isprintable() and _ip(host) is not None
    else:
        labels = host.removesuffix(".").split(".")
        valid = all(re.fullmatch(r"[\w-]{1,63}", label, re.ASCII) for label in labels)
        if labels[-1].isdigit():  # resolvers read `0` as the wildcard and `10.1` as 10.0.0.1
            valid = _ip(host) is not None and ":" not in host
    if not valid or not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535:
        raise InputError(f"{address[:300]!r} is not an address; write HOST:PORT, or [IPV6]:PORT")
    return host, int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_wildcard(host: str) -> bool:
    """Whether `host` means every interface: good to listen on, useless to advertise."""
    ip = _ip(host)
    return ip is not None and ip.is_unspecified


def is_loopback(host: str) -> bool:
    ip = _ip(host)
    return ip.is_loopback if ip else host.lower().removesuffix(".").rpartition(".")[2] == "localhost"


def listen(identity: Identity, address: str) -> tuple[grpc.aio.Server, int]:
    """A server, not yet started, that admits only our authority's members; and the port that it holds."""
    _check_bindable(address)
    _use_system_resolver()
    credentials = grpc.ssl_server_credentials(
        [(identity.key, identity.certificate)], identity.authority, require_client_auth=True
    )
    server = grpc.aio.server(interceptors=[PacingInterceptor()], options=list(_SERVER.items()))
    try:
        return server, server.add_secure_port(address, credentials)
    except RuntimeError as error:
        raise cannot_listen(address, "Address already in use") from error


def dial(identity: Identity, address: str, role: str, name: str = "") -> grpc.aio.Channel:
    """A channel that connects only if the server at `address` proves this role and name."""
    return grpc.aio.secure_channel(*_channel(identity, address, role, name))


def dial_blocking(identity: Identity, address: str, role: str, name: str = "") -> grpc.Channel:
    """`dial`, for code with no event loop."""
    return grpc.secure_channel(*_channel(identity, address, role, name))


def caller(context: grpc.aio.ServicerContext) -> Principal:
    """Who is calling. TLS has checked the authority and the dates; role and revocation are ours to check."""
    (certificate,) = context.auth_context()["x509_pem_cert"]
    return principal(certificate)


def explain(identity: Identity, address: str, role: str, name: str = "", patience: float = 2.5) -> str | None:
    """Why `dial` cannot connect within `patience` seconds, in one line, or None if it can."""
    from gradmesh_proto import probe

    if _failure(identity, address, role, name, patience) is None:
        return None
    host, port = split_address(address)
    fault = probe.diagnose(identity, host, port, _proxy(host), role, name, seconds=2.5)
    # The server may have started between gRPC's try and the probe's.
    if not fault and (error := _failure(identity, address, role, name, patience)):
        is_silent = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        fault = probe.unexplained(identity, is_silent, error.details() or "")
    return f"cannot connect to {address}: {fault}" if fault else None


def _failure(identity: Identity, address: str, role: str, name: str, seconds: float) -> grpc.RpcError | None:
    """What gRPC says if a call gets no answer. "No such method" is an answer."""
    with dial_blocking(identity, address, role, name) as channel:
        try:
            channel.unary_unary("/gradmesh.Probe/Probe")(b"", timeout=seconds)
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                return error
    return None


def _channel(
    identity: Identity, address: str, role: str, name: str
) -> tuple[str, Any, list[tuple[str, Any]]]:
    host, _ = split_address(address)
    _use_system_resolver()
    # TLS checks the server's certificate against this name, whatever address was dialled.
    options = _CLIENT | {"grpc.default_authority": host_name(role, name)}
    if proxy := _proxy(host):
        # gRPC's `http_proxy` reads `no_proxy` by rules of its own. These are internal; a test pins them.
        options["grpc.http_connect_server"] = address
        if proxy.headers:
            options["grpc.http_connect_headers"] = "\n".join(map(":".join, proxy.headers.items()))
        address = join_address(proxy.host, proxy.port)
    credentials = grpc.ssl_channel_credentials(identity.authority, identity.key, identity.certificate)
    # With no scheme, a host called `unix` would be taken for one.
    return f"dns:///{address.replace('%', '%25')}", credentials, list(options.items())


def _use_system_resolver() -> None:
    """gRPC's own resolver asks the DNS servers directly, and misses the names of a VPN, mDNS or NSS.

    Only the environment can choose, and gRPC reads it once, at its first server or channel.
    """
    os.environ.setdefault("GRPC_DNS_RESOLVER", "native")


def _proxy(host: str) -> Proxy | None:
    return None if is_loopback(host) else proxy_for(host)


def _check_bindable(address: str) -> None:
    """gRPC gives no cause when it cannot bind, and is content with one of a name's several addresses."""
    faults = []
    try:
        places = socket.getaddrinfo(*split_address(address), type=socket.SOCK_STREAM)
    except OSError as error:
        raise cannot_listen(address, error.strerror) from error
    for family, kind, _, _, place in places:
        try:
            with socket.socket(family, kind) as trial:
                if sys.platform != "win32":  # where this would let us bind a port that is taken
                    trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(place)
        except OSError as error:
            faults.append(error)
            if error.errno == errno.EADDRINUSE or len(faults) == len(places):
                raise cannot_listen(address, error.strerror) from error


def cannot_listen(address: str, cause: str | None) -> NetworkError:
    return NetworkError(f"cannot listen on {address}: {cause}; choose another address or port")


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(ip, "ipv4_mapped", None) or ip
