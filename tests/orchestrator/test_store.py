"""The orchestrator's database under damage, and as earlier releases left it."""

import base64
import json
import math
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gradmesh_core.errors import InputError
from gradmesh_orchestrator.status import job_options
from gradmesh_orchestrator.store import VERSION, Job, Store, database
from gradmesh_orchestrator.store.pages import PAGE
from gradmesh_proto.v1.control_pb2 import Signed

STORED = Path(__file__).parents[1] / "stored"
NAME = "orchestrator.sqlite"


class Archive:
    """A database of ended and queued jobs, large enough for inner pages and overflow pages."""

    def __init__(self, folder):
        rng = random.Random(0)
        self.jobs = {}
        self.results = {}
        with closing(Store(folder)) as store:
            for number in range(12):
                job = Job(f"job-{number}", "alice", {"target": "y"}, 2, ["a", "b"], number)
                signed = Signed(terms=rng.randbytes(rng.choice([750, 750, 3750])))
                job.signed = base64.b64encode(signed.SerializeToString()).decode()
                store.save(job)
                self.jobs[job.id] = job
            for job in list(self.jobs.values())[:8]:
                job.state = "converged"
                job.has_result = True
                self.results[job.id] = [rng.randbytes(rng.choice([900, 5000])) for _ in range(2)]
                store.save(job, self.results[job.id])
                store.save_usage(job.id, job.id.encode())
        self.bytes = (folder / NAME).read_bytes()

    def losses(self, store):
        """The jobs that are not served whole. Nothing that is served may be wrong, and no job may vanish."""
        lost = set()
        for name, job in self.jobs.items():
            found = store.job(name)
            assert store.usage(name) in (None, name.encode())
            if found != job:
                assert found == Job.damaged(name)
                lost.add(name)
            elif job.has_result:
                try:
                    assert store.result(name) == self.results[name]
                except InputError as error:
                    assert f"the result of job {name} was damaged" in str(error)
                    lost.add(name)
        waiting = [job for job in self.jobs.values() if not job.ended and job.id not in lost]
        assert sorted(store.unfinished(), key=lambda job: job.submitted) == waiting
        assert sum(store.counts().values()) == len(store.newest(100)) == len(self.jobs)
        store.save(Job("next", "alice", {}, 1, [], 0.0), [b"result"])
        assert store.result("next") == [b"result"]
        return lost


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return Archive(tmp_path_factory.mktemp("archive"))


def opened(folder, content):
    folder.mkdir(exist_ok=True)
    (folder / NAME).write_bytes(content)
    return closing(Store(folder))


def flipped(content, at, mask=1):
    return content[:at] + bytes([content[at] ^ mask]) + content[at + 1 :]


def zeroed(content, page):
    return content[: page * PAGE] + bytes(PAGE) + content[(page + 1) * PAGE :]


def edit(folder, script):
    with closing(sqlite3.connect(folder / NAME)) as db:
        db.executescript(script)


def test_a_flipped_bit_of_a_result_costs_only_that_result(archive, tmp_path):
    at = archive.bytes.index(archive.results["job-3"][1][:20])
    with opened(tmp_path, flipped(archive.bytes, at)) as store:
        assert archive.losses(store) == {"job-3"}


@pytest.mark.parametrize("name", ["job-3", "job-10"], ids=["ended", "queued"])
def test_a_spoiled_record_costs_only_its_job_and_the_file_is_kept(archive, tmp_path, caplog, name):
    spoiled = flipped(archive.bytes, archive.bytes.index(f'{{"id": "{name}"'.encode()) + 40, 0x80)
    with opened(tmp_path, spoiled) as store:
        assert archive.losses(store) == {name}
    (aside,) = tmp_path.glob("damaged-*.sqlite")
    assert aside.read_bytes() == spoiled
    assert f"lost the records of {name}, and kept it as {aside.name}" in caplog.text


@pytest.mark.parametrize(
    "script, lost",
    [
        ("UPDATE results SET id = 'x' WHERE id = 'job-1'; UPDATE results SET id = 'job-1' WHERE id = 'job-2';"
         "UPDATE results SET id = 'job-2' WHERE id = 'x'", {"job-1", "job-2"}),
        ("DELETE FROM results WHERE id = 'job-1' AND number = 1", {"job-1"}),
        ("UPDATE jobs SET (record, checksum) = (SELECT record, checksum FROM jobs WHERE id = 'job-9')"
         "WHERE id = 'job-8'", {"job-8"}),
        ("UPDATE jobs SET state = 'failed' WHERE id = 'job-8'", {"job-8"}),
        ("PRAGMA user_version = 2", set()),
    ],
    ids=["swapped results", "a missing piece", "another's record", "another state", "another version"],
)  # fmt: skip
def test_a_row_is_bound_to_its_job(archive, tmp_path, script, lost):
    (tmp_path / NAME).write_bytes(archive.bytes)
    edit(tmp_path, script)
    with closing(Store(tmp_path)) as store:
        assert archive.losses(store) == lost


