"""Formulas, against patsy's columns and statsmodels' fits of the pooled rows."""

import re

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from clinics import clinics
from gradmesh.inputs.formulas import formula
from gradmesh.inputs.options import job_spec
from gradmesh.results import Result, finish
from gradmesh_core.errors import InputError
from heart import hospitals, together
from parties import Parties
from pooled import run


def as_ours(name):
    """patsy's name for a column."""
    name = re.sub(r"C\((\w+)[^[]*\)", r"\1", name).replace("np.", "").replace(" ** ", "**")
    name = re.sub(r"(?<!\))\[(?:T\.)?(.*?)\]", r"=\1", name)
    return re.sub(r"=(\d+)\.0", r"=\1", name).replace("Intercept", "(intercept)")


def assert_same_fit(result, reference):
    assert set(result.coefficients) == set(map(as_ours, reference.params.index))
    errors = result.by_name(result.std_errors)
    for name in reference.params.index:
        assert result.coefficients[as_ours(name)] == pytest.approx(reference.params[name], rel=1e-6, abs=1e-9)
        assert errors[as_ours(name)] == pytest.approx(reference.bse[name], rel=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "y ~ age",
        "y ~ 1",
        "y ~ age + sex + C(arm) + np.log(dose) + site",
        "y ~ sex*C(arm) + age",
        "y ~ age*sex*C(arm)",
        "y ~ (sex + age + dose)**2 - age:dose",
        "y ~ sex + sex:age",
        "y ~ sex/age",
        "y ~ age:C(arm)",
        "y ~ 0 + sex + C(arm) + age",
        "y ~ age + dose - 1",
        "y ~ age + I(age**2) + site*dose",
        "y ~ C(arm, Treatment(reference=3))*age",
        "np.log(dose) ~ age + y",
    ],
)
def test_a_linear_model_is_statsmodels(text):
    frames = clinics()
    assert_same_fit(run(frames, formula=text), smf.ols(text, together(frames)).fit())


def test_the_heart_hospitals_give_statsmodels_logistic_fit_and_count_what_was_left_out():
    frames = hospitals()
    text = "disease ~ age + sex*C(cp) + np.log(thalach) + site"
    result = run(frames, formula=text, where="age >= 40", min_count=1)
    pooled = together(frames)
    assert_same_fit(
        result, smf.glm(text, pooled[pooled.age >= 40], family=sm.families.Binomial()).fit(tol=1e-12)
    )
    young = int((pooled.age < 40).sum())
    lacking = int(pooled[pooled.age >= 40].thalach.isna().sum())
    steps = [(step.reason, step.rows) for step in result.flow.exclusions]
    assert steps == [("fails age >= 40", young), ("no log(thalach)", lacking)]
    assert (result.flow.read, result.flow.used) == (920, 920 - young - lacking)


def test_a_spline_with_its_bounds_has_patsys_coefficients():
    frames = clinics()
    text = "y ~ bs(age, df=5, lower_bound=10, upper_bound=100) + sex"
    result = run(frames, formula=text)
    reference = smf.ols(text, together(frames)).fit()
    order = [0, 2, 3, 4, 5, 6, 1]  # patsy puts labels first
    np.testing.assert_allclose(result.parameters, reference.params.iloc[order], rtol=1e-6)
    np.testing.assert_allclose(result.std_errors, reference.bse.iloc[order], rtol=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("bs(dose, df=6)*sex", "bs(dose, df=6)*sex"),
        ("bs(age, knots=[50, 60], degree=1)", "bs(age, knots=[50, 60], degree=1)"),
        ("poly(age, 3)", "age + I(age**2) + I(age**3)"),
        (
            "ns(age, knots=[50, 60], lower_bound=40, upper_bound=70)",
            "cr(age, knots=[50, 60], lower_bound=40, upper_bound=70)",
        ),
    ],
)
def test_a_curve_predicts_as_patsys_from_a_stored_model(ours, theirs, tmp_path):
    frames = clinics()
    finish(run(frames, formula=f"y ~ {ours}")).save(tmp_path / "model.json")
    pooled = together(frames)
    reference = smf.ols(f"y ~ {theirs}", pooled).fit()
    predicted = Result.load(tmp_path / "model.json").predict(pooled[["sex", "dose", "age"]])
    np.testing.assert_allclose(predicted, reference.fittedvalues, rtol=1e-6)


def test_predict_applies_the_definitions_and_needs_no_column_of_the_condition():
    frames = clinics()
    result = run(frames, formula="y ~ old*root", define="old = age > 60; root = sqrt(dose)", where="arm != 3")
    pooled = together(frames).assign(old=lambda f: (f.age > 60) * 1, root=lambda f: f.dose**0.5)
    reference = smf.ols("y ~ old*root", pooled[pooled.arm != 3]).fit()
    np.testing.assert_allclose(finish(result).predict(pooled[["age", "dose"]]), reference.predict(pooled))


def test_terms_name_the_columns_that_belong_together():
    result = run(clinics(), formula="y ~ C(arm)*sex + ns(age, df=3)")
    sizes = {name: len(columns) for name, columns in result.model.encoding.terms().items()}
    assert sizes == {"arm": 2, "sex": 1, "ns(age, df=3)": 3, "arm:sex": 2}


