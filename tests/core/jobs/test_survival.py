"""Kaplan-Meier curves and the log-rank test, against lifelines on the pooled rows."""

import json

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter, datasets
from lifelines.statistics import multivariate_logrank_test
from lifelines.utils import median_survival_times

import pooled
from gradmesh.present.sheets import findings_summary
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.findings import Findings
from parties import Parties

STUDIES = {
    "lung": (datasets.load_lung, ["time", "status", "sex"]),
    "rossi": (datasets.load_rossi, ["week", "arrest", "fin"]),
    "gbsg2": (datasets.load_gbsg2, ["time", "cens", "tgrade"]),
}
pytestmark = pytest.mark.filterwarnings("ignore:Starting with pandas")  # lifelines' own
JOB = {"kind": "survival", "time": "t", "event": "e", "by": "g"}


def study(name):
    load, columns = STUDIES[name]
    return load()[columns].set_axis(["t", "e", "g"], axis=1)


def trial(rows, seed=0, ratio=1.5, rounding=None):
    rng = np.random.default_rng(seed)
    g = rng.integers(2, size=rows)
    times = np.array([rng.exponential(300 / ratio**g), rng.uniform(0, 900 - 300 * g)])
    times = rounding(times) if rounding else times
    return pd.DataFrame({"t": times.min(axis=0), "e": (times[0] <= times[1]) * 1, "g": g})


def dealt(frame, sites=4):
    return {f"site{i}": frame.iloc[i::sites] for i in range(sites)}


def run(frame, **options):
    return pooled.run(dealt(frame), **JOB | options)


def fitted(frame, curve):
    own = frame if curve.name == "(all)" else frame[frame.g.astype(str) == curve.name]
    return own, KaplanMeierFitter().fit(own.t, own.e)


def statistic(frame):
    return multivariate_logrank_test(frame.t, frame.g, frame.e).test_statistic


def assert_exact(frame, content):
    assert content.exact
    for curve in content.curves:
        own, truth = fitted(frame, curve)
        assert (curve.rows, curve.events) == (len(own), own.e.sum())
        assert set(curve.time) == {0, *own.t[own.e == 1], own.t.max()}
        expected = pd.concat([truth.survival_function_, truth.confidence_interval_], axis=1)
        found = np.array([curve.survival, curve.lower, curve.upper]).T
        np.testing.assert_allclose(found[1:], expected.loc[curve.time[1:]], atol=1e-9)
        for mark in curve.landmarks:
            assert mark.at_risk == (own.t >= mark.time).sum()
            assert mark.survival.value == pytest.approx(truth.predict(mark.time), abs=1e-9)
    test = multivariate_logrank_test(frame.t, frame.g, frame.e)
    assert content.log_rank.statistic == pytest.approx(test.test_statistic, abs=1e-9)
    assert content.log_rank.p_value == pytest.approx(test.p_value, abs=1e-9)


@pytest.mark.parametrize("name", STUDIES)
def test_with_no_rule_all_is_as_in_lifelines(name):
    frame = study(name)
    found = run(frame, min_count=1)
    assert_exact(frame, found.content)
    assert found.rounds <= 2 * 20
    for curve in found.content.curves:
        truth = fitted(frame, curve)[1]
        medians = [truth.median_survival_time_, *median_survival_times(truth.confidence_interval_).iloc[0]]
        median = curve.median
        assert [median.value, median.lower, median.upper] == [None if np.isinf(m) else m for m in medians]


