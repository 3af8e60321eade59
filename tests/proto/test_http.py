"""The HTTP server's rules, over real sockets."""

import asyncio
import contextlib
import io
import socket
import ssl
import subprocess
import sys
import threading
from urllib.parse import urlencode

import pytest
import uvloop

from federation import until
from fetching import get, self_signed
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_proto import channels
from gradmesh_proto.monitoring import access, http
from gradmesh_proto.monitoring.pages import Reply

TOKEN = "a-token-of-enough-length"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
HEADERS = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
LARGE = bytes(range(256)) * (1 << 16)


async def pages(path):
    if path == "/broken":
        raise KeyError("a secret")
    return {"/": Reply(b"front"), "/large": Reply(LARGE), "/metrics": Reply(b"series")}.get(path)


@pytest.fixture
def serve(tmp_path):
    """Starts a server on a loop of its own, and gives its address."""
    loop, stack = uvloop.new_event_loop(), contextlib.AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def start(host="127.0.0.1", token=None, port=0, ready=lambda: True, tls=None):
        serving = http.serving(channels.join_address(host, port), token, tmp_path, pages, ready, tls)
        port = asyncio.run_coroutine_threadsafe(stack.enter_async_context(serving), loop).result()
        return channels.join_address("127.0.0.1" if channels.is_wildcard(host) else host, port)

    yield start
    for last in (stack.aclose(), asyncio.sleep(0)):
        asyncio.run_coroutine_threadsafe(last, loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def connect(address):
    return socket.create_connection(channels.split_address(address), timeout=30)


def test_on_loopback_only_metrics_need_no_token_and_only_under_a_loopback_name(serve):
    address = serve()
    for host in (address, "localhost", "LOCALHOST:8000", "[::1]:80", "[::1]"):
        assert get(address, "/metrics", Host=host).body == b"series", host
    for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org:80", "0.0.0.0", ""):
        assert get(address, "/metrics", Host=host).status == 401, host
    for path in ("/", "/large", "/metrics/", "/metrics/../large"):
        assert get(address, path).status == 401, path
    for guarded in (serve("0.0.0.0"), serve(token=TOKEN)):
        assert get(guarded, "/metrics", Host="localhost").status == 401


@pytest.mark.processes
def test_https_sends_large_pages_and_a_secure_cookie_and_nothing_in_plain(serve, tmp_path):
    certificate, key = self_signed(tmp_path)
    address = serve(token=TOKEN, tls=access.read_certificate(certificate, key))
    trust = ssl.create_default_context(cafile=certificate)
    assert get(address, f"/?token={TOKEN}", tls=trust).headers["Set-Cookie"].endswith("; Secure")
    assert get(address, "/large", tls=trust, **BEARER).body == LARGE
    assert get(address, "/", tls=trust).status == 401
    assert get(address, "/", **BEARER).status is None


@pytest.mark.processes
def test_a_bad_certificate_is_one_line(tmp_path):
    certificate, key = self_signed(tmp_path)
    with pytest.raises(InputError, match="not a certificate and its key"):
        access.read_certificate(key, certificate)
    with pytest.raises(InputError, match="No such file"):
        access.read_certificate(certificate, tmp_path / "absent")


def test_probes_need_no_token_and_take_any_host(serve):
    ready = []
    for address in (serve(ready=lambda: ready), serve(token=TOKEN, ready=lambda: ready)):
        ready.clear()
        assert get(address, "/healthz", Host="pod.example").body == b"ok\n"
        assert get(address, "/readyz", Host="pod.example").status == 503
        ready.append(True)
        assert get(address, "/readyz", Host="pod.example").body == b"ok\n"


def test_a_service_with_no_token_makes_one_that_lasts(serve, tmp_path):
    address, file = serve(), tmp_path / "http-token"
    assert file.stat().st_mode & 0o777 == 0o600
    bearer = {"Authorization": f"Bearer {file.read_text().strip()}", "Host": "hub.example"}
    for one in (address, serve("0.0.0.0")):
        assert get(one, "/", Host="localhost").status == 401
        assert get(one, "/", **bearer).body == b"front"


def test_only_the_whole_token_opens_a_page(serve):
    address = serve(token=TOKEN)
    for wrong in ("", "Bearer", "Bearer é", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
        assert get(address, "/", Authorization=wrong).status == 401, wrong
    for path in ("/?token=", "/?token=%ff", f"/?token={TOKEN[:-1]}", "/absent", "/healthz/../large"):
        assert get(address, path).status == 401, path


def test_a_browser_swaps_the_token_for_a_cookie(serve):
    address, other = serve(token=TOKEN), serve(token=TOKEN[::-1])
    reply = get(address, f"/?token={TOKEN}")
    cookie, *flags = reply.headers["Set-Cookie"].split("; ")
    assert (reply.status, reply.headers["Location"], flags) == (303, "./", ["HttpOnly", "SameSite=Lax"])
    assert TOKEN not in cookie
    assert get(address, "/", Cookie=f"odd={{; {cookie}").body == b"front"
    assert get(address, "/", Cookie=cookie[:-1]).status == get(other, "/", Cookie=cookie).status == 401


@pytest.mark.parametrize("token", ["q83v+EjRWeJq/8A+0123456==", "0123456789%41%zz&b=c+"])
def test_a_token_may_be_pasted_or_escaped(serve, token):
    address = serve(token=token)
    for query in (f"token={token}", urlencode({"token": token}), urlencode({"a": 1, "token": token, "z": 2})):
        assert get(address, f"/?{query}").status == 303, query


def test_a_wrong_token_is_called_wrong_and_a_missing_one_is_not(serve):
    address = serve(token=TOKEN)
    for reply in (get(address, "/?token=other"), get(address, "/data/now", Authorization="Bearer other")):
        assert reply.status == 401 and reply.body.startswith(b"That token is wrong.")
    assert get(address, "/").body.startswith(b"This needs the service's token.")


def test_through_a_proxy_metrics_need_the_token_and_the_cookie_is_secure(serve, tmp_path):
    address = serve()
    proxied = {"X-Forwarded-Proto": "https"}
    assert get(address, "/metrics").status == 200
    assert get(address, "/metrics", **proxied).status == 401
    reply = get(address, f"/?token={access.own_token(tmp_path)}", **proxied)
    assert reply.headers["Set-Cookie"].endswith("; Secure")


def test_it_is_read_only(serve):
    address = serve(token=TOKEN)
    assert {get(address, "/", method).status for method in ("POST", "PUT", "DELETE", "OPTIONS")} == {405}
    with connect(address) as caller:
        caller.sendall(b"HEAD / HTTP/1.1\r\n" + HEADERS)
        answer = caller.makefile("rb").read()
    assert b"Content-Length: 5\r\n" in answer and answer.endswith(b"\r\n\r\n")


def test_bad_requests_and_broken_pages_harm_no_other(serve, caplog):
    address = serve(token=TOKEN)
    for junk in (
        b"\x16\x03\x01\x02\x00\r\n\r\n",
        b"GET http://[ HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET http://localhost:99999/ HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET /?token=secret x\r\n\r\n",
    ):
        with connect(address) as caller:
            caller.sendall(junk)
            answer = caller.makefile("rb").read()
        assert answer.split()[1] == b"400" and b"nosniff" in answer and b"secret" not in answer
    with connect(address) as caller, pytest.raises(ConnectionError):
        for _ in range(1000):  # a header with no end
            caller.sendall(b"GET / HTTP/1.1\r\n" + b"x" * 100_000)
    assert not caplog.records
    broken = get(address, "/broken", **BEARER)
    assert broken.status == 500 and b"secret" not in broken.body
    assert get(address, "/absent", **BEARER).status == 404
    assert get(address, "/large", **BEARER).body == LARGE


def test_silent_callers_cannot_shut_others_out(serve, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT", 600)
    address = serve(token=TOKEN)
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(connect(address)) for _ in range(http.MAX_IDLE + 5)]
        assert get(address, "/", **BEARER).body == b"front"
        assert silent[0].recv(1) == b""


def test_a_request_that_never_ends_is_dropped(serve, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT", 0.1)
    with connect(serve(token=TOKEN)) as caller:
        caller.sendall(b"GET / HTTP/1.1\r\n")
        assert caller.recv(1) == b""


def test_every_answer_has_the_protective_headers_and_none_is_logged(serve, caplog):
    address = serve(token=TOKEN)
    caplog.set_level("INFO")
    caplog.clear()
    cookies = "other=" + "x" * 20_000
    for path, status in {"/healthz": 200, "/": 401, f"/?token={TOKEN}": 303}.items():
        reply = get(address, path, Cookie=cookies)
        assert (reply.status, reply.headers["Connection"]) == (status, "close")
        assert {name: reply.headers[name] for name in http.HEADERS} == http.HEADERS
    assert not caplog.records


def test_stalled_readers_are_few_and_are_dropped(serve, monkeypatch, caplog):
    monkeypatch.setattr(http, "MAX_READERS", 2)
    monkeypatch.setattr(http, "TIMEOUT", 1.5)
    address = serve(token=TOKEN)
    with connect(address) as first, connect(address) as second:
        for caller in (first, second):
            caller.sendall(b"GET /large HTTP/1.1\r\n" + HEADERS)
            caller.recv(1)
        assert (get(address, "/", **BEARER).status, get(address, "/healthz").status) == (503, 200)
        until(lambda: get(address, "/", **BEARER).status == 200)
        assert len(first.makefile("rb").read()) < len(LARGE)
    assert not caplog.records


def test_a_file_is_streamed_and_is_closed_when_the_service_stops(tmp_path):
    file = io.BytesIO(LARGE)

    async def file_page(path):
        return Reply(file)

    async def stop_with_a_stalled_reader():
        async with http.serving("127.0.0.1:0", TOKEN, tmp_path, file_page, lambda: True) as port:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"GET / HTTP/1.1\r\n" + HEADERS)
            await reader.readline()
            assert 0 < file.tell() < len(LARGE)
        assert file.closed
        writer.close()

    uvloop.run(stop_with_a_stalled_reader())


def test_ipv6(serve):
    assert get(serve("::1"), "/metrics").body == b"series"
    assert get(serve("::"), "/metrics").status == 401  # reached over IPv4


def test_a_taken_port_is_one_line(serve):
    address = serve()
    with pytest.raises(NetworkError, match=f"^cannot listen on {address}: Address already in use; choose"):
        serve(port=channels.split_address(address)[1])


@pytest.mark.parametrize("content", [None, b"", b"short\n", b"two words, and long enough", b"x" * 2000])
def test_a_bad_token_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "token").write_bytes(content)
    with pytest.raises(InputError, match="token"):
        access.read_token(tmp_path / "token")


def test_no_service_loads_http_until_it_is_asked_to():
    code = "import sys, gradmesh.cli.services, gradmesh_agent.agent, gradmesh_orchestrator.server\n"
    code += "assert not {'aiohttp', 'prometheus_client'} & set(sys.modules)\n"
    code += "import gradmesh_orchestrator.web; assert 'plotly' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
