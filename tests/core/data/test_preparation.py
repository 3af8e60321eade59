"""How the sites agree on columns, levels and labels, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

from gradmesh_core import limits
from gradmesh_core.data.labels import twins
from gradmesh_core.data.readers import read
from gradmesh_core.data.shard import Shard
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.data_plan import data_plan
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.split import cut, site_names
from pooled import pooled, run


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"age": rng.normal(50, 9, 240).round(), "ward": rng.choice(["a", "b", "c"], 240)})
    frame["dose"] = rng.integers(0, 4, 240) * 1.0
    frame["y"] = np.where(frame.age / 9 + rng.logistic(size=240) > 5.5, "yes", "no")
    return frame


def thirds(frame):
    return {name: frame.iloc[80 * i : 80 * i + 80].copy() for i, name in enumerate(["leeds", "york", "hull"])}


def expected(frame):
    X = pd.get_dummies(frame.drop(columns="y"), drop_first=True, prefix_sep="=", dtype=float)
    answer = pooled("logistic", X.fillna(X.mean()).to_numpy(), frame.y.to_numpy())
    return pytest.approx(dict(zip(["(intercept)", *X], answer, strict=True)), abs=1e-8)


def test_labels_met_in_another_order_and_a_site_with_one_class(frame):
    """Field failure 15."""
    frame = frame.sort_values("y")
    sites = thirds(frame)
    sites["york"] = sites["york"].iloc[::-1]
    assert sites["leeds"].y.nunique() == 1
    assert run(sites, target="y").coefficients == expected(frame)


def test_absent_level_other_order_other_case_and_other_spelling(frame, tmp_path):
    """Field failure 16."""
    frame = frame.sort_values("ward")
    sites = thirds(frame)
    sites["york"] = sites["york"].iloc[:, ::-1].rename(columns=str.upper).astype({"DOSE": int})
    sites["hull"]["y"] = sites["hull"].y.str.title()
    for name, rows in sites.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    result = run([tmp_path / f"{name}.csv" for name in sites], target="Y", categorical="dose")
    assert result.coefficients == expected(frame.astype({"dose": int}).astype({"dose": str}))


def test_missing_cells_are_imputed_or_their_rows_dropped(frame):
    frame.loc[:79, "age"] = np.nan  # all of one site's
    frame.loc[100:109, "ward"] = None
    frame.loc[200:201, "y"] = None
    labelled, result = frame.dropna(subset="y"), run(thirds(frame), target="y")
    found = {name.replace("(missing)", "z"): value for name, value in result.coefficients.items()}
    assert found == expected(labelled.fillna({"ward": "z"}))
    assert result.notes == ["2 rows with no target left out", "90 missing cells imputed"]
    result = run([frame], nodes=2, target="y", missing="drop")
    assert result.coefficients == expected(frame.dropna())
    assert "90 rows with a missing cell left out (age: 80, ward: 10)" in result.notes
    with pytest.raises(InputError, match="site leeds: no row has all its cells"):
        run(thirds(frame), target="y", missing="drop")


def test_rare_levels_are_merged_and_never_named(frame):
    frame.loc[[0, 1, 2, 80, 81, 82], "ward"] = "secret"  # six rows, but under five at each site
    result = run(thirds(frame), target="y")
    found = {name.replace("(rare)", "secret"): value for name, value in result.coefficients.items()}
    assert found == expected(frame)
    assert "secret" not in result.to_file().decode()

    frame.loc[[80, 81, 82], "ward"] = "b"
    commonest = frame.ward.mode()[0]
    result = run(thirds(frame), target="y")
    assert result.coefficients == expected(frame.replace("secret", commonest))
    assert result.notes == [f"column ward: rare values, in 3 rows, count as {commonest}"]
    assert "ward=secret" in run(thirds(frame), target="y", min_count=1).coefficients


def test_identifiers_dates_constants_and_rare_numbers_fall_out(frame):
    extra = frame.assign(
        name=[f"p{i}" for i in range(240)], seen=pd.Timestamp("2020-01-02"), one=0.1, unit="mg"
    )
    extra["odd"] = np.arange(240) == 7
    result = run(thirds(extra), target="y")
    assert result.coefficients == expected(frame)
    assert sorted(note.split()[1] for note in result.notes) == ["name", "odd", "one", "seen", "unit"]


def test_a_column_of_ones_stays_when_it_is_the_only_intercept(frame):
    X = frame[["age", "dose"]].assign(ones=1.0, twos=2.0)
    result = run([X.assign(y=frame.age**2)], nodes=2, target="y", intercept=False)
    answer = np.linalg.lstsq(X.iloc[:, :3], frame.age**2)[0]
    assert result.coefficients == pytest.approx(dict(zip(X, answer, strict=False)))


def test_aliased_columns_are_named_and_left_out(frame):
    extra = frame.assign(months=12 * frame.age + frame.dose, in_b=(frame.ward == "b") * 1.0)
    for algorithm in ("newton", "gt"):
        result = run(thirds(extra), target="y", l2=0, algorithm=algorithm)
        plain = run(thirds(frame), target="y", l2=0)
        assert result.coefficients == pytest.approx(plain.coefficients, abs=1e-7)
        np.testing.assert_allclose(result.std_errors, plain.std_errors, rtol=1e-6)
        assert result.notes[0].startswith("columns months, in_b left out: aliased")


@pytest.mark.parametrize("algorithm", ["newton", "lbfgs"])
def test_separation_is_named_with_its_remedy(frame, algorithm):
    frame.loc[frame.ward == "c", "y"] = "yes"
    result = run(thirds(frame), target="y", l2=0, algorithm=algorithm)
    assert (result.status, result.model) == ("not_converged", None)
    assert result.error.startswith("separation: ward=c predicts") and "--l2" in result.error
    assert run(thirds(frame), target="y", algorithm=algorithm).status == "converged"


def test_a_large_mean_costs_no_digits(frame):
    X = frame[["age", "dose"]].to_numpy()
    y = X @ [2.0, -1.0] + np.sin(np.arange(240))
    result = run([(X + np.array([1e12, 0]), y + 1e9)], nodes=3)
    np.testing.assert_allclose(result.parameters[1:], pooled("linear", X, y)[1:], rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.drop(columns="dose"), {}, "column dose is at leeds, hull but not at york"),
        (lambda f: f.drop(columns="y"), {}, "site york: there is no column y"),
        (lambda f: f.assign(dose="high"), {}, "column dose is text at york but numbers at leeds, hull"),
        (lambda f: f.assign(y=f.y + "."), {}, "y is coded no/yes at leeds, hull but no./yes. at york"),
        (lambda f: f.assign(y=(f.y == "yes") + 1), {}, "y is coded no/yes at leeds, hull but 1/2 at york"),
        (
            lambda f: f.assign(y=["maybe", *f.y[1:]]),
            {},
            "y has a label with under 5 rows at every site, in 1 row",
        ),
        (lambda f: f.assign(y=None), {}, "site york: no row has a value of y"),
        (lambda f: f.assign(age=1e200), {}, "too large"),
        (lambda f: f, {"drop": "weight"}, "no site has a column weight"),
        (lambda f: f, {"positive": "dead"}, "names none of the labels of y, which are no, yes"),
        (lambda f: f, {"baseline": "ward=d"}, "column ward has no level d"),
        (lambda f: f, {"family": "poisson"}, "needs numbers"),
        (lambda f: f, {"target": "dose"}, "give --family"),
        (lambda f: f, {"algorithm": "adam"}, "there is no algorithm 'adam'"),
        (lambda f: f, {"algorithm": "newton", "step": 1}, "--step is for the gossip methods"),
        (lambda f: f, {"hidden": [10**4, 10**4]}, "the limit is 50,000,000"),
        (lambda f: f, {"l2": -1}, "--l2 takes a number from 0"),
        (lambda f: f, {"tol": "nan"}, "--tol takes a number"),
        (lambda f: f, {"topolgy": "ring"}, "is it topology"),
    ],
)
def test_faults_are_named_before_training(frame, change, options, message):
    sites = thirds(frame)
    sites["york"] = change(sites["york"])
    with pytest.raises(InputError, match=message):
        run(sites, **{"target": "y"} | options)


def test_one_bad_cell_names_site_column_and_line_but_not_its_value(frame, tmp_path):
    frame = frame.astype({"age": object})
    frame.loc[5, "age"] = "forty"
    frame.to_csv(tmp_path / "york.csv", index=False)
    with pytest.raises(InputError, match=r"site york: column age .* line 7") as caught:
        run([tmp_path / "york.csv"], target="y")
    assert "forty" not in str(caught.value) and "forty" in caught.value.private
    assert "age" not in run([tmp_path / "york.csv"], target="y", drop="age").coefficients


def test_too_many_levels_are_refused():
    codes = np.repeat(np.arange(limits.LEVELS + 1), 5)
    with pytest.raises(InputError, match="column code has over 10,000 levels"):
        run([pd.DataFrame({"code": codes, "y": codes % 2})], target="y", categorical="code")


@pytest.mark.parametrize(
    ("labels", "alike"),
    [
        (["<=50K", "<=50K."], True),
        (["non-smoker", "non smoker"], True),
        (["yes", "'yes'"], True),
        (["<=50K", ">50K"], False),
        (["A", "A+", "A-"], False),
        (["1.5", "15", "-15"], False),
        (["T1.2", "T12"], False),
    ],
)
def test_twins(labels, alike):
    assert bool(twins(labels)) == alike


@pytest.mark.parametrize(
    ("values", "family"),
    [([0, 1], "logistic"), ([2.5, 7], "logistic"), (["b", "a", "c"], "softmax"), (range(40), "linear")],
)
def test_the_family_follows_from_the_target(values, family):
    y = np.resize(list(values), 240)
    assert run([(np.random.default_rng(0).normal(size=(240, 2)), y)], nodes=3).family == family


def test_the_later_label_counts_as_one_and_numbers_sort_as_numbers(frame):
    result = run(thirds(frame.assign(y=np.where(frame.y == "yes", 10, 9))), target="y")
    assert result.coefficients == expected(frame)


@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "gt-saga"}, {"intercept": False}, {"categorical": "2"}]
)
def test_sparse_rows_give_the_dense_answer(options):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (300, 12)) * (rng.random((300, 12)) < 0.3) * 1.0
    X[:100, -1], y = 0, rng.integers(0, 2, 300)
    narrow = [(sparse.csr_array(X[:100, :-1]), y[:100]), (sparse.csr_array(X[100:]), y[100:])]
    dense = run([(X[:100], y[:100]), (X[100:], y[100:])], **options)
    assert run(narrow, **options).coefficients == pytest.approx(dense.coefficients, abs=1e-8)


@pytest.mark.parametrize("target", ["y", "age"])
def test_holdout_scores_are_scikit_learns_on_the_rows_kept_back(frame, target):
    sites, options = thirds(frame), {"target": target, "holdout": 0.25, "seed": 4}
    result = run(sites, **options)
    held = [
        Shard.of(read(rows), data_plan(Spec.of(options), Policy()), i).holdout
        for i, rows in enumerate(sites.values())
    ]
    model = result.model
    y = np.concatenate([model.encoding.targets(table) for table in held])
    guess = np.concatenate([model.means(model.scores(table)) for table in held])
    if target == "y":
        truth = {
            "accuracy": metrics.accuracy_score(y, guess.argmax(axis=1)),
            "log_loss": metrics.log_loss(y, guess),
        }
        truth["auc"] = pytest.approx(metrics.roc_auc_score(y, guess[:, 1]), abs=2e-3)
        assert result.holdout.pop("auc") == truth.pop("auc")
    else:
        truth = {"rmse": metrics.root_mean_squared_error(y, guess), "r2": metrics.r2_score(y, guess)}
    assert result.holdout == pytest.approx(truth | {"rows": 60})
    assert result.rows == 180


@pytest.mark.parametrize("split", ["even", "random", "label", "dirichlet:0.05", "column:ward"])
def test_a_split_gives_every_row_to_one_site(frame, split):
    table = read(frame.assign(row=np.arange(240)))
    sites = cut(table, Spec.of({"nodes": 3, "split": split, "target": "y"}))
    rows = [site.columns["row"] for site in sites.values()]
    assert sorted(np.concatenate(rows)) == list(range(240))
    assert len(rows) == 3 and min(map(len, rows)) > 0
    if split == "label":
        assert np.concatenate(rows).tolist() == np.argsort(frame.y.to_numpy(), kind="stable").tolist()
    if split == "column:ward":
        assert list(sites) == ["a", "b", "c"] and "ward" not in sites["a"].columns


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["processed.va.data", "processed.cleveland.data"], ["va", "cleveland"]),
        (["adult.data", "adult.test"], ["data", "test"]),
        (["leeds/rows.csv", "york/rows.csv"], ["leeds", "york"]),
        (["a.csv.gz", "b.csv"], ["a", "b"]),
    ],
)
def test_sites_are_named_after_what_tells_their_files_apart(tmp_path, paths, names):
    assert site_names([tmp_path / path for path in paths]) == names
