"""Real gRPC on loopback: who gets in, what a failure says, and what each option is there for."""

import asyncio
import errno
import functools
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import grpc
import pytest

from gradmesh_core.errors import InputError, NetworkError
from gradmesh_proto import channels
from gradmesh_proto.channels import MAX_MESSAGE, caller, dial, dial_blocking, listen
from gradmesh_proto.proxy import proxy_for
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity, host_name, key_pem, load_key, principal, to_pem

AUTHORITY = Authority.create()


def member(name, role="agent", authority=AUTHORITY):
    return Identity.parse(authority.issue(name, role, 1), role)


def expired(name):
    """The identity of a service that has outlived its certificate."""
    pem = AUTHORITY.issue(name, "agent", -1)
    certificate = pem[pem.index(b"-----BEGIN CERTIFICATE") :]
    holder = vars(principal(certificate))
    return Identity(
        **holder, key=key_pem(load_key(pem)), certificate=certificate, authority=to_pem(AUTHORITY.certificate)
    )


SITE, PEER, HUB = member("São <b> 1"), member("peer"), member("hub", "orchestrator")
STRANGER = member("stranger", authority=Authority.create())
LAPSED = expired("lapsed")


@asynccontextmanager
async def serving(identity, address="127.0.0.1:0"):
    async def who(request, context):
        return repr(caller(context)).encode()

    async def echo(requests, context):
        async for request in requests:
            yield request

    server, port = listen(identity, address)
    methods = {
        "who": grpc.unary_unary_rpc_method_handler(who),
        "echo": grpc.stream_stream_rpc_method_handler(echo),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test", methods)])
    await server.start()
    try:
        yield channels.join_address(channels.split_address(address)[0], port)
    finally:
        await server.stop(None)


@asynccontextmanager
async def serving_tcp(handle):
    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def ask(channel, request=b"", **options):
    """Whom the server takes us for, or the code with which the call fails."""
    async with channel:
        try:
            return (await channel.unary_unary("/test/who")(request, timeout=20, **options)).decode()
        except grpc.aio.AioRpcError as error:
            return error.code()


async def explain(*arguments):
    return await asyncio.to_thread(channels.explain, *arguments)


async def opened(channel):
    """An echo stream that has been seen to work."""
    stream = channel.stream_stream("/test/echo")(wait_for_ready=True, timeout=60)
    await stream.write(b"first")
    assert await stream.read() == b"first"
    return stream


def seen_as(identity):
    return repr(principal(identity.certificate))


def on_a_loop(test):
    @functools.wraps(test)
    def run():
        asyncio.run(test())

    return run


def test_addresses():
    for address, host, port in [
        ("a-b.c_d.:1", "a-b.c_d.", 1),
        ("[::1]:0", "::1", 0),
        ("unix:80", "unix", 80),
    ]:
        assert channels.split_address(address) == (host, port)
        assert channels.join_address(host, port) == address
    nonsense = ["", "a", "a:", ":80", "::1:80", "[a]:80", "[1.2.3.4]:80", "a:65536", "a:-1", "a:²", "a b:80"]
    for address in [*nonsense, "http://a:80", "a..b:80", "0:80", "1.2.3.999:80", "a:80\n"]:
        with pytest.raises(InputError, match="HOST:PORT"):
            channels.split_address(address)
    wildcards = ["0.0.0.0", "::", "0::0", "::ffff:0.0.0.0"]
    loopbacks = ["localhost", "LOCALHOST.", "127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"]
    hosts = [*wildcards, *loopbacks, "10.0.0.1", "localhost.example", "notlocalhost"]
    assert list(filter(channels.is_wildcard, hosts)) == wildcards
    assert list(filter(channels.is_loopback, hosts)) == loopbacks


@on_a_loop
async def test_both_ends_know_each_other_by_certificate_whatever_the_address():
    async with serving(SITE) as address, serving(HUB, "localhost:0") as hub:
        assert await ask(dial(PEER, address, "agent", SITE.name)) == seen_as(PEER)
        assert await explain(PEER, address, "agent", SITE.name) is None
        with dial_blocking(SITE, hub, "orchestrator") as channel:
            answer = await asyncio.to_thread(channel.unary_unary("/test/who"), b"", timeout=20)
        assert answer.decode() == seen_as(SITE)


@on_a_loop
async def test_each_refusal_of_tls_has_its_own_line():
    for server, client, wanted, message in [
        (SITE, PEER, ("agent", "york"), "it is the agent São <b> 1, not the agent york"),
        (SITE, PEER, ("orchestrator",), "not the orchestrator;"),
        (HUB, PEER, ("agent", "hub"), "it is the orchestrator hub, not the agent hub"),
        (STRANGER, PEER, ("agent", "stranger"), "stranger is from another authority"),
        (LAPSED, PEER, ("agent", "lapsed"), "lapsed expired on"),
        (PEER, LAPSED, ("agent", "peer"), "our own certificate expired on"),
        (PEER, Identity(**vars(STRANGER) | {"authority": PEER.authority}), ("agent", "peer"), "it refused"),
    ]:
        async with serving(server) as address:
            assert await ask(dial(client, address, *wanted)) == grpc.StatusCode.UNAVAILABLE
            line = await explain(client, address, *wanted)
        assert message in line
        assert address in line
        assert "\n" not in line


@on_a_loop
async def test_callers_with_no_certificate_or_no_tls_are_refused():
    options = [("grpc.default_authority", host_name("orchestrator")), ("grpc.enable_http_proxy", 0)]
    async with serving(HUB) as address:
        for channel in (
            grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(HUB.authority), options),
            grpc.aio.insecure_channel(address, options),
        ):
            assert await ask(channel) == grpc.StatusCode.UNAVAILABLE
        assert await ask(dial(PEER, address, "orchestrator")) == seen_as(PEER)


