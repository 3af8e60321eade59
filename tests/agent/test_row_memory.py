"""A site's secret, and its record of the rows that jobs used."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from gradmesh_agent import row_memory
from gradmesh_agent.row_memory import StoredRows
from gradmesh_core.disclosure.differencing import RowSet
from gradmesh_core.errors import NetworkError
from support import ROOT

SITES = ["a", "b", "c"]
ROWS = np.array([2**64 - 1, 3, 5], np.uint64)


def test_the_secret_is_kept_and_for_its_owner_alone(tmp_path):
    first, again = (StoredRows(tmp_path, job, SITES).secret() for job in ("one", "two"))
    (tmp_path / "other").mkdir()
    assert first == again != StoredRows(tmp_path / "other", "one", SITES).secret()
    assert (tmp_path / row_memory.FILE).stat().st_mode & 0o077 == 0


def test_a_job_sees_the_jobs_before_it_on_the_same_sites_even_when_it_resumes(tmp_path):
    for job, sites in (
        ("one", SITES),
        ("elsewhere", ["a", "x", "y"]),
        ("two", SITES),
        ("three", SITES[::-1]),
    ):
        StoredRows(tmp_path, job, sites).remember(ROWS)
    resumed = StoredRows(tmp_path, "two", SITES)
    assert resumed.earlier() == [RowSet("one", 0)]
    resumed.remember(ROWS)
    # Rows that it has yet to sum must also differ from those of the job that ran while it was stopped.
    assert resumed.earlier() == [RowSet("one", 0), RowSet("three", 0)]
    assert sorted(name.job for name in StoredRows(tmp_path, "new", SITES).earlier()) == [
        "one",
        "three",
        "two",
    ]
    assert resumed.rows(RowSet("one", 0)).tolist() == sorted(ROWS.tolist())


@pytest.mark.parametrize(("limit", "value"), [("MAX_SETS", 2), ("MAX_BYTES", 2 * ROWS.nbytes)])
def test_the_oldest_sets_are_forgotten(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(row_memory, limit, value)
    for job in "1234":
        StoredRows(tmp_path, job, SITES).remember(ROWS)
    assert sorted(name.job for name in StoredRows(tmp_path, "new", SITES).earlier()) == ["3", "4"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [("UPDATE sets SET fingerprints = x'00'", "damaged"), ("PRAGMA user_version = 99", "newer gradmesh")],
)
def test_a_record_that_cannot_be_trusted_stops_the_job(tmp_path, change, cause):
    StoredRows(tmp_path, "one", SITES).remember(ROWS)
    with closing(sqlite3.connect(tmp_path / row_memory.FILE)) as database, database:
        database.execute(change)
    with pytest.raises(NetworkError, match=cause):
        StoredRows(tmp_path, "two", SITES).rows(RowSet("one", 0))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_record_opens(tmp_path, version):
    shutil.copy(ROOT / f"tests/stored/rows-{version}.sqlite", tmp_path / row_memory.FILE)
    memory = StoredRows(tmp_path, "new", SITES)
    assert memory.secret() == 0x0123456789ABCDEF
    assert [memory.rows(name).tolist() for name in memory.earlier()] == [sorted(ROWS.tolist())]
