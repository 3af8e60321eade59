"""Walk through a connection step by step to find the one that fails. gRPC says only "unavailable"."""

import http.client
import queue
import socket
import ssl
import threading
import time

from gradmesh_core.errors import NetworkError
from gradmesh_core.wording import printable
from gradmesh_proto.proxy import Proxy
from gradmesh_proto.security.identity import Identity, date, host_name

_TIMED_OUT = "it timed out; check the address, the firewall, and that the service is not frozen"


def diagnose(
    identity: Identity, host: str, port: int, proxy: Proxy | None, role: str, name: str, seconds: float
) -> str | None:
    """What is wrong with the way to a server or with its certificate, or None if nothing is."""
    found: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def probe() -> None:
        try:
            found.put(_certificate_fault(identity, _certificate(host, port, proxy, seconds), role, name))
        except (OSError, http.client.HTTPException) as error:
            found.put(_cause(error) + (" (by way of GRADMESH_PROXY)" if proxy else ""))

    threading.Thread(target=probe, daemon=True).start()  # looking a name up takes no timeout
    try:
        return found.get(timeout=seconds)
    except queue.Empty:
        return _TIMED_OUT


def unexplained(identity: Identity, is_silent: bool, details: str) -> str:
    """The way and the server are right, yet gRPC fails. A server that refuses us only hangs up."""
    if identity.expires < time.time():
        return f"our own certificate expired on {date(identity.expires)}; renew it and restart"
    try:
        identity.check(identity.certificate)
    except NetworkError as error:  # the server has our authority, and so finds the same
        return f"it refused our certificate: {error}"
    if is_silent:
        return "it is the right server, but too busy or too slow to answer; try again"
    if "resolving" in details:  # the program used gRPC before we could choose its resolver
        return "gRPC cannot resolve the name, though the system can; start with GRPC_DNS_RESOLVER=native"
    said = printable(details.rpartition(": ")[2][:100])
    return f"it is the right server, but the call failed ({said}); try again, and check that machine's clock"


def _certificate(host: str, port: int, proxy: Proxy | None, seconds: float) -> bytes:
    """The certificate that a server shows, unchecked. Nothing is sent to it but the handshake."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with _connect(host, port, proxy, seconds) as plain, context.wrap_socket(plain) as secure:
        return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True) or b"").encode()


def _connect(host: str, port: int, proxy: Proxy | None, seconds: float) -> socket.socket:
    if proxy is None:
        return socket.create_connection((host, port), seconds)
    tunnel = http.client.HTTPConnection(proxy.host, proxy.port, seconds)
    tunnel.set_tunnel(host, port, proxy.headers)
    tunnel.connect()
    return tunnel.sock


def _certificate_fault(identity: Identity, certificate: bytes, role: str, name: str) -> str | None:
    try:
        server = identity.check(certificate)
    except NetworkError as error:
        return str(error)
    if host_name(server.role, server.name) == host_name(role, name):
        return None
    wanted = f"{role} {name}".rstrip()
    return f"it is the {server.role} {server.name}, not the {wanted}; check the address"


def _cause(error: Exception) -> str:
    match error:
        case socket.gaierror():
            return "the host name does not resolve; check its spelling and the DNS"
        case ConnectionRefusedError():
            return "the connection was refused; check the port, and that the service is running"
        case TimeoutError():
            return _TIMED_OUT
        case ssl.SSLEOFError() | ConnectionError():  # as a forwarder does when nothing is behind it
            return "it hung up; check that the service behind it is running, and that this is the gRPC port"
        case ssl.SSLError():
            return "it does not speak gradmesh's TLS; check that this is the gRPC port, not the HTTP one"
        case OSError():
            return f"{error.strerror or error}; check the address and the network"
        case _:
            return "the proxy does not speak HTTP; check its address"
