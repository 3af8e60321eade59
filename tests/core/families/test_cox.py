"""Cox regression, against lifelines and statsmodels on the pooled rows."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import chi2
from statsmodels.duration.hazard_regression import PHReg

import followup
from followup import OUTCOME, by_lifelines, sites, with_indicators
from gradmesh.inputs.options import job_spec
from gradmesh_core.data.readers import read
from gradmesh_core.errors import InputError
from gradmesh_core.objectives.risk_sets import Risks, RiskSets
from parties import Parties
from pooled import run

pytestmark = pytest.mark.filterwarnings("ignore:::lifelines")


def fit(frame, **options):
    return run(sites(frame), **OUTCOME | options)


def by_statsmodels(frame, names, **options):
    columns = with_indicators(frame)[names].to_numpy(float)
    return PHReg(frame.time, columns, frame.event, strata=frame.site.to_numpy(), ties="efron", **options)


def assert_matches(result, truth):
    names = result.model.encoding.names()
    assert sorted(names) == sorted(truth.params_.index)
    np.testing.assert_allclose(result.parameters, truth.params_[names], rtol=1e-6)
    np.testing.assert_allclose(result.std_errors, truth.standard_errors_[names], rtol=1e-6)


@pytest.mark.parametrize("study", [followup.lung, followup.rossi, followup.gbsg2])
def test_it_matches_lifelines_and_statsmodels(study):
    frame = study()
    result = fit(frame)
    truth = by_lifelines(frame)
    assert_matches(result, truth)
    other = by_statsmodels(frame, result.model.encoding.names()).fit()
    np.testing.assert_allclose([result.parameters, result.std_errors], [other.params, other.bse], rtol=1e-6)
    ratio = truth.log_likelihood_ratio_test()
    expected = {
        "events": frame.event.sum(),
        "log_likelihood": truth.log_likelihood_,
        "aic": truth.AIC_partial_,
        "lr_chi2": ratio.test_statistic,
        "lr_p": ratio.p_value,
    }
    assert {name: result.statistics[name] for name in expected} == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize("algorithm", ["lbfgs", "gt"])
def test_other_methods_reach_the_same_fit(algorithm):
    frame = followup.rossi()
    result = fit(frame, algorithm=algorithm)
    truth = fit(frame)
    np.testing.assert_allclose((result.parameters - truth.parameters) / truth.std_errors, 0, atol=1e-5)
    assert result.statistics == pytest.approx(truth.statistics, rel=1e-4)


@pytest.mark.parametrize("study", [followup.lung, followup.rossi, followup.gbsg2])
def test_default_standing_sites_give_the_pooled_fit(study):
    frame = study()
    frame = frame.assign(site=frame.site % 4)
    result = Parties().run(sites(frame), **OUTCOME).result
    assert_matches(result, by_lifelines(frame))
    assert result.statistics["ph_chi2"] == pytest.approx(fit(frame).statistics["ph_chi2"], rel=0.2)


def test_a_formula_has_no_intercept_and_its_levels_keep_their_baseline():
    frame = followup.gbsg2()[["time", "event", "site", "age", "horTh"]]
    truth = by_lifelines(frame.assign(**{"age:horTh=yes": frame.age * (frame.horTh == "yes")}))
    for formula in ("~ age * horTh", "~ age * horTh - 1"):
        assert_matches(fit(frame, formula=formula), truth)


def test_the_later_label_is_the_event_unless_positive_names_it():
    frame = followup.lung()
    expected = fit(frame).parameters
    np.testing.assert_array_equal(fit(frame.assign(event=frame.event + 1)).parameters, expected)
    words = frame.event.map({0: "lost", 1: "dead"})
    np.testing.assert_array_equal(fit(frame.assign(event=words), positive="dead").parameters, expected)


def test_no_row_need_be_censored_but_some_must_have_the_event():
    frame = followup.simulated()
    assert_matches(fit(frame.assign(event=1)), by_lifelines(frame.assign(event=1)))
    with pytest.raises(InputError, match="no row has the event, as event is always 0"):
        fit(frame.assign(event=0))


def test_a_site_with_no_event_adds_nothing():
    frame = followup.simulated()
    result = fit(frame.assign(event=frame.event * (frame.site > 0)))
    assert_matches(result, by_lifelines(frame[frame.site > 0]))


@pytest.mark.parametrize("options", [{}, {"l2": 0.01}, {"formula": "~ a + b + site + altitude"}])
def test_a_column_that_is_constant_within_sites_is_left_out(options):
    frame = followup.simulated()
    result = fit(frame.assign(altitude=frame.site**2 * 0.1 + 0.3), **options)
    assert result.model.encoding.names() == ["a", "b"]
    assert any("altitude left out: the same in all rows at risk" in note for note in result.notes)
    np.testing.assert_allclose(result.parameters, fit(frame, l2=options.get("l2")).parameters)
    with pytest.raises(InputError, match="no column is left"):
        fit(frame, formula="~ site")


def test_columns_that_differ_by_a_constant_of_each_site_are_aliased():
    frame = followup.simulated()
    result = fit(frame.assign(c=frame.b + 7.3 * frame.site))
    assert any("c left out: aliased" in note for note in result.notes)
    assert_matches(result, by_lifelines(frame))


def test_columns_far_from_zero_or_nearly_collinear_keep_their_digits():
    frame = followup.simulated()
    plain = fit(frame)
    np.testing.assert_allclose(fit(frame.assign(b=frame.b + 1e7)).parameters, plain.parameters, rtol=1e-6)
    close = fit(frame.assign(b=frame.a + 1e-6 * frame.b))
    assert close.parameters[1] * 1e-6 == pytest.approx(plain.parameters[1], rel=1e-6)
    for name in ("ph_chi2", "ph_p[a]"):
        assert close.statistics[name] == pytest.approx(plain.statistics[name], rel=1e-3)


@pytest.mark.parametrize("algorithm", ["newton", "lbfgs"])
def test_a_monotone_likelihood_names_its_column(algorithm):
    frame = followup.simulated()
    frame["spared"] = ((frame.event == 0) & (frame.a > 0)).astype(int)
    assert "separation: spared predicts event" in fit(frame, algorithm=algorithm).error
    assert fit(frame, algorithm=algorithm, l2=0.001).status == "converged"
    assert "separation: spared " in fit(frame.assign(spared=-frame.time), algorithm=algorithm).error


def test_offsets_match_statsmodels():
    frame = followup.rossi()
    frame["known"] = 0.1 * frame.pop("prio") + 3
    result = fit(frame, offset="known")
    truth = by_statsmodels(frame, result.model.encoding.names(), offset=frame.known.to_numpy()).fit()
    np.testing.assert_allclose([result.parameters, result.std_errors], [truth.params, truth.bse], rtol=1e-6)


def test_case_weights_match_lifelines():
    frame = followup.rossi()
    frame["cases"] = np.random.default_rng(0).integers(0, 4, len(frame))
    result = fit(frame, case_weights="cases")
    truth = by_lifelines(frame[frame.cases > 0], weights_col="cases")
    assert_matches(result, truth)
    assert result.statistics["log_likelihood"] == pytest.approx(truth.log_likelihood_)
    assert result.statistics["lr_chi2"] == pytest.approx(truth.log_likelihood_ratio_test().test_statistic)


@pytest.mark.parametrize("penalty", [{"l2": 0.05}, {"l1": 0.02}])
def test_a_penalised_fit_meets_its_conditions_of_optimality(penalty):
    frame = followup.rossi()
    result = fit(frame, **penalty)
    names = result.model.encoding.names()
    spread = frame[names].std(ddof=0).to_numpy()
    slope = by_statsmodels(frame, names).score(result.parameters) / spread / len(frame)
    w = result.parameters * spread
    pull = penalty.get("l2", 0) * w + penalty.get("l1", 0) * np.sign(w)
    np.testing.assert_allclose(slope[w != 0], pull[w != 0], atol=1e-8)
    assert (np.abs(slope[w == 0]) <= penalty.get("l1", 0)).all()
    assert (w == 0).any() == ("l1" in penalty)


def test_it_predicts_the_relative_hazard():
    frame = followup.simulated()
    model = (result := fit(frame)).model
    predicted = model.means(model.scores(model.derived(read(frame[["b", "a"]]))))
    np.testing.assert_allclose(predicted, np.exp(frame[["a", "b"]] @ result.parameters))


@pytest.mark.parametrize("options", [{}, {"formula": "~ age + fin", "where": "prio < 9"}, {"l2": 0.1}])
def test_the_recorded_options_repeat_the_fit(options):
    shards = sites(followup.rossi())
    first = run(shards, **OUTCOME, **options)
    assert job_spec(first.job["options"]).family == "cox"
    np.testing.assert_array_equal(run(shards, **first.job["options"]).parameters, first.parameters)


def test_the_check_of_proportional_hazards_is_the_score_test_of_a_product_with_time():
    """The truth is statsmodels' score and Hessian, on rows that are cut at every event time."""
    frame = followup.rossi()[["time", "event", "site", "age", "fin"]].iloc[:200]
    result = fit(frame)
    events = frame[frame.event == 1]
    by_site = events.groupby("site").time
    events = events.assign(g=(by_site.rank() - 0.5) / by_site.transform("size"))
    cut = frame.merge(events[["site", "time", "g"]].drop_duplicates(), on="site", suffixes=("_end", ""))
    cut = cut[cut.time <= cut.time_end]
    cut = cut.assign(
        event=cut.event * (cut.time == cut.time_end), age_g=cut.age * cut.g, fin_g=cut.fin * cut.g
    )
    cut["site"] = cut.groupby(["site", "time"]).ngroup()
    for name, added in {"ph_p": ["age_g", "fin_g"], "ph_p[age]": ["age_g"], "ph_p[fin]": ["fin_g"]}.items():
        model = by_statsmodels(cut, ["age", "fin", *added])
        at = np.append(result.parameters, [0.0] * len(added))
        statistic = model.score(at) @ np.linalg.solve(-model.hessian(at), model.score(at))
        assert result.statistics[name] == pytest.approx(chi2.sf(statistic, len(added)), rel=1e-6)