@pytest.mark.parametrize("rounding", [None, lambda t: t // 100, lambda t: t // 30 / 12, lambda t: t * 1e-200])
def test_any_floats_ties_and_times_of_zero_are_exact_too(rounding):
    frame = trial(120, rounding=rounding)
    assert_exact(frame, run(frame, min_count=1).content)


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize("standing", [False, True])
def test_on_intervals_the_estimates_are_near_the_exact_ones(name, standing):
    frame = study(name)
    found = Parties().run(dealt(frame), **JOB).result if standing else run(frame)
    assert not found.content.exact and found.rounds <= 2 * 22
    for curve in found.content.curves:
        own, truth = fitted(frame, curve)
        assert np.abs(curve.survival - truth.predict(curve.time).to_numpy()).max() < 0.05
        assert all(abs(mark.at_risk - (own.t >= mark.time).sum()) <= 3 * 5 for mark in curve.landmarks)
        if curve.median.value:
            assert curve.median.value == pytest.approx(truth.median_survival_time_, rel=0.08)
    assert found.content.log_rank.statistic**0.5 == pytest.approx(statistic(frame) ** 0.5, abs=0.35)


@pytest.mark.parametrize("rounding", [None, lambda t: np.ceil(t / 100)])
def test_unequal_censoring_and_heavy_ties_do_not_bias_the_test(rounding):
    errors = []
    for seed in range(10):
        frame = trial(400, seed, ratio=1.0, rounding=rounding)
        content = run(frame).content
        errors.append(content.log_rank.statistic**0.5 - statistic(frame) ** 0.5)
        for curve in content.curves:
            truth = fitted(frame, curve)[1].predict(curve.time).to_numpy()
            assert np.abs(curve.survival - truth).max() < 0.06
    assert abs(np.mean(errors)) < 0.08 and np.median(np.abs(errors)) < 0.08 and np.abs(errors).max() < 0.5


@pytest.mark.parametrize("min_count", [1, 5])
def test_many_rows_give_a_bounded_number_of_steps(min_count):
    frame = trial(60_000)
    found = run(frame, by=None, min_count=min_count)
    (curve,) = found.content.curves
    assert not found.content.exact and 100 < len(curve.time) < 250 and found.rounds <= 2 * 22
    assert np.abs(curve.survival - fitted(frame, curve)[1].predict(curve.time).to_numpy()).max() < 0.002


def test_a_median_beyond_a_curve_that_stops_early_is_not_called_unreached():
    frame = study("rossi")
    assert run(frame, min_count=1).content.sheets()[0].rows[0][3] == "not reached"
    assert run(frame).content.sheets()[0].rows[0][3].startswith("over ")


def test_by_site_with_a_cohort():
    sites = dealt(study("lung"))
    found = pooled.run(sites, **JOB | {"by": "site", "where": "g == 1", "min_count": 1})
    frame = pd.concat([own[own.g == 1].assign(g=name) for name, own in sites.items()])
    assert_exact(frame, found.content)
    assert not found.warnings and found.flow.exclusions[0].rows == 90


def test_the_event_is_agreed_across_spellings_and_named():
    frame = trial(200)
    plain = run(frame).content.curves

    def coded(*pairs, **options):
        sites = dealt(frame).items()
        sites = {n: own.assign(e=np.array(pair)[own.e]) for (n, own), pair in zip(sites, pairs, strict=True)}
        return pooled.run(sites, **JOB | options)

    assert coded(["no", "yes"], [0, 1], ["No", "Yes"], ["N", "Y"]).content.curves == plain
    twos = coded(*[[1, 2]] * 4)
    assert twos.content.curves == plain and "The event is e = 2;" in findings_summary(twos)
    words = [["alive", "dead"]] * 2 + [["survived", "died"]] * 2
    assert coded(*words, positive="dead,died").content.curves == plain
    with pytest.raises(InputError, match=r"e is coded 0/1 at site0.* but 1/2 at site3"):
        coded([0, 1], [0, 1], [0, 1], [1, 2])
    assert run(frame.assign(e=1)).content.curves[0].events == 200


def test_levels_give_the_order_and_a_level_that_no_one_site_has_often():
    frame = trial(400).astype({"g": str}).assign(e=lambda own: own.e.mask(own.index < 16, own.index // 8))
    frame.loc[:15, "g"] = "x"
    names = [curve.name for curve in run(frame).content.curves]
    assert names == ["(all)", "0", "1", "(rare)"]
    assert [curve.name for curve in run(frame, levels="g=x,1").content.curves] == ["(all)", "x", "1", "0"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"time": None}, "give --time"),
        ({}, {"by": "e"}, "must name different columns"),
        ({}, {"levels": "e=1"}, "--levels is for the column in --by"),
        ({}, {"positive": "dead"}, "--positive names none of the labels of e"),
        ({}, {"na": "tt=9"}, "tt"),
        ({"e": 0}, {}, "e is 0 in every row"),
        ({"e": np.arange(200) % 3}, {}, "name those that count as 1"),
        ({"t": -np.arange(200.0)}, {}, "--time must be 0 or more"),
        ({"g": np.arange(200) / 7}, {}, "--by needs a few groups"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        run(trial(200).assign(**change), **options)


def test_the_file_reads_back_and_charts_leave_out_the_pooled_curve():
    found = run(study("lung"))
    assert Findings.from_document(json.loads(found.to_file())).content == found.content
    (chart,) = found.content.charts()
    assert [series.name for series in chart.series] == ["1", "2"]
    assert "log-rank" in found.content.methods()
