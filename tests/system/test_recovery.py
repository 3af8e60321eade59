"""What an operator sees when something breaks, and how each job goes on."""

import json
import os
import re
import shutil
import signal
import subprocess

import psutil
import pytest

from faults import FOR_EVER, HEART, SHORT, Rig, bits
from faults import rig as rig
from federation import GRADMESH, HEART_JOB, gradmesh, hospitals, result_of, until
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.result import Result
from support import timeless

SITES = ["cleveland", "hungarian", "switzerland"]
UNLIMITED = psutil.RLIM_INFINITY


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("recovery")) as rig:
        rig.add_all({name: shutil.copy(hospitals()[name], rig.folder / f"{name}.csv") for name in SITES})
        rig.run(SITES, HEART)  # later jobs compare their rows with this one's, which takes rounds of its own
        rig.expected = rig.run(SITES, HEART, SHORT)
        yield rig


def part_way(rig, **options):
    """A job whose sites hold the checkpoints of iterations 10, 20 and 30. Cleveland is frozen after those."""
    job = rig.caught("cleveland", "round", 4 * 35, SITES, HEART, SHORT, **options)
    assert [path.stem for path in rig.checkpoints("cleveland", job)] == ["10", "20", "30"]
    return job


def ends_as_ever(rig, job):
    rig.connection.resume(job)
    assert bits(rig.wait(job)) == bits(rig.expected)
    until(lambda: not any((rig.state(name) / "jobs" / job).exists() for name in SITES), what="clearing up")


def test_a_damaged_checkpoint_falls_back_to_the_one_before(rig):
    job = part_way(rig)
    newest = rig.checkpoints("hungarian", job)[-1]
    newest.write_bytes(newest.read_bytes()[:-40] + bytes(40))
    rig.restart("cleveland")
    ends_as_ever(rig, job)
    assert "all sites went back to iteration 20" in rig.events(job)
    assert f"{newest} is damaged" in rig.log("hungarian")


def test_changed_or_missing_data_is_refused_by_name_and_loses_no_work(rig):
    job, file = part_way(rig), rig.folder / "hungarian.csv"
    rows = file.read_text()
    file.write_text(rows.replace("28,", "29,", 1))
    rig.restart("cleveland")
    error = rig.failure(job)
    assert error.exit_code == 2 and str(error).startswith(
        "site hungarian: its data or its rules have changed"
    )
    file.unlink()
    rig.connection.resume(job)
    assert "site hungarian" in str(error := rig.failure(job)) and "No such file" in str(error)
    assert f"`gradmesh submit --job {job}` resumes" in str(error)
    file.write_text(rows)
    ends_as_ever(rig, job)
    assert "all sites went back to iteration 30" in rig.events(job)


