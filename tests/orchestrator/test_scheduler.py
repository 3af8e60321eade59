"""Which jobs run side by side, on a clock that the test moves."""

import random
from contextlib import closing

import pytest

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec
from gradmesh_orchestrator.running import FUTILE
from gradmesh_orchestrator.status import listed_jobs
from gradmesh_orchestrator.store import Store
from gradmesh_orchestrator.turns import HEAD_START, LONG_JOBS, SHORT_JOBS, TRIAL, looks_long
from scene import Sites

GOSSIP = {"target": "y", "algorithm": "gt", "grace": 20}
NEWTON = {"target": "y"}
DESCRIBE = {"kind": "describe"}
NO_MEMORY = {"error": "out of memory", "exit_code": 2, "out_of_memory": True}


@pytest.fixture
def sites(tmp_path):
    """Four sites, with the job `night` training at a and b."""
    with closing(Store(tmp_path)) as store:
        sites = Sites(store, "abcd")
        sites.submit("night", GOSSIP)
        sites.train("night")
        sites.wait(HEAD_START)
        yield sites


@pytest.mark.parametrize(
    "options, long",
    [
        (DESCRIBE, False), (NEWTON, False), (NEWTON | {"cv": 5}, False), (GOSSIP, True),
        (NEWTON | {"hidden": [8]}, True), (NEWTON | {"batch": 8}, True), ({"objective": "mine"}, True),
    ],
    ids=str,
)  # fmt: skip
def test_a_job_s_options_say_whether_it_looks_long(options, long):
    assert looks_long(Spec.of(options)) == long


@pytest.mark.parametrize("options", [DESCRIBE, NEWTON], ids=str)
def test_a_short_job_starts_at_once_behind_a_queue_of_long_ones_and_is_never_paused(sites, options):
    for number in range(5):
        sites.submit(f"long-{number}", GOSSIP)
    sites.submit("short", options)
    assert sites.running() == ["night", "long-0", "short"]
    sites.train("short", iteration=8)
    sites.wait(2 * TRIAL)
    assert sites.job("short").state == "running"
    assert sites.job("night").epoch == 1


def test_jobs_at_other_sites_do_not_wait(sites):
    sites.submit("elsewhere", GOSSIP, "cd")
    sites.train("elsewhere")
    sites.wait(2 * TRIAL)
    assert sites.running() == ["night", "elsewhere"]


def test_a_burst_of_short_jobs_runs_in_order_unless_one_lingers(sites):
    for number in range(5):
        sites.submit(f"short-{number}", DESCRIBE)
    assert sites.running() == ["night", "short-0"]
    sites.wait(10 * HEAD_START)
    assert sites.running() == ["night", "short-0", "short-1", "short-2"]
    assert sites.message("short-3") == "behind job short-0"


def test_a_newcomer_that_proves_long_is_paused_until_its_turn_and_keeps_its_place(sites):
    sites.submit("second", GOSSIP)
    sites.submit("third", GOSSIP)
    sites.train("second")
    sites.wait(TRIAL + 1)
    assert (sites.job("second").state, sites.message("second")) == ("paused", "goes on after job night")
    assert [(end.job, end.status, end.resumable) for end in sites.sent("a", "end")] == [
        ("second", "paused", True)
    ]
    assert sites.running() == ["night", "third"]
    sites.train("third")
    sites.wait(HEAD_START)
    sites.cancel("night")
    sites.train("second", checkpoints=[40])
    assert sites.events("second") == ["submitted", "started", "paused", "resumed", "rollback"]
    sites.wait(2 * TRIAL)
    assert sites.running() == ["second"]
    assert sites.message("third") == "goes on after job second"


def test_a_job_on_trial_stays_if_its_turn_comes(sites):
    sites.submit("second", GOSSIP)
    sites.train("second")
    sites.cancel("night")
    sites.wait(2 * TRIAL)
    assert (sites.running(), sites.job("second").epoch) == (["second"], 1)


def test_a_job_is_not_paused_during_its_set_up(sites):
    sites.submit("second", GOSSIP)
    sites.wait(2 * TRIAL)
    assert sites.running() == ["night", "second"]


def test_a_fit_that_only_looked_short_makes_room_too(sites):
    sites.submit("large", NEWTON)
    sites.train("large", iteration=500)
    sites.wait(TRIAL + 1)
    assert sites.job("large").state == "paused"


def test_a_pause_outlasts_the_grace_period_and_a_restart(sites):
    sites.submit("second", GOSSIP, "ac")
    sites.train("second")
    sites.wait(TRIAL + 1)
    sites.leave("c")
    sites.wait(100)
    sites.restart(runs=[{"job": "night", "epoch": 1, "started": True}])
    sites.wait(HEAD_START)
    assert (sites.job("night").epoch, sites.job("second").state) == (1, "paused")
    sites.cancel("night")
    assert sites.running() == ["second"]