def test_it_warns_only_if_hazards_are_clearly_not_proportional():
    frame = followup.simulated(rows=600)
    assert not fit(frame).warnings
    crossing = frame.assign(
        arm=frame.index % 2, time=np.where(frame.index % 2, frame.time**3 / 20, frame.time)
    )
    (warning,) = fit(crossing).warnings
    assert "not proportional" in warning and "arm (p = " in warning


def random_site(seed, scale=1.0):
    rng = np.random.default_rng(seed)
    event = np.append(rng.integers(0, 2, 29), 1)
    return rng.integers(0, 8, 30), event, rng.uniform(0.5, 2, 30), rng.normal(size=(30, 2)) * scale


@pytest.mark.parametrize("scale", [1, 300, 1e5])
@pytest.mark.parametrize("seed", range(4))
def test_the_loss_and_its_derivatives_follow_the_definition_at_any_scores(seed, scale):
    time, event, weight, X = random_site(seed)
    s = X @ [scale, -scale]
    loss = -(weight * event) @ s
    gradient = -(weight * event) @ X
    hessian = np.zeros((2, 2))
    for t in np.unique(time[event == 1]):
        tied = (time == t) & (event == 1)
        for k in range(tied.sum()):
            logs = np.where(time >= t, s + np.log(weight * (1 - tied * k / tied.sum())), -np.inf)
            mean = softmax(logs) @ X
            loss += weight[tied].mean() * logsumexp(logs)
            gradient += weight[tied].mean() * mean
            hessian += weight[tied].mean() * ((X - mean).T * softmax(logs)) @ (X - mean)
    sets = RiskSets(time, event, weight)
    X = X[sets.order]
    risks = Risks(sets, s[sets.order])
    assert risks.loss == pytest.approx(loss)
    np.testing.assert_allclose(-risks.residuals @ X, gradient, atol=1e-8)
    np.testing.assert_allclose(risks.information(X, risks.means(X)), hessian, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_a_score_residual_is_the_gradients_change_with_that_rows_weight(seed):
    time, event, weight, X = random_site(seed)
    order = RiskSets(time, event, weight).order

    def at(weight):
        return Risks(RiskSets(time, event, weight), X[order] @ [0.5, -1])

    steps = 1e-6 * np.diag(weight)[order]
    changes = [
        (at(weight + step).residuals - at(weight - step).residuals) @ X[order] / 2e-6 for step in steps
    ]
    np.testing.assert_allclose(at(weight).score_residuals(X[order]), changes, atol=1e-6)


@pytest.mark.parametrize("se", ["robust", "cluster:family"])
def test_robust_and_clustered_errors_match_lifelines(se):
    """With no ties, as lifelines' score residuals leave Efron's rule out."""
    frame = followup.simulated()
    frame["family"] = frame.index // 12 * 3 + frame.site
    if se == "robust":
        truth = by_lifelines(frame.drop(columns="family"), robust=True)
    else:
        truth = by_lifelines(frame, cluster_col="family")
    assert_matches(fit(frame, formula="~ a + b", se=se), truth)
