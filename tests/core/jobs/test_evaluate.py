"""`evaluate` against scikit-learn, statsmodels and lifelines on the pooled rows."""

import copy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics

import heart
import pooled
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.evaluate.ranks import concordant_pairs
from gradmesh_core.jobs.findings import Findings
from gradmesh_core.jobs.stored_model import to_option

FORMULA = "disease ~ age + sex + C(cp) + thalach"


def evaluate(result, frames, **options):
    return pooled.run(frames, kind="evaluate", model=to_option(result), **options)


def synthetic(seed=0, rows=(150, 200, 250)):
    rng = np.random.default_rng(seed)
    frames = {}
    for name, m in zip("abc", rows, strict=True):
        x = rng.normal(size=m)
        years = rng.uniform(0.5, 3, m)
        columns = {"x": x, "z": rng.normal(size=m), "arm": rng.choice(["p", "q"], m), "years": years}
        columns["size"] = 1e6 + x + rng.normal(size=m)
        columns["falls"] = rng.poisson(years * np.exp(x / 2))
        columns["grade"] = np.array(["i", "ii", "iii"])[np.digitize(x + rng.normal(size=m), [-0.5, 0.5])]
        frames[name] = pd.DataFrame(columns)
    return frames


def delong(y, s):
    wins = (s[y == 1, None] > s[y == 0]) + (s[y == 1, None] == s[y == 0]) / 2
    variance = wins.mean(axis=1).var(ddof=1) / len(wins) + wins.mean(axis=0).var(ddof=1) / len(wins.T)
    return wins.mean() + np.array([-1, 1]) * 1.959963984540054 * variance**0.5


def test_a_logistic_model_has_scikit_learns_scores_pooled_and_at_each_site():
    frames = heart.hospitals()
    result = pooled.run({name: frames[name] for name in heart.SITES[:2]}, formula=FORMULA)
    found = evaluate(result, frames)
    rows = heart.together(frames).dropna(subset="thalach")
    X = np.column_stack([rows.age**0, rows.age, rows.sex, *(rows.cp == cp for cp in (2, 3, 4)), rows.thalach])
    rows["s"] = X @ result.parameters
    content = found.content
    assert found.flow.lines()[1] == ("left out: no thalach", "55")
    for scores, own in [(content.pooled, rows), *((content.by_site[n], g) for n, g in rows.groupby("site"))]:
        y = own.disease.to_numpy()
        s = own.s.to_numpy()
        p = 1 / (1 + np.exp(-s))
        near = content.auc_tolerance if scores is content.pooled else 1e-12
        assert scores.rows == len(y)
        assert scores.auc == pytest.approx(metrics.roc_auc_score(y, s), abs=near)
        assert [scores.auc_lower, scores.auc_upper] == pytest.approx(delong(y, s), abs=near)
        assert scores.brier == pytest.approx(metrics.brier_score_loss(y, p))
        assert scores.log_loss == pytest.approx(metrics.log_loss(y, p))
        assert scores.accuracy == pytest.approx(metrics.accuracy_score(y, p > 0.5))
        level = sm.GLM(y, np.ones(len(y)), sm.families.Binomial(), offset=s).fit(tol=1e-12)
        slope = sm.GLM(y, sm.add_constant(s), sm.families.Binomial()).fit(tol=1e-12)
        assert scores.calibration_intercept == pytest.approx(level.params[0], abs=1e-6)
        assert scores.calibration_slope == pytest.approx(slope.params[1], abs=1e-6)
    assert content.auc_tolerance < 5e-4
    ordered = rows.sort_values("s").disease.to_numpy()
    groups = np.split(ordered, np.cumsum([group.rows for group in content.calibration])[:-1])
    assert [group.observed for group in content.calibration] == pytest.approx([g.mean() for g in groups])
    assert len(groups) == 10
    assert Findings.from_record(found.to_record()).content == content


