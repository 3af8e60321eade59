"""Outside truth: scikit-learn and statsmodels on the pooled rows; and a short way to run the simulator."""

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge

from gradmesh.inputs.options import job_spec
from gradmesh.inputs.sites import gather
from gradmesh.local.simulation import simulate


def run(shards, **options):
    spec = job_spec(options)
    return simulate(spec, gather(shards, spec))


def pooled(family, X, y, l2=None, standardize=True):
    """The intercept and coefficients on the original scale; for softmax, one such row for each class."""
    mean, spread = X.mean(axis=0), X.std(axis=0) if standardize else np.ones(X.shape[1])
    exact = {"solver": "newton-cholesky", "tol": 1e-13, "max_iter": 500}
    if family == "linear":
        model = Ridge(l2 * len(y), solver="svd") if l2 else LinearRegression()
    elif family == "poisson":
        model = PoissonRegressor(alpha=l2 or 0, **exact)
    else:
        model = LogisticRegression(C=1 if l2 is None else 1 / (l2 * len(y)), **exact)
    model.fit((X - mean) / spread, y)
    slopes = np.atleast_2d(model.coef_) / spread
    intercepts = model.intercept_ - slopes @ mean
    return np.column_stack([intercepts - intercepts.mean() * (family == "softmax"), slopes]).ravel()


def write_csv(path, columns):
    lines = [",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values(), strict=True))]
    path.write_text("\n".join(lines) + "\n")
    return path
