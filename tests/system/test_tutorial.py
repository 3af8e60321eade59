"""The tutorial as typed, on default standing agents and a real PostgreSQL server."""

import json
import shutil

import pytest
import statsmodels.formula.api as smf

import federation
from heart import hospitals, together
from manual import blocks, run_as_typed
from postgres import Postgres


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    files = federation.hospitals()
    for name in ("cleveland", "hungarian", "switzerland"):
        shutil.copy(files[name], folder / f"{name}.csv")
    patients = hospitals(keep_num=True)["va"].rename(columns={"chol": "cholesterol", "thalach": "peak_pulse"})
    (python,) = blocks("tutorial.md", "python")
    script = "\n".join([*blocks("tutorial.md", "sh"), f"python - <<'PYTHON'\n{python}PYTHON"])
    with Postgres() as server:
        server.load("patients", patients)
        output = run_as_typed(script.replace(":5432", f":{server.port}"), folder, PGPASSWORD=server.password)
    return folder, output


def result(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def test_it_finds_the_swiss_cholesterol(study):
    _, output = study
    (warning,) = blocks("tutorial.md", "text")
    assert output.count(warning) == 1


def test_the_model_is_near_the_pooled_one_and_says_which_rows_it_lacks(study):
    """The sites choose in secret which ten rows to leave out, so no exact answer is known here."""
    main = result(study[0], "main")
    rows = together(hospitals()).query("age >= 35")
    pooled = smf.logit("disease ~ age + sex + C(cp) + thalach + exang + site", rows).fit(disp=0)
    assert main["rows"] == pooled.nobs - 10
    assert "left out 10 rows (hungarian: 5, switzerland: 5)" in main["warnings"][0]
    for name in ("age", "sex", "thalach", "exang"):
        assert main["coefficients"][name] == pytest.approx(pooled.params[name], abs=pooled.bse[name] * 0.8)
        assert main["std_errors"][name] == pytest.approx(pooled.bse[name], rel=0.08)


def test_the_reports_have_the_whole_study(study):
    folder, output = study
    assert "Likelihood-ratio test" in output
    page = (folder / "report.html").read_text()
    for part in ("Table 1", "fails age &gt;= 35", "odds ratio", "Calibration", "Methods", "<svg"):
        assert part in page
    assert "odds ratio" in (folder / "short.html").read_text()


def test_the_password_is_in_no_file(study):
    for path in study[0].rglob("*"):
        assert not (path.is_file() and Postgres.password.encode() in path.read_bytes())
