"""the whole `fit` command on four CSV files, a million rows by 50 columns, against the pooled file"""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import jobs
from benchmarks.harness import gradmesh, medians, output, ratio
from gradmesh.local.launcher import BLAS_THREADS

POOLED = """
import sys, pandas
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
X = pandas.read_csv(sys.argv[1])
y, scaler = X.pop("y"), StandardScaler()
model = LogisticRegression(solver=sys.argv[2], tol=1e-8).fit(scaler.fit_transform(X), y)
print((model.coef_[0] / scaler.scale_).tolist())
"""


def run(folder: Path) -> None:
    shards = [jobs.gaussian(250_000, 50, site) for site in range(4)]
    files = [jobs.csv_file(folder / f"{site}.csv", X, y) for site, (X, y) in enumerate(shards)]
    pooled = jobs.csv_file(folder / "all.csv", *map(np.concatenate, zip(*shards, strict=True)))
    answers = []

    def ours() -> float:
        result = gradmesh("fit", *files, "--target", "y")
        answers.append(list(result["coefficients"].values())[1:])
        return result["wall"]

    def theirs(solver: str) -> float:
        all_cores = [f"{name}={os.cpu_count()}" for name in BLAS_THREADS]
        began = time.perf_counter()
        answers.append(json.loads(output(["env", *all_cores, sys.executable, "-c", POOLED, pooled, solver])))
        return time.perf_counter() - began

    solvers = {
        f"pandas and scikit-learn's {name}": partial(theirs, name) for name in ("lbfgs", "newton-cholesky")
    }
    seconds, *others = medians({"gradmesh fit": ours, **solvers}, "s").values()
    assert np.ptp(answers, axis=0).max() < 1e-6
    ratio("over the faster of those", seconds / min(others), 1, at_most=True)
