"""`gradmesh reproduce`, and the figures and files of a trace."""

import argparse
import csv
import json
import math
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import support
from gradmesh.cli.reproduce import register
from gradmesh.present import figures, spreadsheet
from gradmesh.reproduce.catalogue import EXPERIMENTS, UNTESTED, Experiment
from gradmesh.reproduce.claims import Claim
from gradmesh_core.errors import ConvergenceError, InputError
from gradmesh_core.methods.gossip import rules
from gradmesh_core.methods.recipes import GOSSIP
from small_jobs import Logistic, fit


def parser():
    commands = argparse.ArgumentParser().add_subparsers()
    register(commands)
    return commands.choices["reproduce"]


def reproduce(*words):
    args = parser().parse_args(list(map(str, words)))
    args.run(args)


def test_a_quick_subset_holds_and_is_drawn(tmp_path, capsys):
    reproduce("--out", tmp_path / "new", "--only", "dgd, tracking", "--json")
    printed = json.loads(capsys.readouterr().out)
    assert printed["holds"]
    assert printed["untested"] == list(UNTESTED)
    assert {claim["experiment"] for claim in printed["claims"]} == {"dgd", "tracking"}
    for name in ("dgd", "tracking"):
        assert (tmp_path / "new" / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_a_method_that_does_not_track_fails_its_claims(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(GOSSIP, "gt", GOSSIP["gt"]._replace(rule=replace(rules.SEMI_ATC, update=rules.dgd)))
    with pytest.raises(ConvergenceError, match="claims failed, in: tracking"):
        reproduce("--out", tmp_path, "--only", "tracking")
    failed = [line for line in capsys.readouterr().out.splitlines() if "FAILS" in line]
    assert any("rounding level" in line for line in failed)


def claiming(monkeypatch, *claims):
    control = EXPERIMENTS["dgd"].controls[0]
    monkeypatch.setitem(
        EXPERIMENTS, "dgd", Experiment(lambda runner: (figures.panels(1)[0], claims), control)
    )


def test_a_miss_with_a_caveat_is_reported_and_is_no_error(tmp_path, capsys, monkeypatch):
    claiming(
        monkeypatch, Claim("met", 9, at_least=8), Claim("sterner", 5, at_least=8, caveat="Not promised.")
    )
    reproduce("--out", tmp_path, "--only", "dgd", "--json")
    printed = capsys.readouterr()
    assert not json.loads(printed.out)["holds"]
    for words in ("does not hold", "Not promised.", "1 of 2 claims hold", *UNTESTED):
        assert words in printed.err


def test_a_caveat_does_not_excuse_a_run_that_failed(tmp_path, monkeypatch):
    claiming(monkeypatch, Claim("sterner", math.nan, at_least=8, caveat="Not promised."))
    with pytest.raises(ConvergenceError, match="1 of 1 claims failed"):
        reproduce("--out", tmp_path, "--only", "dgd")


@pytest.mark.parametrize("measured", [math.nan, math.inf, 0.99])
def test_a_measurement_that_failed_is_no_proof(measured):
    assert not Claim("", measured, at_least=1).holds


def test_the_help_names_every_experiment():
    assert ", ".join(EXPERIMENTS) in " ".join(parser().format_help().split())


def test_the_manual_has_every_figure_and_every_untested_statement():
    docs = Path(__file__).parents[2] / "docs"
    manual = " ".join((docs / "reproduce.md").read_text(encoding="utf-8").split())
    for name in EXPERIMENTS:
        assert f"(figures/{name}.png)" in manual
        assert (docs / "figures" / f"{name}.png").exists()
    assert [statement for statement in UNTESTED if statement not in manual] == []


def test_bad_input_is_refused_before_any_work(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 2))
    dump_svmlight_file(X, np.arange(300) % 3, str(tmp_path / "three"), zero_based=False)
    dump_svmlight_file(X[:9], np.arange(9) % 2, str(tmp_path / "short"), zero_based=False)
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for words, cause in (
        (["--only", "dgd,nothing"], "no experiment 'nothing'"),
        (["--data", tmp_path / "absent"], "cannot read"),
        (["--data", tmp_path / "three"], "3 classes"),
        (["--data", tmp_path / "short"], "9 rows"),
        (["--data", tmp_path / "table.csv"], "LIBSVM"),
        (["--out", tmp_path / "table.csv"], "cannot make the folder"),
    ):
        with pytest.raises(InputError, match=cause):
            reproduce("--out", tmp_path / "out", *words)
    assert not (tmp_path / "out").exists()


@pytest.mark.soak
def test_every_claim_holds_but_those_that_the_manual_names(tmp_path, capsys):
    reproduce("--out", tmp_path, "--json")
    claims = json.loads(capsys.readouterr().out)["claims"]
    assert [claim["claim"].partition(" (")[0] for claim in claims if not claim["holds"]] == [
        "GT-SVRG on 8 nodes: speed-up over a tuned SVRG",
        "GT-SVRG on 16 nodes: speed-up over a tuned SVRG",
        "GT-SARAH on 8 nodes: speed-up over a tuned SARAH",
    ]
    assert {path.stem for path in tmp_path.glob("*.png")} == set(EXPERIMENTS)


@pytest.mark.soak
def test_the_finite_sum_claims_hold_on_a9a(tmp_path, capsys):
    reproduce("--out", tmp_path, "--only", "variance,speedup,sarah", "--data", support.data("libsvm/a9a"))
    assert "claims hold" in capsys.readouterr().out


def trace(**options):
    problem = Logistic()
    return fit(problem.sites, topology="ring", **problem.options | options).trace


@pytest.mark.parametrize(
    ("options", "count"), [({}, 1), ({"algorithm": "dgd"}, 2), ({"algorithm": "gt", "find_optimum": True}, 5)]
)
def test_a_trace_gets_a_log_panel_for_each_measure_that_it_has(options, count):
    assert [panel.get_yscale() for panel in figures.plot_trace(trace(**options)).axes] == ["log"] * count


def test_a_title_stays_text_and_a_wild_trace_is_drawn(tmp_path):
    from matplotlib import rc_context

    title = r"$\frac$ <b> $5 \$"
    wild = {"iteration": np.arange(5.0), "stationary_gap": np.array([1, 0, 1e300, np.inf, np.nan])}
    with rc_context({"svg.fonttype": "none"}):
        figures.save(figures.plot_trace(wild, title), tmp_path / "trace.svg")
    assert title in ElementTree.parse(tmp_path / "trace.svg").getroot().itertext()


@pytest.mark.parametrize("name", ["trace.txt", "trace", "absent/trace.png"])
def test_a_bad_path_for_a_figure_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="trace"):
        figures.save(figures.plot_trace(trace()), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_written_trace_reads_back_bit_for_bit(tmp_path):
    written = trace(algorithm="gt")
    spreadsheet.write_trace(written, tmp_path / "trace.csv")
    with (tmp_path / "trace.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (rows[1]["iteration"], rows[0]["tracking_error"]) == ("10", "")
    for name, values in written.items():
        np.testing.assert_array_equal([float(row[name] or "nan") for row in rows], values)
