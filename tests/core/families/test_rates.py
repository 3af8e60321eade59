"""Exposures, offsets, case weights, the negative binomial and robust errors, against statsmodels."""

import copy
import csv
import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import gradmesh
import heart
import pooled
from gradmesh.cli import main
from gradmesh.inputs.options import job_spec
from gradmesh.inputs.sites import gather, read_all
from gradmesh_core.errors import InputError
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.network_of import network_of
from gradmesh_core.jobs.result import Result
from gradmesh_core.simulator import drive
from support import data

GLM = {"linear": sm.families.Gaussian(), "logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
TARGETS = {
    "linear": "z",
    "logistic": "ill",
    "poisson": "visits",
    "negative-binomial": "visits",
    "softmax": "kind",
}
COLUMNS = ["age", "dose"]


def patients(seed=0, rows=450, alpha=0.5):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(50, 10, rows), "dose": rng.random(rows)})
    s = (frame.age - 50) / 30 + frame.dose
    frame["days"] = rng.uniform(100, 2000, rows)
    frame["shift"] = rng.normal(1, 0.4, rows)
    frame["cases"] = rng.integers(0, 5, rows)
    frame["ward"] = np.arange(rows) % 150 // 3  # the same names at each site
    frame["z"] = 40 * s + frame["shift"] + rng.normal(0, 5 + 20 * frame.dose)
    frame["ill"] = (s + rng.logistic(size=rows) > 0.5).astype(int)
    frame["kind"] = np.digitize(s + rng.logistic(size=rows), [0, 1.5])
    frame["visits"] = rng.poisson(np.exp(s) * frame.days / 500 * rng.gamma(1 / alpha, alpha, rows))
    return frame


def thirds(frame):
    return [frame.iloc[part] for part in np.array_split(np.arange(len(frame)), 3)]


def fit(frame, family, **options):
    result = pooled.run(thirds(frame), formula=f"{TARGETS[family]} ~ age + dose", family=family, **options)
    assert result.status == "converged", result.error
    return result


def design(frame):
    return sm.add_constant(frame[COLUMNS])


def negative_binomial(y, X, cov_type="nonrobust", cov_kwds=None, **columns):
    model = sm.NegativeBinomial(y, X, **columns)
    start = model.fit(disp=0, maxiter=500, skip_hessian=True).params
    return model.fit(start, method="newton", tol=1e-12, disp=0, cov_type=cov_type, cov_kwds=cov_kwds)


def assert_same(result, truth):
    names = ["alpha", "alpha_std_error"] if result.family == "negative-binomial" else []
    alpha = [result.statistics[name] for name in names]
    assert_allclose([*result.parameters, *alpha[:1]], truth.params, rtol=1e-6)
    assert_allclose([*result.std_errors, *alpha[1:]], truth.bse, rtol=1e-6)
    assert_allclose(result.statistics["log_likelihood"], truth.llf, rtol=1e-9)
    assert_allclose(result.statistics["aic"], truth.aic, rtol=1e-9)
    assert result.statistics["residual_df"] == pytest.approx(truth.df_resid)


@pytest.mark.parametrize("algorithm", ["newton", "lbfgs", "gt", "gt-saga", "gt-svrg"])
@pytest.mark.parametrize("family", GLM)
def test_offsets_and_weights_are_statsmodels(family, algorithm):
    frame = patients()
    exposure = {"exposure": "days"} if family == "poisson" else {}
    result = fit(frame, family, offset="shift", case_weights="cases", algorithm=algorithm, **exposure)
    columns = {"offset": frame["shift"], "freq_weights": frame.cases} | dict.fromkeys(exposure, frame.days)
    truth = sm.GLM(frame[TARGETS[family]], design(frame), GLM[family], **columns).fit(tol=1e-13)
    assert_same(result, truth)
    assert_allclose(result.statistics["deviance"], truth.deviance, rtol=1e-9)
    assert result.statistics["cases"] == frame.cases.sum()


