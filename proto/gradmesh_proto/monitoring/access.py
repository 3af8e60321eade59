"""Who may read a service's pages: whoever has its token. On loopback, /metrics may be open to local users."""

import hashlib
import hmac
import re
import secrets
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic
from gradmesh_proto import channels
from gradmesh_proto.monitoring.pages import Reply

TOKEN_FILE = "http-token"
NO_TOKEN = (
    b"This needs the service's token. Open the link that it printed, which ends in /?token=TOKEN,\n"
    b"or send the header `Authorization: Bearer TOKEN`.\n"
)
WRONG_TOKEN = (
    b"That token is wrong. The right one is in the service's --token-file, or else in http-token\n"
    b"in its state folder. In an address, write a token's # as %23.\n"
)
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via")


def read_token(path: Path) -> str:
    try:
        with path.open("rb") as file:
            token = file.read(1024).strip()
    except OSError as error:
        raise InputError(f"cannot read the token {path}: {error.strerror}") from error
    if not re.fullmatch(rb"[!-~]{16,512}", token):
        raise InputError(
            f"{path} must hold one token of 16 to 512 ASCII characters; `openssl rand -hex 32` makes one"
        )
    return token.decode()


def own_token(state: Path) -> str:
    """The token of a service that was given none. It is made once, and kept with the service's state."""
    path = state / TOKEN_FILE
    if not path.exists():
        with atomic(path, private=True) as file:
            file.write(secrets.token_urlsafe(32).encode() + b"\n")
    return read_token(path)


def read_certificate(certificate: Path, key: Path) -> ssl.SSLContext:
    """For HTTPS. It is the user's own certificate, as no browser knows the federation's authority."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # or else OpenSSL would prompt for one
    except ssl.SSLError as error:
        raise InputError(
            f"{certificate} and {key} are not a certificate and its key, in PEM form with no passphrase"
        ) from error
    except OSError as error:
        raise InputError(f"cannot read {certificate} or {key}: {error.strerror}") from error
    return context


def front_page(address: str, port: int, *, secure: bool = False) -> str:
    """The URL of a service that was told to listen on `address`, and got this port."""
    host = channels.split_address(address)[0]
    host = socket.gethostname() if channels.is_wildcard(host) else host
    return f"{'https' if secure else 'http'}://{channels.join_address(host, port)}/"


@dataclass(frozen=True)
class Access:
    token: str
    open_metrics: bool  # whether /metrics needs no token
    secure: bool  # whether the service speaks HTTPS

    def check(self, path: str, query: str, headers: Mapping[str, str]) -> Reply | None:
        """None if the request may have its page; or else the refusal or redirect that it gets instead.

        A browser gives the token once, and gets a cookie. Ports share cookies, so each token has its own.
        `query` is as it was sent.
        """
        if self.open_metrics and path == "/metrics" and _is_local(headers):
            return None
        digest = hashlib.sha256(b"gradmesh cookie\0" + self.token.encode()).hexdigest()
        cookie = f"gradmesh-{digest[:8]}={digest[8:]}"
        if path == "/" and (readings := _token_readings(query)):
            if not any(_matches(reading, self.token) for reading in readings):
                return _refusal(WRONG_TOKEN)
            secure = self.secure or headers.get("X-Forwarded-Proto") == "https"
            flags = "; HttpOnly; SameSite=Lax" + "; Secure" * secure
            return Reply(b"", status=303, headers={"Location": "./", "Set-Cookie": cookie + flags})
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        is_bearer = scheme.lower() == "bearer"
        if is_bearer and _matches(given, self.token):
            return None
        if any(_matches(pair, cookie) for pair in headers.get("Cookie", "").split(";")):
            return None
        return _refusal(WRONG_TOKEN if is_bearer else NO_TOKEN)


def _refusal(advice: bytes) -> Reply:
    return Reply(advice, status=401, headers={"WWW-Authenticate": "Bearer"})


def _token_readings(query: str) -> list[str]:
    """What `token=` may mean. A pasted token has its own +, % and &, and a program's has them escaped."""
    given = f"&{query}".partition("&token=")[2]
    return [given, unquote(given), unquote(given.partition("&")[0])] if given else []


def _is_local(headers: Mapping[str, str]) -> bool:
    """Any web page can point its own name at 127.0.0.1, but its requests then carry that name.

    A proxy on this machine calls from loopback too, on behalf of anyone.
    """
    host = re.sub(r":[0-9]+$", "", headers.get("Host", "")).removeprefix("[").removesuffix("]")
    return channels.is_loopback(host) and not any(name in headers for name in PROXY_HEADERS)


def _matches(given: str, secret: str) -> bool:
    return given.isascii() and hmac.compare_digest(given.strip(), secret)
