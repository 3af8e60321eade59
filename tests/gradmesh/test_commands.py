"""The commands that need no network, run in this process."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import gradmesh
from gradmesh.cli import main, parser
from gradmesh_core.jobs.result import Result
from support import ROOT, data


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert stop.value.code == code, output.err
        return output

    return run


@pytest.fixture
def births(cli):
    frame = pd.read_csv(data("birth-weight/lbw.csv")).drop(columns=["id", "ftv", "bwt"])
    frame.to_csv("births.csv", index=False)
    cli("simulate", "births.csv", "--nodes", 3, "--target", "low", "--out", "model.json")
    return frame


def test_predict_applies_the_coefficients_and_scores_them(cli, births):
    w = json.loads(open("model.json").read())["coefficients"]  # noqa: SIM115
    X = pd.get_dummies(births, prefix_sep="=", dtype=float).assign(**{"(intercept)": 1.0})
    expected = 1 / (1 + np.exp(-X[list(w)] @ list(w.values())))
    found = pd.read_csv(io.StringIO(cli("predict", "model.json", "births.csv").out))
    np.testing.assert_allclose(found.probability, expected, rtol=1e-12)
    assert (found.prediction == (expected > 0.5)).all()
    scores = json.loads(cli("predict", "model.json", "births.csv", "--json").out)
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(births.low, expected))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(births.low, expected), abs=5e-4)


def test_predict_copes_with_other_order_missing_cells_and_unseen_levels(cli, births):
    odd = births.drop(columns="low").iloc[:3, ::-1].assign(extra="x").rename(columns=str.upper)
    clean = births.iloc[:3].astype({"age": float})
    odd.loc[0, "AGE"], clean.loc[0, "age"] = np.nan, births.age.mean()
    odd.loc[1:2, "RACE"], clean.loc[1:2, "race"] = ["unheard of", None], "white"  # the commonest
    odd.to_csv("odd.csv", index=False)
    clean.to_csv("clean.csv", index=False)
    found, expected = (
        pd.read_csv(io.StringIO(cli("predict", "model.json", f).out)) for f in ("odd.csv", "clean.csv")
    )
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    births.drop(columns="lwt").to_csv("short.csv", index=False)
    assert "short.csv: there is no column lwt" in cli("predict", "model.json", "short.csv", code=2).err


@pytest.mark.parametrize(("target", "code"), [(1, 2), (4, 0)])
def test_with_no_header_only_a_last_target_may_be_left_out(cli, target, code):
    rows = np.random.default_rng(0).normal(size=(50, 4))
    np.savetxt("rows.csv", rows, delimiter=",")
    np.savetxt("new.csv", np.delete(rows, target - 1, axis=1), delimiter=",")
    cli("simulate", "rows.csv", "--target", target, "--drop", 5 - target, "--out", "model.json")
    found = cli("predict", "model.json", "new.csv", code=code)
    assert "had 4" in found.err if code else found.out == cli("predict", "model.json", "rows.csv").out


@pytest.mark.parametrize("options", [[], ["--hidden", 5, "--iterations", 100]])
def test_a_saved_classifier_has_the_loss_that_training_reported(cli, births, options):
    births.assign(race=births.race.replace("black", "=1+1")).to_csv("births.csv", index=False)
    job = ["births.csv", "--nodes", 3, "--target", "race", "--l2", 0, "--drop", "ht,ptl", *options]
    result = json.loads(cli("simulate", *job, "--out", "model.json", "--json").out)
    scores = json.loads(cli("predict", "model.json", "births.csv", "--json", "--out", "guess.csv").out)
    assert scores["log_loss"] == pytest.approx(result["objective"])
    assert "'=1+1" in set(pd.read_csv("guess.csv").prediction)  # a spreadsheet keeps it as text


def test_a_saved_regression_network_has_the_loss_that_training_reported(cli, births):
    job = ["births.csv", "--nodes", 3, "--target", "lwt", "--hidden", 5, "--iterations", 100]
    result = json.loads(cli("simulate", *job, "--out", "model.json", "--json").out)
    scores = json.loads(cli("predict", "model.json", "births.csv", "--json").out)
    assert scores["rmse"] ** 2 / 2 == pytest.approx(result["objective"])


def test_a_model_file_of_format_1_still_predicts():
    """Fitted to y = 1 + 2·dose + 3·(ward = b), with no noise."""
    from gradmesh_core.data.readers import read

    model = Result.load(ROOT / "tests/stored/model-1.json").model
    rows = read(pd.DataFrame({"ward": ["a", "b"], "dose": [0.0, 10.0]}))
    np.testing.assert_allclose(model.means(model.scores(rows)), [1, 24])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("age,sex", "not a gradmesh model"),
        ("[]", "not a gradmesh model"),
        ('{"format": "gradmesh model", "version": 99}', "upgrade"),
    ],
)
def test_a_file_that_is_no_model_is_named(cli, births, tmp_path, content, cause):
    (tmp_path / "model.json").write_text(content)
    assert cause in cli("predict", "model.json", "births.csv", code=2).err


def test_typed_options_win_over_the_config_file(cli, births, tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/edges.txt").write_text("1 2\n2 3\n")
    (tmp_path / "jobs/job.toml").write_text(
        'target = "low"\nnodes = 3\nalgorithm = "lbfgs"\ndrop = ["ui"]\nno-intercept = true\n'
        'topology = "edges.txt"\nbaseline = {race = "white"}\n'
    )
    result = json.loads(
        cli("simulate", "births.csv", "--config", "jobs/job.toml", "--algorithm", "newton", "--json").out
    )
    assert (result["algorithm"], result["network"]["topology"]) == ("newton", "custom")
    assert list(result["coefficients"]) == ["age", "lwt", "race=black", "race=other", "smoke", "ptl", "ht"]


def test_the_trace_and_its_plot(cli, births, tmp_path):
    job = ["births.csv", "--nodes", 3, "--target", "low", "--algorithm", "gt-saga", "--topology", "path"]
    table = cli("simulate", *job, "--trace", "trace.csv", "--plot", "trace.png").out
    trace = pd.read_csv("trace.csv")
    assert "race=white" in table
    assert trace.residual.iloc[-1] < 1e-16 < trace.residual.iloc[0]
    assert {"optimality_gap", "tracking_error", "gradients", "rounds", "bytes"} <= set(trace)
    assert (tmp_path / "trace.png").read_bytes().startswith(b"\x89PNG")


def test_an_output_never_replaces_an_input(cli, births):
    assert (
        "also an input" in cli("simulate", "births.csv", "--target", "low", "--out", "births.csv", code=2).err
    )
    assert pd.read_csv("births.csv").equals(births)


def test_every_command_has_help(cli):
    for name in parser()._subparsers._group_actions[0].choices:
        assert f"usage: gradmesh {name}" in cli(name, "--help").out


def test_help_and_import_load_no_heavy_library():
    script = "import sys, gradmesh.cli; gradmesh.cli.parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "grpc", "cryptography"} & set(loaded.split())


@pytest.mark.parametrize("topology", ["random:0.4", "geometric:0.6"])
def test_a_graphs_decimal_parameter_is_no_file_ending(topology):
    result = gradmesh.simulate(objective="pl", nodes=6, topology=topology, iterations=10)
    assert result.network["topology"] == topology