@on_a_loop
async def test_each_fault_of_the_network_has_its_own_line():
    async def web(reader, writer):
        await reader.read(4096)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        for held, message in [(closed, "was refused"), (silent, "timed out")]:
            assert message in await explain(PEER, channels.join_address(*held.getsockname()), "orchestrator")
    async with serving_tcp(web) as address:
        assert "does not speak gradmesh's TLS" in await explain(PEER, address, "orchestrator")


def test_a_name_that_does_not_resolve_is_named(monkeypatch):
    def resolve(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"localhost:{closed.getsockname()[1]}"
        assert "does not resolve" in channels.explain(PEER, address, "orchestrator")
    with pytest.raises(NetworkError, match=f"cannot listen on {address}: Name or service not known"):
        listen(PEER, address)


@on_a_loop
async def test_a_taken_port_is_named_and_never_shared():
    first, port = listen(HUB, "127.0.0.1:0")  # held even before it starts
    for host in ("127.0.0.1", "localhost"):
        with pytest.raises(NetworkError, match=f"{host}:{port}: Address already in use"):
            listen(SITE, f"{host}:{port}")
    with pytest.raises(RuntimeError, match="Failed to bind"):
        grpc.aio.server().add_insecure_port(f"127.0.0.1:{port}")  # by default, this would share it
    await first.start()
    await first.stop(None)


@on_a_loop
async def test_a_channel_finds_a_server_that_comes_back_on_its_port():
    async with serving(HUB) as address:
        channel = dial(PEER, address, "orchestrator")
        await opened(channel)
    with pytest.raises(grpc.aio.AioRpcError):
        await channel.unary_unary("/test/who")(b"", timeout=20)
    with pytest.raises(grpc.aio.AioRpcError):
        await channel.unary_unary("/test/who")(b"", timeout=0.5, wait_for_ready=True)
    async with serving(HUB, address):
        assert await ask(dial(PEER, address, "orchestrator")) == seen_as(PEER)  # inherits no back-off
        assert await ask(channel, wait_for_ready=True) == seen_as(PEER)


@on_a_loop
async def test_messages_pass_up_to_the_limit_and_no_further():
    async with serving(HUB) as address:
        assert await ask(dial(PEER, address, "orchestrator"), bytes(MAX_MESSAGE)) == seen_as(PEER)
        target, credentials, options = channels._channel(PEER, address, "orchestrator", "")
        unlimited = dict(options) | {"grpc.max_send_message_length": -1}
        channel = grpc.aio.secure_channel(target, credentials, list(unlimited.items()))
        assert await ask(channel, bytes(MAX_MESSAGE + 1)) == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_proxy_is_used_only_when_asked_for(monkeypatch):
    requests = []

    async def pipe(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def scenario():
        async def tunnel(reader, writer):
            requests.append(await reader.readuntil(b"\r\n\r\n"))
            far_reader, far_writer = await asyncio.open_connection(*channels.split_address(address))
            writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
            with suppress(asyncio.CancelledError):
                await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

        async with serving(HUB) as address, serving_tcp(tunnel) as proxy:
            for variable in ("no_proxy", "no_grpc_proxy"):
                monkeypatch.delenv(variable, raising=False)
            for variable in ("grpc_proxy", "https_proxy", "http_proxy", "GRADMESH_PROXY"):
                monkeypatch.setenv(variable, f"http://me:secret@{proxy}")
            assert await ask(dial(PEER, address, "orchestrator")) == seen_as(PEER)
            assert not requests
            # Only the proxy ever sees this name.
            assert await ask(dial(PEER, "hub.invalid:7", "orchestrator")) == seen_as(PEER)
            assert "it is the orchestrator hub" in await explain(PEER, "hub.invalid:7", "agent", "york")
            assert len(requests) >= 3
            monkeypatch.setenv("no_grpc_proxy", "hub.invalid")  # gRPC's own, which the probe does not know
            assert await ask(dial(PEER, "hub.invalid:7", "orchestrator")) == seen_as(PEER)
            assert all(r.startswith(b"CONNECT hub.invalid:7 ") and b"bWU6c2VjcmV0" in r for r in requests)

    asyncio.run(scenario())
    monkeypatch.setenv("GRADMESH_PROXY", "socks5://me:secret@127.0.0.1:1")
    with pytest.raises(InputError, match="GRADMESH_PROXY must have the form") as caught:
        dial_blocking(PEER, "hub.invalid:7", "orchestrator")
    assert "secret" not in str(caught.value)


def test_no_proxy_exempts_a_host_for_grpc_and_the_probe_alike(monkeypatch):
    async def scenario():
        async with serving(HUB) as address:
            # Not known to be loopback, which never takes the proxy, until it is resolved.
            address = address.replace("127.0.0.1", "0x7f000001")
            assert "refused; check the port" in await explain(PEER, address, "orchestrator")
            monkeypatch.setenv("no_proxy", "other.invalid, 0x7f000001")
            assert await ask(dial(PEER, address, "orchestrator")) == seen_as(PEER)
            assert "it is the orchestrator hub" in await explain(PEER, address, "agent", "york")

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("GRADMESH_PROXY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        asyncio.run(scenario())


def test_no_proxy_takes_domains_addresses_and_networks(monkeypatch):
    monkeypatch.setenv("GRADMESH_PROXY", "http://proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", ",.lan.invalid, Hub.invalid,*.vpn.invalid,192.0.2.0/25,[2001:db8::1]")
    direct = ["a.lan.invalid", "hub.invalid.", "a.hub.invalid", "a.vpn.invalid", "192.0.2.9", "2001:db8::1"]
    hosts = [*direct, "nothub.invalid", "192.0.2.200", "2001:db8::2"]
    assert [host for host in hosts if proxy_for(host) is None] == direct
    monkeypatch.setenv("no_proxy", "*")
    assert not any(map(proxy_for, hosts))


@on_a_loop
async def test_a_server_that_hangs_up_for_no_known_reason_is_not_said_to_refuse_the_certificate():
    async with serving(Identity(**vars(HUB) | {"authority": STRANGER.authority})) as address:
        line = await explain(PEER, address, "orchestrator")
    assert "it is the right server, but the call failed" in line
    assert "certificate" not in line


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has batch scheduling")
@pytest.mark.parametrize("call", ["sched_getscheduler", "sched_setscheduler"])
def test_a_sandbox_may_refuse_batch_scheduling(monkeypatch, call):
    asked = []

    def refuse(*arguments):
        asked.append(call)
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "sched_getscheduler", lambda pid: os.SCHED_OTHER)
    monkeypatch.setattr(os, call, refuse)
    channels.use_batch_scheduling()
    assert asked == [call]


@pytest.fixture
def process():
    """Starts a script that has this module as `t`, and its own authority."""
    started = []

    def start(script):
        environment = {key: value for key, value in os.environ.items() if key != "GRPC_VERBOSITY"}
        command = [sys.executable, "-c", f"import asyncio, sys, test_channels as t; {script}"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, cwd=os.path.dirname(__file__), env=environment, **pipes))
        return started[-1]

    yield start
    for child in started:
        child.kill()
        child.wait()


async def fail_a_handshake():
    async with serving(HUB) as address:
        print(await ask(dial(PEER, address, "agent", "york")))


def test_quiet_keeps_grpcs_own_log_from_users(process):
    children = [process(f"{first}; asyncio.run(t.fail_a_handshake())") for first in ("t.channels.quiet()", 0)]
    (answer, hushed), (_, noise) = (child.communicate(timeout=60) for child in children)
    assert b"UNAVAILABLE" in answer
    assert hushed == b""
    assert noise != b""


async def serve_and_block():
    """Serve the identity on standard input; after one more line, compute for ever without yielding."""
    async with serving(Identity.parse(bytes.fromhex(input()), None)) as address:
        print(address, flush=True)
        await asyncio.to_thread(input)
        print("busy", flush=True)
        while True:
            sum(range(10**6))


def tell(child, line):
    child.stdin.write(f"{line}\n".encode())
    child.stdin.flush()
    return child.stdout.readline().decode().strip()


@pytest.mark.soak
def test_a_frozen_peer_is_noticed_and_an_idle_or_busy_one_is_kept(process):
    async def scenario():
        children = frozen, busy, _ = [process("asyncio.run(t.serve_and_block())") for _ in range(3)]
        pem = (HUB.key + HUB.certificate + HUB.authority).hex()
        links = [dial(PEER, tell(child, pem), "orchestrator") for child in children]
        to_frozen, to_busy, to_idle = [await opened(link) for link in links]
        assert tell(busy, "") == "busy"
        frozen.send_signal(signal.SIGSTOP)
        reads = [asyncio.ensure_future(stream.read()) for stream in (to_frozen, to_busy, to_idle)]
        done, _ = await asyncio.wait(reads, timeout=25)  # long enough for several pings on the idle links
        assert done == {reads[0]}
        assert reads[0].exception().code() == grpc.StatusCode.UNAVAILABLE
        await to_idle.write(b"still here")
        assert await reads[2] == b"still here"
        for link in links:
            await link.close()

    asyncio.run(scenario())
