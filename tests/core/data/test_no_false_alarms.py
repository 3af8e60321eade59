"""Set-up passes the real tables, and those that scikit-learn and statsmodels bundle, however they are cut.

Each is cut by the job, and also beforehand, so that the sites look like separate files.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import datasets

from gradmesh_core.data.readers import read
from gradmesh_core.data.setup import agree_on_layout, set_up
from gradmesh_core.data.shard import Shard
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.data_plan import data_plan
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.split import cut
from gradmesh_core.simulator import drive
from support import data

LINEAR = {"family": "linear"}
SOFTMAX = {"family": "softmax"}
HEART = {"target": "num", "positive": "1,2,3,4"}
REAL = {
    "adult/adult.data": {"target": 15},
    "adult/adult.test": {"target": 15},
    "birth-weight/lbw.csv": {"target": "low"},
    "elastic-net/enet_binomial.csv": {"target": 1},
    "libsvm/a9a": {},
    "libsvm/a9a.t": {},
    "mnist-5k/mnist_5k.csv.gz": {"target": 785} | SOFTMAX,
    "randhie/randhie.csv": {"target": "mdvis", "family": "poisson"},
    **{
        f"heart-disease/processed.{site}.data": HEART
        for site in ("cleveland", "hungarian", "switzerland", "va")
    },
    **{f"nist/{name}.dat": {"target": 1} | LINEAR for name in ("Filip", "Longley", "Norris")},
    **{f"wine-quality/winequality-{kind}.csv": {"target": "quality"} | LINEAR for kind in ("red", "white")},
}
SKLEARN = {"breast_cancer": {}, "diabetes": {}, "digits": SOFTMAX, "iris": SOFTMAX, "wine": SOFTMAX}
SKLEARN["linnerud"] = {"target": "Weight"} | LINEAR
STATSMODELS = [name for name, module in vars(sm.datasets).items() if hasattr(module, "load_pandas")]


@cache
def job(name):
    """A table, and the options of a job on it."""
    if name.startswith("nist/"):
        return read(pd.read_csv(data(name), skiprows=60, sep=r"\s+", names=range(1, 9)).dropna(axis=1)), REAL[
            name
        ]
    if name in REAL:
        return read(data(name)), REAL[name]
    if name in SKLEARN:
        return read(getattr(datasets, f"load_{name}")(as_frame=True).frame), {"target": "target"} | SKLEARN[
            name
        ]
    bundle = getattr(sm.datasets, name).load_pandas()
    frame = bundle.data if bundle.data.shape[1] > 1 else bundle.data.assign(t=np.arange(len(bundle.data)))
    numeric = list(frame.select_dtypes("number").dropna(axis=1, how="all"))
    target = getattr(bundle, "endog_name", None)
    target = target if isinstance(target, str) and target in numeric else numeric[-1]
    return read(frame.dropna(subset=target)), {"target": target} | LINEAR


def agreed(spec, sites):
    plan = data_plan(spec, Policy())
    shards = {name: Shard.of(table, plan, index) for index, (name, table) in enumerate(sites.items())}
    layout = drive(agree_on_layout(plan, list(sites), shards), np.eye(len(sites)))
    return drive(set_up(plan, list(sites), shards, layout), np.eye(len(sites)))


def cuts(name):
    table, options = job(name)
    for nodes in (3, 8):
        for split in ("even", "label"):
            spec = Spec.of(options | {"nodes": nodes, "split": split})
            sites = cut(table, spec)
            yield spec, sites
            yield (
                spec,
                {site: replace(part, dealt=False, uncut_target_values=0) for site, part in sites.items()},
            )


@pytest.mark.parametrize("name", [*REAL, *SKLEARN, *STATSMODELS])
def test_no_false_alarm_stops_a_fit(name):
    stops = []
    for spec, sites in cuts(name):
        try:
            assert sum(agreed(spec, sites).rows) > job(name)[0].rows / 2
        except InputError as error:
            stops.append(f"{spec.nodes} sites, {spec.split}: {error}")
    assert stops == []
