"""The scikit-learn estimators, by scikit-learn's own checks and against its answers."""

import os
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gradmesh import FederatedClassifier, FederatedRegressor

X, Y = load_iris(return_X_y=True)
SITE = np.array(["north", "south", "east", "west"])[np.arange(150) % 4]
CHECK = """
import gradmesh
from sklearn.utils.estimator_checks import check_estimator
for estimator in (gradmesh.FederatedClassifier(), gradmesh.FederatedRegressor()):
    print(*(check["status"] for check in check_estimator(estimator)))
"""


def exact(**options):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)


def test_check_estimator_passes_with_nothing_skipped():
    """In a process of its own, since one check needs a variable set before SciPy loads."""
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    done = subprocess.run([sys.executable, "-c", CHECK], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == {"passed"}
    assert len(done.stdout.split()) > 90


@pytest.mark.parametrize("y", [Y, np.where(Y == 1, "yes", "no")], ids=["softmax", "logistic"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_the_classifier_is_logistic_regression_even_with_rare_and_empty_columns(y, form):
    wide = np.c_[X, np.arange(150) == 60, np.zeros(150)]
    ours, theirs = (
        FederatedClassifier(standardize=False).fit(form(wide), y, groups=SITE),
        exact().fit(wide, y),
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert_allclose(ours.decision_function(form(wide)), theirs.decision_function(wide), atol=1e-6)
    assert_array_equal(ours.predict(form(wide)), theirs.predict(wide))


def test_the_default_over_grpc_is_a_scaler_and_then_logistic_regression():
    ours = FederatedClassifier(backend="grpc").fit(X, Y, groups=Y)  # each site has one class
    theirs = make_pipeline(StandardScaler(), exact()).fit(X, Y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    assert ours.result_.sites == [{"name": name, "rows": 50} for name in "012"]


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({}, LinearRegression()),
        ({"fit_intercept": False}, LinearRegression(fit_intercept=False)),
        ({"l2": 0.01}, Ridge(0.01 * 442)),
        ({"l2": 0.001, "l1": 0.099}, ElasticNet(alpha=0.1, l1_ratio=0.99, tol=1e-14)),
        ({"options": {"family": "poisson"}}, PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)),
    ],
)
def test_the_regressor_is_scikit_learns(options, theirs):
    X, y = load_diabetes(return_X_y=True)
    ours = FederatedRegressor(standardize=False, **options).fit(X, y)
    assert_allclose(ours.coef_, theirs.fit(X, y).coef_, atol=1e-5)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize("routing", [False, True])
def test_a_grid_search_over_a_pipeline_passes_the_groups_on(routing):
    strengths, groups = [1e-3, 10.0], {"groups": SITE}
    pipeline = make_pipeline(StandardScaler(), FederatedClassifier())
    search = GridSearchCV(
        pipeline, {"federatedclassifier__l2": strengths}, cv=GroupKFold(2), error_score="raise"
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(X, Y, **groups | ({} if routing else {"federatedclassifier__groups": SITE}))
    assert [site["name"] for site in search.best_estimator_[-1].result_.sites] == sorted(set(SITE))
    theirs = make_pipeline(StandardScaler(), exact(C=1 / (150 * search.best_estimator_[-1].l2))).fit(X, Y)
    assert_allclose(search.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    ("X", "groups", "message"),
    [
        (X, SITE[:9], "groups has shape"),
        (X, np.where(Y, 1, np.nan), "missing values"),
        (X, [None, *SITE[1:]], "missing values"),
        (np.where((SITE == "east")[:, None], np.nan, X), SITE, "site east contains NaN"),
    ],
)
def test_bad_input_is_refused(X, groups, message):
    with pytest.raises(ValueError, match=message):
        FederatedClassifier().fit(X, Y, groups=groups)
