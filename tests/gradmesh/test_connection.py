"""How long an operator's connection keeps trying, on a clock that only its own pauses move."""

import grpc
import pytest

from federation import free_port
from gradmesh.remote.connection import PAUSE, Connection
from gradmesh_core.errors import NetworkError
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity


class Unavailable(grpc.RpcError):
    def code(self):
        return grpc.StatusCode.UNAVAILABLE

    def details(self):
        return ""


def ask_through_an_outage(seconds, patience, pauses):
    def call(request, **options):
        if sum(pauses) < seconds:
            raise Unavailable
        return request

    identity = Identity.parse(Authority.create().issue("alice", "operator", 1), "operator")
    address = f"127.0.0.1:{free_port()}"
    with Connection(identity, address, clock=lambda: sum(pauses), sleep=pauses.append) as connection:
        return connection.ask(call, "answer", patience)


def test_a_call_is_repeated_until_the_orchestrator_is_back():
    pauses = []
    assert ask_through_an_outage(50, patience=60, pauses=pauses) == "answer"
    assert sum(pauses) == pytest.approx(50, abs=1.01 * PAUSE)


def test_a_call_gives_up_when_its_patience_ends():
    pauses = []
    with pytest.raises(NetworkError, match="refused"):
        ask_through_an_outage(70, patience=60, pauses=pauses)
    assert sum(pauses) == pytest.approx(60, abs=1.01 * PAUSE)
