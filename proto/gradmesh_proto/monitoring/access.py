"""Who may read a service's pages: whoever has its token or, on loopback with no token, any local user."""

import hashlib
import hmac
import logging
import re
import secrets
from collections.abc import Mapping
from pathlib import Path

from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic
from gradmesh_proto import channels
from gradmesh_proto.monitoring.pages import Reply

log = logging.getLogger("gradmesh.http")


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


def default_token(host: str, state: Path) -> str | None:
    """The token of a service that was given none. It is made once, and kept with the service's state."""
    if channels.is_loopback(host):
        return None
    path = state / "http-token"
    if not path.exists():
        with atomic(path, private=True) as file:
            file.write(secrets.token_urlsafe(32).encode() + b"\n")
    log.info("HTTP needs the token in %s", path)
    return read_token(path)


def check(token: str | None, path: str, query: Mapping[str, str], headers: Mapping[str, str]) -> Reply | None:
    """None if the request may have its page; or else the refusal or redirect that it gets instead."""
    return _check_token(token, path, query, headers) if token else _check_host(headers)


def _check_host(headers: Mapping[str, str]) -> Reply | None:
    """Any web page can point its own name at 127.0.0.1, but its requests then carry that name."""
    host = re.sub(r":[0-9]+$", "", headers.get("Host", "")).removeprefix("[").removesuffix("]")
    if channels.is_loopback(host):
        return None
    return Reply(b"open this as localhost, or give the service a --token-file\n", status=403)


def _check_token(token: str, path: str, query: Mapping[str, str], headers: Mapping[str, str]) -> Reply | None:
    """A browser gives the token once, and gets a cookie. Ports share cookies, so each token has its own."""
    digest = hashlib.sha256(b"gradmesh cookie\0" + token.encode()).hexdigest()
    cookie = f"gradmesh-{digest[:8]}={digest[8:]}"
    if path == "/" and _matches(query.get("token", ""), token):
        redirect = {"Location": "./", "Set-Cookie": f"{cookie}; HttpOnly; SameSite=Lax"}
        return Reply(b"", status=303, headers=redirect)
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and _matches(given, token):
        return None
    if any(_matches(pair, cookie) for pair in headers.get("Cookie", "").split(";")):
        return None
    advice = b"This needs the service's token. Add ?token=TOKEN to the address of its front page,\n"
    advice += b"or send the header `Authorization: Bearer TOKEN`.\n"
    return Reply(advice, status=401, headers={"WWW-Authenticate": "Bearer"})


def _matches(given: str, secret: str) -> bool:
    return given.isascii() and hmac.compare_digest(given.strip(), secret)
