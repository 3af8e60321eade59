"""Cross-validation against scikit-learn, statsmodels and lifelines, given the same folds."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn import metrics
from sklearn.linear_model import Lasso, LogisticRegression

import heart
import pooled
from gradmesh.inputs.options import job_spec
from gradmesh_core import simulator
from gradmesh_core.data.readers import read
from gradmesh_core.errors import InputError
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.context import Checkpoint
from gradmesh_core.jobs.data_plan import reading
from gradmesh_core.jobs.folds import deal
from gradmesh_core.jobs.network_of import network_of
from gradmesh_core.jobs.result import Result
from gradmesh_core.protocol.records import as_record
from gradmesh_proto import codec

FORMULA = "disease ~ age + sex + C(cp) + thalach"


def hospitals():
    columns = ["disease", "age", "sex", "cp", "thalach"]
    return {name: frame[columns].dropna() for name, frame in heart.hospitals().items()}


def synthetic(rows=120):
    rng = np.random.default_rng(1)
    frames = {}
    for name in "abc":
        frame = pd.DataFrame(rng.normal(size=(rows, 6)) * [1, 2, 3, 4, 5, 6], columns=list("uvwxyz"))
        frame["years"] = rng.uniform(0.5, 3, rows)
        frame["size"] = 50 + 3 * frame.u - frame.v + 5 * rng.normal(size=rows)
        frame["falls"] = rng.poisson(frame.years * np.exp(frame.u / 2))
        frame["time"] = np.ceil(20 * rng.exponential(np.exp(-frame.u / 2)))
        frame["died"] = rng.binomial(1, 0.7, rows)
        frame["grade"] = np.digitize(frame.u + rng.normal(size=rows), [-0.5, 0.5])
        frames[name] = frame
    return frames


def with_folds(frames, cv, label=None, seed=0):
    """The pooled rows, each with its fold."""
    rows = heart.together(frames)
    if cv == "site":
        return rows.assign(fold=rows.site)
    folds = []
    for node, frame in enumerate(frames.values()):
        y = frame[label].to_numpy() if label else None
        folds += deal(y, len(frame), cv, len(folds), np.random.default_rng([seed, node, 2])).tolist()
    return rows.assign(fold=folds)


def out_of_fold(rows, predict):
    parts = [predict(rows[rows.fold != fold], test) for fold, test in rows.groupby("fold")]
    order = np.concatenate([test.index for _, test in rows.groupby("fold")])
    return np.concatenate(parts)[np.argsort(order)]


@pytest.mark.parametrize(("cv", "options"), [(10, {}), ("site", {}), (5, {"algorithm": "gt", "seed": 3})])
def test_logistic_scores_are_those_of_statsmodels_out_of_fold(cv, options):
    frames = hospitals()
    result = pooled.run(frames, formula=FORMULA, cv=cv, **options)
    rows = with_folds(frames, cv, "disease", options.get("seed", 0))
    p = out_of_fold(rows, lambda train, test: smf.logit(FORMULA, train).fit(disp=0).predict(test))
    found = result.cross_validation
    assert found.pooled.log_loss == pytest.approx(metrics.log_loss(rows.disease, p))
    assert found.pooled.auc == pytest.approx(metrics.roc_auc_score(rows.disease, p), abs=found.auc_tolerance)
    for site, own in rows.groupby("site"):
        assert found.by_site[site].auc == pytest.approx(metrics.roc_auc_score(own.disease, p[own.index]))
    assert np.array_equal(result.parameters, pooled.run(frames, formula=FORMULA, **options).parameters)
    assert Result.from_record(result.to_record()).cross_validation == found


def test_folds_are_even_in_size_and_in_each_class_at_each_site():
    rows = with_folds(hospitals(), 10, "disease")
    assert np.ptp(rows.fold.value_counts()) <= 1
    assert (np.ptp(pd.crosstab([rows.site, rows.disease], rows.fold).to_numpy(), axis=1) <= 1).all()


def test_folds_share_their_rounds():
    plain, few, many = (pooled.run(hospitals(), formula=FORMULA, cv=cv).rounds for cv in (None, 5, 20))
    assert many <= few + 1 < 2 * plain


def test_linear_rate_and_softmax_models():
    frames = synthetic()
    rows = with_folds(frames, 4)
    size = out_of_fold(rows, lambda train, test: smf.ols("size ~ u + v", train).fit().predict(test))
    found = pooled.run(frames, formula="size ~ u + v", cv=4).cross_validation.pooled
    assert found.r2 == pytest.approx(metrics.r2_score(rows["size"], size))

    def rates(train, test):
        fit = smf.poisson("falls ~ u", train, exposure=train.years).fit(disp=0)
        return fit.predict(test, exposure=test.years)

    found = pooled.run(frames, formula="falls ~ u", family="poisson", exposure="years", cv=4).cross_validation
    assert found.pooled.rmse == pytest.approx(
        metrics.root_mean_squared_error(rows.falls, out_of_fold(rows, rates))
    )

    rows = with_folds(frames, 4, "grade")
    p = out_of_fold(rows, lambda train, test: smf.mnlogit("grade ~ u", train).fit(disp=0).predict(test))
    found = pooled.run(frames, formula="grade ~ u", family="softmax", cv=4).cross_validation
    assert found.pooled.log_loss == pytest.approx(metrics.log_loss(rows.grade, p))


@pytest.mark.filterwarnings("ignore:Starting with pandas")
@pytest.mark.parametrize("cv", [3, "site"])
def test_cox_concordance_is_that_of_lifelines_within_sites_and_folds(cv):
    from lifelines import CoxPHFitter
    from lifelines.utils.concordance import _concordance_summary_statistics as pairs_of

    def risks(train, test):
        fit = CoxPHFitter().fit(train, "time", "died", strata="site", formula="u + v + w")
        return test[["u", "v", "w"]] @ fit.params_

    frames = synthetic()
    rows = with_folds(frames, cv, "died")
    rows["s"] = out_of_fold(rows, risks)
    strata = (own[["time", "s", "died"]].to_numpy() * [1, -1, 1] for _, own in rows.groupby(["site", "fold"]))
    right, tied, pairs = np.sum([pairs_of(*own.T) for own in strata], axis=0)
    found = pooled.run(frames, formula="~ u + v + w", family="cox", time="time", event="died", cv=cv)
    assert found.cross_validation.pooled.concordance == pytest.approx((right + tied / 2) / pairs)


def test_the_lasso_path_is_scikit_learns():
    frames = {name: frame[[*"uvwxyz", "size"]] for name, frame in synthetic().items()}
    result = pooled.run(frames, target="size", l1="cv", cv=5)
    rows = with_folds(frames, 5)
    columns = list("uvwxyz")
    rows[columns] /= rows[columns].std(ddof=0)
    tuning = result.cross_validation.tuning

    def error(alpha):
        lasso = Lasso(alpha, tol=1e-12)
        found = out_of_fold(rows, lambda a, b: lasso.fit(a[columns], a["size"]).predict(b[columns]))
        return metrics.mean_squared_error(rows["size"], found)

    errors = [error(value) for value in tuning.values]
    assert tuning.deviances == pytest.approx(errors)
    assert result.job["options"]["l1"] == tuning.values[np.argmin(errors)] != tuning.values[-1]
    assert np.array_equal(result.parameters, pooled.run(frames, target="size", l1=tuning.chosen).parameters)
    assert result.cross_validation.pooled.rmse**2 == pytest.approx(min(errors))
    assert "optimistic" in result.cross_validation.sheets()[0].title


def test_the_ridge_path_of_a_classifier_is_scikit_learns():
    frames = hospitals()
    result = pooled.run(frames, target="disease", l2="cv")
    rows = with_folds(frames, 10, "disease")
    columns = ["age", "sex", "cp", "thalach"]
    rows[columns] /= rows[columns].std(ddof=0)
    tuning = result.cross_validation.tuning
    for i in (0, tuning.values.index(tuning.chosen), 19):

        def predict(train, test, l2=tuning.values[i]):
            fit = LogisticRegression(C=1 / (l2 * len(train)), solver="newton-cholesky", tol=1e-12)
            return fit.fit(train[columns], train.disease).predict_proba(test[columns])

        assert tuning.deviances[i] == pytest.approx(
            2 * metrics.log_loss(rows.disease, out_of_fold(rows, predict))
        )
    assert result.job["options"]["l2"] == tuning.chosen
    assert result.parameters == pytest.approx(
        pooled.run(frames, target="disease", l2=tuning.chosen).parameters
    )


def test_a_fold_that_lacks_a_level_or_is_separated_is_named_and_not_scored():
    frames = {
        name: frame.assign(arm=np.resize(["p", "q"], len(frame))) for name, frame in synthetic().items()
    }
    frames["b"].loc[:19, "arm"] = "r"
    result = pooled.run(frames, formula="size ~ u + arm", cv="site")
    assert "does not score b: the other rows cannot fit arm=r" in result.warnings[-1]
    assert result.cross_validation.pooled.rows == 240
    assert (
        pooled.run(frames, formula="size ~ u + arm", cv="site", l2=0.01).cross_validation.pooled.rows == 360
    )

    for name in "ab":
        frames[name]["died"] = (frames[name].u > 0).astype(int)
    result = pooled.run(frames, formula="died ~ u", cv="site")
    assert "does not score c: the other rows have no best fit" in result.warnings[-1]
    assert result.cross_validation.by_site["c"].rows == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"formula": "size ~ u + site", "cv": "site"}, "whose term was not fitted"),
        ({"target": "size", "hidden": "3", "l2": "cv"}, "for a linear score"),
        ({"target": "size", "nonconvex": 0.1, "cv": 3}, "for convex models"),
        ({"target": "size", "l1": "cv", "l2": "cv"}, "chooses one penalty"),
        ({"formula": "size ~ u", "case_weights": "years", "l2": "cv"}, "counts each row once"),
        ({"formula": "size ~ u", "se": "cluster:grade", "cv": 3}, "part the rows of a cluster"),
    ],
)
def test_what_folds_cannot_honour_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        pooled.run(synthetic(), **options)


@pytest.mark.parametrize("options", [{"cv": 4}, {"l2": "cv", "cv": 2}])
def test_a_resumed_job_keeps_the_bits(options):
    frames = hospitals()
    spec = job_spec({"formula": FORMULA, **options})
    network = network_of(spec, list(frames))
    saved = []

    def run(checkpoint=None):
        tables = {name: read(frame, **reading(spec)) for name, frame in frames.items()}
        job = kinds.run(spec, network.mesh, tables, saved=checkpoint)
        return simulator.drive(job, network, lambda check: saved.append(codec.pack(check.checkpoint)))

    whole = run()
    for packed in (saved[0], saved[-1]):
        again = run(as_record(codec.unpack(packed), Checkpoint))
        assert np.array_equal(again.parameters, whole.parameters)
        assert (again.cross_validation, again.rounds) == (whole.cross_validation, whole.rounds)
