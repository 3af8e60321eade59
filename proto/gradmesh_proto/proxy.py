"""Which connections go through GRADMESH_PROXY. It is decided here alone, for gRPC and the probe alike."""

import base64
import contextlib
import ipaddress
import os
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from gradmesh_core.errors import InputError


class Proxy(NamedTuple):
    host: str
    port: int
    headers: dict[str, str]  # of the CONNECT request


def proxy_for(host: str) -> Proxy | None:
    """The HTTP proxy that GRADMESH_PROXY asks for, unless `no_proxy` lists this host."""
    url = os.environ.get("GRADMESH_PROXY")
    exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if not url or any(_covers(entry.strip().lower(), host.lower()) for entry in exempt.split(",")):
        return None
    try:
        proxy = urlsplit(url)
        if proxy.scheme != "http" or not proxy.hostname or not proxy.port:
            raise ValueError("not an HTTP proxy")
    except ValueError:
        raise InputError("GRADMESH_PROXY must have the form http://[USER:PASSWORD@]HOST:PORT") from None
    user = unquote(proxy.netloc.rpartition("@")[0]).encode()
    headers = {"Proxy-Authorization": f"Basic {base64.b64encode(user).decode()}"} if user else {}
    return Proxy(proxy.hostname, proxy.port, headers)


def _covers(entry: str, host: str) -> bool:
    """An entry is `*`, a domain, an address or a network. urllib's own test knows no networks."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    domain = entry.lstrip("*").strip(".")
    return entry == "*" or f".{host.removesuffix('.')}".endswith(f".{domain}")
