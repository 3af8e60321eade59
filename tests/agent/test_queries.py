"""An agent's --query, over a file and over SQLite. tests/system/test_databases.py has PostgreSQL."""

import contextlib
import random
import sqlite3
import sys

import pandas as pd
import pyreadstat
import pytest

from gradmesh_agent.queries import over_database
from gradmesh_agent.queries.source import source_of
from gradmesh_agent.site import Site
from gradmesh_core.data.readers import read
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.jobs.spec import Spec
from tables import plain

CSV = """name,lb,sex,admitted,left,crp
Smith,220,M,2024-01-31,15/02/2024,<0.5
O'Neil,-9,F,2024-02-28,01/03/2024,12
Jones,,,,,3.5
"""


def site_of(data, sql, **settings):
    source = source_of(str(data), sql)
    return Site(lambda: source, **settings)


def rows_of(data, sql, **job):
    return plain(site_of(data, sql).open(Spec(**job)))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "rows.csv").write_text(CSV)
    return tmp_path / "rows.csv"


@pytest.fixture
def sqlite(tmp_path):
    def load(rows):
        with contextlib.closing(sqlite3.connect(tmp_path / "rows.db")) as database, database:
            database.executescript("DROP TABLE IF EXISTS t; CREATE TABLE t (a, b, c)")
            database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
        return f"sqlite:///{tmp_path / 'rows.db'}"

    return load


def test_a_query_that_changes_nothing_gives_the_files_table(file):
    queried = rows_of(file, "SELECT * FROM data")
    unqueried = plain(read(file))
    assert queried.pop("crp").cause == unqueried.pop("crp").cause
    assert queried == unqueried


def test_a_site_renames_converts_recodes_and_subtracts_dates(file, tmp_path):
    (tmp_path / "site.sql").write_text(
        """-- What the study calls them
        SELECT nullif(lb, -9) / 2.2 AS "weight (kg)", sex = 'F' AS female, "left" - admitted AS days,
            replace(crp, '<0.5', '0.25') AS crp
        FROM data;"""
    )
    assert rows_of(file, str(tmp_path / "site.sql")) == {
        "weight (kg)": [220 / 2.2, None, None],
        "female": [0, 1, None],
        "days": [15, 2, None],
        "crp": [0.25, 12, 3.5],
    }


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["31JAN2024", "01FEB2024:06:00:00"], [0, 108_000]),
        (["1/31/2024", "2/1/2024"], [0, 86_400]),
        (["2024-01-31T02:00:00+02:00", "2024-01-31T00:00:01Z"], [0, 1]),
        (["01/02/2024", "03/04/2024"], None),
        (["31/01/24", "01/02/24"], None),
    ],
)
def test_only_dates_that_are_certain_can_be_subtracted(file, cells, seconds):
    file.write_text("n,seen\n" + "".join(f"1,{cell}\n" for cell in cells))
    sql = "SELECT date_diff('second', DATE '2024-01-31', seen) AS s FROM data"
    if seconds is None:
        with pytest.raises(InputError, match="mend the SQL"):
            rows_of(file, sql)
    else:
        assert rows_of(file, sql) == {"s": seconds}


def test_typed_files_keep_their_dates_and_both_labels_and_codes(tmp_path):
    frame = pd.DataFrame({"sex": [2, 1], "seen": pd.to_datetime(["2024-01-31", "1950-01-02"])})
    pyreadstat.write_dta(frame, tmp_path / "dta", variable_value_labels={"sex": {1: "male", 2: "female"}})
    sql = "SELECT sex, year(seen) AS y FROM "
    assert rows_of(tmp_path / "dta", sql + "data") == {"sex": ["female", "male"], "y": [2024, 1950]}
    assert rows_of(tmp_path / "dta", sql + "codes") == {"sex": [2, 1], "y": [2024, 1950]}


def test_a_query_hides_no_doubt_of_the_reader(file):
    file.write_text("income;country\n86.350;ZA\n850;NA\n12.000;BW\n")
    table = rows_of(file, "SELECT income AS pay, country FROM data")
    assert "ambiguous" in table["pay"].cause
    assert "may be a code" in table["country"].cause
    assert rows_of(file, "SELECT country FROM data", na=("country=",)) == {"country": ["ZA", "NA", "BW"]}


