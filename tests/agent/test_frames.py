"""Row 26: whatever a member sends, no service crashes or hangs. Hypothesis writes the messages."""

import asyncio
import contextlib
import json
import pickle
import queue
import re
import time
from dataclasses import asdict

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from faults import HEART, MockSite, Rig
from faults import rig as rig
from federation import hospitals
from gradmesh_agent.agent import Agent
from gradmesh_agent.site import Site
from gradmesh_core import VERSION
from gradmesh_core.graphs import build
from gradmesh_core.jobs.spec import Spec
from gradmesh_proto import channels, codec, service
from gradmesh_proto.consent import JobTerms, sign
from gradmesh_proto.security.identity import host_name
from gradmesh_proto.v1 import control_pb2, control_pb2_grpc, link_pb2, operator_pb2
from gradmesh_proto.v1.link_pb2 import Frame

Code = grpc.StatusCode
FUZZ = settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
OVERSIZED = b"\x0a\x80\x80\xc0\x02" + bytes(5 << 20)  # a field of five megabytes
TEXT = st.text(max_size=8) | st.sampled_from(["../..", "\0", "x" * 5000, "job"])
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 9)
    | st.floats()
    | st.sampled_from(["", "a", "\ud800", "ring"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["edges", "matrix"]), inner),
    max_leaves=6,
)
BYTES = st.binary(max_size=48) | JSON.map(codec.pack)
WHOLE = st.sampled_from([0, 1, 2, 2**32 - 1])
SCALARS = {
    Field.TYPE_STRING: TEXT,
    Field.TYPE_BYTES: BYTES,
    Field.TYPE_BOOL: st.booleans(),
    Field.TYPE_DOUBLE: st.floats(),
    Field.TYPE_ENUM: st.integers(0, 7),
    Field.TYPE_UINT64: WHOLE | st.just(2**64 - 1),
}
# No generated text is ever dialled.
NOWHERE = {"addresses": st.sampled_from([{}, {"b": "not an address"}]), "host": st.sampled_from(["?", "a b"])}


def messages(kind, **chosen):
    """The fields of any message of this descriptor."""

    def values(field):
        if field.message_type and field.message_type.GetOptions().map_entry:
            keys = st.sampled_from(["iteration", "objective", "?"])
            return st.dictionaries(keys, st.floats())
        one = messages(field.message_type) if field.message_type else SCALARS.get(field.type, WHOLE)
        is_list = hasattr(getattr(GetMessageClass(kind)(), field.name), "extend")
        return st.lists(one, max_size=2) if is_list else one

    chosen |= {name: value for name, value in NOWHERE.items() if name in kind.fields_by_name}
    return st.fixed_dictionaries(
        chosen, optional={f.name: values(f) for f in kind.fields if f.name not in chosen}
    )


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("frames")) as rig:
        rig.add_all({"real": hospitals()["va"]}, "--min-sites", "1", "--no-masked-only")
        with MockSite(rig, "mock") as rig.mock:
            yield rig


@pytest.fixture(autouse=True)
def survives(rig):
    yield
    rig.mend()
    assert rig.run(["real"], HEART).status == "converged"
    assert rig.log("hub").count("real joined") == 1
    assert not re.findall(r'File ".*gradmesh.*', rig.log("hub"))  # no traceback through our code


@contextlib.contextmanager
def calling(identity, address, host, method, requests):
    """A call of raw bytes, with no limit on their size at our end. Its requests end with the block."""
    credentials = grpc.ssl_channel_credentials(identity.authority, identity.key, identity.certificate)
    options, pending = [("grpc.default_authority", host), ("grpc.enable_http_proxy", 0)], queue.SimpleQueue()
    for request in requests:
        pending.put(request)
    with grpc.secure_channel(address, credentials, options) as channel:
        try:
            call = channel.stream_stream(f"/gradmesh_proto.v1.{method}")(iter(pending.get, None), timeout=60)
            yield call  # it has a name, as a call that no one holds is cancelled
        finally:
            pending.put(None)


def ending(rig, name, role, method, requests):
    """The code and details with which the orchestrator ends a call."""
    with calling(rig.identity(name, role), rig.address, host_name("orchestrator"), method, requests) as call:
        with contextlib.suppress(grpc.RpcError):
            list(call)
        return call.code(), call.details()


