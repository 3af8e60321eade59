"""Servers and channels: mutual TLS always, and every gRPC option with its reason."""

import contextlib
import errno
import ipaddress
import os
import re
import socket
import sys
import time
from typing import Any
from urllib.parse import SplitResult, urlsplit

import grpc

from gradmesh_core import limits
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_proto.security.identity import Identity, Principal, date, host_name, principal

MAX_MESSAGE = 4 << 20

_BOTH = {
    # A peer cannot make us hold more than this for one message. Large arrays travel in chunks.
    "grpc.max_receive_message_length": MAX_MESSAGE,
    "grpc.max_send_message_length": MAX_MESSAGE,
    # A frozen peer is noticed 8 to 11 s after it stops. Most of that is the wait for the answer, which a
    # crowded machine needs. gRPC's own threads answer, so a long computation is not taken for death.
    "grpc.keepalive_time_ms": 3_000,
    "grpc.keepalive_timeout_ms": 8_000,
    "grpc.http2.ping_timeout_ms": 8_000,  # internal, but without it the wait is a minute; a test pins it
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
    # `https_proxy` and its kin would catch even loopback. GRADMESH_PROXY turns this back on.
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
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with contextlib.suppress(PermissionError):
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
    credentials = grpc.ssl_server_credentials(
        [(identity.key, identity.certificate)], identity.authority, require_client_auth=True
    )
    server = grpc.aio.server(options=list(_SERVER.items()))
    try:
        return server, server.add_secure_port(address, credentials)
    except RuntimeError as error:
        raise cannot_listen(address, os.strerror(errno.EADDRINUSE)) from error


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


def explain(identity: Identity, address: str, role: str, name: str = "") -> str | None:
    """Why `dial` cannot connect, in one line, or None if it can. Blocks for five seconds at most."""
    from gradmesh_proto.probe import diagnose

    with dial_blocking(identity, address, role, name) as channel:
        try:
            channel.unary_unary("/gradmesh.Probe/Probe")(b"", timeout=2.5)
            return None
        except grpc.RpcError as error:
            if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                return None  # "no such method" is an answer
            silent = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    host, port = split_address(address)
    if found := diagnose(identity, host, port, _proxy(host), role, name, seconds=2.5):
        fault = found
    elif silent:
        fault = "it is the right server, but too busy to answer; try again"
    elif identity.expires < time.time():
        fault = f"our own certificate expired on {date(identity.expires)}; renew it and restart"
    else:
        fault = f"it refused the certificate of {identity.name}; check that machine's clock and authority"
    return f"cannot connect to {address}: {fault}"


def _channel(
    identity: Identity, address: str, role: str, name: str
) -> tuple[str, Any, list[tuple[str, Any]]]:
    host, _ = split_address(address)
    # TLS checks the server's certificate against this name, whatever address was dialled.
    options = _CLIENT | {"grpc.default_authority": host_name(role, name)}
    if proxy := _proxy(host):
        options |= {"grpc.enable_http_proxy": 1, "grpc.http_proxy": proxy.geturl()}
    credentials = grpc.ssl_channel_credentials(identity.authority, identity.key, identity.certificate)
    # With no scheme, a host called `unix` would be taken for one.
    return f"dns:///{address.replace('%', '%25')}", credentials, list(options.items())


def _proxy(host: str) -> SplitResult | None:
    """The HTTP proxy that GRADMESH_PROXY asks for. Loopback never goes through it."""
    url = os.environ.get("GRADMESH_PROXY")
    if not url or is_loopback(host):
        return None
    try:
        proxy = urlsplit(url)
        if proxy.scheme != "http" or not proxy.hostname or not proxy.port:
            raise ValueError("not an HTTP proxy")
    except ValueError:
        raise InputError("GRADMESH_PROXY must have the form http://[USER:PASSWORD@]HOST:PORT") from None
    return proxy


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
