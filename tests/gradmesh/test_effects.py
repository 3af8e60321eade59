"""Ratios, the covariance and joint tests, against statsmodels on the pooled rows."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import gradmesh
from gradmesh_core.jobs.fit_sheets import fit_sheets
from gradmesh_core.limits import COVARIANCE_PARAMETERS

RNG = np.random.default_rng(3)
ROWS = 600
FRAME = pd.DataFrame(
    {
        "age": RNG.normal(60, 10, ROWS),
        "dose": RNG.normal(0, 1e4, ROWS),
        "ward": RNG.choice(list("abc"), ROWS),
        "died": RNG.integers(0, 2, ROWS),
        "falls": RNG.poisson(2, ROWS),
        "grade": RNG.choice(["i", "ii", "iii"], ROWS),
        "stay": RNG.normal(size=ROWS),
    }
)


def fit(formula=None, **options):
    return gradmesh.simulate(FRAME, formula=formula, nodes=3, **options)


def ours(name):
    return name.replace("[T.", "=").replace("]", "").replace("Intercept", "(intercept)")


@pytest.mark.parametrize(
    ("target", "family", "truth", "name"),
    [("died", "logistic", smf.logit, "odds ratio"), ("falls", "poisson", smf.poisson, "rate ratio")],
)
def test_ratios_and_the_covariance_are_in_the_json_by_name(target, family, truth, name):
    formula = f"{target} ~ ward*age + dose"
    found = fit(formula, family=family).to_json()
    truth = truth(formula, FRAME).fit(disp=0)
    expected = np.exp(truth.conf_int().assign(ratio=truth.params)).drop("Intercept").rename(ours)
    ratios = pd.DataFrame(found["ratios"]).T
    assert found["ratio_name"] == name
    assert set(ratios.index) == set(expected.index)
    assert ratios.loc[expected.index, ["lower_95", "upper_95", "ratio"]].values == pytest.approx(
        expected.values
    )
    covariance = truth.cov_params().rename(index=ours, columns=ours)
    named = pd.DataFrame(found["covariance"]).loc[covariance.index, covariance.columns]
    assert named.values == pytest.approx(covariance.values, rel=1e-5, abs=0)


@pytest.mark.parametrize(("target", "truth"), [("died", smf.logit), ("stay", smf.ols)])
def test_joint_tests_are_those_of_statsmodels(target, truth):
    formula = f"{target} ~ ward*age + grade + dose"
    found = fit(formula).joint_tests
    table = truth(formula, FRAME).fit().wald_test_terms(scalar=True).table.drop("Intercept")
    assert set(found) == set(table.index)
    for term, row in table.iterrows():
        assert list(found[term].values()) == pytest.approx([row.statistic, row.df_constraint, row.pvalue])


@pytest.mark.parametrize("se", ["robust", "cluster:team"])
def test_joint_tests_use_the_robust_covariance(se):
    frame = FRAME.assign(team=FRAME.index // 10)
    result = gradmesh.simulate(frame, formula="stay ~ ward + age", nodes=3, se=se)
    errors = (
        {"cov_type": "HC0"} if se == "robust" else {"cov_type": "cluster", "cov_kwds": {"groups": frame.team}}
    )
    truth = smf.ols("stay ~ ward + age", frame).fit(use_t=True, **errors)
    row = truth.wald_test_terms(scalar=True).table.loc["ward"]
    assert list(result.joint_tests["ward"].values()) == pytest.approx([row.statistic, 2, row.pvalue])
    assert result.tests()["p_values"] == pytest.approx(truth.pvalues.values)
    assert ("clustered by team, in 60 clusters" in result.summary()) == (se != "robust")


def test_a_tuned_penalty_is_not_said_to_be_given():
    assert ", by cross-validation;" in fit("died ~ age + ward", l2="cv").summary()


def test_softmax_compares_each_class_with_the_first():
    result = fit("grade ~ ward + age")
    truth = smf.mnlogit("y ~ ward + age", FRAME.assign(y=FRAME.grade.str.len())).fit(disp=0)
    assert list(result.ratios) == ["ii", "iii"]
    for k, ratios in enumerate(result.ratios.values()):
        expected = truth.params[k].values[1:, None] + np.outer(truth.bse[k][1:], [0, -1.959964, 1.959964])
        assert pd.DataFrame(ratios).T.values == pytest.approx(np.exp(expected))
    wald = truth.wald_test(np.eye(8)[[1, 2, 5, 6]], scalar=True)
    assert list(result.joint_tests["ward"].values()) == pytest.approx([wald.statistic, 4, wald.pvalue])
    assert "Odds ratios of each class against i\n" in result.summary()


def test_what_compares_no_two_kinds_of_row_has_no_ratio():
    assert list(fit("died ~ bs(age, df=4) + poly(stay, 2) + dose").ratios) == ["dose"]
    assert list(fit("died ~ ward + age - 1").ratios) == ["age"]
    assert list(fit("died ~ age + I(age**2) + I(stay**2)").ratios) == ["I(stay**2)"]
    assert fit("died ~ 1").ratios == {}
    assert "ratios" not in fit("stay ~ age").to_json()


def test_a_penalised_fit_has_ratios_with_no_intervals():
    result = fit("died ~ age", l2=0.1)
    assert result.ratios == {"age": {"ratio": pytest.approx(np.exp(result.coefficients["age"]))}}
    assert fit_sheets(result)[0].headings == ["", "coefficient", "odds ratio"]
    assert result.joint_tests == {}


def test_a_singular_covariance_gives_no_joint_test():
    result = replace(fit("died ~ ward"), covariance=np.ones((3, 3)))
    assert result.to_json()["joint_tests"] == {"ward": {"statistic": None, "df": 2, "p_value": None}}
    assert "covariance is singular" in result.summary()


def test_the_summary_fits_110_columns_and_shows_the_rows_that_were_left_out():
    frame = FRAME.assign(age=FRAME.age.mask(FRAME.index < 20))
    lines = (
        gradmesh.simulate(frame, formula="died ~ bs(age, df=4) + ward*dose", nodes=3).summary().splitlines()
    )
    assert max(map(len, lines)) <= 110
    words = [line.split() for line in lines]
    assert ["left", "out:", "no", "age", "20"] in words
    assert ["errors:", "model-based"] in words
    assert ["coefficient", "std", "error", "z", "p", "odds", "ratio", "95%", "interval"] in words


def test_the_model_file_keeps_the_covariance_unless_it_is_large(tmp_path):
    result = fit("died ~ ward + age")
    result.save(tmp_path / "small.json")
    assert gradmesh.load(tmp_path / "small.json").joint_tests == result.joint_tests
    X = RNG.normal(size=(700, COVARIANCE_PARAMETERS))
    document = json.loads(gradmesh.simulate([(X, RNG.normal(size=700))]).to_file())
    assert len(document["std_errors"]) == COVARIANCE_PARAMETERS + 1
    assert "covariance" not in document
    assert document["record"]["covariance"] is None
    assert "kept for 500 parameters" in gradmesh.Result.from_document(document).summary()