def sent_to_a_site(rig, sites, frames, raw=None, **job):
    """The error of a job in which the mock sends these frames, and then one that is sure to be refused."""
    submitted = rig.submit(sites, job or HEART)
    run = {"job": submitted, "epoch": rig.mock.get_ready().epoch}
    frames = [{"kind": Frame.KIND_RECEIPT}, *frames, {"kind": Frame.KIND_MIX, "number": 1000}]
    wire = [link_pb2.ExchangeRequest(frame=run | frame).SerializeToString() for frame in frames]
    link = rig.mock.identity, rig.inward["real"].address, host_name("agent", "real"), "LinkService/Exchange"
    if raw is not None:
        for requests in ([raw], [wire[0], raw]):
            with calling(*link, [*requests, None]) as call, contextlib.suppress(grpc.RpcError):
                list(call)
            assert call.code() != Code.DEADLINE_EXCEEDED
    with calling(*link, wire):
        return rig.failure(submitted)


FIRST = {"kind": st.sampled_from([Frame.KIND_GATHER, Frame.KIND_ANSWER]), "round": st.just(1)}
ORDERS = st.permutations(["mock", "real"])


@FUZZ
@given(
    ORDERS,
    st.lists(messages(Frame.DESCRIPTOR) | st.fixed_dictionaries(FIRST | {"payload": BYTES}), max_size=3),
)
def test_any_frames_end_the_job_and_not_the_agent(rig, sites, frames):
    assert sent_to_a_site(rig, sites, frames).exit_code in (1, 4)


@pytest.mark.parametrize(
    "raw", [OVERSIZED, b"\xff" * 9, pickle.dumps(print)], ids=["large", "noise", "pickle"]
)
def test_bytes_that_are_no_frame_end_only_their_stream(rig, raw):
    assert "frame 1000 came before frame 0" in str(sent_to_a_site(rig, ["mock", "real"], [], raw))


@pytest.mark.parametrize(
    ("frame", "fault"),
    [
        ({"round": 7}, "round 7 does not fit round 1"),
        ({"layout": 7}, "another shape"),
        ({"more": True}, "wrong size"),
        ({"payload": pickle.dumps([[0, {}]])}, "cannot be read"),
    ],
)
def test_a_frame_is_checked_for_round_shape_and_size_and_never_unpickled(rig, frame, fault):
    parent = build(["mock", "real"]).place(1).parent
    kind = Frame.KIND_GATHER if parent is None else Frame.KIND_ANSWER
    error = sent_to_a_site(rig, ["mock", "real"], [{"kind": kind, "round": 1} | frame])
    assert error.exit_code == 4 and str(error).startswith("mock broke the protocol") and fault in str(error)


SAID = st.one_of(
    st.tuples(st.just(field.name), messages(field.message_type))
    for field in control_pb2.JoinRequest.DESCRIPTOR.fields
)


@FUZZ
@given(st.lists(SAID, max_size=4))
@example([("report", {"checks": [{"values": {"iteration": float("nan")}}] * 1200})])
@example([("report", {"links": [{"sent_bytes": 2**64 - 1}] * 2})])
@example([("outcome", {"result": codec.pack({"history": None})})])
@example([("outcome", {"result": bytes(codec.PIECE + 1), "more": True})])
def test_anything_that_a_site_says_of_its_job_leaves_the_orchestrator_serving(rig, said):
    job = rig.submit(["mock"], HEART)
    run = {"job": job, "epoch": rig.mock.next("prepare").epoch}
    for kind, content in said:
        rig.mock.say(**{kind: content | (run if kind in ("ready", "report", "outcome") else {})})
    rig.mock.say(outcome=run | {"error": "the end\n\x1b[2J", "exit_code": 99})
    assert str(rig.failure(job)).isprintable() and rig.job(job).state == "failed"


@FUZZ
@given(messages(control_pb2.Hello.DESCRIPTOR, protocol=st.just(service.PROTOCOL)), st.binary(max_size=9))
@example({"protocol": service.PROTOCOL}, OVERSIZED)
def test_any_start_of_a_control_stream_gets_an_answer(rig, hello, noise):
    hello = control_pb2.JoinRequest(hello=hello).SerializeToString()
    for requests in ([noise, None], [hello, noise, None]):
        code, _ = ending(rig, "noisy", "agent", "ControlService/Join", requests)
        assert code not in (Code.UNKNOWN, Code.DEADLINE_EXCEEDED, Code.UNAVAILABLE)