def test_the_sites_columns_the_jobs_codes_and_fingerprints_see_the_result(file):
    sql = "SELECT lb AS weight, name FROM data"
    site = site_of(file, sql, columns=("weight",))
    assert plain(site.open(Spec(na=("weight=-9",)))) == {"weight": [220, None, None]}
    edited = site_of(file, sql.replace("lb", "2 * lb"), columns=("weight",))
    assert site.open_with_fingerprint(Spec(), "")[1] != edited.open_with_fingerprint(Spec(), "")[1]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT name::INTEGER AS n FROM data", "mend the SQL"),
        ("SELECT Smith FROM data", "mend the SQL"),
        ("SELEC 'Smith'", "mend the SQL"),
        ("SELECT * FROM read_csv('{file}')", "mend the SQL"),
        ("COPY data TO '{file}'", "one SELECT"),
        ("FROM data; FROM data", "one SELECT"),
        ("SELECT name = 'Smith' FROM data", "column 1 has no name"),
        ("SELECT lb AS Smith, sex AS Smith FROM data", "columns 1 and 2 have the same name"),
        ("FROM data WHERE name = 'Smithy'", "no rows"),
    ],
)
def test_a_faulty_query_of_a_file_quotes_no_cell_and_no_sql(file, sql, cause):
    with pytest.raises(InputError, match=cause) as caught:
        rows_of(file, sql.format(file=file))
    assert "Smith" not in str(caught.value)
    assert file.read_text() == CSV


def test_rows_in_any_order_and_batches_of_any_size_give_the_same_bits(sqlite, monkeypatch):
    rng = random.Random(0)
    choices = [None, 1, 1.0, -0.0, 0, 2.5], [None, "a", "b", " a", "NA", 1, 1.0], [None, 3, "3.5", 2**60]
    rows = [tuple(map(rng.choice, choices)) for _ in range(60)]
    seen = set()
    for cells in (1, 7, 20, 1000):
        monkeypatch.setattr(over_database, "BATCH_CELLS", cells)
        rng.shuffle(rows)
        site = site_of(sqlite(rows), "SELECT * FROM t")
        seen.add(tuple(site.open_with_fingerprint(job, "")[1] for job in (Spec(), Spec(categorical=("c",)))))
    assert len(seen) == 1
    rows[0] = (7, "a", 3)
    assert site_of(sqlite(rows), "SELECT * FROM t").open_with_fingerprint(Spec(), "")[1] != seen.pop()[0]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("DELETE FROM t RETURNING a", "cannot run it"),
        ("DROP TABLE t", "cannot run it"),
        ("SELECT Smith FROM t", "cannot run it"),
        ("SELECT b = 'Smith' FROM t", "column 1 has no name"),
        ("SELECT a, a FROM t", "columns 1 and 2 have the same name"),
        ("SELECT * FROM t WHERE a > 5", "no rows"),
    ],
)
def test_a_faulty_query_of_a_database_quotes_nothing_and_changes_nothing(sqlite, sql, cause):
    url = sqlite([(1, "Smith", None)])
    with pytest.raises(InputError, match=cause) as caught:
        rows_of(url, sql)
    assert "Smith" not in str(caught.value)
    assert rows_of(url, "SELECT a, b FROM t WHERE b LIKE 'S%' AND b != ':x'") == {"a": [1], "b": ["Smith"]}


def test_a_missing_sqlite_file_is_not_made(tmp_path):
    with pytest.raises(NetworkError, match="does not answer"):
        rows_of(f"sqlite:///{tmp_path}/gone.db", "SELECT 1 AS a")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "url",
    [
        "postgersql://me:s3cret@127.0.0.1/db",
        "postgresql:/me:s3cret@127.0.0.1/db",
        "postgresql//me:s3cret@127.0.0.1/db",
        "postgresql://me:s3cret/db",
        "postgresql://me:x@s3cret@127.0.0.1/db",
        "postgresql://127.0.0.1@me:s3cret/db",
        "postgresql+nothing://me:s3cret@127.0.0.1/db",
        "jdbc:postgresql://127.0.0.1/db?password=s3cret",
        "me:s3cret@127.0.0.1/db",
        "host=127.0.0.1 password=s3cret",
    ],
)
@pytest.mark.parametrize("sql", [None, "SELECT 1"])
def test_a_malformed_url_is_never_quoted(url, sql):
    with pytest.raises(InputError, match="URL") as caught:
        source_of(url, sql)
    assert "s3cret" not in str(caught.value) + caught.value.private
    assert caught.value.__cause__ is None


def test_no_repr_shows_the_url_or_the_sql():
    assert "s3cret" not in repr(source_of("postgresql://me:s3cret@127.0.0.1/db", "SELECT 's3cret'"))


@pytest.mark.parametrize(
    ("module", "scheme", "package"),
    [("sqlalchemy", "postgresql", "sqlalchemy"), ("pymysql", "mysql+pymysql", "pymysql")],
)
def test_a_missing_package_is_named(monkeypatch, module, scheme, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError) as caught:
        source_of(f"{scheme}://me:s3cret@127.0.0.1/db", "SELECT 1")
    assert str(caught.value).endswith(f"pip install '{package}'")


def test_an_empty_query_does_not_show_the_whole_file(file):
    with pytest.raises(InputError, match="is empty"):
        source_of(str(file), "")
