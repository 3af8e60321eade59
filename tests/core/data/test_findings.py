"""Set-up gives the right fit or stops, and following its advice gives the right fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gradmesh
import small_jobs
from gradmesh_core.data.describe import describe
from gradmesh_core.data.readers import read
from gradmesh_core.data.shard import Shard
from gradmesh_core.errors import InputError
from gradmesh_core.graphs import build
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.data_plan import data_plan
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.simulator import drive
from pooled import run
from support import ROOT

SITES = ["leeds", "york", "hull"]


@pytest.fixture
def frame():
    rng = np.random.default_rng(7)
    frame = pd.DataFrame({"age": rng.integers(20, 90, 300) * 1.0, "bmi": rng.normal(26, 4, 300).round(1)})
    frame["smoker"] = rng.integers(0, 2, 300)
    frame["y"] = (90 + frame.age / 2 + frame.bmi + 8 * frame.smoker + rng.normal(0, 9, 300)).round(1)
    return frame


def thirds(frame, **changes):
    """Three sites, each with its own change, if any."""
    parts = {name: frame.iloc[100 * i : 100 * i + 100].copy() for i, name in enumerate(SITES)}
    return {name: changes[name](part) if name in changes else part for name, part in parts.items()}


def recoded(column, no, yes):
    return lambda part: part.assign(**{column: np.where(part[column] == 1, yes, no)})


def files(sites, folder):
    for name, part in sites.items():
        part.to_csv(folder / f"{name}.csv", index=False)
    return [folder / f"{name}.csv" for name in sites]


def reference(frame, model=sm.OLS):
    frame = pd.get_dummies(frame.dropna(), drop_first=True, dtype=float)
    options = {} if model is sm.OLS else {"disp": 0, "tol": 1e-12}
    return model(frame.pop("y"), sm.add_constant(frame)).fit(**options)


def assert_fits(result, frame, model=sm.OLS):
    expected = reference(frame, model)
    np.testing.assert_allclose(result.parameters, expected.params, rtol=1e-6)
    np.testing.assert_allclose(result.std_errors, expected.bse, rtol=1e-5)


def binary(frame):
    return frame.assign(y=(frame.y > 145) * 1)


def test_a_null_effect_is_found_in_one_run_of_twenty_with_a_confounder_missing():
    found = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        severity = rng.normal(size=900)
        treated = (1.5 * severity + rng.logistic(size=900) > 0) * 1
        y = (1.5 * severity + rng.logistic(size=900) > 1) * 1
        severity[rng.random(900) < 0.2 + 0.2 * treated] = np.nan
        trial = pd.DataFrame({"treated": treated, "severity": severity, "y": y})
        found += run([trial], nodes=3, target="y", l2=0).tests()["p_values"][1] < 0.05
    print(f"an effect in {found} of 200 runs")
    assert 4 <= found <= 17  # the middle 97% of a binomial with p = 0.05


def test_only_the_columns_that_are_fitted_cost_rows(frame):
    frame["ward"] = np.resize(["a", "b", "c", "d", "e", "f", "g"], 300)
    frame.loc[::10, "bmi"] = np.nan
    frame.loc[1::25, "ward"] = None
    often = np.arange(300) % 3 > 0
    unused = pd.DataFrame({"seen": "2020-01-02", "patient_id": range(300), "unit": "mg", "dose": 2.5})
    unused = unused.assign(note=[f"n{i}" for i in range(300)], odd=np.arange(300) == 4).mask(pd.Series(often))
    unused = unused.astype({"odd": float}).assign(empty=np.nan)
    result = run(thirds(frame.join(unused)), target="y", as_is="empty")
    assert_fits(result, frame)
    assert "42 rows with a missing cell left out (bmi: 30, ward: 12)" in result.notes
    assert {note.split()[1] for note in result.notes if note.startswith("column")} == set(unused)


def test_an_array_with_gaps_and_a_penalty_or_a_wish_to_impute(frame):
    frame.loc[::10, "bmi"] = np.nan
    pair = (frame.drop(columns="y").to_numpy(), frame.y.to_numpy())
    assert_fits(run([pair], nodes=3), frame)
    imputed = run([pair], nodes=3, missing="impute")
    np.testing.assert_allclose(imputed.parameters, reference(frame.fillna(frame.mean())).params)
    assert imputed.std_errors is None
    assert run([pair], nodes=3, l2=0.1).rows == run(thirds(binary(frame)), target="y").rows == 300


def test_losing_a_site_or_half_the_rows_stops_the_job(frame):
    sites = thirds(frame, york=lambda part: part.assign(bmi=np.nan))
    with pytest.raises(InputError, match=r"site york: no row .* for lack of bmi; --drop"):
        run(sites, target="y")
    assert_fits(run(sites, target="y", drop="bmi"), frame.drop(columns="bmi"))
    frame.loc[np.arange(300) % 3 > 0, "bmi"] = np.nan
    with pytest.raises(InputError, match=r"200 of 300 rows .*\(bmi: 200\).*--missing drop"):
        run(thirds(frame), target="y")
    assert_fits(run(thirds(frame), target="y", missing="drop"), frame)


@pytest.mark.parametrize(
    "pair", [("N", "Y"), (0, 1), (False, True), ("f", "t"), ("nein", "ja"), ("Non", "Oui"), ("НЕТ", "ДА")]
)
@pytest.mark.parametrize("options", [{}, {"positive": "y", "baseline": "smoker=false"}])
def test_spellings_of_yes_and_no_are_one(frame, tmp_path, pair, options):
    frame = binary(frame)

    def spelled(no, yes):
        return lambda part: recoded("y", no, yes)(recoded("smoker", no, yes)(part))

    paths = files(thirds(frame, leeds=spelled(*pair), york=spelled("No", "Yes")), tmp_path)
    result = gradmesh.simulate(paths, target="y", l2=0, **options)
    assert_fits(result, frame, sm.Logit)
    new = spelled("nee", "JA")(frame)
    np.testing.assert_allclose(result.predict_proba(new)[:, 1], reference(frame, sm.Logit).predict())


def test_a_model_of_zeros_and_ones_predicts_from_yes_and_no(frame):
    result = gradmesh.simulate(thirds(frame), target="y")
    np.testing.assert_allclose(
        result.predict(recoded("smoker", "no", "Y")(frame)), reference(frame).predict()
    )


def test_a_rare_yes_joins_the_others_and_does_not_leave(frame):
    frame.loc[200:, "smoker"] = (np.arange(100) < 3) * 1
    sites = thirds(frame, leeds=recoded("smoker", "No", "Yes"), hull=recoded("smoker", "nein", "ja"))
    assert_fits(run(sites, target="y"), frame)
    plan = data_plan(Spec(target="y"), Policy())
    hull = sites["hull"].assign(bmi=[-999, *sites["hull"].bmi[1:]], dose=[7.25] * 4 + [0] * 96)
    said = repr(describe(Shard.of(read(hull), plan, 0), plan))
    assert "nein" in said and not any(value in said for value in ("'ja'", "999", "7.25"))


@pytest.mark.parametrize(
    "levels", [["N", "S", "E", "W", "Y"], ["NO", "SE", "SI", "DK"], ["Y", "N", "T", "F", "A", "C", "D", "E"]]
)
def test_letters_and_countries_are_not_answers(frame, levels):
    frame["code"] = np.resize(levels, 300)
    assert_fits(run(thirds(frame), target="y"), frame)


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ((0, 1), (1, 2)),
        ((0, 1), (-1, 1)),
        (("F", "M"), ("female", "male")),
        (("F", "M"), ("F", "T")),
        (("F", "M"), ("W", "M")),
        (("No", "Yes"), (2, 1)),
        (("alive", "dead"), ("survived", "died")),
    ],
)
@pytest.mark.parametrize("column", ["smoker", "y"])
def test_other_pairs_stop_the_job(frame, usual, other, column):
    same = recoded(column, *usual)
    sites = thirds(binary(frame), leeds=same, york=recoded(column, *other), hull=same)
    positive = "F" if "W" in other else usual[1]  # with M, both pairs would be settled
    for options in ({}, {"positive": positive} if column == "y" else {"categorical": "smoker"}):
        with pytest.raises(InputError, match=rf"column {column} is coded .*york.*--as-is {column}"):
            run(sites, target="y", **options)


def test_shifted_codes_in_an_array_or_with_a_rare_value_stop_it_too(frame):
    sites = thirds(frame, york=recoded("smoker", 1, 2))
    with pytest.raises(InputError, match="column 3 is coded 0/1 at leeds, hull but 1/2 at york"):
        run({name: (part.drop(columns="y").to_numpy(), part.y) for name, part in sites.items()})
    sites["york"]["smoker"] = [2] * 3 + [1] * 97
    with pytest.raises(InputError, match="but 1/a rare value at york"):
        run(sites, target="y")


def test_naming_a_label_of_each_pair_settles_a_target(frame):
    usual = recoded("y", "alive", "dead")
    sites = thirds(binary(frame), leeds=usual, york=recoded("y", "survived", "died"), hull=usual)
    assert_fits(run(sites, target="y", positive="dead,died", l2=0), binary(frame), sm.Logit)


def test_values_that_really_differ_by_site(frame):
    frame["year"] = np.repeat([2018, 2019, 2020], 100) + np.resize([0, 0, 1, 1], 300)
    site = np.repeat(["l", "m", "n"], 100)
    frame["ward"] = np.char.add(site, np.resize(["1", "2", "3"], 300))
    frame["arm"] = np.where(np.resize([0, 1, 1, 0, 1], 300), np.repeat(["x", "x", "z"], 100), "control")
    frame["arm"] = frame.arm.mask((frame.index < 200) & (frame.index % 7 == 0), "z")
    assert_fits(run(thirds(frame), target="y"), frame)
    frame["ward"] = np.char.add(site, np.resize(["1", "2"], 300))
    with pytest.raises(InputError, match="--as-is ward"):
        run(thirds(frame), target="y")
    assert_fits(run(thirds(frame), target="y", as_is="ward"), frame)


@pytest.mark.parametrize("codes", [["AA", "Aa", "aa"], ["0117", "117", "205"], ["250.1", "250.10", "401.9"]])
def test_spellings_that_differ_in_one_file_are_levels(frame, tmp_path, codes):
    frame["code"] = [*np.resize(codes, 200), *np.resize(codes[1:], 100)]
    paths = files(thirds(frame), tmp_path)
    gradmesh.simulate(paths, target="y", categorical="code").save(tmp_path / "model.json")
    result = gradmesh.load(tmp_path / "model.json")
    assert_fits(result, frame)
    np.testing.assert_allclose(np.hstack(list(map(result.predict, paths))), reference(frame).predict())


def test_two_codes_stay_apart_where_each_site_has_one_of_them_rarely(frame):
    frame["gene"] = ["AA"] * 97 + ["Aa"] * 100 + ["AA"] * 103
    assert_fits(run(thirds(frame), target="y"), frame)


def test_a_slip_joins_its_word_and_a_habit_is_a_level_with_a_warning(frame):
    frame["sex"] = np.resize(["Female", "Female", "Male"], 300)
    sites = thirds(frame, york=lambda part: part.assign(sex=part.sex.str.lower()))
    sites["leeds"].loc[[2, 5], "sex"] = "male"
    result = run(sites, target="y")
    assert_fits(result, frame)
    assert not result.warnings
    sites["leeds"].loc[range(2, 30, 3), "sex"] = "male"
    assert "has both 'Male' and 'male'" in run(sites, target="y").warnings[0]
    with pytest.raises(InputError, match="'Male' and 'male' of sex differ only in spelling"):
        run(sites, target="sex")


def test_a_model_of_version_1_matches_levels_as_it_did():
    rows = pd.DataFrame({"dose": 0.0, "ward": ["b", "B", "a"]})
    np.testing.assert_allclose(gradmesh.load(ROOT / "tests/stored/model-1.json").predict(rows), [4, 4, 1])


def test_categorical_wins_over_dates(frame, tmp_path):
    frame["visit"] = np.resize(["2020-01-01", "2020-06-01", "2021-01-01"], 300)
    assert_fits(run(files(thirds(frame), tmp_path), target="y", categorical="visit"), frame)


@pytest.mark.parametrize("name", ["id", "PatientID", "MRN", "subject", "Record No.", "index", "hadm_id"])
@pytest.mark.parametrize("split", ["even", "random"])
def test_an_identifier_is_left_out_unless_the_job_keeps_it(frame, name, split):
    numbered = frame.assign(**{name: np.random.default_rng(0).choice(10**7, 300, replace=False)})
    result = run([numbered], nodes=30, split=split, target="y")
    assert_fits(result, frame)
    assert result.notes == [f"column {name} left out: it is an identifier; --as-is keeps it"]
    assert_fits(run([numbered], nodes=3, target="y", as_is=name), numbered)


@pytest.mark.parametrize("name", ["year", "t", "x", "time_index", "lipid", "patients", "day"])
def test_a_predictor_that_counts_up_stays(frame, name):
    frame[name] = np.arange(1700, 2000)
    assert_fits(run(thirds(frame), target="y"), frame)


@pytest.mark.parametrize(
    ("column", "code"), [("bmi", -99), ("age", -1), ("age", -9), ("smoker", -9), ("y", -999), ("bmi", -99.9)]
)
@pytest.mark.parametrize("rows", [1, 6])
def test_a_missing_code_stops_the_job_until_it_is_declared(frame, tmp_path, column, code, rows):
    frame.loc[100 : 99 + rows, column] = code
    paths = files(thirds(frame), tmp_path)
    advice = f"--na {column}={code if rows >= 5 else 'CODE'} "
    with pytest.raises(InputError, match=rf"column {column} holds .* at york, .*{advice}.*--as-is {column}"):
        run(paths, target="y")
    assert_fits(run(paths, target="y", as_is=column), frame)
    clean = frame.replace({column: code}, np.nan)
    for na in (code, f"{column}={code}", {column: [code]}):
        gradmesh.simulate(paths, target="y", na=na).save(tmp_path / "model.json")
        result = gradmesh.load(tmp_path / "model.json")
        assert_fits(result, clean)
        np.testing.assert_allclose(result.predict(paths[1]), result.predict(clean[100:200]))


def test_a_code_far_below_signed_values_or_in_an_array(frame):
    frame["bmi"] -= 26
    frame.loc[7, "bmi"] = -9999
    pair = (frame.drop(columns="y").to_numpy(), frame.y)
    with pytest.raises(InputError, match=r"column 2 holds .* at site-1"):
        run([pair], nodes=3)
    assert_fits(run([pair], nodes=3, na=-9999), frame.replace(-9999, np.nan))


@pytest.mark.parametrize(
    "values", [[-1, 1], [-1, 0, 1], range(-9, 30), [-9, -4, 0, 3, 8], [-1, -0.5, 0.25, 1]]
)
def test_real_negative_numbers_are_fitted(frame, values):
    frame["change"] = np.resize(list(values), 300)
    assert_fits(run(thirds(frame.sort_values("change")), target="y"), frame)


@pytest.mark.parametrize("baseline_has_target", [False, True])
def test_records_spread_over_rows_stop_the_job_until_they_are_filled(frame, baseline_has_target):
    long = frame.assign(subject=np.arange(300) // 4 + 500)
    is_first = long.index % 4 == 0
    long[["age", "bmi"]] = long[["age", "bmi"]].where(pd.Series(is_first), axis=0)
    long["y"] = long.y.where(~is_first | baseline_has_target)
    for shards, options in ((thirds(long), {"l2": 1}), ([long], {"nodes": 3, "split": "random"})):
        with pytest.raises(InputError, match=r"each subject is spread over several rows.* lack age, bmi"):
            run(shards, target="y", **options)
    long[["age", "bmi"]] = long[["age", "bmi"]].ffill()
    assert_fits(run(thirds(long), target="y"), long.drop(columns="subject"))


def test_a_point_that_marks_thousands_at_one_site(frame, tmp_path):
    frame = frame.round().astype(int).assign(income=np.arange(300) * 211 % 60_000 + 20_001)
    paths = files(thirds(frame), tmp_path)
    york = thirds(frame)["york"]
    york.assign(income=york.income / 1000).to_csv(paths[1], sep="\t", index=False, float_format="%.3f")
    with pytest.raises(InputError, match=r"column income .* may mark thousands at york"):
        run(paths, target="y")


@pytest.mark.parametrize("nodes", [1, 2, 3, 7, 20])
@pytest.mark.parametrize("split", ["even", "random", "label"])
def test_the_guess_of_the_family_does_not_depend_on_the_cut(nodes, split):
    X = np.random.default_rng(0).normal(size=(63, 1))
    assert run([(X, np.arange(63) % 21 * 3)], nodes=nodes, split=split).family == "linear"
    with pytest.raises(InputError, match="give --family"):
        run([(X, np.arange(63) % 20 * 3)], nodes=nodes, split=split)


def test_many_whole_numbers_in_separate_files_are_a_quantity():
    x = np.arange(21.0)
    assert run([(part[:, None], part**3) for part in np.split(x, 3)]).family == "linear"


@pytest.mark.parametrize("options", [{"family": "softmax"}, {"positive": "1,2"}])
def test_a_label_is_never_found_only_in_held_out_rows(frame, options):
    frame["y"] = [2, *binary(frame).y[1:]]
    for seed in range(8):
        result = run(thirds(frame), target="y", holdout=0.5, seed=seed, min_count=1, **options)
        assert result.holdout["rows"] == 150 and np.isfinite(result.holdout["log_loss"])


def test_the_column_that_names_the_sites_is_said_to_be_left_out(frame):
    result = run([frame.assign(town=np.repeat(SITES, 100))], split="column:town", target="y")
    assert result.notes == ["hull, leeds, york: column town left out: it names the sites"]


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda bmi: 0.0, "column bmi is constant, or nearly so, at york but"),
        (lambda bmi: bmi.where(bmi.index % 4 == 0), "column bmi is mostly missing at york"),
        (lambda bmi: bmi / 100, "column bmi may be on another scale at some site: it is far smaller at york"),
        (lambda bmi: bmi * 2.2, "column bmi may be on another scale at some site: it is far larger at york"),
    ],
)
def test_a_column_that_is_odd_at_one_site_gives_a_warning_and_costs_no_round(frame, change, warning):
    sound = run(thirds(frame), target="y", missing="impute")
    odd = run(
        thirds(frame, york=lambda part: part.assign(bmi=change(part.bmi))), target="y", missing="impute"
    )
    assert sound.warnings == [] and odd.rounds == sound.rounds
    assert len(odd.warnings) == 1 and odd.warnings[0].startswith(warning)


def test_the_swiss_cholesterol_is_found():
    warnings = small_jobs.fit(small_jobs.heart(), **small_jobs.HEART).warnings
    assert any(text.startswith("column chol is constant") and "switzerland" in text for text in warnings)


def test_fractional_counts_and_an_overridden_min_count_give_warnings(frame):
    sites = {name: read(part) for name, part in thirds(frame, leeds=round, hull=round).items()}
    network = build(SITES)
    job = kinds.run(Spec(target="y", family="poisson"), network.mesh, sites, policy=Policy(min_count=8))
    assert drive(job, network.operator()).warnings[:2] == [
        "--min-count 5 was raised to 8 by leeds, york, hull",
        "y is not whole numbers at york, but a Poisson model is of counts",
    ]