@pytest.mark.parametrize("part", range(8))
def test_any_zeroed_page_costs_only_the_jobs_on_it(archive, tmp_path, part):
    for page in range(part, len(archive.bytes) // PAGE, 8):
        content = archive.bytes[page * PAGE : (page + 1) * PAGE]
        is_leaf = content[0] == 13
        is_overflow = content[0] == 0
        with opened(tmp_path / str(page), zeroed(archive.bytes, page)) as store:
            assert len(archive.losses(store)) <= (content[4] if is_leaf else is_overflow)


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_damage_after_a_crash_loses_no_change_that_was_confirmed(archive, tmp_path, suffix):
    latest = Job("job-11", "alice", {}, 1, [], 0.0, "cancelled")
    with opened(tmp_path / "live", archive.bytes) as store:
        store.save(latest)
        crashed = shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    file = crashed / f"{NAME}{suffix}"
    file.write_bytes(zeroed(file.read_bytes(), 0))
    with closing(Store(crashed)) as store:
        assert store.job("job-11") == latest
        assert store.result("job-0") == archive.results["job-0"]


def test_damage_that_comes_while_the_file_is_open_is_repaired_too(archive, tmp_path):
    with opened(tmp_path, archive.bytes) as store:
        edit(tmp_path, "UPDATE jobs SET record = replace(record, 'alice', 'alicf') WHERE id = 'job-4'")
        assert archive.losses(store) == {"job-4"}


@pytest.mark.parametrize("seed", range(12))
def test_a_random_spoiled_byte_never_gives_a_wrong_answer(archive, tmp_path, seed):
    rng = random.Random(seed)
    for trial in range(6):
        page = rng.randrange(len(archive.bytes) // PAGE)
        # Half of the trials hit a page's header, or the file's, where one byte counts for most.
        at = rng.choice(
            [rng.randrange(110), page * PAGE + rng.randrange(16), *[rng.randrange(len(archive.bytes))] * 2]
        )
        if at == 63:  # the format's version: a higher one is refused
            continue
        with opened(tmp_path / str(trial), flipped(archive.bytes, at, rng.randrange(1, 256))) as store:
            assert len(archive.losses(store)) <= (4 if at % PAGE < 16 else 1)


def old_rows(folder):
    with closing(sqlite3.connect(folder / NAME)) as db:
        records = [json.loads(record) for (record,) in db.execute("SELECT record FROM jobs ORDER BY rowid")]
        return (
            records,
            dict(db.execute("SELECT id, piece FROM results")),
            db.execute("PRAGMA user_version").fetchone()[0],
        )


@pytest.fixture(params=[1, 2])
def old(request, tmp_path):
    files = {1: f"federation-1/hub-state/{NAME}", 2: "orchestrator-2.sqlite"}
    shutil.copy(STORED / files[request.param], tmp_path / NAME)
    assert old_rows(tmp_path)[2] == request.param
    return tmp_path


def assert_opens_whole(folder, records, results):
    with closing(Store(folder)) as store:
        assert store.newest(10)[::-1] == [Job.from_record(json.dumps(record)) for record in records]
        assert {name: store.result(name)[0] for name in results} == results != {}


def test_an_earlier_format_migrates_whole(old):
    records, results, _ = old_rows(old)
    assert_opens_whole(old, records, results)
    assert old_rows(old) == (records, results, VERSION)
    assert not list(old.glob("damaged-*"))


def test_a_migration_that_is_cut_short_leaves_the_earlier_format(old, monkeypatch):
    before = old_rows(old)

    def cut_short(statements=database.MIGRATION):
        yield from statements
        raise KeyboardInterrupt

    monkeypatch.setattr(database, "MIGRATION", cut_short())
    with pytest.raises(KeyboardInterrupt):
        Store(old)
    assert old_rows(old) == before


def test_an_earlier_format_with_no_first_page_is_salvaged(old):
    records, results, _ = old_rows(old)
    (old / NAME).write_bytes(zeroed((old / NAME).read_bytes(), 0))
    assert_opens_whole(old, records, results)


@pytest.mark.parametrize("record", ["'x' || record", "json_set(record, '$.signed', 'x')"])
def test_a_record_that_was_spoiled_before_its_migration_costs_only_its_job(old, record):
    (ended, running), _, _ = old_rows(old)
    edit(old, f"UPDATE jobs SET record = {record} WHERE state = 'running'")
    with closing(Store(old)) as store:
        assert store.job(running["id"]) == Job.damaged(running["id"])
        assert store.job(ended["id"]).has_result and store.result(ended["id"])


def test_a_formula_that_was_spoiled_before_its_migration_is_listed_as_such():
    job = Job("job", "alice", {"formula": {"targft": "y"}, "seed": 1}, 1, [], 0.0)
    assert job_options(job) == {"formula": "(unreadable)", "seed": 1}


def test_an_infinite_measure_is_kept(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.save(Job("job", "alice", {}, 1, [], 0.0, measures={"objective": math.inf}))
        assert store.job("job").measures == {"objective": math.inf}


def test_the_oldest_usage_of_ended_jobs_makes_room(archive, tmp_path, monkeypatch):
    monkeypatch.setattr("gradmesh_orchestrator.store.USAGES", 2)
    with opened(tmp_path, archive.bytes) as store:
        for name in ("job-10", "job-1", "job-2", "job-3"):
            store.save_usage(name, b"new")
        assert [name for name in archive.jobs if store.usage(name)] == ["job-2", "job-3", "job-10"]