OPTIONS = st.dictionaries(st.sampled_from([field.name for field in Spec.options()]), JSON, max_size=2)


@FUZZ
@given(OPTIONS | st.fixed_dictionaries({"topology": JSON}) | JSON, TEXT, st.binary(max_size=9))
@example({"drop": ["x" * 1000] * 2000}, "job", OVERSIZED)
@example({"topology": {"edges": [["\ud800", "mock"]]}}, "job", b"")
def test_any_request_of_an_operator_gets_an_answer(rig, options, text, noise):
    def asked(method, request):
        return ending(rig, "alice", "operator", f"OperatorService/{method}", [request, None])[0]

    job = f"fuzz-{len(rig.status().jobs)}"
    submit = {"protocol": service.PROTOCOL, "spec": json.dumps(options), "sites": ["mock"], "job": job}
    for changed in ({}, {"job": text + "/"}, {"spec": text}, {"agents": 2**32 - 1}):
        request = operator_pb2.SubmitRequest(**submit | changed).SerializeToString()
        assert asked("Submit", request) in (Code.OK, Code.INVALID_ARGUMENT)
    rig.mend()
    for method in ("Watch", "GetResult", "Cancel", "Resume"):
        assert asked(method, operator_pb2.WatchRequest(job=text).SerializeToString()) == Code.INVALID_ARGUMENT
    assert asked("GetResult", noise) not in (Code.OK, Code.DEADLINE_EXCEEDED, Code.UNAVAILABLE)


def test_row_12_another_protocol_is_refused_at_the_handshake_with_both_versions(rig):
    theirs = {"protocol": service.PROTOCOL + 1, "version": "99.1"}
    calls = [
        ("newer", "agent", "ControlService/Join", control_pb2.JoinRequest(hello=theirs)),
        ("alice", "operator", "OperatorService/Submit", operator_pb2.SubmitRequest(**theirs)),
    ]
    for name, role, method, request in calls:
        code, details = ending(rig, name, role, method, [request.SerializeToString(), None])
        assert code == Code.FAILED_PRECONDITION and f"{name} runs gradmesh 99.1" in details
        assert f"the orchestrator {VERSION}" in details


def test_anything_that_an_orchestrator_says_leaves_an_agent_serving(rig, tmp_path):
    network, streams = build(["a", "b", "c"]), asyncio.Queue()
    sound = {"mesh": asdict(network.mesh), "place": asdict(network.place(0)), "spec": {"objective": "pl"}}
    terms = {
        name: (
            st.just(value)
            | st.builds(
                lambda key, junk, value=value: value | {key: junk}, st.sampled_from(list(value)), JSON
            )
        ).map(json.dumps)
        for name, value in sound.items()
    }
    job = JobTerms.of("job", Spec(objective="pl"), 3, [], time.time())
    signed = sign(rig.identity("alice", "operator"), job)
    orders = [
        st.fixed_dictionaries(
            {
                "prepare": messages(
                    control_pb2.Prepare.DESCRIPTOR, job=st.just("job"), **terms, signed=st.just(signed)
                )
            }
        )
    ]
    orders += [
        st.fixed_dictionaries({field.name: messages(field.message_type)})
        for field in control_pb2.JoinResponse.DESCRIPTOR.fields
    ]

    class MockHub(control_pb2_grpc.ControlServiceServicer):
        async def Join(self, requests, context):
            streams.put_nowait(context)
            await asyncio.Event().wait()

    async def start():
        server, port = channels.listen(rig.identity("hub", "orchestrator"), "127.0.0.1:0")
        control_pb2_grpc.add_ControlServiceServicer_to_server(MockHub(), server)
        await server.start()
        agent = Agent(
            rig.identity("a", "agent"), Site(lambda: None), tmp_path / "state", f"127.0.0.1:{port}", None
        )
        return server, asyncio.create_task(agent.serve()), await streams.get()

    async def tell(said):
        async with asyncio.timeout(60):
            for order in [*said, {"probe": {"id": "still there?"}}]:
                await stream.write(control_pb2.JoinResponse(**order))
            while (await stream.read()).diagnosis.id != "still there?":
                pass

    @FUZZ
    @given(st.lists(st.one_of(orders), max_size=5))
    @example([{"welcome": {"revocations": b"noise"}}, {"end": {"job": ".."}}, {"prepare": {"job": "../out"}}])
    def check(said):
        runner.run(tell(said))

    with asyncio.Runner() as runner:
        server, serving, stream = runner.run(start())
        try:
            check()
            assert not serving.done() and [path.name for path in tmp_path.iterdir()] == ["state"]
            assert (tmp_path / "state" / "lock").exists()
        finally:
            serving.cancel()
            runner.run(server.stop(None))


