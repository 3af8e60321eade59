"""The series that follow from agents' reports."""

import asyncio
import contextlib
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gradmesh_orchestrator import federation as rules
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.store import Store
from gradmesh_orchestrator.web import Web
from gradmesh_proto.security.identity import Principal
from gradmesh_proto.v1 import control_pb2 as pb

ODD = 'a "quoted" \\ site} 1'


@pytest.fixture
def hub(tmp_path):
    with contextlib.closing(Store(tmp_path)) as store:
        yield rules.Federation(store)


def join(hub, name, process="first"):
    principal = Principal(name, "agent", 1, time.time() + 1000)
    member = Member(principal, pb.Hello(instance=process), "127.0.0.1:1")
    assert hub.join(member)
    return member


def report(hub, member, **fields):
    hub.receive(member, pb.JoinRequest(report=fields))


def scrape(hub, folder):
    text = asyncio.run(Web(hub, folder, 0.0).page("/metrics")).body.decode()
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_a_site_is_up_then_down_and_then_its_series_go(hub, tmp_path, monkeypatch):
    member = join(hub, ODD)
    report(hub, member, rounds_total=7, links=[{"neighbour": "b", "up": True}, {"neighbour": "c"}])
    series = scrape(hub, tmp_path)
    names = "up", "rounds_total", "links", "links_down"
    assert [series[f"gradmesh_site_{name}", ODD] for name in names] == [1, 7, 2, 1]
    hub.leave(member)
    assert scrape(hub, tmp_path)["gradmesh_site_up", ODD] == 0
    monkeypatch.setattr(rules, "FORGET_AFTER", 0)
    hub.tick()
    assert not [key for key in scrape(hub, tmp_path) if ODD in key]