def test_the_recorded_options_repeat_the_fit():
    options = {
        "formula": "y ~ bs(age, 4)*sex",
        "where": ["dose < 9", "arm in (1, 2)"],
        "define": {"z": "-age"},
    }
    first = run(clinics(), **options)
    assert first.job["options"]["where"] == "dose < 9 and arm in [1, 2]"
    assert run(clinics(), **first.job["options"]).coefficients == first.coefficients


def test_a_term_that_is_lost_is_warned_of():
    result = run(clinics(), formula="y ~ age*sex", where="sex == 'F'")
    assert list(result.coefficients) == ["(intercept)", "age"]
    assert "the model lacks sex, age:sex of its formula; the notes say why" in result.warnings


def test_a_missing_code_is_found_inside_a_square():
    frames = clinics()
    frames["west"].loc[:9, "age"] = -999
    with pytest.raises(InputError, match="column age holds -999 at west"):
        run(frames, formula="y ~ I(age**2)")


def test_the_log_of_the_swiss_cholesterol_stops_the_fit():
    with pytest.raises(InputError, match=r"site switzerland: log\(chol\) is not defined in some rows"):
        run(hospitals(), formula="disease ~ log(chol)")


def test_standing_sites_fit_a_formula_as_the_simulator_does():
    frames = clinics()
    options = job_spec({"formula": "y ~ sex*C(arm) + bs(age, df=4)"}).changes()
    result = Parties().run(frames, **options).result
    expected = smf.ols("y ~ sex*C(arm) + bs(age, df=4)", together(frames)).fit()
    assert result.rows == 450
    assert result.coefficients["sex=M:arm=3"] == pytest.approx(expected.params["sex[T.M]:C(arm)[T.3]"])


def test_a_row_that_only_a_product_sets_apart_is_left_out_by_the_rules():
    frames = clinics()
    for frame in frames.values():
        frame["a"] = np.arange(150) % 2
        frame["b"] = (1 - frame.a) * (np.arange(150) % 4 == 0)
    frames["east"].loc[[1, 3, 5, 7, 9, 11], "b"] = 1
    frames["west"].loc[1, "b"] = 1  # east could subtract its own six, and read this row
    transcript = Parties().run(frames, **job_spec({"formula": "y ~ a*b + age"}).changes())
    assert [site["rows"] for site in transcript.result.sites] == [150, 150, 145]
    assert "a:b" in transcript.result.warnings[0]


@pytest.mark.parametrize(
    "text", ["a*b*c - a:b", "(a + b):(c + d)", "a/b/c", "(a + b)/c", "(a + b + c + d)**3", "a*b:c"]
)
def test_terms_are_multiplied_out_as_patsy_does(text):
    theirs = patsy.ModelDesc.from_formula(f"y ~ {text}").rhs_termlist
    expected = {frozenset(factor.code for factor in term.factors) for term in theirs if term.factors}
    assert {frozenset(factor.name for factor in term) for term in formula(f"y ~ {text}").terms} == expected


@pytest.mark.parametrize(
    "text",
    [
        '`heart rate` ~ ph.ecog + C(`a b`, reference="x") + class.x:größe',
        "I(y > 0) ~ ns(log(x), knots=[1, 2.5], lower_bound=-1, upper_bound=3) + poly(z, 2) - 1",
        "~ bs(x, df=4, degree=2)",
    ],
)
def test_a_formula_is_spelled_as_it_parses(text):
    assert formula(formula(text).spelled()) == formula(text)


@pytest.mark.parametrize(
    ("marked", "fault"),
    [
        ("▶y + x", "write TARGET ~ TERMS"),
        ("y ~ x + ▶", "a term is missing"),
        ("y ~ blood ▶sugar", "backticks"),
        ("y ~ log▶(x + z", "never closed"),
        ("y ~ x▶)", "never opened"),
        ("y ~ x + ▶(1 | site)", "no random effects"),
        ("y ~ ▶x^2", "I(x**2)"),
        ("y ~ I(x▶^2)", "write ** for a power"),
        ("y ~ ▶lg(x)", "is it log?"),
        ("y ~ ▶factor(x)", "write C(COLUMN)"),
        ("y ~ ▶bs(x)", "give either df or knots"),
        ("y ~ ▶bs(x, df=2)", "df is from 3"),
        ("y ~ bs(x, df=▶z)", "must be a number"),
        ("y ~ ▶ns(x, knots=[3, 2])", "must rise"),
        ("y ~ x + ▶C(x)", "write it one way"),
        ("y ~ ▶y", "this is the target"),
        ("y ~ ▶.", "name each column"),
        ("y ~ ▶2*x", "names no column"),
        ("y ~ I(▶__import__('os'))", "there is no function"),
        ("▶Surv(t, d) ~ x", "options of their own"),
    ],
)
def test_an_error_points_at_the_place(marked, fault):
    with pytest.raises(InputError) as caught:
        formula(marked.replace("▶", ""))
    assert fault in str(caught.value)
    assert str(caught.value).endswith(marked)


@pytest.mark.parametrize("terms", ["*".join(f"x{i}" for i in range(40)), "(" * 5000 + "x", "x + " * 10_000])
def test_an_oversized_formula_is_refused(terms):
    with pytest.raises(InputError, match="at most"):
        formula(f"y ~ {terms}")
