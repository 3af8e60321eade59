"""What the summary and the model file say of a fit."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gradmesh
from support import ROOT

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "dose": RNG.normal(size=200),
        "ward": RNG.permutation(["a"] * 50 + ["b"] * 70 + ["c"] * 80),
        "died": RNG.permutation(["Yes"] * 43 + ["No"] * 157),
    }
)


def fit(**options):
    return gradmesh.simulate(FRAME, **{"target": "died", "nodes": 3} | options)


def facts(result):
    lines = result.summary().split("\n\n")[0].splitlines()
    return {label: text.strip() for label, _, text in (line.partition(":") for line in lines)}


def test_the_event_and_the_classes_are_counted():
    assert facts(fit())["event"] == "died = Yes in 43 of 200 rows"
    assert facts(fit(target="ward", positive="a,c"))["event"] == "ward = a, c in 130 of 200 rows"
    softmax = fit(target="ward")
    assert facts(softmax)["classes"] == "a in 50 rows, b in 70 rows, c in 80 rows"
    assert softmax.to_json()["class_rows"] == {"a": 50, "b": 70, "c": 80}
    assert not {"event", "classes"} & set(facts(fit(target="dose")))


def test_the_reference_levels_are_named():
    assert facts(fit(target="dose", baseline="ward=c"))["reference"] == "ward = c, died = No"


@pytest.mark.parametrize(
    ("options", "penalty"),
    [
        ({}, "ridge (L2) 0.005, the default of 1/rows; --l2 0 turns it off, for standard errors"),
        ({"l2": 0}, "none"),
        ({"target": "dose"}, "none"),
        ({"l1": 0.01}, "lasso (L1) 0.01, as given; only a fit with none has standard errors"),
    ],
)
def test_the_penalty_is_stated(options, penalty):
    assert facts(fit(**options))["penalty"] == penalty


def test_the_graph_is_shown_only_for_gossip():
    assert "graph" not in facts(fit(topology="path"))
    assert facts(fit(topology="path", algorithm="gt"))["graph"].startswith("path, with mixing rate 0.6667")


def test_warnings_come_first_and_stay_text(tmp_path):
    replace(fit(), warnings=["column \x1b[2J is constant"]).save(tmp_path / "model.json")
    result = gradmesh.load(tmp_path / "model.json")
    assert result.summary().startswith("warning: column  [2J is constant\n\nconverged")
    assert list(result.to_json())[:2] == ["status", "warnings"]
    assert list(json.loads(result.to_file()))[:4] == ["format", "version", "status", "warnings"]


def test_a_model_file_of_format_1_claims_no_penalty_that_it_does_not_know():
    assert "penalty" not in facts(gradmesh.load(ROOT / "tests/stored/model-1.json"))


def test_a_model_file_of_format_2_predicts_and_has_its_job():
    """Fitted to 5 deaths in the 20 rows of ward a, and 15 in the 20 of ward b."""
    result = gradmesh.load(ROOT / "tests/stored/model-2.json")
    assert result.predict_proba(pd.DataFrame({"ward": ["a", "b"]}))[:, 1] == pytest.approx([0.25, 0.75])
    assert (facts(result)["event"], facts(result)["penalty"]) == ("died = Yes in 20 of 40 rows", "none")
    assert result.job["options"]["algorithm"] == "newton"
