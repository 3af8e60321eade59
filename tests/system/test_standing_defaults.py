"""What an operator meets at agents with their default rules: real data, graphs, and a memory of rows."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

from faults import HEART, SHORT, Rig, bits
from faults import rig as rig
from federation import HEART_ANSWER, hospitals
from gradmesh.local.simulation import simulate
from gradmesh_agent import row_memory
from parties import rows_that_stay
from pooled import pooled
from support import data

FOUR = list(hospitals())
SIX = [*FOUR, "fifth", "sixth"]
THREE = FOUR[:3]
BOWL = {"objective": "pl", "algorithm": "gt", "step": 0.01, "tol": 0, "iterations": 20}


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("defaults")) as rig:
        rig.files = {name: rig.folder / f"{name}.txt" for name in SIX}
        write(rig, SIX, ["x,y\n1,2\n"] * 6)
        rig.add_all(rig.files)
        yield rig


def write(rig, sites, tables):
    for name, text in zip(sites, tables, strict=True):
        rig.files[name].write_text(text)


def write_heart(rig):
    write(rig, FOUR, [file.read_text() for file in hospitals().values()])


def deal(rig, name):
    """Deal a data set's lines out to four sites."""
    lines = [line for line in data(name).read_text().splitlines(keepends=True) if line.strip()]
    write(rig, FOUR, ["".join(lines[i::4]) for i in range(4)])


def left_out(result):
    """The rows that the first warning says each site lost to its rules."""
    sites = re.match(r"the sites' rules left out \d+ rows \((.*?)\)", result.warnings[0])[1]
    return {name: int(rows) for name, rows in re.findall(r"(\w+): (\d+)", sites)}


def test_the_guides_heart_jobs_run_one_after_another_and_lose_no_row_to_a_rule(rig):
    write_heart(rig)
    for options in ({}, {"algorithm": "gt"}, {"algorithm": "gt-saga"}):
        assert rig.run(FOUR, HEART, options).coefficients == pytest.approx(HEART_ANSWER, abs=1e-6)
    for job in (
        {"target": "thalach", "drop": "num,slope,ca,thal"},
        HEART | {"l2": 0, "drop": "slope,ca,thal"},
        HEART | {"l1": 0.01},
        HEART | {"categorical": "cp,thal", "baseline": "cp=4"},
    ):
        result = rig.run(FOUR, job)
        own_files = simulate(rig.spec(job), hospitals())
        assert (result.sites, result.warnings) == (own_files.sites, own_files.warnings)
        assert result.coefficients == pytest.approx(own_files.coefficients, abs=1e-6)
    scored = rig.run(FOUR, HEART, holdout=0.2).holdout
    assert scored["rows"] == 185 and scored["auc"] > 0.75
    assert "--parameters-per-row" in str(rig.failure(rig.submit(FOUR, HEART, hidden="64,32")))


def test_adult_names_the_rows_left_out_and_is_the_pooled_fit_of_the_rest(rig):
    deal(rig, "adult/adult.data")
    result = rig.run(FOUR, target="15")
    lost = left_out(result)
    assert set(lost.values()) == {5} and result.warnings[0].endswith("a few stood apart in column 2")

    stayed = rows_that_stay(
        {name: rig.files[name] for name in FOUR}, list(map(rig.secret, FOUR)), target="15"
    )
    columns = [str(number) for number in range(1, 16)]
    tables = {name: pd.read_csv(rig.files[name], names=columns, skipinitialspace=True) for name in FOUR}
    assert all(len(tables[name]) - len(stayed[name]) == lost.get(name, 0) for name in FOUR)
    rows = pd.concat(tables[name].iloc[stayed[name]] for name in FOUR).replace("?", "(missing)")

    def column(name):
        source, _, level = name.partition("=")
        if level != "(rare)":
            return rows[source] == level if level else rows[source]
        named = {other.partition("=")[2] for other in result.coefficients if other.startswith(f"{source}=")}
        baseline = min(set(rows[source]) - {"(missing)"})
        return ~rows[source].isin([baseline, *named])

    X = np.column_stack([column(name) for name in list(result.coefficients)[1:]]).astype(float)
    np.testing.assert_allclose(result.parameters, pooled("logistic", X, rows["15"] == ">50K"), atol=1e-6)