@pytest.mark.parametrize(
    "options", [{}, {"l2": 0.1}, {"l1": 0.02}, {"se": "robust"}, {"se": "cluster:ward"}], ids=str
)
@pytest.mark.parametrize("family", TARGETS)
def test_a_weight_is_as_many_copies_of_the_row(family, options):
    frame = patients(1)
    shared = {"formula": f"{TARGETS[family]} ~ age + dose", "family": family, **options}
    weighted = pooled.run(thirds(frame), case_weights="cases", **shared)
    copied = pooled.run([part.loc[part.index.repeat(part.cases)] for part in thirds(frame)], **shared)
    assert_allclose(weighted.parameters, copied.parameters, rtol=1e-6, atol=1e-10)
    if copied.statistics:
        assert_allclose(weighted.std_errors, copied.std_errors, rtol=1e-6)
        assert {name: weighted.statistics[name] for name in copied.statistics} == pytest.approx(
            copied.statistics
        )


def test_the_default_penalty_counts_cases():
    frame = patients()[[*COLUMNS, "ill", "cases"]]
    result = pooled.run(thirds(frame), target="ill", case_weights="cases")
    copies = frame.loc[frame.index.repeat(frame.cases)]
    assert_allclose(
        result.parameters, pooled.pooled("logistic", copies[COLUMNS].values, copies.ill), rtol=1e-6
    )


def test_rows_of_no_weight_do_not_hide_separation():
    frame = patients().assign(dose=lambda rows: np.where(rows.cases > 0, rows.ill, 1 - rows.ill))
    result = pooled.run(thirds(frame), formula="ill ~ age + dose", case_weights="cases", offset="shift")
    assert result.error.startswith("separation: dose")


def test_a_holdout_is_scored_with_its_offsets():
    frame = patients().assign(
        z=lambda rows: 2 * rows.age + 100 * rows["shift"], shift=lambda rows: 100 * rows["shift"]
    )
    assert fit(frame, "linear", offset="shift", holdout=0.2).holdout["rmse"] < 1e-8


@pytest.mark.parametrize("kind", ["robust", "cluster:ward", "cluster:site"])
@pytest.mark.parametrize("family", TARGETS)
def test_robust_errors_are_statsmodels(family, kind):
    frame = patients(2)
    site = np.arange(len(frame)) // 150
    groups = {"cluster:ward": frame.ward + 1000 * site, "cluster:site": site}.get(kind)
    errors = (
        {"cov_type": "HC0"} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    )
    result = fit(frame, family, se=kind)
    y = frame[TARGETS[family]]
    if family == "softmax":
        truth = sm.MNLogit(y.to_numpy(), design(frame).to_numpy()).fit(disp=0, tol=1e-12, **errors)
        from_first = np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(3))
        assert_allclose(from_first @ result.covariance @ from_first.T, truth.cov_params(), rtol=1e-6)
    elif family == "negative-binomial":
        assert_same(result, negative_binomial(y, design(frame), **errors))
    else:
        assert_same(result, sm.GLM(y, design(frame), GLM[family]).fit(tol=1e-13, **errors))
    assert result.statistics["standard_errors"] == kind.partition(":")[0]
    assert result.statistics.get("clusters") == {"cluster:ward": 150, "cluster:site": 3}.get(kind)
    assert [text[:26] for text in result.warnings] == ["there are only 3 clusters,"] * (
        kind == "cluster:site"
    )


@pytest.mark.parametrize("algorithm", ["newton", "lbfgs"])
@pytest.mark.parametrize(("seed", "alpha"), enumerate([0.1, 0.5, 3, 20]))
def test_the_negative_binomial_is_statsmodels(seed, alpha, algorithm):
    frame = patients(seed, alpha=alpha)
    result = fit(frame, "negative-binomial", exposure="days", algorithm=algorithm)
    truth = negative_binomial(frame.visits, design(frame), exposure=frame.days)
    assert_same(result, truth)
    fixed = sm.families.NegativeBinomial(alpha=result.model.alpha)
    assert_allclose(result.statistics["deviance"], fixed.deviance(frame.visits, truth.predict()), rtol=1e-6)
    assert Result.from_record(result.to_record()).model.alpha == result.statistics["alpha"]


def test_counts_with_no_excess_variance_get_the_poisson_fit():
    frame = patients().assign(visits=np.random.default_rng(0).binomial(6, 0.5, 450))
    result = fit(frame, "negative-binomial")
    poisson = fit(frame, "poisson")
    assert result.statistics["alpha"] == 0 and "this is the Poisson fit" in result.notes[-1]
    assert_array_equal(result.std_errors, poisson.std_errors)


