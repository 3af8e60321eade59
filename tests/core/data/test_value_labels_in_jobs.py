"""A job may name a labelled column's codes or its labels. statsmodels on the codes has the answers."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf

import gradmesh

LABELS = {
    "died": {0: "Survived", 1: "Died"},
    "stage": {1: "early", 2: "advanced", 3: "spread"},
    "smoker": {1: "No", 2: "Yes", 9: "Unknown"},
    "pain": {0: "none", 4: "worst"},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spss")
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"stage": rng.integers(1, 4, 600), "pain": rng.integers(0, 5, 600)})
    rows["died"] = (rng.logistic(size=600) < 0.7 * rows.stage + 0.2 * rows.pain - 2).astype(int)
    rows["smoker"] = rng.choice([1, 2, 9], 600, p=[0.4, 0.4, 0.2])
    files = [folder / f"{site}.sav" for site in "abc"]
    for place, file in enumerate(files):
        pyreadstat.write_sav(rows[place::3], file, variable_value_labels=LABELS)
    return files, rows


@pytest.mark.parametrize(
    ("options", "kept", "level"),
    [
        ({"baseline": "stage=early"}, "stage > 0", "stage=spread"),
        ({"baseline": "stage=early", "positive": "Died"}, "stage > 0", "stage=spread"),
        ({"baseline": "stage=1", "positive": "1"}, "stage > 0", "stage=3"),
        ({"baseline": "stage=early", "where": "pain != 'worst'"}, "pain != 4", "stage=spread"),
        (
            {"baseline": "stage=1", "where": "stage != 'advanced' or pain > 1"},
            "stage != 2 or pain > 1",
            "stage=3",
        ),
        ({"baseline": "stage=early", "where": "stage + pain > 2"}, "stage + pain > 2", "stage=spread"),
        ({"baseline": "stage=early", "where": "smoker == 1"}, "smoker == 1", "stage=spread"),
        ({"baseline": "stage=early", "where": "smoker >= 2"}, "smoker == 2", "stage=spread"),
        ({"baseline": "stage=early", "where": "smoker in ('Yes', 9)"}, "smoker > 1", "stage=spread"),
    ],
)
def test_codes_and_labels_name_the_same_rows(study, options, kept, level):
    files, rows = study
    truth = smf.logit("died ~ C(stage) + pain", rows.query(kept)).fit(disp=0)
    result = gradmesh.simulate(files, formula="died ~ stage + pain", **options)
    assert result.coefficients[level] == pytest.approx(truth.params["C(stage)[T.3]"], abs=1e-6)
    assert result.coefficients["pain"] == pytest.approx(truth.params["pain"], abs=1e-6)


def test_a_model_of_codes_predicts_from_a_labelled_file(study):
    files, rows = study
    truth = smf.logit("died ~ C(stage) + pain", rows).fit(disp=0)
    result = gradmesh.simulate(files, formula="died ~ stage + pain", baseline="stage=1")
    assert result.predict_proba(files[0])[:, 1] == pytest.approx(truth.predict(rows[::3]).values, abs=1e-6)


def test_a_labelled_target_of_a_linear_model_is_its_codes(study):
    files, rows = study
    result = gradmesh.simulate(files, formula="stage ~ pain", family="linear")
    assert result.coefficients["pain"] == pytest.approx(smf.ols("stage ~ pain", rows).fit().params["pain"])


@pytest.mark.processes
def test_evaluate_takes_that_target_as_codes_too(study):
    files, rows = study
    scores = gradmesh.evaluate(gradmesh.simulate(files, formula="stage ~ pain", family="linear"), files)
    assert scores.to_json()["pooled"]["r2"] == pytest.approx(smf.ols("stage ~ pain", rows).fit().rsquared)