def test_a9a_names_the_columns_left_out_and_is_the_pooled_fit_of_the_rest(rig):
    deal(rig, "libsvm/a9a")
    result = rig.run(FOUR)
    assert result.notes == [
        "column 123 left out: non-zero in under 5 rows",
        "column 13 left out: non-zero in too few rows outside one site",
    ]
    X, y = load_svmlight_file(data("libsvm/a9a"))
    expected = pooled("logistic", np.delete(X.toarray(), [12, 122], axis=1), y)
    np.testing.assert_allclose(result.parameters, expected, atol=1e-6, rtol=0)


def test_auto_on_six_sites_runs_where_the_expander_is_refused(rig):
    result = rig.run(SIX, BOWL)
    assert result.network["topology"] == "complete"
    expected = simulate(rig.spec(BOWL), dict.fromkeys(SIX))
    np.testing.assert_allclose(result.parameters, expected.parameters, rtol=1e-12)
    assert "could isolate" in str(rig.failure(rig.submit(SIX, BOWL, topology="expander")))


def test_a_ring_of_four_is_refused_unless_every_site_allows_it(rig, monkeypatch):
    write_heart(rig)
    job = HEART | {"algorithm": "gt", "topology": "ring"}
    error = rig.failure(rig.submit(FOUR, job))
    assert error.exit_code == 2
    assert "cleveland could isolate the gradient of switzerland" in str(error)
    assert "use --topology complete" in str(error)
    assert rig.run(FOUR, job, algorithm="newton").status == "converged"

    lax = {f"lax-{name}": file for name, file in hospitals().items()}
    by_flag, *by_variable = lax
    rig.add_all({by_flag: lax[by_flag]}, "--no-masked-only")
    monkeypatch.setenv("GRADMESH_MASKED_ONLY", "false")
    rig.add_all({name: lax[name] for name in by_variable})
    assert rig.run(lax, job).coefficients == pytest.approx(HEART_ANSWER, abs=1e-6)
    assert str(rig.failure(rig.submit([*list(lax)[:3], "va"], job))).startswith("site va: on this graph")
    for name in lax:
        rig.kill(name)


def write_random(rig, seed):
    """Each seed gives rows that no other test has used."""
    rng = np.random.default_rng(seed)
    for name in THREE:
        rows = np.column_stack([rng.normal(size=(60, 2)), rng.integers(2, size=60)])
        np.savetxt(rig.files[name], rows, "%.5g", ",", header="a,b,y", comments="")


def add_a_row(rig, name):
    with rig.files[name].open("a") as file:
        file.write("0.25,-0.5,1\n")


def test_a_sites_secret_and_its_record_of_rows_outlive_a_restart(rig):
    write_random(rig, 1)
    job = SHORT | {"target": "y", "algorithm": "gt-dsgd"}
    earlier = rig.submit(THREE, job)
    before = rig.wait(earlier)
    public = simulate(rig.spec(job), {name: rig.files[name] for name in THREE})
    assert np.abs(before.parameters - public.parameters).max() > 1e-6
    assert len({rig.secret(name) for name in THREE}) == 3

    for name in THREE:
        rig.restart(name)
    np.testing.assert_array_equal(rig.run(THREE, job).parameters, before.parameters)
    add_a_row(rig, "hungarian")
    error = rig.failure(rig.submit(THREE, job))
    assert error.exit_code == 2 and f"from those of job {earlier}," in str(error) and "--pad" in str(error)


@pytest.mark.parametrize(("phase", "skip"), [("round", 4 * 25), ("set-up", 6), ("set-up", 14)])
def test_a_padded_job_that_is_killed_resumes_to_the_same_bits(rig, phase, skip):
    """In set-up, it is killed both before and after the sites record the padded rows."""
    write_random(rig, skip)
    earlier = rig.submit(THREE, target="y")
    rig.wait(earlier)
    add_a_row(rig, "hungarian")
    job = SHORT | {"target": "y", "pad": True}

    def forget(submitted):
        for name in THREE:
            with row_memory.DATABASE.transaction(rig.state(name)) as database:
                database.execute("DELETE FROM sets WHERE job = ?", [submitted])

    undisturbed = rig.submit(THREE, job)
    expected = rig.wait(undisturbed)
    lost = left_out(expected)["hungarian"]
    assert lost in (5, 10)  # if the new row is among the first five, only four differ, and five more go
    assert [site["rows"] for site in expected.sites] == [60, 61 - lost, 60]
    assert f"job {earlier}" in expected.warnings[0]
    forget(undisturbed)  # so that the next job meets just what that one met

    disturbed = rig.caught("hungarian", phase, skip, THREE, job)
    rig.restart("hungarian")
    assert bits(rig.wait(disturbed)) == bits(expected)
    assert any(text.startswith("all sites went back to") for text in rig.events(disturbed))
