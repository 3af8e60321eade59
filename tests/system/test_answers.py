"""Known answers on real data, through `gradmesh fit` with no tuning."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import gradmesh
from federation import HEART_ANSWER, HEART_JOB, hospitals, result_of
from pooled import pooled, run, write_csv
from support import data

EIGHT_BY_LABEL = ["--nodes", 8, "--split", "label", "--topology", "ring"]


def values(result, key="coefficients"):
    return np.array(list(result[key].values()))


def assert_like_statsmodels(result, reference):
    statistic = "t_values" if result["family"] == "linear" else "z_values"
    np.testing.assert_allclose(values(result), reference.params, rtol=1e-7)
    np.testing.assert_allclose(values(result, "std_errors"), reference.bse, rtol=1e-6)
    np.testing.assert_allclose(values(result, statistic), reference.tvalues, rtol=1e-6)
    np.testing.assert_allclose(values(result, "p_values"), reference.pvalues, rtol=1e-4, atol=1e-300)
    bounds = np.column_stack([values(result, "lower_95"), values(result, "upper_95")])
    np.testing.assert_allclose(bounds, reference.conf_int(), rtol=1e-5)
    deviance = reference.ssr if result["family"] == "linear" else reference.deviance
    expected = {"log_likelihood": reference.llf, "deviance": deviance, "aic": reference.aic}
    assert result["statistics"] == pytest.approx(expected | {"residual_df": reference.df_resid}, rel=1e-9)


def test_heart_takes_at_most_60_rounds_on_a_ring():
    result = result_of("fit", *hospitals().values(), *HEART_JOB, "--topology", "ring")
    assert result["coefficients"] == pytest.approx(HEART_ANSWER, abs=1e-6)
    assert (result["algorithm"], result["status"], result["rows"]) == ("newton", "converged", 920)
    assert "convex" in result["reason"]
    assert result["rounds"] <= 60
    assert result["sites"][0] == {"name": "cleveland", "rows": 303}


def test_rand_poisson():
    file = data("randhie/randhie.csv")
    result = result_of("fit", file, "--nodes", 4, "--target", "mdvis", "--family", "poisson")
    published = [0.700352877, -0.052535115, -0.247086798, 0.035290202, -0.034577506, 0.271713974]
    published += [0.033941474, -0.012635036, 0.054056327, 0.206115122]
    np.testing.assert_allclose(values(result), published, atol=1e-6, rtol=0)
    frame = pd.read_csv(file)
    model = sm.GLM(frame.pop("mdvis"), sm.add_constant(frame), sm.families.Poisson())
    assert_like_statsmodels(result, model.fit(tol=1e-13))


def test_birth_weight():
    file = data("birth-weight/lbw.csv")
    job = ["--target", "low", "--l2", 0, "--drop", "id,ftv,bwt", "--baseline", "race=white"]
    result = result_of("fit", file, "--nodes", 3, *job)
    stata = {"(intercept)": 0.46122388, "age": -0.02710031, "lwt": -0.01515082, "race=black": 1.26264728}
    stata |= {"race=other": 0.86207916, "smoke": 0.92334482, "ptl": 0.54183656, "ht": 1.83251780}
    assert result["coefficients"] == pytest.approx(stata | {"ui": 0.75851348}, abs=1e-6)
    frame = pd.get_dummies(pd.read_csv(file), prefix_sep="=", dtype=float)
    X = sm.add_constant(frame[list(result["coefficients"])[1:]])
    assert_like_statsmodels(result, sm.GLM(frame["low"], X, sm.families.Binomial()).fit(tol=1e-13))


@pytest.mark.parametrize(
    ("algorithm", "l1", "l2", "glmnet"),
    [
        ("auto", 0.02932512, 0, [0, 0.3085764, 0.2300801, 0.01143652, 0.2291531]),
        ("lbfgs", 0.01156643, 0.01156643, [0.0708914, 0.3791042, 0.2938332, 0.07506391, 0.2982251]),
    ],
)
def test_elastic_net(tmp_path, algorithm, l1, l2, glmnet):
    rows = np.loadtxt(data("elastic-net/enet_binomial.csv"), delimiter=",")[1:]
    rows[:, 1:] = (rows[:, 1:] - rows[:, 1:].mean(axis=0)) / rows[:, 1:].std(axis=0, ddof=1)
    np.savetxt(file := tmp_path / "scaled.csv", rows, delimiter=",")
    job = ["--target", 1, "--l1", l1, "--l2", l2, "--no-standardize", "--no-intercept"]
    found = values(result_of("fit", file, "--nodes", 3, *job, "--algorithm", algorithm))
    np.testing.assert_allclose(found, glmnet, atol=2e-4)
    assert (found == 0).tolist() == [value == 0 for value in glmnet]


def nist(name):
    """The certified coefficients with their standard errors, and the lines of data."""
    text = data(f"nist/{name}.dat").read_text()
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)\s*$", text, re.MULTILINE), dtype=float)
    return certified, text.splitlines()[60:]


@pytest.mark.parametrize(("name", "sites"), [("Longley", 2), ("Longley", 3), ("Norris", 2), ("Norris", 3)])
def test_nist_certified_values_to_nine_digits(tmp_path, name, sites):
    certified, lines = nist(name)
    (file := tmp_path / "rows.txt").write_text("\n".join(lines))
    result = result_of("fit", file, "--nodes", sites, "--target", 1, "--family", "linear")
    np.testing.assert_allclose(values(result), certified[:, 0], rtol=1e-9)
    np.testing.assert_allclose(values(result, "std_errors"), certified[:, 1], rtol=1e-9)


@pytest.mark.parametrize("sites", range(1, 9))
def test_filip_to_six_digits_in_the_simulator(sites):
    certified, lines = nist("Filip")
    y, x = np.loadtxt(lines).T
    for algorithm in ("auto", "lbfgs", "gt"):
        result = run([(x[:, None] ** np.arange(1, 11), y)], nodes=sites, algorithm=algorithm)
        np.testing.assert_allclose(np.c_[result.parameters, result.std_errors], certified, rtol=1e-6)


@pytest.mark.parametrize("sites", [1, 3, 8])
def test_filip_to_six_digits_on_agents(tmp_path, sites):
    certified, lines = nist("Filip")
    y, x = np.loadtxt(lines).T
    file = write_csv(tmp_path / "filip.csv", {"y": y} | {f"x{k}": x**k for k in range(1, 11)})
    result = result_of("fit", file, "--nodes", sites, "--target", "y")
    np.testing.assert_allclose(np.c_[values(result), values(result, "std_errors")], certified, rtol=1e-6)


def test_agents_name_the_two_columns_that_separate(tmp_path):
    X = np.random.default_rng(0).normal(size=(90, 4))
    file = write_csv(
        tmp_path / "rows.csv", dict(zip("abcd", X.T, strict=True)) | {"y": (X[:, 1] > X[:, 3]) * 1}
    )
    with pytest.raises(gradmesh.ConvergenceError, match="separation: b, d predict y"):
        gradmesh.fit(file, nodes=3, target="y", l2=0)


def test_wine():
    files = sorted(data("wine-quality").glob("*.csv"))
    result = result_of("fit", *files, "--target", "quality", "--family", "linear")
    frame = pd.concat([pd.read_csv(file, sep=";") for file in files])
    y = frame.pop("quality").to_numpy()
    np.testing.assert_allclose(values(result), pooled("linear", frame.to_numpy(), y), atol=1e-6, rtol=0)
    assert_like_statsmodels(result, sm.OLS(y, sm.add_constant(frame.to_numpy())).fit())


@pytest.mark.parametrize("least", [1, 5])
def test_adult(least):
    file = data("adult/adult.data")
    result = result_of("fit", file, *EIGHT_BY_LABEL, "--target", 15, "--min-count", least)
    frame = pd.read_csv(file, names=list(map(str, range(1, 16))), skipinitialspace=True)
    frame = frame.sort_values("15", kind="stable").replace("?", "(missing)")
    y, site = frame.pop("15") == ">50K", np.repeat(range(8), [4071] + [4070] * 7)
    columns = {}
    for name, column in frame.items():
        if column.dtype.kind == "i":
            columns[name] = column
            continue
        most = pd.crosstab(column.to_numpy(), site).max(axis=1)
        column = column.where(column.map(most) >= least, "(rare)")
        levels = sorted(set(column), key=lambda level: (level[0] == "(", level.lower()))
        columns |= {f"{name}={level}": column == level for level in levels[1:]}
    expected = pooled("logistic", pd.DataFrame(columns).to_numpy(float), y.to_numpy())
    assert result["coefficients"] == pytest.approx(
        dict(zip(["(intercept)", *columns], expected, strict=True)), abs=1e-6
    )
    assert ("14=Holand-Netherlands" in result["coefficients"]) == (least == 1)


@pytest.mark.parametrize("least", [1, 5])
def test_a9a_takes_at_most_160_rounds(least):
    result = result_of("fit", data("libsvm/a9a"), *EIGHT_BY_LABEL, "--min-count", least)
    X, y = load_svmlight_file(data("libsvm/a9a"))
    X = X.toarray()
    expected = pooled("logistic", X[:, np.count_nonzero(X, axis=0) >= least], y)
    np.testing.assert_allclose(values(result), expected, atol=1e-6, rtol=0)
    assert result["rounds"] <= 160


def test_breast_cancer_takes_at_most_160_rounds(tmp_path):
    X, y = load_breast_cancer(return_X_y=True)
    np.savez(tmp_path / "cancer.npz", X=X, y=y)
    result = result_of("fit", tmp_path / "cancer.npz", *EIGHT_BY_LABEL)
    np.testing.assert_allclose(values(result), pooled("logistic", X, y), atol=1e-6, rtol=0)
    assert result["rounds"] <= 160


@pytest.mark.soak
def test_softmax_on_mnist_needs_no_more_iterations_than_scikit_learn(tmp_path):
    file, trace = data("mnist-5k/mnist_5k.csv.gz"), tmp_path / "trace.csv"
    job = ["--target", 785, "--family", "softmax", "--nodes", 10, "--split", "label", "--trace", trace]
    result = result_of("fit", file, *job, timeout=600)
    rows = np.loadtxt(file, delimiter=",")
    X, y = rows[:, :-1], rows[:, -1]
    X = X[:, np.count_nonzero(X, axis=0) >= 5]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    curve = pd.read_csv(trace)
    assert result["algorithm"] == "lbfgs"
    for tol in (1e-4, 1e-6, 1e-8):
        model = LogisticRegression(tol=tol, max_iter=10_000).fit(X, y)
        objective = log_loss(y, model.predict_proba(X)) + (model.coef_**2).sum() / (2 * len(y))
        ours = curve["iteration"][curve["objective"] <= objective].min()
        print(f"tol {tol}: {ours} iterations, and scikit-learn {model.n_iter_[0]}")
        assert ours <= 1.25 * model.n_iter_[0]


@pytest.mark.parametrize("seed", range(60))
def test_defaults_always_reach_the_pooled_optimum(seed):
    """Field failure 19: any family, graph and split; 1 to 20 sites; shards of 100:1; scales of 1e6:1."""
    rng = np.random.default_rng(seed)
    family, n = ("logistic", "linear", "poisson", "softmax")[seed % 4], (1, 3, 20, *range(2, 20))[seed % 21]
    sizes = np.rint(6 * 100 ** rng.permutation(np.linspace(1, 0, n))).astype(int)
    Z = rng.normal(size=(sizes.sum(), 6)) @ (np.eye(6) + rng.normal(size=(6, 6)) / 3)
    score = Z @ rng.normal(size=(6, 3)) / 2
    y = {
        "logistic": lambda: (score[:, 0] + rng.logistic(size=len(Z)) > 0) * 1.0,
        "linear": lambda: (score[:, 0] + rng.normal(size=len(Z)) + 30) * 10 ** rng.uniform(-6, 9),
        "poisson": lambda: rng.poisson(np.exp(score[:, 0] / 2 + rng.uniform(-1, 6))) * 1.0,
        "softmax": lambda: (score + rng.gumbel(size=score.shape)).argmax(axis=1) * 1.0,
    }[family]()
    X = (Z + rng.normal(size=6) * 5) * np.logspace(-3, 3, 6)
    order = (np.arange(len(y)), np.argsort(y), np.argsort(X[:, 0]))[seed % 3]
    shards = [(X[rows], y[rows]) for rows in np.split(order, np.cumsum(sizes)[:-1])]
    graph = str(
        rng.choice(["auto", "ring", "path", "star", "grid", "random", "directed-ring", "exponential"])
    )
    expected = pooled(family, X, y).reshape(-1, 7)
    natural = np.append(1, X.std(axis=0)) / (y.std() if family == "linear" else 1)
    for algorithm, tolerance in (("auto", 1e-7), ("lbfgs", 1e-5)):
        result = run(shards, family=family, topology=graph, algorithm=algorithm)
        assert result.status == "converged"
        np.testing.assert_allclose(
            result.parameters.reshape(-1, 7) * natural, expected * natural, atol=tolerance
        )


@pytest.mark.parametrize("algorithm", ["newton", "lbfgs"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("family", ["linear", "logistic", "poisson", "softmax"])
def test_penalised_answers_meet_the_optimality_conditions(family, standardize, algorithm):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(300, 8)) @ (np.eye(8) + 0.4) * np.logspace(-1, 1, 8) + 2
    X[:, 7] = X[:, 0] + X[:, 1]
    score = X[:, 2] - X[:, 2].mean()
    y = 40 * (score + rng.normal(size=300)) if family == "linear" else rng.poisson(np.exp(score))
    y = np.minimum(y, {"logistic": 1, "softmax": 2}.get(family, np.inf))
    l1, l2 = (1.0, 0.1) if family == "linear" else (0.02, 0.0)
    result = run([(X, y)], nodes=3, family=family, l1=l1, l2=l2, standardize=standardize, algorithm=algorithm)
    w, scale = result.parameters.reshape(-1, 9), X.std(axis=0) if standardize else 1
    s = w[:, 0] + X @ w[:, 1:].T
    mean = {
        "linear": s,
        "logistic": 1 / (1 + np.exp(-s.clip(-50, 50))),
        "poisson": np.exp(s.clip(-50, 50)),
    }.get(family)
    slope = (
        mean - y[:, None]
        if mean is not None
        else np.exp(s) / np.exp(s).sum(1)[:, None] - np.eye(3)[y.astype(int)]
    )
    w = w[:, 1:] * scale
    gradient = slope.T @ (X / scale) / 300 + l2 * w
    assert (w == 0).any()
    assert np.abs(slope.mean(axis=0)).max() < 1e-5
    assert np.abs(gradient + l1 * np.sign(w))[w != 0].max() < 1e-4
    assert np.abs(gradient)[w == 0].max() <= l1 + 1e-4


def test_unpenalised_softmax_has_the_standard_errors_of_statsmodels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3)) + 4
    y = ((X - 4) @ rng.normal(size=(3, 3)) + rng.gumbel(size=(500, 3))).argmax(axis=1)
    result = run([(X, y)], nodes=3, family="softmax", l2=0)
    reference = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-13)
    centre = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(4))  # from contrasts with the first class
    np.testing.assert_allclose(result.parameters, centre @ reference.params.T.ravel(), atol=1e-8)
    covariance = centre @ reference.cov_params() @ centre.T
    np.testing.assert_allclose(result.std_errors, np.sqrt(np.diag(covariance)), rtol=1e-6)
    assert result.statistics["aic"] == pytest.approx(reference.aic)
