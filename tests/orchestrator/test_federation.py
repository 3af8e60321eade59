"""The orchestrator's decisions, on a clock that the test moves: no process, socket or sleep."""

from contextlib import closing

import pytest

from gradmesh_core.wording import option
from gradmesh_orchestrator import approvals, members
from gradmesh_orchestrator.federation import FORGET_AFTER, Federation
from gradmesh_orchestrator.members import SILENCE, Member
from gradmesh_orchestrator.running import FUTILE
from gradmesh_orchestrator.status import job_message, site_states
from gradmesh_orchestrator.store import Store
from gradmesh_proto.security.identity import Principal
from gradmesh_proto.service import pack_message, unpack_message
from gradmesh_proto.v1 import control_pb2 as pb
from scene import EXPIRES, ManualClock

GRACE = 20


class Scene:
    """Sites a and b, which have been told to prepare a job."""

    def __init__(self, store):
        self.clock = ManualClock()
        self.federation = Federation(store, self.clock)
        self.join("a")
        self.join("b")
        self.federation.submit("job", "alice", {"target": "y", "grace": GRACE}, 2, [])

    @property
    def job(self):
        return self.federation.job("job")

    def events(self):
        return [kind for _, kind, _ in self.job.events]

    def join(self, name, process="first", approves=False):
        hello = pb.Hello(instance=process, approves=approves)
        member = Member(Principal(name, "agent", 1, EXPIRES), hello, "a:1", self.clock)
        assert self.federation.join(member)

    def leave(self, name):
        self.federation.leave(self.federation.members[name])

    def send(self, name, kind, **fields):
        message = pb.JoinRequest(**{kind: {"job": "job", "epoch": self.job.epoch, **fields}})
        self.federation.receive(self.federation.members[name], message)

    def wait(self, seconds):
        for _ in range(int(seconds)):
            self.freeze(1)

    def freeze(self, seconds):
        self.clock.now += seconds
        self.federation.tick()


