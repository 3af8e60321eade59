"""A small table, and a stored result of each kind that it can give."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import gradmesh

FITS: dict[str, dict[str, Any]] = {
    "linear": {"formula": "weight ~ age"},
    "formula": {"formula": "weight ~ ns(age, df=2) + ward * low", "define": "low = log(days) < 0"},
    "logistic": {"target": "died", "drop": "visits,weight,days", "holdout": 0.2},
    "tuned": {"formula": "died ~ age", "cv": 2, "l2": "cv"},
    "softmax": {"formula": "ward ~ bs(age, df=3)"},
    "counts": {"formula": "visits ~ age", "family": "negative-binomial", "exposure": "days", "se": "robust"},
    "cox": {"formula": "~ age + ward", "family": "cox", "time": "days", "event": "died"},
    "network": {"target": "ward", "drop": "visits,weight,days", "hidden": 2, "holdout": 0.2, "iterations": 2},
}
KINDS = (*FITS, "matrix", "objective", "describe", "survival", "evaluate", "compare")


@cache
def rows() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    age = rng.normal(size=160)
    columns = {
        "age": age,
        "ward": rng.choice(["east", "north", "west"], 160),
        "days": rng.exponential(size=160) + 0.1,
        "weight": age + rng.normal(size=160),
        "died": age + rng.normal(size=160) > 0,
        "visits": rng.poisson(rng.gamma(2, 1, 160)),
    }
    return pd.DataFrame(columns)


def sites() -> list[pd.DataFrame]:
    return [rows()[:80], rows()[80:]]


def matrix() -> np.ndarray:
    return rows()[["age", "days"]].to_numpy()


def run(**job: Any) -> Any:
    """Any kind of job, in this process."""
    from gradmesh.inputs.request import Request
    from gradmesh.local.jobs import run_in_simulator
    from gradmesh.results import finish

    return finish(run_in_simulator(Request.of(sites(), job)))


@cache
def result(kind: str) -> Any:
    from gradmesh.inputs.options import model_option

    match kind:
        case "matrix":
            return gradmesh.simulate([(matrix(), rows()["weight"])], nodes=2, algorithm="gt")
        case "objective":
            return gradmesh.simulate(objective="pl", nodes=2, iterations=2, tol=0)
        case "describe":
            return run(kind=kind, columns="age,ward", by="died")
        case "survival":
            return run(kind=kind, time="days", event="died", by="ward")
        case "evaluate":
            return run(kind=kind, **model_option(result("logistic")))
        case "compare":
            return gradmesh.compare(result("linear"), result("formula"))
    return gradmesh.simulate(sites(), **FITS[kind])
