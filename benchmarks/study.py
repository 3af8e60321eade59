"""a study's whole commands on four CSV files, a million rows in all, against pandas and statsmodels"""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars

from benchmarks.harness import gradmesh, medians, output, ratio
from gradmesh.local.cores import BLAS_THREADS

FORMULA = "died ~ bs(age, df=4) + sex*C(stage) + np.log(creatinine) + bmi + site"
READ = "import json, sys, numpy as np, pandas; rows = pandas.read_csv(sys.argv[1])\n"
FIT = f"""
import patsy, statsmodels.api as sm
y, X = patsy.dmatrices({FORMULA!r}, rows, return_type="dataframe")
model = sm.Logit(y, X).fit(disp=0)
"""
# Each prints one number, and those of the fits must be ours.
POOLED = {
    "describe": """
labels = ["sex", "stage", "smoker", "died"]
numbers = rows.columns.drop([*labels, "site"])
tables = [rows[numbers].describe(), rows.groupby("site")[numbers].describe()]
tables += [pandas.crosstab(rows[name], rows.site, margins=True) for name in labels]
print(tables[0].bmi["count"])
""",
    "a formula": FIT + "print(model.params['bmi'])",
    "ten folds": FIT
    + """
from sklearn.metrics import roc_auc_score
folds = np.random.default_rng(0).integers(10, size=len(y))
scores = np.empty(len(y))
for k in range(10):
    fitted = sm.Logit(y[folds != k], X[folds != k]).fit(model.params, disp=0)
    scores[folds == k] = X[folds == k] @ fitted.params
roc_auc_score(y, scores)
print(model.params["bmi"])
""",
}
OURS = {
    "describe": ["describe"],
    "a formula": ["fit", "--formula", FORMULA],
    "ten folds": ["fit", "--formula", FORMULA, "--cv", 10],
}


def patients(rows: int, seed: int) -> polars.DataFrame:
    rng = np.random.default_rng([3, seed])
    age = rng.normal(62, 12, rows).round()
    stage = rng.integers(1, 5, rows)
    creatinine = rng.lognormal(0, 0.3, rows).round(2)
    bmi = rng.normal(27, 4, rows).round(1)
    risk = (age - 62) / 20 + stage / 3 + np.log(creatinine) + (bmi - 27) / 20 - 2
    columns = {
        "age": age,
        "sex": rng.choice(["F", "M"], rows),
        "stage": stage,
        "smoker": rng.choice(["never", "former", "current"], rows),
        "creatinine": creatinine,
        "bmi": np.where(rng.random(rows) < 0.05, np.nan, bmi),
        "systolic": rng.normal(130, 18, rows).round(),
        "glucose": rng.lognormal(1.7, 0.25, rows).round(2),
        "days": rng.exponential(900, rows).round() + 1,
        "died": (risk + rng.logistic(size=rows) > 0) * 1,
    }
    return polars.DataFrame(columns, nan_to_null=True)


def run(folder: Path) -> None:
    sites = {name: patients(250_000, seed) for seed, name in enumerate("abcd")}
    files = [folder / f"{name}.csv" for name in sites]
    for file, frame in zip(files, sites.values(), strict=True):
        frame.write_csv(file)
    pooled = polars.concat(frame.with_columns(site=polars.lit(name)) for name, frame in sites.items())
    pooled.write_csv(folder / "all.csv")
    for name in OURS:
        results: list[dict] = []
        answers: list[float] = []
        contenders = {
            f"gradmesh, {name}": partial(_ours, name, files, results),
            f"pandas and statsmodels, {name}": partial(_theirs, name, folder / "all.csv", answers),
        }
        seconds, theirs = medians(contenders, "s", repeats=3).values()
        if name != "describe":
            assert abs(results[0]["coefficients"]["bmi"] / answers[0] - 1) < 1e-6
        ratio("over the pooled file's", seconds / theirs, 1, at_most=True)


def _ours(name: str, files: list[Path], results: list[dict]) -> float:
    command, *options = OURS[name]
    results.append(gradmesh(command, *files, *options))
    return results[-1]["wall"]


def _theirs(name: str, pooled: Path, answers: list[float]) -> float:
    all_cores = [f"{variable}={os.cpu_count()}" for variable in BLAS_THREADS]
    began = time.perf_counter()
    answers.append(json.loads(output(["env", *all_cores, sys.executable, "-c", READ + POOLED[name], pooled])))
    return time.perf_counter() - began