def test_a_sites_full_disk_is_a_clear_error_and_loses_no_work(rig):
    job, process = part_way(rig), rig.process("cleveland")
    process.rlimit(psutil.RLIMIT_FSIZE, (100, UNLIMITED))
    rig.thaw("cleveland")
    error = rig.failure(job)
    assert error.exit_code == 4 and str(error).startswith("site cleveland: no checkpoint can be kept")
    assert "40.checkpoint" in str(error) and not list(rig.state("cleveland").glob("jobs/*/.*"))

    log = rig.state("cleveland") / "audit.jsonl"
    process.rlimit(psutil.RLIMIT_FSIZE, (log.stat().st_size + 10, UNLIMITED))  # room for part of a line
    rig.connection.resume(job)
    assert f"site cleveland: cannot write {log}" in str(rig.failure(job))
    process.rlimit(psutil.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
    ends_as_ever(rig, job)
    assert "all sites went back to iteration 30" in rig.events(job)
    assert rig.audit("cleveland")[-1]["status"] == "completed"


def test_the_orchestrators_full_disk_loses_no_result(rig):
    job = part_way(rig)
    size = len(rig.log("hub")) + 1000  # room for its last words, and for no result
    rig.process("hub").rlimit(psutil.RLIMIT_FSIZE, (size, UNLIMITED))
    rig.thaw("cleveland")
    assert rig.processes["hub"].wait(60) == 4
    assert "cannot write the state" in rig.log("hub")
    assert all(rig.checkpoints(name, job) for name in SITES)
    rig.start("hub")
    rig.status()  # which waits for it to listen
    ends_as_ever(rig, job)


def test_row_3_training_goes_on_with_no_orchestrator_and_submit_reattaches(rig, tmp_path):
    rig.arm("cleveland", "round", 10)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in (HEART | SHORT).items()]
    command = [*GRADMESH, "submit", *map(str, rig.operator), "--agents", "3", "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as submit:
        job = submit.stderr.readline().split()[1]
        rig.sprung("cleveland")
        rig.kill("hub")
        rig.thaw("cleveland")
        until(lambda: (rig.state("cleveland") / "jobs" / job / "90.checkpoint").exists())
        assert submit.poll() is None
        rig.start("hub")
        printed = json.loads(submit.communicate(timeout=60)[0])
    assert submit.returncode == 0 and printed["coefficients"] == rig.expected.coefficients
    assert not any("went back" in text for text in rig.events(job))
    assert result_of("submit", *rig.operator, "--job", job) == printed
    assert result_of("result", *rig.operator, job, "--out", tmp_path / "model.json") == printed
    assert Result.load(tmp_path / "model.json").coefficients == rig.expected.coefficients


def test_jobs_queue_and_cancel_stops_every_site(rig):
    first = rig.training(rig.submit(SITES, HEART, FOR_EVER, checkpoint_every=0))
    on_trial = rig.training(rig.submit(SITES, HEART, FOR_EVER))
    second, third = (rig.submit(SITES, HEART, SHORT) for _ in range(2))
    assert (rig.job(second).state, rig.job(second).message) == ("queued", f"behind job {first}")
    rig.connection.cancel(second)
    assert "3 jobs are queued or running" in gradmesh("cancel", *rig.operator).stderr
    rig.connection.cancel(on_trial)
    assert gradmesh("cancel", *rig.operator, first).returncode == 0
    assert str(rig.failure(first)) == f"job {first} was cancelled by alice"
    ends_as_ever(rig, third)
    for name in SITES:
        assert {line.get("status") for line in rig.audit(name) if line["job"] == first} == {None, "cancelled"}
        assert second not in {line["job"] for line in rig.audit(name)}
    until(lambda: not list(rig.folder.glob("*-state/jobs/*")), what="clearing up")
    with pytest.raises(InputError, match="already ended"):
        rig.connection.cancel(third)


def test_a_site_that_missed_a_cancel_stops_when_it_hears(rig):
    job, control = part_way(rig), rig.control["hungarian"]
    control.open = False
    control.cut()
    rig.connection.cancel(job)
    rig.thaw("cleveland")
    assert rig.checkpoints("hungarian", job)
    control.open = True
    until(lambda: not (rig.state("hungarian") / "jobs" / job).exists())


def test_a_link_that_stays_down_is_named_and_the_job_can_be_resumed(rig):
    job = part_way(rig, grace=0)
    for relay in rig.inward.values():
        relay.open = False
        relay.cut()
    rig.thaw("cleveland")
    error = rig.failure(job)
    assert error.exit_code == 4 and re.search(r"gave up on the link between \w+ and \w+", str(error))
    for relay in rig.inward.values():
        relay.open = True
    ends_as_ever(rig, job)


def test_sites_join_and_leave_between_jobs(rig):
    job = rig.connection.submit(rig.spec(HEART), agents=4)
    until(lambda: rig.job(job).message == "waiting for 4 agents; 3 here: " + ", ".join(SITES))
    rig.add("va", hospitals()["va"])
    assert [site["rows"] for site in rig.wait(job).sites] == [303, 294, 123, 200]
    assert "4 are here" in str(rig.failure(rig.connection.submit(rig.spec(HEART), agents=3)))
    rig.processes["va"].terminate()
    assert rig.processes["va"].wait(60) == 0
    until(lambda: rig.states()["va"] == "lost")
    ends_as_ever(rig, rig.connection.submit(rig.spec(HEART, SHORT), agents=3))


def test_fit_restarts_a_dead_agent_and_a_dead_orchestrator(tmp_path):
    options = ["--algorithm=gt", "--tol=0", "--iterations=600", "--check-every=5", "--checkpoint-every=0"]
    job = ["fit", *map(str, list(hospitals().values())[:2]), *HEART_JOB, *options, "--processes=2"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*GRADMESH, *job, "--json"], env=environment, text=True, **pipes) as fit:
        until(lambda: next(tmp_path.glob("gradmesh-*/1/pid"), None))
        (folder,) = tmp_path.glob("gradmesh-*")
        until(lambda: list((folder / "1").glob("jobs/*/*.checkpoint")))
        for place in ("1", "orchestrator"):
            os.kill(int((folder / place / "pid").read_text()), signal.SIGKILL)
        printed, progress = fit.communicate(timeout=120)
    assert fit.returncode == 0 and "all sites went back to" in progress, progress
    assert timeless(json.loads(printed)) == timeless(result_of(*job))
