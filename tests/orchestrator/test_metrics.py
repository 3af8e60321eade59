"""The series and the usage that follow from agents' reports."""

import asyncio
import contextlib
import random
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gradmesh_orchestrator import federation as rules
from gradmesh_orchestrator import telemetry, view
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


def test_a_job_is_charged_for_its_own_work_across_restarts(hub):
    def says(member, epoch, seconds, sent):
        links = [{"neighbour": "b", "up": True, "sent_bytes": sent}]
        report(hub, member, job="j", epoch=epoch, compute_seconds_total=seconds, links=links)

    a, _ = join(hub, "a"), join(hub, "b")
    report(hub, a, compute_seconds_total=100)  # of earlier jobs
    hub.submit("j", "alice", {"target": "y"}, 2, [])
    says(a, 1, 101, 10)
    says(join(hub, "a"), 1, 103, 30)  # the same process, on a new stream
    hub.leave(hub.members["a"])
    a = join(hub, "a", process="second")
    report(hub, a)
    says(a, 2, 4, 5)
    detail = view.detail(hub, hub.job("j"))
    assert [site["compute"] for site in detail["sites"]] == [3 + 4, 0]
    assert detail["links"] == [(0, 1, 30 + 5, False)]


def test_memory_is_bounded_in_jobs_and_in_links(hub):
    async def submit_many():
        for number in range(telemetry.JOBS + 5):
            hub.submit(f"j{number}", "alice", {"target": "y", "topology": "complete"}, 70, [])
            hub.cancel(f"j{number}", "alice")

    for number in range(70):
        join(hub, f"site-{number}")
    asyncio.run(submit_many())
    assert list(hub.telemetry.usage) == [f"j{number + 5}" for number in range(telemetry.JOBS)]
    usage = hub.telemetry.usage["j5"]
    assert len(usage.links) <= telemetry.LINKS < usage.all_links == 70 * 69 // 2


def test_a_curve_of_any_length_is_short_and_keeps_its_ends():
    for length in (1, 2, view.POINTS, view.POINTS + 1, *random.Random(0).sample(range(1, 30_000), 20)):
        curve = view.curve([{"iteration": k, "objective": float("inf")} for k in range(length)])
        assert min(length, view.POINTS // 2) <= len(curve["iteration"]) <= view.POINTS + 1
        assert (curve["iteration"][0], curve["iteration"][-1]) == (0, length - 1)
        assert set(curve["objective"]) == {None}  # JSON has no infinity
