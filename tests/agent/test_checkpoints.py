"""Checkpoints and the orchestrator's store: whole or refused, and readable by every later release."""

import hashlib
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from faults import Rig
from federation import TWO_SITES
from gradmesh_agent.checkpoints import MAGIC, VERSION, Checkpoints, CheckpointTimer
from gradmesh_agent.site import Site
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.jobs.context import Checkpoint
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.exact.line_search import SolverState
from gradmesh_core.methods.gossip.plugin import PluginState
from gradmesh_orchestrator import store
from stored_state import SITES

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def kept(tmp_path):
    checkpoints = Checkpoints(tmp_path, "job", "data")
    for k in (0, 10, 20, 100):
        checkpoints.save(k, Checkpoint(training=SolverState(np.full(2, k / 3), k)), k / 10)
    return checkpoints


def test_the_newest_three_are_kept_and_going_back_drops_the_later_ones(kept):
    assert kept.sound() == [10, 20, 100]
    checkpoint, seconds = kept.go_back_to(20)
    state = checkpoint.training
    assert (state.k, state.x.tolist(), seconds, kept.sound()) == (20, [20 / 3] * 2, 2.0, [10, 20])
    assert kept.go_back_to(None) == (None, 0.0) and kept.sound() == []
    with pytest.raises(NetworkError, match="iteration 10 is gone"):
        kept.go_back_to(10)


def test_saving_takes_a_twentieth_of_the_time_at_most():
    now = [100.0]
    timer = CheckpointTimer(every=2, seconds=7, clock=lambda: now[0])

    def due_at(time):
        now[0] = time
        return timer.is_due()

    assert (due_at(101.9), due_at(102), timer.seconds()) == (False, True, 9)
    with timer.saving():
        now[0] = 103
    assert (due_at(122.9), due_at(123)) == (False, True)


def test_any_changed_byte_or_cut_is_noticed(kept):
    path = kept.folder / "100.checkpoint"
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert kept.sound() == [10, 20]


def test_a_draft_left_by_a_crash_is_removed(kept, tmp_path):
    (draft := kept.folder / ".110.checkpoint.0a1b2c3d.tmp").write_bytes(MAGIC)
    assert Checkpoints(tmp_path, "job", "data").sound() == [10, 20, 100] and not draft.exists()


def test_other_data_is_refused_with_no_checkpoint_yet_and_with_no_start_file(kept, tmp_path):
    Checkpoints(tmp_path, "new", "data")
    (kept.folder / "start").unlink()
    for job in ("new", "job"):
        with pytest.raises(InputError, match="changed since the job began"):
            Checkpoints(tmp_path, job, "other data").sound()
    assert Checkpoints(tmp_path, "job", "data").sound() == [10, 20, 100]


def test_state_that_would_need_pickle_is_refused(kept):
    for value in (object(), np.array([None])):
        with pytest.raises(InputError, match="only arrays and JSON values"):
            kept.save(200, PluginState(np.zeros(1), {"value": value}), 0)


@pytest.mark.parametrize("objective", [None, "plug-in"])
def test_the_fingerprint_follows_every_cell_and_the_terms(tmp_path, objective):
    site, rows = Site(lambda: tmp_path / "rows", objectives={"plug-in": str}), "a,b\n1,x\n2,y\n3,x\n"

    def fingerprint(text, terms=""):
        (tmp_path / "rows").write_text(text)
        return site.open_with_fingerprint(Spec(objective=objective), terms)[1]

    changes = [("a", "c"), ("2", "2.5"), ("y", "z"), ("3,x", "3,y"), ("1,x\n2,y", "2,y\n1,x")]
    others = {fingerprint(rows.replace(*change)) for change in changes} | {fingerprint(rows, "other terms")}
    assert fingerprint(rows) == fingerprint(rows) and len(others - {fingerprint(rows)}) == 6


def test_newer_or_damaged_formats_are_refused_and_left_alone(kept, tmp_path):
    body = MAGIC + bytes([VERSION + 1]) + b"anything"
    (kept.folder / "100.checkpoint").write_bytes(body + hashlib.sha256(body).digest())
    with pytest.raises(NetworkError, match="from a newer gradmesh"):
        kept.sound()
    path = tmp_path / "orchestrator.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {store.VERSION + 1}")
    with pytest.raises(InputError, match="upgrade gradmesh"):
        store.Store(tmp_path)
    path.write_text("not a database" * 100)
    store.Store(tmp_path).close()
    assert next(tmp_path.glob("damaged-*.sqlite")).read_text() == "not a database" * 100


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_an_earlier_releases_state_gives_its_results_and_finishes_its_job(tmp_path, version):
    shutil.copytree(STORED / f"federation-{version}", tmp_path, dirs_exist_ok=True)
    rows = np.vstack([np.loadtxt(tmp_path / f"{name}.csv", delimiter=",", skiprows=1) for name in SITES])
    answer = np.linalg.lstsq(np.column_stack([np.ones(len(rows)), rows[:, :2]]), rows[:, 2])[0]
    with Rig(tmp_path) as rig:
        interrupted, ended = rig.status().jobs
        assert (interrupted.state, ended.state) == ("running", "converged")
        for name in SITES:
            rig.add(name, tmp_path / f"{name}.csv", *TWO_SITES)
        for job in (ended.job, interrupted.job):
            np.testing.assert_allclose(rig.wait(job).parameters, answer, atol=1e-7)
        assert "all sites went back to iteration 20" in rig.events(interrupted.job)
