"""What the dashboard is told of each job, across restarts, on a clock that the test moves."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from gradmesh_orchestrator import history, telemetry, view
from gradmesh_orchestrator.history import History
from gradmesh_orchestrator.store import Store
from gradmesh_orchestrator.telemetry import curves, usage
from gradmesh_proto.v1 import control_pb2 as pb
from scene import Sites


class Hub(Sites):
    """An orchestrator with sites a and b."""

    def __init__(self, store):
        super().__init__(store, "ab")

    def restart(self, *runs):
        """As after a kill: nothing more is saved. The sites say that they are in `runs`."""
        super().restart(runs=[{"job": job, "epoch": epoch, "started": True} for job, epoch in runs])
        self.history = History(self.federation)

    def submit(self, job, agents=2, **options):
        self.federation.submit(job, "alice", {"target": "y"} | options, agents, [])
        self.wait(1)

    def cancel(self, job):
        super().cancel(job)
        self.wait(1)

    def report(self, epoch, work, iterations=(), job="j"):
        """Each site has spent `work` rounds, seconds and bytes in the epoch."""
        for name, other in ("ab", "ba"):
            links = [{"neighbour": other, "up": True, "sent_bytes": work}]
            checks = [{"values": {"iteration": k, "objective": epoch}} for k in iterations]
            spent = {"run_rounds": work, "run_compute_seconds": work}
            self.send(name, "report", job, epoch=epoch, links=links, checks=checks, **spent)

    def detail(self, job="j"):
        return json.loads(json.dumps(view.detail(self.federation, self.federation.job(job)), allow_nan=False))

    def spent(self, job="j"):
        detail = self.detail(job)
        site = detail["sites"][0]
        assert detail["rounds"] == site["compute"] == site["sent"] == detail["links"][0][2] / 2
        return detail["rounds"]


@pytest.fixture
def hub(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield Hub(store)


def test_a_restart_in_mid_job_loses_no_total_and_keeps_the_curve(hub):
    hub.submit("j")
    hub.report(1, 100, [0, 10])
    hub.wait(1)
    hub.report(1, 150)  # never saved
    hub.restart(("j", 1))
    assert hub.detail()["measures"]["iteration"] == 10
    hub.report(1, 400, [20, 30])
    assert hub.spent() == 400
    assert hub.detail()["curve"]["iteration"] == [0, 10, 20, 30]
    assert not hub.detail()["partial"]


def test_a_resumed_job_adds_to_its_totals_and_redraws_only_what_it_does_again(hub):
    hub.submit("j", grace=2)
    hub.report(1, 100, [0, 10, 20, 30])
    hub.leave("b")
    hub.wait(10)
    assert hub.detail()["state"] == "failed"
    hub.restart()
    assert hub.spent() == 100
    hub.federation.resume("j")
    hub.report(2, 7, [20])
    hub.report(1, 100, [40])  # late, and of the old epoch
    assert hub.spent() == 107
    curve = hub.detail()["curve"]
    assert (curve["iteration"], curve["objective"]) == ([0, 10, 20], [1, 1, 2])


def test_jobs_side_by_side_each_have_their_own_figures(hub):
    hub.submit("j", algorithm="gt")
    hub.submit("k", algorithm="newton")
    assert hub.running() == ["j", "k"]
    for work in (10, 20):
        hub.report(1, work)
        hub.report(1, work + 1, job="k")
    assert (hub.spent("j"), hub.spent("k")) == (20, 21)


def test_a_last_report_counts_for_its_own_job_after_the_next_has_begun(hub):
    hub.submit("j")
    hub.cancel("j")
    hub.submit("k")
    hub.report(1, 30)
    hub.report(1, 5, job="k")
    hub.wait(1)
    hub.restart(("k", 1))
    assert (hub.spent("j"), hub.spent("k")) == (30, 5)


def test_losses_and_returns_outlast_a_restart(hub):
    hub.submit("j")
    hub.wait(5)
    for name in "ab":
        hub.leave(name)
        hub.join(name, runs=[{"job": "j", "epoch": 1, "started": True}])
    events = hub.detail()["events"]
    assert [kind for _, kind, _ in events][-4:] == ["lost", "returned"] * 2
    hub.restart(("j", 1))
    assert hub.detail()["events"] == events


def test_figures_that_cannot_be_saved_or_read_cost_the_job_nothing(hub, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    hub.submit("j")
    monkeypatch.setattr(hub.federation.store, "save_usage", full)
    hub.report(1, 100)
    hub.wait(2)
    assert (hub.detail()["state"], hub.spent()) == ("running", 100)
    monkeypatch.undo()
    hub.federation.store.save_usage("j", b"of some other version")
    hub.restart()  # the sites have restarted too, so a second epoch begins
    hub.report(2, 9)
    assert hub.spent() == 9 and hub.detail()["partial"]


def test_a_long_job_is_saved_seldom(hub, monkeypatch):
    saves = []
    hub.submit("j")
    monkeypatch.setattr(hub.federation.store, "save_usage", lambda *_: saves.append(hub.clock.now))
    for second in range(1000):
        hub.report(1, second)
        hub.wait(1)
    assert saves[-1] - saves[-2] == 10


def test_the_pace_is_that_of_the_last_few_seconds(hub):
    hub.submit("j")
    for second in range(10):
        hub.report(1, 50 * second)
        hub.wait(1)
    assert hub.detail()["pace"] == 50
    hub.wait(5)
    assert hub.detail()["pace"] == 0


def test_the_page_turns_to_a_job_that_fails_or_waits_before_it_starts(hub):
    hub.submit("good")
    hub.cancel("good")
    hub.submit("waits", agents=3)
    assert hub.history.current().id == "waits"
    hub.submit("fails", agents=1)
    assert (hub.history.current().id, hub.history.current().state) == ("fails", "failed")
    assert hub.history.last_run().id == "good"  # /metrics has no measures of the others


def test_an_old_job_is_listed_while_it_runs_and_as_it_ends(hub, monkeypatch):
    monkeypatch.setattr(history, "JOBS", 2)
    hub.submit("old")
    for number in range(3):
        hub.submit(f"new-{number}", agents=3)
    assert [job.id for job in hub.history.jobs()] == ["new-2", "new-1", "old"]
    hub.cancel("old")
    assert (hub.history.current().id, hub.history.current().state) == ("old", "cancelled")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({}, {"algorithm": "gt", "step": 0.1, "topology": "ring", "seed": 1, "se": "robust"}, True),
        ({}, {"categorical": "cp,thal"}, False),
        ({}, {"holdout": 0.2}, False),
        ({}, {"standardize": False}, False),
        ({}, {"na": "-9"}, False),
        ({}, {"l2": "cv"}, False),
        ({"holdout": 0.2}, {"holdout": 0.2, "seed": 1}, False),
    ],
)
def test_only_jobs_that_minimise_the_same_objective_are_alike(hub, one, other, same):
    hub.submit("one", agents=3, **one)
    hub.submit("other", agents=3, **other)
    assert (hub.detail("one")["problem"] == hub.detail("other")["problem"]) == same


def test_memory_is_bounded_in_jobs(hub, monkeypatch):
    monkeypatch.setattr(telemetry, "JOBS", 3)
    for number in range(telemetry.JOBS + 2):
        hub.submit(f"j{number}")
        hub.report(1, number + 1, job=f"j{number}")
        hub.cancel(f"j{number}")
    assert hub.spent("j0") == 1  # from the disk
    assert len(hub.federation.telemetry.cached) == telemetry.JOBS


def test_a_dense_graph_is_kept_as_a_sample():
    names = [f"site-{i}" for i in range(70)]
    links = [(i, j) for j in range(70) for i in range(j)]
    kept = usage.Usage.empty(names, names[0], links, is_partial=False)
    for name in names:
        kept.add(
            name, pb.Report(epoch=1, links=[{"neighbour": n, "sent_bytes": 1} for n in names if n != name])
        )
    assert len(kept.links) <= usage.LINKS < kept.all_links == len(links)
    assert sum(len(site.latest.links) for site in kept.sites.values()) == 2 * len(kept.links)
    assert {site.total().sent for site in kept.sites.values()} == {69}


@pytest.mark.parametrize("length", [1, 2, 600, 601, *random.Random(0).sample(range(1, 30_000), 4)])
def test_a_curve_of_any_length_is_short_and_keeps_its_start_and_its_end(length):
    checks = [{"iteration": k, "objective": float("inf")} for k in range(length)]
    live = []
    for check in [*checks, {"iteration": float("nan")}, {}]:
        curves.extend(live, check)
    for curve in (curves.curve(checks), curves.curve(live)):
        iterations = curve["iteration"]
        assert min(length, curves.POINTS // 3) <= len(iterations) <= curves.POINTS
        assert iterations[:10] == list(range(min(length, 10)))  # for a log axis
        assert iterations[-1] == length - 1
        assert set(curve["objective"]) == {None}  # JSON has no infinity
