"""Whatever happens to a byte of a site's state, it reads as before or is refused in one line."""

import json
import random
import shutil

import numpy as np
import pytest

from gradmesh_agent import crashes, register, row_memory
from gradmesh_agent.audit import AUDIT_LOG, audit
from gradmesh_agent.checkpoints import Checkpoints
from gradmesh_agent.models import StoredModels
from gradmesh_agent.row_memory import StoredRows
from gradmesh_core.errors import NetworkError
from support import ROOT

SITES = ["a", "b", "c"]


def fill_register(state):
    jobs = register.Register(state)
    jobs.put("denied", register.DENIED, register.Request("alice", "{}", SITES, []))
    jobs.put("ended", register.ENDED, None)


def read_register(state):
    jobs = register.Register(state)
    return jobs.entry("denied"), jobs.entry("ended"), jobs.waiting()


def fill_rows(state):
    memory = StoredRows(state, "old", SITES)
    memory.secret()
    memory.remember(np.arange(5))


def read_rows(state):
    memory = StoredRows(state, "new", SITES)
    return memory.secret(), [(name, memory.rows(name).tolist()) for name in memory.earlier()]


def spoilt(data, seed, count):
    """Copies with one bit changed. Most of an SQLite file is zeros that nothing reads."""
    rng = random.Random(seed)
    used = [i for i, byte in enumerate(data) if byte or i < 110]
    for place in rng.sample(used, min(count, len(used))):
        yield data[:place] + bytes([data[place] ^ 1 << rng.randrange(8)]) + data[place + 1 :]


DATABASES = [(register.FILE, fill_register, read_register), (row_memory.FILE, fill_rows, read_rows)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("file", "fill", "read"), DATABASES)
def test_no_changed_bit_of_a_database_changes_what_the_site_knows(tmp_path, file, fill, read, seed, count=40):
    fill(tmp_path)
    expected = read(tmp_path)
    path = tmp_path / file
    refusals = 0
    for data in spoilt(path.read_bytes(), seed, count):
        path.write_bytes(data)
        try:
            assert read(tmp_path) == expected
        except NetworkError as error:
            assert str(path) in str(error) and "\n" not in str(error)
            refusals += 1
    assert refusals > count // 4


@pytest.mark.parametrize("size", [0, 50, 4096])
@pytest.mark.parametrize(("file", "fill", "read"), DATABASES)
def test_a_database_that_was_cut_short_is_not_taken_for_a_new_one(tmp_path, file, fill, read, size):
    fill(tmp_path)
    path = tmp_path / file
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(NetworkError, match="is damaged; restore it, or delete it to forget"):
        read(tmp_path)
    path.unlink()
    fill(tmp_path)
    assert read(tmp_path)


def test_a_register_of_version_1_is_sealed_when_it_is_first_opened(tmp_path):
    path = shutil.copy(ROOT / "tests/stored/register-1.sqlite", tmp_path / register.FILE)
    jobs = register.Register(tmp_path)
    jobs.put("job", register.ENDED, None)
    assert jobs.entry("job").state == jobs.entry("old").state == register.ENDED
    path.write_bytes(path.read_bytes().replace(b"oldended", b"odlended"))
    with pytest.raises(NetworkError, match="damaged"):
        jobs.entry("old")


def test_a_job_that_starts_again_on_other_rows_is_remembered_with_both(tmp_path):
    for rows in ([1, 2], [3, 4], [3, 4]):
        StoredRows(tmp_path, "old", SITES).remember(np.array(rows))
    assert [rows for _, rows in read_rows(tmp_path)[1]] == [[1, 2], [3, 4]]


def test_no_changed_bit_of_a_network_changes_its_numbers(tmp_path):
    models = StoredModels(tmp_path)
    name = "a" * 64
    numbers = models[name] = np.zeros(4000)
    path = tmp_path / "models" / f"{name}.npz"
    whole = path.read_bytes()
    for data in [*spoilt(whole, 0, 60), whole.replace(b"<f8", b"<f4")]:
        path.write_bytes(data)
        found = models.get(name)
        assert found is None or found.tobytes() == numbers.tobytes()


def test_a_line_that_was_cut_short_does_not_spoil_the_next(tmp_path):
    (tmp_path / AUDIT_LOG).write_text('{"version": 1, "ti')
    audit(tmp_path, "asked")
    audit(tmp_path, "ended")
    lines = (tmp_path / AUDIT_LOG).read_text().splitlines()
    assert [json.loads(line)["event"] for line in lines[1:]] == ["asked", "ended"]


def test_a_checkpoint_that_cannot_be_removed_or_used_is_named(tmp_path):
    checkpoints = Checkpoints(tmp_path, "job", "data")
    checkpoints.save(10, {"training": "noise"}, 0.0)
    with pytest.raises(NetworkError, match=r"10\.checkpoint is no checkpoint that this gradmesh can use"):
        checkpoints.go_back_to(10)
    (checkpoints.folder / "20.checkpoint").mkdir()
    with pytest.raises(NetworkError, match=r"cannot remove .*20\.checkpoint"):
        checkpoints.go_back_to(None)


@pytest.mark.parametrize("text", ["", "[]", '{"signs": "9"}', '{"other": 1}', "[" * 10**5], ids=len)
def test_a_damaged_note_of_a_crash_costs_only_another_try(tmp_path, text):
    crashes.take_up(tmp_path, "job", False)
    (tmp_path / "jobs" / "job" / crashes.FILE).write_text(text)
    crashes.review(tmp_path)
    crashes.take_up(tmp_path, "job", False)
    assert crashes.jobs_in_hand(tmp_path) == ["job"]
