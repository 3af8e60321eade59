"""No job can hold a site: not by running for ever, and not by ending the agent's process."""

import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from faults import FOR_EVER, HEART, SHORT, Rig, bits
from faults import rig as rig
from federation import GRADMESH, HEART_JOB, TWO_SITES, gradmesh, hospitals, is_alive, until
from support import ROOT

SITES = ["cleveland", "hungarian"]
LAX = [*TWO_SITES, "--min-count", "1"]
PLUG_IN = ["--plugin", f"unruly={ROOT / 'tests/helpers/unruly.py'}:Unruly"]
UNRULY = {"objective": "unruly", "algorithm": "gt", "step": 0.01, "tol": 0, "iterations": 200}
ON_THE_LOOP = 100  # by this gradient, a quick plug-in has earned a place on the event loop
ENDLESS = {
    "local steps": {"algorithm": "gt", "local_steps": 10**9, "step": 1e-9},
    "no rounds": {"algorithm": "local", "tol": 0, "iterations": 10**9, "check_every": 10**9},
}


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("held")) as rig:
        files = {name: shutil.copy(hospitals()[name], rig.folder / f"{name}.csv") for name in SITES}
        rig.add_all(files, *LAX, *PLUG_IN)
        rig.expected = bits(rig.run(SITES, UNRULY))
        yield rig


def misbehaving(rig, how, at, **options):
    """A job, once cleveland's plug-in has begun to do this."""
    done = rig.folder / "cleveland.done"
    done.write_text("")
    (rig.folder / "cleveland.orders").write_text(f"{how} {at}")
    job = rig.submit(SITES, UNRULY, **options)
    until(done.read_text, what="the plug-in to misbehave")
    return job


def next_job_runs(rig):
    (rig.folder / "cleveland.orders").unlink(missing_ok=True)
    assert bits(rig.run(SITES, UNRULY)) == rig.expected


def computing(rig, job):
    """Once the first check is past, nothing more is sent."""
    until(lambda: "objective" in rig.job(job).measures.values, what="the first check")
    return job


@pytest.mark.parametrize("kind", ENDLESS)
def test_an_endless_built_in_job_lets_doctor_in_and_is_cancelled_with_no_restart(rig, kind):
    before = [rig.process(name) for name in SITES]
    job = computing(rig, rig.submit(SITES, HEART, ENDLESS[kind]))
    assert "did not answer" not in gradmesh("doctor", *rig.operator).stdout
    assert all(rig.audit(name)[-1]["event"] == "examined" for name in SITES)
    rig.connection.cancel(job)
    next_job_runs(rig)
    assert [rig.process(name) for name in SITES] == before


@pytest.mark.parametrize(
    ("how", "at"), [("spin", 1), ("start-a-program", 0), ("hold-the-gil", 1), ("sleep", ON_THE_LOOP)]
)
def test_a_cancel_frees_a_site_from_a_plug_in_that_never_returns(rig, how, at):
    job = misbehaving(rig, how, at)
    stuck = rig.process("cleveland")
    started = until(stuck.children) if how == "start-a-program" else []
    rig.connection.cancel(job)
    next_job_runs(rig)
    assert not any(map(is_alive, [stuck, *started]))
    assert "cancelled" in {line.get("status") for line in rig.audit("cleveland") if line.get("job") == job}


def test_a_long_step_that_holds_the_gil_is_left_alone_while_its_job_is_wanted(rig):
    before = rig.process("cleveland")
    job = misbehaving(rig, "hold-the-gil-a-while", ON_THE_LOOP)
    until(lambda: len(rig.family("cleveland")) == 3, what="a lookout")
    assert bits(rig.wait(job)) == rig.expected and rig.process("cleveland") == before


@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_a_signal_ends_all_of_an_agent_whose_gil_is_held(rig, sent, code):
    job = misbehaving(rig, "hold-the-gil", 1)
    family = rig.family("cleveland")
    rig.processes["cleveland"].send_signal(sent)
    assert rig.processes["cleveland"].wait(30) == code
    until(lambda: not any(map(is_alive, family)), 30, "its child to end")
    rig.connection.cancel(job)
    rig.start("cleveland")


