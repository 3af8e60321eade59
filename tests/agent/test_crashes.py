"""Which job is blamed when an agent's process dies, and when a death is put down to memory."""

import pytest

from gradmesh_agent import crashes
from gradmesh_core.errors import InputError

SEGFAULT = -11


@pytest.fixture
def oom_kills(monkeypatch):
    count = [7]
    monkeypatch.setattr(crashes, "_oom_kills", lambda: count[0])
    return count


def die(state, exit_code=None):
    """With no code, the supervisor dies too."""
    if exit_code is not None:
        crashes.record_exit(state, exit_code)
    crashes.review(state)


@pytest.mark.parametrize(("exit_code", "rise", "tries"), [(-9, 1, 1), (-9, 0, 2), (None, 1, 2)])
def test_a_job_is_out_of_memory_after_two_signs_and_starts_afresh_once_it_has_ended(
    tmp_path, oom_kills, exit_code, rise, tries
):
    for _ in range(tries):
        crashes.take_up(tmp_path, "job", False)
        oom_kills[0] += rise
        die(tmp_path, exit_code)
    for _ in range(2):  # for as long as the orchestrator has not heard
        with pytest.raises(MemoryError):
            crashes.take_up(tmp_path, "job", False)
        die(tmp_path)
    crashes.let_go(tmp_path, "job")
    crashes.take_up(tmp_path, "job", False)


def test_kills_of_the_whole_agent_are_not_the_jobs_fault(tmp_path, oom_kills):
    for _ in range(10):
        crashes.take_up(tmp_path, "job", True)
        die(tmp_path)
    assert crashes.was_cut_short(tmp_path, "job")


@pytest.mark.parametrize(
    ("exit_code", "blamed", "error"), [(SEGFAULT, "plug-in", InputError), (-9, "newest", MemoryError)]
)
def test_of_several_jobs_one_is_blamed(tmp_path, oom_kills, exit_code, blamed, error):
    jobs = ["oldest", "plug-in", "newest"]
    for job in jobs:
        crashes.take_up(tmp_path, job, job == "plug-in")
    oom_kills[0] += 1
    die(tmp_path, exit_code)
    with pytest.raises(error):
        crashes.take_up(tmp_path, blamed, False)
    jobs.remove(blamed)
    for job in jobs:
        crashes.take_up(tmp_path, job, False)
    assert crashes.jobs_in_hand(tmp_path) == jobs