# Site a's outlets, which should be [[1, 1/3, [2]], [2, 1/3, [1]]]: listener, weight and partners.
BAD_OUTLETS = [
    None,
    [[1]],
    [[1, [2]]],
    [[9, [2]], [2, [1]]],
    [[-2, [2]], [2, [1]]],
    [[1, [2]], [1, [2]], [2, [1]]],
    [[1, [9]], [2, [1]]],
    [[1, [0]], [2, [1]]],
    [[1, [2, 2]], [2, [1]]],
    [[0, []], [1, [2]], [2, [1]]],
]
BAD_WEIGHTS = [{}, {"doubly": [1 / 3, [float("nan"), 1e300]]}, {"doubly": [1 / 3, [1 / 3]]}]
BAD_PLACES = [{"outlets": bad} for bad in BAD_OUTLETS] + [{"weights": bad} for bad in BAD_WEIGHTS]


def test_bad_outlets_end_the_job_and_the_same_agents_run_the_next(rig, tmp_path):
    """The mock orchestrator passes on real mask keys, so that a bad place gets as far as it can."""
    names = ["a", "b", "c"]
    network = build(names)
    spec = Spec(objective="pl", algorithm="gt", step=0.01, tol=0, iterations=5)
    operator = rig.identity("alice", "operator")
    calls, addresses, said = {}, {}, asyncio.Queue()

    class MockHub(control_pb2_grpc.ControlServiceServicer):
        async def Join(self, requests, call):
            name = (await service.admit(call, "agent", ())).name
            async for message in requests:
                if message.HasField("hello"):
                    calls[name] = call
                    addresses[name] = f"127.0.0.1:{message.hello.port}"
                said.put_nowait((name, message))

    async def outcome(job, changes):
        """The first that any site gives."""
        terms = JobTerms.of(job, spec, 3, [], time.time())
        run = {"job": job, "epoch": 1}
        common = {
            "spec": json.dumps(terms.options),
            "mesh": json.dumps(asdict(network.mesh_on_agents(False))),
        }
        common |= {"signed": sign(operator, terms), "addresses": addresses}
        for i, name in enumerate(names):
            place = json.dumps(asdict(network.place(i)) | (changes if name == "a" else {}))
            await calls[name].write(control_pb2.JoinResponse(prepare=run | common | {"place": place}))
        offers = {}
        while True:
            site, message = await said.get()
            if message.outcome.job == job:
                for call in calls.values():
                    await call.write(control_pb2.JoinResponse(end={"job": job}))
                return site, message.outcome
            if message.ready.job == job:
                offers[site] = message.ready.offer
                for name in names if len(offers) == 3 else ():
                    start = run | {"offers": [offers[other] for other in names if other != name]}
                    await calls[name].write(control_pb2.JoinResponse(start=start))

    async def check():
        server, port = channels.listen(rig.identity("hub", "orchestrator"), "127.0.0.1:0")
        control_pb2_grpc.add_ControlServiceServicer_to_server(MockHub(), server)
        await server.start()
        hub = f"127.0.0.1:{port}"
        agents = [
            Agent(rig.identity(name, "agent"), Site(lambda: None), tmp_path / name, hub, "127.0.0.1:0")
            for name in names
        ]
        serving = [asyncio.create_task(agent.serve()) for agent in agents]
        try:
            while len(calls) < 3:
                await said.get()
            for number, changes in enumerate(BAD_PLACES):
                name, ended = await outcome(f"bad-{number}", changes)
                assert name == "a" and "place in the graph" in ended.error, changes
                _, ended = await outcome(f"good-{number}", {})
                assert codec.unpack(ended.result)["status"] == "completed"
        finally:
            for task in serving:
                task.cancel()
            await server.stop(None)

    asyncio.run(asyncio.wait_for(check(), 60))
