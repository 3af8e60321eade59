"""Inputs that invite a wrong finding, from tests/cases, through the command line."""

import json
import tomllib

import pytest

from federation import gradmesh
from gradmesh.cli import main
from support import ROOT

FOLDER = ROOT / "tests/cases"
CASES = tomllib.loads((FOLDER / "cases.toml").read_text("utf-8"))
OVER_GRPC = [
    "yes-no-target",
    "target-01-12",
    "codes-leading-zero",
    "sentinel-declared",
    "confounder-missing",
    "exposure",
]


def arguments(name):
    return [*map(str, sorted((FOLDER / name).iterdir())), *CASES[name]["options"].split(), "--json"]


def check(case, exit_code, stdout, stderr):
    if exit_code or "right" not in case:
        assert exit_code in (2, 3) and "stop" in case, stderr
        assert case["stop"] in stderr and "Traceback" not in stderr
        return
    found = json.loads(stdout)["coefficients"]
    assert {name: found.get(name) for name in case["right"]} == pytest.approx(case["right"], rel=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_simulate_gives_the_right_answer_or_stops(name, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # the command's handler must not outlive it
    with pytest.raises(SystemExit) as stop:
        main(["simulate", *arguments(name)])
    check(CASES[name], stop.value.code, *capsys.readouterr())


@pytest.mark.processes
@pytest.mark.parametrize("name", OVER_GRPC)
def test_so_does_fit(name):
    done = gradmesh("fit", *arguments(name))
    check(CASES[name], done.returncode, done.stdout, done.stderr)