def test_one_site_has_the_exact_auc():
    frames = heart.hospitals()
    result = pooled.run({"cleveland": frames["cleveland"]}, formula=FORMULA)
    alone = evaluate(result, {"va": frames["va"]}).content
    assert alone.pooled.auc == pytest.approx(evaluate(result, frames).content.by_site["va"].auc, abs=1e-14)
    assert [len(sheet.rows) for sheet in alone.sheets()] == [1, 1]


def test_a_linear_model_far_from_zero():
    result = pooled.run(synthetic(), formula="size ~ x + z")
    frames = synthetic(1)
    rows = pd.concat(frames)
    predicted = sm.add_constant(rows[["x", "z"]]) @ result.parameters
    scores = evaluate(result, frames).content.pooled
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(rows["size"], predicted))
    assert scores.r2 == pytest.approx(metrics.r2_score(rows["size"], predicted))
    assert scores.calibration_slope == pytest.approx(np.polyfit(predicted - 1e6, rows["size"], 1)[0])
    assert scores.calibration_intercept == pytest.approx((rows["size"] - predicted).mean())


def test_rates_are_scored_with_their_exposures_and_weights():
    frames = {name: frame.assign(w=1 + (frame.z > 0)) for name, frame in synthetic().items()}
    result = pooled.run(frames, formula="falls ~ x", family="poisson", exposure="years", case_weights="w")
    frames = {name: frame.assign(w=1 + (frame.z > 0)) for name, frame in synthetic(1).items()}
    rows = pd.concat(frames, ignore_index=True)
    rows = rows.loc[rows.index.repeat(rows.w)]
    s = sm.add_constant(rows.x) @ result.parameters
    predicted = rows.years * np.exp(s)
    scores = evaluate(result, frames).content.pooled
    slope = sm.GLM(rows.falls, sm.add_constant(s), sm.families.Poisson(), exposure=rows.years).fit(tol=1e-12)
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(rows.falls, predicted))
    assert scores.calibration_intercept == pytest.approx(np.log(rows.falls.sum() / predicted.sum()))
    assert scores.calibration_slope == pytest.approx(slope.params.iloc[1])


@pytest.mark.parametrize("options", [{}, {"hidden": "4", "epochs": 2}])
def test_classes_have_accuracy_and_log_loss(options):
    from gradmesh_core.data.readers import read

    frames = {name: frame[["x", "arm", "grade"]] for name, frame in synthetic().items()}
    result = pooled.run(frames, target="grade", **options)
    rows = pd.concat(frames, ignore_index=True)
    p = result.model.means(result.model.scores(read(rows)))
    scores = evaluate(result, frames).content.pooled
    assert scores.log_loss == pytest.approx(metrics.log_loss(rows.grade, p))
    assert scores.accuracy == pytest.approx(np.mean(np.array(["i", "ii", "iii"])[p.argmax(1)] == rows.grade))


@pytest.mark.parametrize("seed", range(10))
def test_concordance_is_lifelines_with_ties_of_every_kind(seed):
    from lifelines.utils import concordance_index

    rng = np.random.default_rng(seed)
    s, time = rng.integers(0, 3 + 5 * seed, (2, 80)).astype(float)
    event = rng.integers(0, 2, 80).astype(float)
    weight = rng.integers(1, 3, 80)
    concordant, pairs = concordant_pairs(s, time, event, weight)
    expected = concordance_index(*(np.repeat(values, weight) for values in (time, -s, event)))
    assert concordant / pairs == pytest.approx(expected)


def test_missing_cells_are_treated_as_the_fit_treated_them():
    frames = {name: frame[["x", "z", "size"]].copy() for name, frame in synthetic().items()}
    frames["a"].loc[:9, "x"] = np.nan
    dropped = evaluate(pooled.run(frames, target="size"), frames)
    assert dropped.flow.lines()[1:] == [("left out: no x", "10"), ("rows used", "590")]
    filled = evaluate(pooled.run(frames, target="size", missing="impute"), frames)
    assert filled.rows == 600
    assert filled.notes == ["missing cells in 10 rows were filled as in the model's fit"]


