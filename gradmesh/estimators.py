"""scikit-learn estimators, where `fit(X, y, groups=site)` says who holds each row."""
# scikit-learn has no types, so its base classes are Any.
# mypy: disable-error-code="misc"

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gradmesh import api
from gradmesh.inputs.keywords import Algorithm, Graph
from gradmesh.inputs.request import count
from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import read
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.split import numbered_sites

NUMBERS = {"accept_sparse": "csr", "dtype": np.float64}


class _Federated(BaseEstimator):
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        *,
        l2: float | None = None,
        l1: float = 0.0,
        standardize: bool = True,
        fit_intercept: bool = True,
        algorithm: Algorithm = "auto",
        topology: Graph = "auto",
        nodes: int = 4,
        backend: str = "simulator",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.l2 = l2
        self.l1 = l1
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.algorithm = algorithm
        self.topology = topology
        self.nodes = nodes
        self.backend = backend
        self.options = options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, X: Any, y: Array, groups: Any, family: str) -> tuple[Array, Array]:
        """Sets `result_`, and gives the weights (outputs, columns) and intercepts (outputs,)."""
        if self.backend not in ("simulator", "grpc"):
            raise InputError(f"`backend` takes simulator or grpc, not {self.backend!r:.60}")
        if not {"hidden", "target", "positive", "categorical", "baseline", "na"}.isdisjoint(
            self.options or {}
        ):
            raise InputError(
                "the estimators are linear models of numbers; use gradmesh.fit for those options"
            )
        shards = {name: (X[rows], y[rows]) for name, rows in self._sites(len(y), groups).items()}
        for name, (own, _) in shards.items():
            assert_all_finite(own, input_name=f"X at site {name}")
        options: dict[str, Any] = {
            "family": family, "l2": self.l2, "l1": self.l1, "standardize": self.standardize,
            "intercept": self.fit_intercept, "algorithm": self.algorithm, "topology": self.topology,
            "min_count": 1,  # the caller holds every row already, so dropping rare ones would hide nothing
            "as_is": "*",  # as everywhere in scikit-learn, a number is a number
        }  # fmt: skip
        run = api.fit if self.backend == "grpc" else api.simulate
        self.result_ = run(shards, **options | dict(self.options or {}))
        self.n_iter_ = self.result_.iterations
        assert self.result_.model is not None
        encoding = self.result_.model.encoding
        fitted = self.result_.parameters.reshape(encoding.outputs, -1)
        weights = np.zeros((encoding.outputs, X.shape[1]))  # a column that was left out keeps its 0
        weights[:, encoding.kept] = fitted[:, int(encoding.intercept) :]
        return weights, fitted[:, 0] * encoding.intercept

    def _sites(self, rows: int, groups: Any) -> dict[str, Array]:
        if groups is None:
            parts = np.array_split(np.arange(rows), min(count("nodes", self.nodes) or 1, rows))
            return dict(zip(numbered_sites(len(parts)), parts, strict=True))
        groups = np.asarray(groups)
        if groups.shape != (rows,):
            raise InputError(
                f"X has {rows:,} rows, but groups has shape {groups.shape}; give a site for each"
            )
        try:
            names, site_of_row = np.unique(groups, return_inverse=True)
            if (names != names).any():
                raise TypeError("NaN")
        except TypeError:
            raise InputError(
                "groups has missing values or values of mixed kinds; give each row a site"
            ) from None
        parts = np.split(np.argsort(site_of_row, kind="stable"), np.cumsum(np.bincount(site_of_row))[:-1])
        return dict(zip(map(str, names), parts, strict=True))

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **NUMBERS)


class FederatedClassifier(ClassifierMixin, _Federated):
    """Logistic regression, or softmax for more than two classes, fitted across sites.

    By default it equals `StandardScaler()` and then `LogisticRegression(C=1)` on the pooled rows;
    `l2` is 1/(C·rows). Without `groups`, the rows are cut into `nodes` consecutive blocks. `backend` is
    "simulator" or "grpc", and `options` has any other keywords of `gradmesh.fit`. The fitted attributes
    are `coef_`, `intercept_`, `classes_`, `n_iter_` and `result_`.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, ensure_all_finite=False, **NUMBERS)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class, so there is nothing to tell apart")
        family = "logistic" if len(self.classes_) == 2 else "softmax"
        self.coef_, self.intercept_ = self._fit(X, codes, groups, family)
        return self

    def decision_function(self, X: Any) -> Array:
        table = read(self._checked(X))
        assert self.result_.model is not None
        scores = self.result_.model.scores(table)
        return scores[0] if len(scores) == 1 else scores.T

    def predict_proba(self, X: Any) -> Array:
        X = self._checked(X)
        return self.result_.predict_proba(X)

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class FederatedRegressor(RegressorMixin, _Federated):
    """Least squares fitted across sites; with `l2` and `l1`, ridge, lasso or elastic net.

    By default it equals `LinearRegression()` on the pooled rows. `options={"family": "poisson"}` fits
    counts. The other parameters and the attributes are those of FederatedClassifier.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X, y = validate_data(
            self, X, y, ensure_all_finite=False, y_numeric=True, ensure_min_samples=2, **NUMBERS
        )
        weights, intercepts = self._fit(X, y, groups, "linear")
        self.coef_ = weights[0]
        self.intercept_ = float(intercepts[0])
        return self

    def predict(self, X: Any) -> Array:
        X = self._checked(X)
        return self.result_.predict(X)
