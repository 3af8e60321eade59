"""Sites whose rows are in a real PostgreSQL server, in SQLite, and behind a query of a file."""

import contextlib
import json
import re
import sqlite3
import urllib.request

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from federation import Standing, free_port, gradmesh, result_of
from gradmesh_agent.queries.source import source_of
from gradmesh_core.data.readers import read
from gradmesh_core.data.readers.options import ReadOptions
from gradmesh_core.errors import InputError, NetworkError
from postgres import Postgres
from tables import plain

SECRET = "tr0ub4dor"  # the part of the password that no escaping changes


@pytest.fixture(scope="module")
def server():
    with Postgres() as server:
        yield server


def queried(url, sql, **options):
    return plain(source_of(url, sql).read(ReadOptions(**options)))


@pytest.mark.parametrize("labels", [(), ("n", "seen", "code", "long", "ok")])
def test_its_types_give_the_table_of_a_file(server, tmp_path, labels):
    sql = """SELECT * FROM (VALUES
        (1, 12.50::numeric(5, 2), 0.2::real, true, DATE '2024-01-31', 'east'::char(8), '0117',
            9007199254740993),
        (2, 'NaN', NULL, false, NULL, '100%', '250', 5),
        (3, NULL, 3, NULL, DATE '1950-06-01', NULL, NULL, NULL)
    ) AS t (id, n, r, ok, seen, ward, code, long);"""
    (tmp_path / "rows.csv").write_text(
        "id,n,r,ok,seen,ward,code,long\n"
        "1,12.5,0.2,true,2024-01-31,east,0117,9007199254740993\n2,,,false,,100%,250,5\n3,,3,,1950-06-01,,,\n"
    )
    table = source_of(server.url, sql).read(ReadOptions(labels=labels))
    table = table.take(np.argsort(table.columns["id"]))
    file = read(tmp_path / "rows.csv", labels=labels)
    assert plain(table) == plain(file)
    for name in labels:
        spelled = (each.as_labels(name, each.columns[name]) for each in (table, file))
        ours, expected = ([[*text.values, None][code] for code in text.codes] for text in spelled)
        assert ours == expected


def test_a_query_cannot_write(server):
    server.execute("CREATE SEQUENCE counter")
    with pytest.raises(InputError) as caught:
        queried(server.url, "SELECT nextval('counter')")
    assert "read-only" in caught.value.private


def test_the_password_may_come_from_the_environment_or_pgpass(server, monkeypatch, tmp_path):
    url = server.url_with(None)
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))
    with pytest.raises(NetworkError):
        queried(url, "SELECT 1 AS a")
    (tmp_path / "pgpass").touch(0o600)
    (tmp_path / "pgpass").write_text(f"*:*:*:*:{server.password}\n")
    assert queried(url, "SELECT 1 AS a") == {"a": [1]}
    (tmp_path / "pgpass").unlink()
    monkeypatch.setenv("PGPASSWORD", server.password)
    assert queried(url, "SELECT 1 AS a") == {"a": [1]}


def test_a_drivers_error_stays_at_the_site_and_holds_no_password(server):
    with pytest.raises(InputError) as caught:
        queried(server.url, f"SELECT ('Smith ' || '{server.password}')::integer")
    assert "Smith" not in str(caught.value)
    assert "Smith ***" in caught.value.private


def test_a_session_that_ends_during_the_query_is_a_fault_that_may_pass(server):
    with pytest.raises(NetworkError, match="broke off"):
        queried(server.url, "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(5)")


def test_agents_fit_from_databases_and_outlive_one_that_is_down(server, tmp_path):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"age": rng.normal(60, 9, 300), "ward": rng.choice(["east", "west"], 300)})
    rows["sbp"] = 90 + 0.5 * rows.age + 4 * (rows.ward == "west") + rng.normal(0, 5, 300)
    server.load("inpatients", rows[:100])
    with contextlib.closing(sqlite3.connect(tmp_path / "b.db")) as database:
        rows[100:200].to_sql("t", database, index=False)
    rows[200:].assign(age=lambda own: 12 * own.age).rename(columns={"age": "months"}).to_csv(
        tmp_path / "c.csv"
    )
    job = ["--formula", "sbp ~ age + ward", "--baseline", "ward=east", "--agents", 3]
    http = f"127.0.0.1:{free_port()}"
    with Standing(tmp_path) as standing:
        standing.add("a", server.url, "--query", "SELECT * FROM inpatients ORDER BY random()", "--http", http)
        standing.add("b", f"sqlite:///{tmp_path / 'b.db'}", "--query", "SELECT * FROM t")
        standing.add("c", tmp_path / "c.csv", "--query", "SELECT months / 12 AS age, ward, sbp FROM data")
        first = result_of("submit", *standing.operator, *job)
        truth = smf.ols("sbp ~ age + ward", rows).fit().params
        assert first["coefficients"]["age"] == pytest.approx(truth["age"], rel=1e-9)
        assert first["coefficients"]["ward=west"] == pytest.approx(truth["ward[T.west]"], rel=1e-9)
        assert "all 3 sites have the same 3 columns" in gradmesh("doctor", *standing.operator).stdout

        server.stop()
        try:
            failed = gradmesh("submit", *standing.operator, *job)
            examined = gradmesh("doctor", *standing.operator)
        finally:
            server.start()
        assert failed.returncode == 4
        assert "site a: its database does not answer" in failed.stderr
        assert "site a: its database does not answer" in examined.stdout
        resumed = result_of(
            "submit", *standing.operator, "--job", re.search(r"--job ([\w-]+)", failed.stderr)[1]
        )
        assert resumed["coefficients"] == first["coefficients"]
        token = (standing.state("a") / "http-token").read_text().strip()
        request = urllib.request.Request(
            f"http://{http}/metrics", headers={"Authorization": f"Bearer {token}"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as page:
            metrics = page.read().decode()

    def stored(name):
        files = filter(lambda path: path.is_file(), standing.state(name).rglob("*"))
        return standing.log(name) + "".join(path.read_text("latin-1") for path in files)

    left = failed.stderr + examined.stdout + json.dumps(resumed) + metrics + stored("hub")
    assert not [word for word in (SECRET, server.user, f":{server.port}", "inpatients") if word in left]
    assert "refused" in stored("a")
    assert SECRET not in stored("a")


@pytest.mark.parametrize(
    ("password", "sql", "code", "detail"),
    [
        (SECRET, "SELECT 1", 4, "authentication failed"),
        (Postgres.password, "SELECT * FROM gone", 2, "not exist"),
    ],
)
def test_a_wrong_login_or_query_stops_the_agent_at_its_start(server, tmp_path, password, sql, code, detail):
    with Standing(tmp_path) as standing:
        standing.add("a", server.url_with(password), "--query", sql)
        assert standing.processes["a"].wait(60) == code
    (line,) = standing.log("a").splitlines()
    assert detail in line
    assert SECRET not in line