def test_a_site_that_missed_a_pause_is_told_to_keep_its_checkpoints(sites):
    sites.submit("second", GOSSIP)
    sites.train("second")
    sites.wait(TRIAL + 1)
    sites.restart(runs=[{"job": name, "epoch": 1, "started": True} for name in ("night", "second")])
    assert [(end.job, end.resumable) for end in sites.sent("a", "end")] == [("second", True)]


def test_a_site_with_one_slot_runs_one_job(sites):
    sites.join("c", slots=0)
    sites.submit("first", GOSSIP, "cd")
    sites.submit("short", DESCRIBE, "cd")
    assert sites.message("short") == "behind job first"


def test_two_plug_ins_never_share_a_site(sites):
    sites.submit("mine", {"objective": "mine"}, "cd")
    sites.submit("yours", GOSSIP | {"algorithm": "yours"}, "cd")
    sites.wait(2 * HEAD_START)
    assert sites.message("yours") == "behind job mine"


def test_a_job_that_lacks_memory_in_company_is_tried_again_alone_and_then_fails(sites):
    sites.submit("hog", NEWTON)
    sites.join("a")  # it was killed, so both jobs begin another epoch before it can say why
    sites.send("a", "outcome", "hog", epoch=1, **NO_MEMORY)
    sites.wait(5)
    assert (sites.running(), sites.message("hog")) == (["night"], "goes on after job night")
    sites.cancel("night")
    sites.send("a", "outcome", "hog", epoch=1, **NO_MEMORY)  # too old to count
    assert sites.running() == ["hog"]
    sites.send("a", "outcome", "hog", **NO_MEMORY)
    assert (sites.job("hog").state, sites.job("hog").message) == ("failed", "out of memory")


def test_pauses_are_no_crash_loop_and_do_not_cost_the_turn(sites):
    sites.submit("next", GOSSIP)
    sites.train("next")
    sites.wait(TRIAL + 1)
    for number in range(FUTILE + 2):
        sites.submit(f"short-{number}", DESCRIBE)
        sites.send("a", "outcome", "night", **NO_MEMORY)
        sites.cancel(f"short-{number}")
        assert sites.running() == ["night"]


def test_a_commitment_is_on_disk_and_goes_back_to_its_site_alone(sites):
    sites.submit("job", GOSSIP, "cd")
    for name in "cd":
        sites.send(name, "ready", "job", commitment=name.encode() * 200)
    sites.restart()
    assert [sites.sent(name, "prepare")[-1].commitment for name in "cd"] == [b"c" * 128, b"d" * 128]


def test_a_loss_and_a_return_are_each_recorded_once_across_restarts(sites):
    sites.wait(5)
    sites.leave("b")
    sites.restart("a")
    sites.wait(5)
    sites.restart()
    assert sites.events("night") == ["submitted", "started", "lost", "returned"]


def test_a_repeated_submit_queues_one_job_even_when_the_queue_is_full(sites, monkeypatch):
    monkeypatch.setattr("gradmesh_orchestrator.federation.MAX_QUEUED", 1)
    sites.submit("night", GOSSIP)
    assert sites.events("night") == ["submitted", "started"]
    with pytest.raises(InputError, match="another job has the id night"):
        sites.federation.submit("night", "bob", GOSSIP, 2, [])


def test_a_status_lists_old_jobs_that_have_not_ended(sites, monkeypatch):
    monkeypatch.setattr("gradmesh_orchestrator.status.NEWEST", 2)
    for number in range(4):
        sites.submit(f"short-{number}", DESCRIBE)
        sites.cancel(f"short-{number}")
    assert [job.id for job in listed_jobs(sites.federation)] == ["short-3", "short-2", "night"]


@pytest.mark.parametrize("seed", range(5))
def test_no_job_starves_and_no_site_is_crowded_under_a_stream_of_newcomers(sites, seed):
    """Every job needs some seconds in one piece, as one does whose checkpoints are rare."""
    rng = random.Random(seed)
    needs = {"night": 200}
    for step in range(150):
        if step < 6 or step % 5 == 0:
            options = rng.choice([GOSSIP, GOSSIP, DESCRIBE])
            needs[f"job-{step}"] = rng.choice([10, 100, 200]) if options is GOSSIP else 10
            sites.submit(f"job-{step}", options, rng.sample("abcd", rng.choice([2, 3])))
        for name, running in list(sites.federation.running.items()):
            sites.train(name)
            if running.seconds >= needs[name]:
                sites.cancel(name)
        sites.wait(10, step=2.5)
        for site in "abcd":
            here = [running.job.long for running in sites.federation.scheduler.at(site)]
            assert here.count(True) <= LONG_JOBS and here.count(False) <= SHORT_JOBS
    assert all(sites.job(f"job-{step}").ended for step in range(6))
    assert all(sites.events(name).count("paused") <= 1 for name in needs)
