"""Likelihood-ratio tests, against statsmodels on the pooled rows."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import gradmesh
from gradmesh.cli import main
from support import ROOT

RNG = np.random.default_rng(5)
ROWS = 600
FRAME = pd.DataFrame(
    {
        "age": RNG.normal(60, 10, ROWS),
        "year": RNG.uniform(2000, 2020, ROWS),
        "chol": np.where(np.arange(ROWS) % 10, RNG.normal(5, 1, ROWS), np.nan),
        "ward": RNG.choice(list("abc"), ROWS),
        "stage": RNG.integers(1, 5, ROWS),
        "died": RNG.integers(0, 2, ROWS),
        "falls": RNG.negative_binomial(20, 0.9, ROWS),
        "stay": RNG.normal(size=ROWS),
        "days": RNG.exponential(100, ROWS),
    }
)


def fit(formula=None, frame=FRAME, **options):
    return gradmesh.simulate(frame, formula=formula, **{"nodes": 3} | options)


@pytest.mark.parametrize(
    ("small", "large", "truth"),
    [
        ("died ~ age", "died ~ age*ward", smf.logit),
        ("died ~ 1", "died ~ ward", smf.logit),
        ("stay ~ age + ward", "stay ~ bs(age, knots=[55, 65]) + ward", smf.ols),
        ("falls ~ stage", "falls ~ C(stage)", smf.poisson),
    ],
)
def test_the_test_is_that_of_statsmodels_in_either_order(small, large, truth):
    family = "poisson" if truth == smf.poisson else None
    fits = [fit(formula, family=family) for formula in (small, large)]
    inner, outer = (truth(formula, FRAME).fit(disp=0) for formula in (small, large))
    statistic = 2 * (outer.llf - inner.llf)
    df = outer.df_model - inner.df_model
    found = gradmesh.compare(*fits)
    assert (found.statistic, found.df) == (pytest.approx(statistic), df)
    assert found.p_value == pytest.approx(stats.chi2.sf(statistic, df))
    assert [model.aic for model in found.models] == pytest.approx([inner.aic, outer.aic])
    assert gradmesh.compare(*fits[::-1]).to_json() == found.to_json()


@pytest.mark.parametrize(
    ("small", "large", "is_nested"),
    [
        ("age", "poly(age, 2)", True),
        ("year", "ns(year, df=3)", True),
        ("year", "bs(year, df=6)", True),
        ("age + I(age**2)", "poly(age, 3)", True),
        ("poly(year, 2)", "bs(year, df=4)", True),
        ("bs(age, knots=[60])", "bs(age, knots=[50, 60])", True),
        ("C(ward, reference='c')", "ward + age", True),
        ("age + ward", "ward + ward:age", True),
        ("age*ward", "ns(age, df=3)*ward", True),
        ("age - 1", "age", True),
        ("age", "ward + year", False),
        ("log(age)", "poly(age, 3)", False),
        ("poly(year, 2)", "ns(year, df=4)", False),
        ("poly(age, 4)", "bs(age, df=6)", False),
        ("bs(age, knots=[60])", "bs(age, knots=[55, 61])", False),
        ("ns(age, df=3)", "ns(age, df=4)", False),
        ("age:year", "age + year", False),
        ("age", "age + year + stage - 1", False),
        ("C(stage)", "stage + ward + age", False),
    ],
)
def test_only_nested_models_are_tested(small, large, is_nested):
    found = gradmesh.compare(fit(f"stay ~ {small}"), fit(f"stay ~ {large}"))
    assert (found.p_value is not None) == is_nested
    assert ("the terms do not show" in found.summary()) != is_nested


def test_a_defined_column_counts_by_what_it_holds_and_not_by_its_name():
    small = fit("stay ~ x", define="x = log(age)")
    assert gradmesh.compare(small, fit("stay ~ log(age) + ward")).df == 2
    assert gradmesh.compare(small, fit("stay ~ x + ward", define="x = age")).df is None


def test_a_fit_of_all_columns_compares_with_a_formula():
    frame = FRAME[["stay", "age", "ward"]]
    whole = fit(frame=frame, target="stay")
    assert gradmesh.compare(whole, fit("stay ~ age", frame)).df == 2
    assert "the same model" in gradmesh.compare(whole, fit("stay ~ ward + age", frame)).notes[0]


def test_cox_models_compare_by_their_partial_likelihoods():
    options = {"family": "cox", "time": "days", "event": "died", "nodes": 1}
    found = gradmesh.compare(fit("~ age", **options), fit("~ bs(age, df=3)", **options))
    inner, outer = (
        smf.phreg(f"days ~ {terms}", FRAME.assign(x=FRAME.age / 10 - 6), status="died", ties="efron").fit()
        for terms in ("x", "x + I(x**2) + I(x**3)")
    )
    assert (found.statistic, found.df) == (pytest.approx(2 * (outer.llf - inner.llf)), 2)


def test_poisson_within_the_negative_binomial_is_a_test_on_the_boundary():
    found = gradmesh.compare(*(fit("falls ~ age", family=name) for name in ("negative-binomial", "poisson")))
    inner, outer = (truth("falls ~ age", FRAME).fit(disp=0) for truth in (smf.poisson, smf.negativebinomial))
    assert found.df == 1
    assert found.p_value == pytest.approx(stats.chi2.sf(2 * (outer.llf - inner.llf), 1) / 2, rel=1e-4)
    larger_poisson = fit("falls ~ age + ward", family="poisson")
    assert gradmesh.compare(larger_poisson, fit("falls ~ age", family="negative-binomial")).df is None


def test_different_rows_are_refused_with_a_condition_that_mends_it():
    with pytest.raises(
        gradmesh.InputError, match=r"\(600 and 540\); fit both with `where` '(.*)'"
    ) as refusal:
        gradmesh.compare(fit("died ~ age"), fit("died ~ age + chol"))
    condition = str(refusal.value).split("'")[1]
    assert gradmesh.compare(*(fit(f"died ~ age{more}", where=condition) for more in ("", " + chol"))).df == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"formula": "died ~ age"}, "linear and the other logistic"),
        ({"formula": "days ~ age"}, r"targets \(stay and days\)"),
        ({"l2": 0.1}, "the second model is penalised"),
        ({"se": "robust"}, "joint Wald tests"),
        ({"case_weights": "stage"}, "differ in their `case_weights`"),
        ({"offset": "stage"}, "differ in their `offset`"),
        ({"nodes": 2}, "at the same sites"),
        ({"where": "age > 50"}, "give both the same `where`"),
        ({"frame": FRAME.assign(stay=FRAME.stay + 1)}, r"\(600 and 600\); the data"),
    ],
)
def test_likelihoods_that_cannot_be_compared_are_refused(options, cause):
    with pytest.raises(gradmesh.InputError, match=cause):
        gradmesh.compare(fit("stay ~ age"), fit(**{"formula": "stay ~ age + ward"} | options))


def test_an_old_model_file_is_refused():
    with pytest.raises(gradmesh.InputError, match="fit it"):
        gradmesh.compare(*[ROOT / "tests/stored/model-1.json"] * 2)


def test_the_command_prints_and_stores_the_comparison(tmp_path, capsys):
    small, large, out = (str(tmp_path / name) for name in ("small.json", "large.json", "test.json"))
    fit("died ~ age").save(small)
    fit("died ~ age + ward").save(large)
    with pytest.raises(SystemExit, match="0"):
        main(["compare", large, small, "--json", "--out", out])
    printed = json.loads(capsys.readouterr().out)
    assert printed == gradmesh.load(out).to_json() == gradmesh.compare(small, large).to_json()
    assert printed["df"] == 2