def test_overdispersion_points_to_both_remedies():
    (warning,) = fit(patients(), "poisson").warnings
    assert "negative-binomial" in warning and "robust" in warning


def test_alpha_resumes_with_the_same_bits():
    spec = job_spec({"formula": "visits ~ age + dose", "family": "negative-binomial"})

    def run(watch=None, **saved):
        sites = dict(read_all(gather(thirds(patients()), spec), spec))
        network = network_of(spec, list(sites))
        return drive(kinds.run(spec, network.mesh, sites, **saved), network, watch)

    checkpoints = []
    whole = run(lambda check: checkpoints.append(copy.deepcopy(check.checkpoint)))
    assert len({float(saved.buffers[0, 0]) for saved in checkpoints}) > 2
    for saved in checkpoints:
        again = run(saved=saved)
        assert again.statistics == whole.statistics
        assert_array_equal(again.parameters, whole.parameters)


def test_rand_visits():
    frame = pd.read_csv(data("randhie/randhie.csv"))
    X = sm.add_constant(frame.drop(columns="mdvis"))
    result = pooled.run(thirds(frame), target="mdvis", family="negative-binomial")
    assert_same(result, negative_binomial(frame.mdvis, X))
    result = pooled.run(thirds(frame), target="mdvis", family="poisson", se="robust")
    assert_same(result, sm.Poisson(frame.mdvis, X).fit(disp=0, tol=1e-12, cov_type="HC0"))


def test_birth_weights():
    frame = pd.read_csv(data("birth-weight/lbw.csv"))
    options = {"formula": "ftv ~ lwt + smoke", "family": "negative-binomial", "exposure": "age"}
    X = sm.add_constant(frame[["lwt", "smoke"]])
    assert_same(pooled.run(thirds(frame), **options), negative_binomial(frame.ftv, X, exposure=frame.age))


def test_heart_hospitals_as_clusters():
    frames = heart.hospitals()
    result = pooled.run(list(frames.values()), formula="disease ~ age + thalach", se="cluster:site")
    rows = heart.together(frames).dropna(subset="thalach")
    model = sm.Logit(rows.disease, sm.add_constant(rows[["age", "thalach"]]))
    groups = pd.factorize(rows.site)[0]
    assert_same(result, model.fit(disp=0, tol=1e-12, cov_type="cluster", cov_kwds={"groups": groups}))


def test_predictions_apply_the_exposure_and_offset(tmp_path, capsys, monkeypatch):
    frame = patients()
    result = gradmesh.simulate(
        thirds(frame), formula="visits ~ age + dose", family="poisson",
        define=["years = days / 365"], exposure="years", offset="shift",
    )  # fmt: skip
    columns = {"exposure": frame.days / 365, "offset": frame["shift"]}
    wanted = sm.GLM(frame.visits, design(frame), GLM["poisson"], **columns).fit(tol=1e-13).mu
    assert_allclose(result.predict(frame), wanted, rtol=1e-6)
    with pytest.raises(InputError, match="exposure or offset needs days"):
        result.predict(frame.drop(columns="days"))

    result.save(tmp_path / "model.json")
    frame.assign(days=frame.days.mask(frame.index == 0)).to_csv(tmp_path / "new.csv", index=False)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit) as stop:
        main(["predict", str(tmp_path / "model.json"), str(tmp_path / "new.csv")])
    printed, said = capsys.readouterr()
    _, _, *lines = csv.reader(io.StringIO(printed))
    assert not stop.value.code and "1 of the rows" in said
    assert_allclose([float(line[0]) for line in lines], wanted[1:], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"case_weights": "cases", "holdout": 0.2}, "rows and not cases"),
        ({"family": "negative-binomial", "algorithm": "gt"}, "newton or lbfgs"),
        ({"se": "robust", "l2": 0.1}, "has a penalty.*leave out .*l2"),
        ({"exposure": "cases"}, "above 0"),
        ({"define": ["one = 0 * age"], "se": "cluster:one"}, "one cluster"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        pooled.run([patients()], **{"formula": "visits ~ age", "family": "poisson"} | options)
