"""Conditions and definitions, against Python's own arithmetic and pandas."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinics import clinics
from gradmesh.inputs.expressions import Source, condition
from gradmesh.inputs.options import job_spec
from gradmesh_core.data.computing import compute
from gradmesh_core.data.readers import read
from gradmesh_core.disclosure.quantiles import Sought, pooled_quantiles
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import ARITHMETIC, COMPARISONS, Call, Column, Number, spelled, to_plain
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.simulator import drive
from parties import NO_RULES, Parties
from pooled import run

SEEDED = settings(derandomize=True, deadline=None, max_examples=200)
NAN = math.nan
leaves = st.sampled_from([Column("a"), Column("b"), Number(2.0), Number(-1.5), Number(0.0)])


def calls(parts):
    binary = st.builds(Call, st.sampled_from([*ARITHMETIC, *COMPARISONS, "max"]), st.tuples(parts, parts))
    unary = st.builds(Call, st.sampled_from(["abs", "sqrt", "log"]), st.tuples(parts))
    test = st.builds(Call, st.sampled_from(COMPARISONS), st.tuples(parts, parts))
    logic = st.builds(Call, st.sampled_from(["and", "or"]), st.tuples(test, test))
    negative = st.builds(Call, st.just("negative"), st.tuples(binary))
    return binary | unary | logic | negative | st.builds(Call, st.just("if"), st.tuples(test, parts, parts))


def values(text, **columns):
    return compute(Source("define", text).expression(), read(pd.DataFrame(columns)))


@SEEDED
@given(st.recursive(leaves, calls, max_leaves=8))
def test_a_tree_is_spelled_as_it_parses_and_has_pythons_value(tree):
    text = spelled(tree)
    assert Source("define", text).expression() == tree
    try:
        expected = float(eval(text, {"a": 3.0, "b": 0.5, "sqrt": math.sqrt, "log": math.log}))
    except (ArithmeticError, ValueError, TypeError):
        return
    if "**" not in text:  # Python has complex powers
        assert values(text, a=[3.0], b=[0.5])[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x > 1", [0, 1, NAN]),
        ("x > 1 or z == 1", [1, 1, 1]),
        ("x > 1 and z == 0", [0, 0, 0]),
        ("not x > 1", [1, 0, NAN]),
        ("x not in [2, 3]", [1, 0, NAN]),
        ("0 if missing(x) else x", [0, 2, 0]),
        ("log(x) if x > 0 else -1", [-1, math.log(2), NAN]),
        ("1 / x > 0", [math.inf, 1, NAN]),
        ("0 < x < 3", [0, 1, NAN]),
    ],
)
def test_a_missing_cell_spreads_unless_it_cannot_matter(text, expected):
    np.testing.assert_array_equal(values(text, x=[0, 2, NAN], z=[1, 1, 1]), expected)


@pytest.mark.parametrize(
    ("text", "cells", "expected"),
    [
        ('x == "male"', ["Male", "FEMALE", None], [1, 0, NAN]),
        ('x == "Aa"', ["aa", "AA", "Aa"], [0, 0, 1]),
        ('x == "yes"', ["Y", "N", "Y"], [1, 0, 1]),
        ('x == "yes"', [1, 0, 1], [1, 0, 1]),
        ("x", [True, False, True], [1, 0, 1]),
        ("x == 1", ["yes", "no", "no"], [1, 0, 0]),
        ('x in ["it\'s", "b & c"]', ["it's", "b & c", "d"], [1, 1, 0]),
    ],
)
def test_labels_compare_as_they_do_across_sites(text, cells, expected):
    np.testing.assert_array_equal(values(text, x=cells), expected)


@pytest.mark.parametrize(
    ("text", "cells", "fault"),
    [
        ('x == "F"', [0, 1], "holds numbers, but is compared with a label"),
        ("x == 0", ["F", "F"], "holds text, not numbers"),
        ("x and x > 1", [0, 2], "is no condition"),
        ("agge > 1", [0, 2], "there is no column agge"),
    ],
)
def test_what_would_be_a_guess_is_refused(text, cells, fault):
    with pytest.raises(InputError, match=fault):
        values(text, x=cells)


@pytest.mark.parametrize(
    ("marked", "fault"),
    [
        ("sex ▶= 'F'", "write == to compare"),
        ("a > 1 ▶& b > 2", "write `and`"),
        ("a > 1 ▶OR b > 2", "write `or`"),
        ("cp == 1 or ▶2", "cp in [1, 2]"),
        ("größe > 1 and blood ▶sugar > 2", "backticks"),
        ("a >▶", "something is missing"),
        ("▶(a > 1", "never closed"),
        ("a ▶is not None", "missing(COLUMN)"),
        ("sex == ▶“F”", "straight quotes"),
        ("▶'age' > 40", "a column's name takes backticks"),
        ("▶a > 1,5", "a decimal number takes a point"),
        ("▶a[0] > 1", "has no place"),
        ("(▶lambda: 1)()", "has no place"),
        ("a > ▶1e999", "has no place"),
    ],
)
def test_an_error_points_at_the_place(marked, fault):
    with pytest.raises(InputError) as caught:
        condition(marked.replace("▶", ""))
    assert fault in str(caught.value)
    assert str(caught.value).endswith(marked)


@pytest.mark.parametrize("text", ["-" * 5000 + "a", "a" + " + a" * 3000, "(a < " * 40 + "a" + " < a)" * 40])
def test_an_oversized_expression_is_refused(text):
    with pytest.raises(InputError):
        condition(text)


def test_a_site_takes_no_text_and_no_tree_past_the_limits():
    deep = wide = to_plain(Column("a"))
    for _ in range(2000):
        deep = {"type": "call", "function": "abs", "arguments": [deep]}
    unknown = {"type": "call", "function": "eval", "arguments": [wide]}
    for where in ("a > 1", deep, unknown, {"type": "call", "function": "and", "arguments": [wide] * 9999}):
        with pytest.raises(InputError, match="--where takes an expression"):
            Spec.of({"where": where})


def test_a_cohort_is_pandas_and_each_condition_is_counted():
    frames = clinics()
    pooled = pd.concat(frames.values())
    result = run(frames, target="y", where="age >= 45 and sex == 'F'", define="z = dose / age", drop="dose")
    kept = pooled.query("age >= 45 and sex == 'F'")
    X = np.column_stack([np.ones(len(kept)), kept.age, kept.arm, kept.dose / kept.age])
    np.testing.assert_allclose(result.parameters, np.linalg.lstsq(X, kept.y)[0])
    assert [step.rows for step in result.flow.exclusions] == [
        (pooled.age < 45).sum(),
        (pooled.age >= 45).sum() - len(kept),
    ]


def test_a_label_that_a_site_spells_otherwise_is_not_passed_over():
    frames = clinics()
    frames["west"]["sex"] = frames["west"].sex.map({"F": "woman", "M": "man"})
    with pytest.raises(InputError, match="sex"):
        run(frames, formula="y ~ age", where="sex != 'F'")
    result = run(clinics(), formula="y ~ age", where="sex != 'Female'")
    assert "no row, or nearly none, has sex = Female at east, north, west" in result.warnings[0]


def test_a_condition_on_a_column_that_sites_code_differently_stops():
    frames = {name: frame.assign(sex=(frame.sex == "F") * 1) for name, frame in clinics().items()}
    frames["west"]["sex"] += 1
    with pytest.raises(InputError, match="sex"):
        run(frames, formula="y ~ age", where="sex == 1")


def test_a_missing_code_may_be_left_out_by_the_condition_and_else_stops():
    frames = clinics()
    frames["west"].loc[:9, "age"] = -999
    assert run(frames, formula="y ~ dose", where="age > 0").rows == 440
    with pytest.raises(InputError, match="column age holds -999 at west"):
        run(frames, formula="y ~ dose", where="age < 60")


def test_a_named_level_needs_its_rows_in_the_federation_and_is_the_baseline_if_first():
    frames = clinics()
    for frame in frames.values():
        frame.loc[:2, "sex"] = "X"
    assert "sex=(rare)" in run(frames, formula="y ~ sex").coefficients
    assert list(run(frames, formula="y ~ sex", levels="sex=M,X").coefficients)[1:] == ["sex=F", "sex=X"]


def test_standing_sites_refuse_a_cohort_that_differs_by_a_row_and_hide_small_counts():
    frames = clinics()
    frames["west"].loc[0, "age"] = 86.5
    parties = Parties()
    parties.run(frames, **job_spec({"formula": "y ~ sex*dose"}).changes())
    options = job_spec({"formula": "y ~ sex*dose", "where": "age != 86.5"}).changes()
    with pytest.raises(InputError, match="differ by only a few"):
        parties.run(frames, **options)
    flow = parties.run(frames, pad=True, **options).result.flow
    assert flow.lines()[1] == ("left out: fails age != 86.5", "under 5")
    assert flow.exclusions[0].rows is None


@pytest.mark.parametrize(
    "one_row", ["(age == 86.5)", "(age > 86) * (age < 87)", "exp(-1e6 * (age - 86.5)**2)"]
)
def test_two_jobs_read_a_cell_through_a_definition_unless_the_sites_have_rules(one_row):
    frames = clinics()
    frames["west"].loc[0, "age"] = 86.5

    def total(parties, value):
        options = job_spec({"formula": "z ~ 1", "define": f"z = {value}"}).changes()
        result = parties.run(frames, **options).result
        return result.parameters[0] * result.rows

    attack = f"y * (1 - {one_row})"
    assert total(Parties(NO_RULES), "y") - total(Parties(NO_RULES), attack) == pytest.approx(
        frames["west"].y[0]
    )
    with pytest.raises(InputError, match="sets too few rows apart"):
        total(Parties(), attack)


@SEEDED
@given(
    st.integers(0, 999), st.integers(1, 300), st.integers(-3, 8), st.integers(-6, 6), st.sampled_from([1, 5])
)
def test_pooled_quantiles_are_numpys_or_within_k_ranks(seed, rows, decimals, magnitude, k):
    rng = np.random.default_rng(seed)
    x = np.sort((rng.lognormal(size=rows) - seed % 3).round(decimals) * 10.0**magnitude)
    shares = [0.05, 0.25, 0.5, 0.75]
    (found,) = drive(pooled_quantiles([Sought(x, rows, x.mean(), x.std(), shares)], k), None)
    near = 1e-9 * (np.abs(x).max() or 1)
    if k == 1:
        np.testing.assert_allclose(found, np.quantile(x, shares), atol=near)
    elif rows > 20:
        ranks = np.array(shares) * (rows - 1)
        assert (x[np.maximum(np.floor(ranks).astype(int) - k, 0)] - near <= found).all()
        assert (found <= x[np.minimum(np.ceil(ranks).astype(int) + k, rows - 1)] + near).all()
