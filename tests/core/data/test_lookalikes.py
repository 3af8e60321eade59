"""Columns that look sound at each site alone: sets of codes, identifiers and codes for a missing cell."""

import csv
import unicodedata

import numpy as np
import pytest
import statsmodels.api as sm
from test_findings import assert_fits, files, frame, thirds  # noqa: F401

from gradmesh_core.errors import InputError
from pooled import run

SMOKING = ("never", "former", "current")


@pytest.fixture
def rows(frame):  # noqa: F811
    return frame


def coded(rows, column, usual, at_york):
    rows = rows.assign(**{column: np.resize(usual, 300)})
    return thirds(rows, york=lambda part: part.assign(**{column: np.resize(at_york, 100)}))


@pytest.mark.parametrize(
    ("usual", "other", "options"),
    [
        (("absent", "present"), (0, 1), {}),
        (("No", "Yes"), ("Unchecked", "Checked"), {}),
        (("M", "F", "unknown"), ("male", "female", "unknown"), {}),
        (("M", "F"), ("Female",), {}),
        ((0, 1, 9), (1, 2, 9), {}),
        ((0, 1, 9), (1, 2), {}),
        ((0, 1, 9), (1, 2, 9), {"categorical": "code"}),
        (SMOKING, (0, 1, 2), {"categorical": "code"}),
    ],
)
def test_codings_that_cannot_be_one_stop_the_job(rows, usual, other, options):
    with pytest.raises(InputError, match=r"column code is coded .*york"):
        run(coded(rows, "code", usual, other), target="y", **options)


@pytest.mark.parametrize("column", ["code", "y"])
@pytest.mark.parametrize(
    ("usual", "other"),
    [(SMOKING, ("nie", "früher", "aktuell")), (SMOKING, ("never", "ex", "current")), ((0, 1, 2), (1, 2, 3))],
)
def test_sets_that_may_differ_give_a_warning(rows, column, usual, other):
    options = {"family": "softmax"} if column == "y" else {}
    warnings = run(coded(rows, column, usual, other), target="y", **options).warnings
    assert warnings[0].startswith(f"column {column} is coded")


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        (SMOKING, ("never", "current")),
        (("M", "F", "unknown"), ("M", "unknown")),
        (("M", "F", "unknown"), ("M", "F")),
        (("Yes", "No", "Maybe"), ("No", "Maybe")),
        ((0, 1, 2, 3), (1, 2, 3)),
    ],
)
def test_a_site_may_hold_a_part_of_the_values(rows, usual, other):
    assert run(coded(rows, "code", usual, other), target="y").warnings == []


def test_labels_that_differ_only_in_punctuation_stop_the_job(rows):
    with pytest.raises(InputError, match=r"'never' and 'never\.' of y differ only in punctuation"):
        run(coded(rows, "y", SMOKING, ("never.", "former", "current")), target="y")


def test_another_word_for_the_event_stops_the_job_until_it_is_named(rows):
    sites = coded(rows, "y", ("died", "home", "ward"), ("deceased", "home", "ward"))
    with pytest.raises(InputError, match=r"column y is coded .*deceased"):
        run(sites, target="y", positive="died")
    events = np.r_[np.arange(100), np.arange(100), np.arange(200, 300)] % 3 == 0
    assert_fits(run(sites, target="y", positive="died,deceased", l2=0), rows.assign(y=events * 1), sm.Logit)


@pytest.mark.parametrize(
    ("at_york", "warning"),
    [
        ((2,), "no row, or nearly so, has the event at york"),
        ((1, np.nan), "every row, or nearly so, has the event at york"),
        ((0, 1, 9), "the label 9 of y counts as 0"),
    ],
)
def test_an_odd_outcome_gives_a_warning(rows, at_york, warning):
    assert run(coded(rows, "y", (0, 1), at_york), target="y", positive="1").warnings[0].startswith(warning)


def test_an_unquoted_na_stops_the_job_where_another_site_has_it_as_a_level(rows, tmp_path):
    rows["country"] = np.resize(["BW", "NA", "ZA"], 300)
    rows.loc[0, "bmi"] = np.nan
    paths = files(thirds(rows), tmp_path)
    assert "--na country= if it is a code" in run(paths[1:], target="y").warnings[0]
    rows[:100].to_csv(paths[0], index=False, quoting=csv.QUOTE_NONNUMERIC)
    with pytest.raises(InputError, match=r"column country has NA among its codes at york, hull"):
        run(paths, target="y")
    assert_fits(run(paths, target="y", na="country="), rows)


@pytest.mark.parametrize("name", ["X", "V1", "...1", "dossier"])
def test_a_first_column_that_counts_the_rows_stops_the_job(rows, name):
    numbered = rows.copy()
    numbered.insert(0, name, np.arange(300) % 100 + 1)
    with pytest.raises(InputError, match=f"column {name} counts the rows"):
        run(thirds(numbered), target="y", holdout=0.2)
    assert_fits(run(thirds(numbered), target="y", drop=name), rows)
    assert_fits(run(thirds(numbered), target="y", as_is=name), numbered)


def test_a_column_that_rises_by_small_steps_gives_a_warning(rows):
    rows.insert(0, "ref", np.cumsum(np.resize([1, 2, 3], 300)))
    assert run(thirds(rows), target="y").warnings[0].startswith("column ref counts up")


@pytest.mark.parametrize(
    ("name", "spell"),
    [("Lfd. Nr.", int), ("patient_id", "P{:04}".format), ("mrn", lambda i: f"{i}{'A' * (i % 9 == 0)}")],
)
def test_an_identifier_is_left_out_however_it_is_spelled(rows, name, spell):
    named = rows.assign(**{name: list(map(spell, range(300)))})
    assert_fits(run(thirds(named), target="y", min_count=1), rows)


@pytest.mark.parametrize("code", [-2, -5, -100, -666])
def test_any_whole_number_far_below_positive_values_stops_the_job(rows, code):
    rows.loc[100:105, "age"] = code
    with pytest.raises(InputError, match=f"column age holds {code} at york"):
        run(thirds(rows), target="y")
    assert_fits(run(thirds(rows), target="y", na=code), rows.replace(code, np.nan))


@pytest.mark.parametrize(
    ("column", "code"), [("age", 999), ("bmi", 99.9), ("smoker", 9), ("smoker", -1), ("y", 9999)]
)
def test_a_doubtful_code_gives_a_warning(rows, column, code):
    rows.loc[100:105, column] = code
    assert f"york; give --na {column}=" in run(thirds(rows), target="y").warnings[0]
    assert run(thirds(rows), target="y", na={column: [code]}).warnings == []


def test_a_point_that_marks_thousands_is_found_in_any_format(rows):
    rows["income"] = np.arange(300) * 211 % 60_000 + 20_001
    with pytest.raises(InputError, match=r"column income .* may mark thousands at york"):
        run(thirds(rows, york=lambda part: part.assign(income=part.income / 1000)), target="y")


def test_a_minus_after_the_number_is_no_label(rows):
    rows["change"] = [f"{x / 10}{'-' * (x % 4 > 0)}" for x in range(300)]
    with pytest.raises(InputError, match="column change holds numbers, but"):
        run(thirds(rows), target="y")


def test_an_accent_matches_in_either_unicode_form(rows):
    towns = ["Bâle", "Genève", "Zürich", "Bern"]
    sites = coded(rows, "town", towns, [unicodedata.normalize("NFD", town) for town in towns])
    assert_fits(run(sites, target="y"), rows.assign(town=np.resize(towns, 300)))