def test_what_the_model_never_saw_is_not_passed_over():
    frames = synthetic()
    with pytest.raises(InputError, match=r"site d: .* none for this one"):
        evaluate(pooled.run(frames, formula="size ~ x + site"), {"d": frames["a"]})
    by_arm = pooled.run(frames, formula="size ~ x * arm")
    graded = pooled.run(frames, formula="grade ~ x")
    frames["b"].loc[:6, ["arm", "grade"]] = "r"
    (warning,) = evaluate(by_arm, frames).warnings
    assert "arm has a level that the model lacks in 7 rows (at b)" in warning
    assert evaluate(graded, frames).flow.exclusions[0].rows == 7
    with pytest.raises(InputError, match=r"site c: .* none of the model's labels"):
        evaluate(graded, {"c": frames["c"].assign(grade=frames["c"].arm)})


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["parameters"], [1.0]),
        (["parameters", 0], None),
        (["hidden"], [-1]),
        (["encoding"], 3),
        (["encoding", "family"], "os"),
        (["encoding", "labels"], ["a", "b"]),
        (["encoding", "width"], 10**12),
        (["encoding", "features", 0, "fill"], "x"),
        (["encoding", "derivation", "definitions", 0, "value"], {"type": "call", "function": "eval"}),
        (["encoding", "derivation", "terms", 0, "codings"], []),
    ],
)
def test_a_damaged_model_is_refused(path, value):
    frames = synthetic()
    model = part = copy.deepcopy(to_option(pooled.run(frames, formula="size ~ x * z")))
    for step in path[:-1]:
        part = part[step]
    part[path[-1]] = value
    with pytest.raises(InputError, match="the model is damaged"):
        pooled.run(frames, kind="evaluate", model=model)


def test_a_model_too_large_for_a_job_is_refused():
    with pytest.raises(InputError, match="a job can carry 2 MB"):
        pooled.run(synthetic(), kind="evaluate", model={"parameters": [1 / 3] * 200_000})


def test_a_model_of_a_cohort_says_so_when_it_is_scored_on_all_rows():
    frames = synthetic()
    result = pooled.run(frames, formula="size ~ x", where="z > 0")
    assert "fitted where z > 0, but all rows are scored" in evaluate(result, frames).warnings[0]
    assert not evaluate(result, frames, where="z > 0").warnings


def test_a_model_reads_new_files_with_its_own_missing_codes_and_spellings(tmp_path):
    frames = synthetic()
    for frame in frames.values():
        frame["ward"] = np.where(frame.z > 0, "017", "17")
        frame.loc[:5, "x"] = -7
    files = {name: tmp_path / f"{name}.csv" for name in frames}
    for name, frame in frames.items():
        frame.to_csv(files[name], index=False)
    result = pooled.run(files, formula="size ~ x + C(ward)", na="x=-7")
    found = evaluate(result, files)
    assert (found.rows, found.warnings) == (582, [])
    assert found.content.pooled.rmse**2 * 582 == pytest.approx(result.statistics["deviance"])


def test_cox_concordance_counts_the_pairs_within_each_site():
    from lifelines.utils import concordance_index

    import followup

    rows = followup.rossi()
    frames = followup.sites(rows)
    result = pooled.run(frames, formula="~ age + prio + fin", family="cox", **followup.OUTCOME)
    content = evaluate(result, frames).content
    for name, own in frames.items():
        risk = own[["age", "prio", "fin"]] @ result.parameters
        assert content.by_site[name].concordance == pytest.approx(
            concordance_index(own.time, -risk, own.event)
        )
    by_site = [own.concordance for own in content.by_site.values()]
    assert min(by_site) < content.pooled.concordance < max(by_site)