@pytest.fixture
def scene(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield Scene(store)


def test_a_lost_site_has_the_grace_period_and_the_job_can_then_resume(scene):
    scene.leave("b")
    scene.wait(GRACE)
    assert job_message(scene.federation, scene.job) == "waiting for site b"
    scene.wait(1)
    assert (scene.job.state, scene.job.exit_code) == ("failed", 4)
    assert scene.job.error == "gave up on site b after 20 s"
    assert scene.job.message == "gave up on site b after 20 s; `gradmesh submit --job job` resumes"
    scene.join("b", "second")
    scene.federation.resume("job")
    assert (scene.job.state, scene.job.epoch, scene.job.error) == ("running", 2, "")


def test_a_site_that_returns_takes_all_back_to_their_newest_common_checkpoint(scene):
    scene.leave("b")
    scene.wait(GRACE - 1)
    scene.join("b", "second")
    scene.send("a", "ready", checkpoints=[100, 200, 300])
    scene.send("b", "ready", checkpoints=[100, 200])
    scene.wait(2 * GRACE)
    assert scene.events() == ["submitted", "started", "lost", "returned", "rollback"]
    assert scene.job.events[-1] == (GRACE - 1, "rollback", "all sites went back to iteration 200")


def test_a_job_waits_for_approval_past_its_grace_and_lets_later_jobs_by(scene):
    federation = scene.federation
    scene.join("c", approves=True)
    federation.submit("held", "alice", {"grace": GRACE}, 3, [])
    federation.submit("later", "alice", {}, 0, ["a", "b"])
    held = federation.job("held")
    federation.cancel("job", "alice")
    scene.wait(5 * GRACE)
    assert list(federation.running) == ["later"]
    assert (held.state, job_message(federation, held)) == ("queued", "waiting for c to approve it")
    assert federation.store.job("held").sites == ["a", "b", "c"]
    for name in ("a", "c"):  # a site that was not asked has no say
        assert not federation.job("held").ended
        federation.receive(
            federation.members[name], pb.JoinRequest(decision={"job": "held", "approved": name == "c"})
        )
    assert job_message(federation, held) == "behind job later"
    federation.cancel("later", "alice")
    scene.wait(1)
    assert held.state == "running"


def test_a_full_queue_is_put_to_a_site_without_flooding_its_stream(scene, monkeypatch):
    monkeypatch.setattr(members, "BACKLOG", 10)
    monkeypatch.setattr(approvals, "BACKLOG", 10)
    for number in range(30):
        scene.federation.submit(f"held-{number}", "alice", {}, 0, ["c"])
    scene.join("c", approves=True)
    member = scene.federation.members["c"]
    asked = []
    while not member.outbox.empty():
        asked += [member.outbox.get_nowait().ask.job for _ in range(member.outbox.qsize())]
        scene.wait(1)
    assert member.connected and list(filter(None, asked)) == [f"held-{number}" for number in range(30)]


def test_a_link_that_stays_down_ends_the_job(scene):
    for _ in range(GRACE + 5):
        scene.send("a", "report", links=[{"neighbour": "b", "fault": "refused"}])
        scene.send("b", "report", links=[{"neighbour": "a"}])
        scene.wait(1)
    assert scene.job.error == "gave up on the link between a and b (refused) after 20 s"


def test_a_link_to_a_site_that_is_still_being_sent_the_job_is_not_down(scene):
    for _ in range(GRACE + 5):
        scene.send("a", "report", links=[{"neighbour": "b"}])
        scene.send("b", "report", job="")
        scene.wait(1)
    assert job_message(scene.federation, scene.job) == "waiting for a, b to read the data"


def test_a_result_that_is_on_its_way_is_said_to_be(scene):
    scene.send("a", "ready")
    scene.send("b", "ready")
    root = scene.federation.running["job"].root
    scene.send(root, "outcome", result=b"piece", more=True)
    assert job_message(scene.federation, scene.job) == f"waiting for {root} to send the result"


def test_a_site_in_a_crash_loop_ends_the_job(scene):
    for life in range(FUTILE):
        assert scene.job.state == "running"
        scene.leave("b")
        scene.wait(5)
        scene.join("b", str(life))
    assert scene.job.resumable and scene.job.exit_code == 4
    assert "site b keeps restarting" in scene.job.error


def test_an_orchestrator_that_was_frozen_does_not_blame_its_sites(scene):
    scene.wait(60)
    for member in scene.federation.members.values():
        member.dismiss()
    scene.freeze(3600)
    scene.wait(2)
    assert scene.events() == ["submitted", "started"]
    scene.join("a")
    scene.wait(15)
    assert scene.job.state == "running"
    scene.wait(5)
    assert scene.job.error == "gave up on site b after 20 s"


def test_a_site_that_never_reports_is_slow_and_at_last_lost(scene):
    scene.send("a", "ready")
    scene.send("b", "ready")
    assert site_states(scene.federation) == {"a": "training", "b": "training"}
    scene.wait(SILENCE - 1)
    assert site_states(scene.federation) == {"a": "slow", "b": "slow"}
    scene.wait(GRACE + 2)
    assert scene.job.error == "gave up on sites a, b after 20 s"


def test_an_idle_site_that_has_left_is_forgotten(scene):
    scene.join("c")
    scene.leave("c")
    scene.wait(FORGET_AFTER)
    assert site_states(scene.federation)["c"] == "lost"
    scene.wait(1)
    assert list(site_states(scene.federation)) == ["a", "b"]


def test_a_certificate_that_expires_ends_the_job(scene):
    scene.freeze(EXPIRES + 1)
    assert scene.job.resumable and scene.job.error.startswith("the certificate of a expired")


def test_a_site_s_error_is_stored_with_its_options_as_data(scene):
    error = "site b: give " + option("min_count")
    scene.send("b", "outcome", error=str(error), error_parts=pack_message(error), exit_code=2)
    stored = scene.federation.store.job("job")
    assert stored.exit_code == 2
    assert unpack_message(stored.error, stored.error_parts).parts == error.parts
