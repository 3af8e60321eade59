"""The real commands on imitations of Windows and macOS, which tests/helpers/imitation describes."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from federation import GRADMESH, Standing, gradmesh, result_of
from support import ROOT

LABELS = ["λ sí", "否"]
JOB = ["--target", "outcome", "--positive", LABELS[0]]


def imitating(platform):
    path = str(ROOT / "tests" / "helpers" / "imitation")
    return {"IMITATE": platform, "PYTHONPATH": path, "PYTHONWARNDEFAULTENCODING": "1"}


def on(platform, *arguments, cwd=None):
    """The bytes that a command prints. It must succeed."""
    command = [*GRADMESH, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, timeout=240, env=os.environ | imitating(platform), cwd=cwd
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """Files as Excel saves them on Windows, in a folder whose name needs care."""
    folder = tmp_path_factory.mktemp("Zoë's [1] data")
    rng = np.random.default_rng(0)
    for name in ("hull", "leeds", "york"):
        age, dose, noise = rng.normal(size=(3, 120))
        lines = [
            f"{a:.4f},{d:.4f},{LABELS[int(a + e > 0)]}" for a, d, e in zip(age, dose, noise, strict=True)
        ]
        (folder / f"{name}.csv").write_text(
            "\n".join(["âge,用量,outcome", *lines]), "utf-8-sig", newline="\r\n"
        )
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def on_linux(sites, tmp_path_factory):
    model = tmp_path_factory.mktemp("linux") / "model.json"
    return result_of("fit", *sites, *JOB, "--out", model), model


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_fit_gives_linuxs_bits_with_no_fork(platform, sites, on_linux):
    result = json.loads(on(platform, "fit", *sites, *JOB, "--json"))
    assert result["coefficients"] == on_linux[0]["coefficients"]
    assert "用量" in result["coefficients"]


def test_a_study_on_windows_from_a_pattern_to_its_report(sites, tmp_path):
    for site in sites:
        shutil.copy(site, tmp_path)
    summary = on(
        "win32",
        "simulate",
        "*.csv",
        *JOB,
        "--topology=ring",
        "--algorithm=gt",
        "--out=fit.json",
        cwd=tmp_path,
    )
    assert "360 rows at hull, leeds, york\r\n" in summary.decode("cp1252")
    assert "lambda sí" in summary.decode("cp1252") and rb"\u7528\u91cf" in summary
    on("win32", "describe", "*.csv", "--out", "table.json", cwd=tmp_path)
    on("win32", "report", "*.json", "--out", "study.html", cwd=tmp_path)
    assert "用量" in (tmp_path / "study.html").read_text("utf-8")


@pytest.mark.parametrize(
    "environment", [imitating("win32"), {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}]
)
def test_redirected_predictions_are_the_bytes_of_the_file(environment, sites, on_linux, tmp_path):
    predict = [*GRADMESH, "predict", on_linux[1], sites[0]]
    subprocess.run([*predict, "--out", tmp_path / "out.csv"], check=True, env=os.environ | environment)
    printed = subprocess.run(predict, check=True, env=os.environ | environment, capture_output=True).stdout
    assert printed == (tmp_path / "out.csv").read_bytes()
    assert {line.split(",")[0] for line in printed.decode().splitlines()[1:]} == set(LABELS)


def test_standing_services_and_a_client_on_windows(sites, on_linux, tmp_path, monkeypatch):
    for name, value in imitating("win32").items():
        monkeypatch.setenv(name, value)
    with Standing(tmp_path) as standing:
        standing.add_all({site.stem: site for site in sites})
        options = ["--agents", 3, *JOB, "--out", tmp_path / "model.json", "--json"]
        result = json.loads(on("win32", "submit", *standing.operator, *options))
        assert result["coefficients"] == pytest.approx(on_linux[0]["coefficients"], abs=1e-8)
        second = gradmesh(*standing.commands["hub"][len(GRADMESH) :])
        assert second.returncode == 2 and "another service is using" in second.stderr


def test_a_script_with_no_guard_fits_its_own_objective_with_no_fork(tmp_path):
    (tmp_path / "script.py").write_text(
        """
import gradmesh, numpy as np

class Bowl:
    rows = 1
    start = np.zeros(1)
    def __init__(self, centre):
        self.centre = centre
    def value(self, x, rows=None):
        return float((x[0] - self.centre) ** 2)
    def gradient(self, x, rows=None):
        return 2 * (x - self.centre)

print("once", gradmesh.fit([Bowl(1), Bowl(3)]).parameters.round(6))
"""
    )
    environment = os.environ | imitating("darwin")
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, env=environment
    )
    assert (done.stdout, done.stderr.count("once")) == ("once [2.]\n", 0), done.stderr
