"""A study's options are refused wherever they would do nothing, or something wrong."""

import numpy as np
import pytest

import followup
from followup import OUTCOME
from gradmesh.inputs.options import job_spec
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.uses import idle_options, refuse_idle_options
from pooled import run

FOR_TABLES = {
    "formula": "y ~ a", "where": "a > 0", "define": "c = a * 2", "levels": "a=1,2", "exposure": "a",
    "offset": "a", "case_weights": "a", "time": "a", "event": "a", "se": "robust", "cv": 5,
}  # fmt: skip
REFUSED = [
    *(({"objective": "pl", name: value}, "is for a model of a table") for name, value in FOR_TABLES.items()),
    ({"objective": "pl", "l2": "cv"}, "cv is for a linear score"),
    ({"hidden": 4, "l1": "cv"}, "cv is for a linear score"),
    ({"hidden": 4, "cv": 5}, "this job trains a network"),
    ({"family": "linear", "exposure": "a"}, "families of counts.*this model is linear"),
    ({"positive": "1", "exposure": "a"}, "families of counts.*this model is logistic"),
    ({"family": "softmax", "offset": "a"}, "one for each class"),
    ({"family": "poisson", **OUTCOME}, "is for the family cox, but this model is poisson"),
    ({"se": "robust", "hidden": 4}, "a network has no standard errors"),
    *(({"se": "robust", name: 0.1}, "has a penalty") for name in ("l1", "l2", "nonconvex")),
    ({"se": "cluster:a", "l2": "cv"}, "has a penalty"),
    ({"se": "robust", "algorithm": "dsgd"}, "runs for its budget"),
    ({"family": "cox"}, "needs both"),
    ({"time": "time"}, "needs both"),
    ({"event": "event"}, "needs both"),
    ({"time": "a", "event": "A"}, "both name a"),
    ({**OUTCOME, "target": "a"}, "outcome is its time and its event"),
    ({**OUTCOME, "formula": "a ~ b"}, "begin .*formula"),
    ({**OUTCOME, "formula": "~ a:log(time)"}, "part of the outcome"),
    ({**OUTCOME, "exposure": "a"}, "this model is cox"),
    ({**OUTCOME, "intercept": False}, "baseline hazard"),
    ({**OUTCOME, "hidden": 4}, "has a linear score"),
    ({**OUTCOME, "holdout": 0.2}, "cross-validation"),
    *(({**OUTCOME, name: 2}, "others at risk") for name in ("batch", "epochs", "noise")),
    *(({**OUTCOME, "algorithm": name}, "takes minibatches") for name in ("gt-saga", "dsgd", "fedavg")),
    ({"kind": "describe", "topology": "one-peer"}, "describe adds up over one tree"),
]


@pytest.mark.parametrize(("options", "cause"), REFUSED, ids=[str(options) for options, _ in REFUSED])
def test_the_options_alone_show_it(options, cause):
    with pytest.raises(InputError, match=cause):
        refuse_idle_options(job_spec(options))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "event", "exposure": "time"}, "this model is logistic"),
        ({"target": "time", "se": "robust", "missing": "impute"}, "imputes missing cells"),
        ({**OUTCOME, "optimizer": "adamw"}, "gt-dsgd takes minibatches"),
    ],
)
def test_set_up_shows_it(options, cause):
    frame = followup.simulated()
    frame.loc[:9, "a"] = np.nan
    with pytest.raises(InputError, match=cause):
        run(followup.sites(frame), **options)


def test_asking_for_errors_turns_a_classifiers_default_penalty_off():
    shards = followup.sites(followup.simulated())
    result = run(shards, target="event", se="robust")
    assert result.job["options"]["l2"] == 0
    np.testing.assert_array_equal(run(shards, **result.job["options"]).std_errors, result.std_errors)


def test_another_kind_of_job_is_not_held_to_a_fits_rules():
    spec = job_spec({"kind": "survival", **OUTCOME, "by": "arm", "topology": "ring"})
    refuse_idle_options(spec)
    assert not idle_options(spec)