@pytest.mark.parametrize(
    ("how", "cause", "tries"),
    [
        ("segfault", "its agent was killed by SIGSEGV in this job", 1),
        ("exit", "its agent exited with 0 in this job", 1),
        ("be-killed", "the job needs more memory than it can have", 2),
    ],
)
def test_a_job_that_ends_the_process_fails_alone_and_is_not_run_for_ever(rig, how, cause, tries):
    error = rig.failure(misbehaving(rig, how, 5))
    assert error.exit_code == 2 and str(error).startswith(f"site cleveland: {cause}")
    assert len((rig.folder / "cleveland.done").read_text()) <= tries
    next_job_runs(rig)


def test_a_job_that_passes_a_limit_on_memory_fails_alone(rig):
    next_job_runs(rig)
    process = rig.process("cleveland")
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2**30, psutil.RLIM_INFINITY))
    error = rig.failure(misbehaving(rig, "allocate", 5))
    assert error.exit_code == 2 and str(error).startswith("site cleveland: the job needs more memory")
    next_job_runs(rig)
    assert rig.process("cleveland") == process
    process.rlimit(psutil.RLIMIT_AS, (psutil.RLIM_INFINITY,) * 2)


def test_a_crash_fails_the_plug_ins_job_and_the_one_beside_it_keeps_its_bits(rig):
    expected = bits(rig.run(SITES, HEART, SHORT))
    beside = rig.caught("hungarian", "round", 50, SITES, HEART, SHORT)
    (rig.folder / "cleveland.orders").write_text("segfault 0")
    crashing = rig.submit(SITES, UNRULY)
    rig.thaw("hungarian")
    assert "SIGSEGV" in str(rig.failure(crashing))
    assert bits(rig.wait(beside)) == expected


def test_one_kill_of_the_working_process_is_only_a_restart(rig):
    expected = bits(rig.run(SITES, HEART, SHORT))
    job = rig.caught("hungarian", "round", 50, SITES, HEART, SHORT)
    rig.process("cleveland").kill()
    rig.thaw("hungarian")
    assert bits(rig.wait(job)) == expected


def test_stopping_the_agents_own_process_stops_its_work_until_it_is_continued(rig):
    job = rig.training(rig.submit(SITES, HEART, FOR_EVER))
    rig.processes["cleveland"].send_signal(signal.SIGSTOP)
    rig.frozen("cleveland")
    reached = rig.job(job).measures.values["iteration"]
    rig.processes["cleveland"].send_signal(signal.SIGCONT)
    until(lambda: rig.job(job).measures.values["iteration"] > reached + 500, what="training to go on")


def test_the_supervisor_loads_no_large_library(rig):
    libraries = Path(f"/proc/{rig.processes['cleveland'].pid}/maps").read_text()
    assert "numpy" in Path(f"/proc/{rig.process('cleveland').pid}/maps").read_text()
    assert "numpy" not in libraries and "cygrpc" not in libraries


def test_a_cancel_frees_a_site_from_a_query_that_never_ends(rig, tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_text("n,y\n" + "1,0\n1,1\n" * 20)
    query = "SELECT *, (SELECT count(*) FROM range(n::BIGINT) t(i) WHERE hash(i) % 2 = 0) AS x FROM data"
    rig.add_all({"querying": rows}, "--min-sites", "1", "--query", query)
    stuck = rig.process("querying")
    rows.write_text("n,y\n" + f"{10**15},0\n1,1\n" * 20)
    job = rig.submit(["querying"], target="y")
    until(lambda: (rig.state("querying") / "jobs" / job).exists())
    rig.connection.cancel(job)
    rig.run(["querying"], UNRULY, objective="pl")
    assert not is_alive(stuck)
    rig.kill("querying")


@pytest.mark.parametrize("command", ["simulate", "fit"])
def test_ctrl_c_ends_an_endless_job_on_this_machine(command):
    files = [str(hospitals()[name]) for name in SITES]
    options = ["--algorithm", "gt", "--local-steps", "1000000000", "--step", "1e-9"]
    with subprocess.Popen([*GRADMESH, command, *files, *HEART_JOB, *options], stderr=subprocess.PIPE) as job:
        try:
            if command == "fit":
                assert any(b"iteration 0" in line for line in job.stderr)
            else:  # it prints nothing as it goes
                until(lambda: psutil.Process(job.pid).cpu_times().user > 3, what="it to be under way")
            family = psutil.Process(job.pid).children(recursive=True)
            job.send_signal(signal.SIGINT)
            assert job.wait(30) == 130
        finally:
            job.kill()
    until(lambda: not any(map(is_alive, family)), what="its processes to end")
