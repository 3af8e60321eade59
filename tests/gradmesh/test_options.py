"""Every option is honoured or refused, and a result's record of them repeats its fit."""

import json

import numpy as np
import pandas as pd
import pytest

import gradmesh
from gradmesh_core.graphs import build
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.record import GRAPH_BYTES
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS
from gradmesh_core.simulator import drive
from gradmesh_proto import codec
from small_jobs import Logistic
from support import ROOT, timeless

RNG = np.random.default_rng(0)
ROWS = 160
FRAME = pd.DataFrame(
    {
        "dose": RNG.normal(3, 2, ROWS),
        "age": np.where(np.arange(ROWS) % 16, RNG.normal(size=ROWS), np.nan),
        "grade": RNG.integers(1, 4, ROWS),
        "ward": RNG.choice(["a", "b", "c"], ROWS),
        "died": RNG.choice(["No", "Yes"], ROWS),
        "patient_id": 1000 + 7 * np.arange(ROWS),
    }
)
POINTS = RNG.normal(size=(ROWS, 3)) * [1, 2, 3]


class Online:
    start = np.ones(3)

    def __init__(self, points):
        self.points = points

    def value(self, x):
        return np.log(np.cosh(x - self.points)).sum(axis=1).mean()

    def gradient(self, x, sample):
        if isinstance(sample, np.random.Generator):
            sample = sample.integers(len(self.points), size=1)
        return np.tanh(x - (self.points if sample is None else self.points[sample])).mean(axis=0)


class Finite(Online):
    rows = ROWS // 4


def diffusion(s, node):
    s.x = node.settle((yield gradmesh.Mix(s.x - node.step * node.gradient(s.x))))


def unsettled(s, node):
    s.x = yield gradmesh.Mix(s.x - node.step * node.gradient(s.x))


TABLE = {"shards": FRAME, "target": "died", "nodes": 4}
PROBLEMS = {
    "table": TABLE,
    "network": TABLE | {"hidden": [2]},
    "function": {"objective": "nonconvex", "nodes": 4},
    "finite": {"shards": [Finite(part) for part in np.split(POINTS, 4)]},
    "online": {"shards": [Online(part) for part in np.split(POINTS, 4)]},
}
BASES = [
    *(("table", name) for name in ("auto", *SOLVERS, *GOSSIP, diffusion, unsettled)),
    *(
        (problem, name)
        for problem in ("network", "function", "finite", "online")
        for name in ("auto", "lbfgs", "gt-hsgd")
    ),
]
OTHER_VALUES = {
    "target": "ward", "positive": "No", "drop": "dose", "categorical": "grade", "baseline": "ward=b",
    "missing": "drop", "min_count": 15, "holdout": 0.25, "family": "softmax", "l2": 0.5, "l1": 0.05,
    "nonconvex": 0.5, "standardize": False, "intercept": False, "hidden": [3], "objective": "pl",
    "dimension": 2, "spread": 3, "algorithm": "dgd", "form": "cta", "step": 0.01, "schedule": "decay:3",
    "batch": 3, "inner": 2, "inner_end": "average", "beta": 0.9, "momentum": 0.5, "local_steps": 2,
    "noise": 0.3, "weights": "lazy-metropolis", "mixing": "chebyshev:2", "tol": 1e3, "iterations": 2,
    "check_every": 3, "find_optimum": True, "nodes": 5, "split": "label", "na": "grade=3",
    "as_is": "patient_id", "pad": True, "epochs": 2, "optimizer": "adamw", "compress": "int8", "warmup": 0.5,
    "weight_decay": 0.5, "clip": 0.01, "init": "0" * 64, "link_loss": 0.3,
    "formula": "died ~ dose", "where": "dose > 1", "define": "dose = dose**2", "levels": "ward=b",
    "exposure": "grade", "offset": "grade", "case_weights": "grade", "time": "grade", "event": "died",
    "se": "robust", "cv": 3,
    "latency": 0.1, "bandwidth": 1e6,
}  # fmt: skip
HOW_TO_RUN = {"seed", "topology", "checkpoint_every", "grace"}  # any job takes these, and they mislead no one


def name_of(value):
    return getattr(value, "__name__", value)


def base_job(problem, algorithm):
    return PROBLEMS[problem] | {"algorithm": algorithm, "topology": "path", "tol": 0, "iterations": 12}


def outcome(job):
    """What was computed, as opposed to what the result says was asked for."""
    try:
        result = gradmesh.simulate(**job)
    except gradmesh.ConvergenceError as error:
        result = error.result
    return result.parameters.tobytes(), result.history.tobytes(), result.holdout, result.cross_validation


@pytest.mark.parametrize(("problem", "algorithm"), BASES, ids=name_of)
def test_every_option_changes_the_result_or_is_refused(problem, algorithm):
    job = base_job(problem, algorithm)
    before = outcome(job)
    in_force = gradmesh.simulate(**job).job["options"]
    ignored = []
    for name in {item.name for item in Spec.options()} - HOW_TO_RUN:
        value = OTHER_VALUES[name]  # a new option needs a value there
        if in_force.get(name) == value:
            value = {"form": "atc", "algorithm": "gt", "missing": "impute"}[name]
        try:
            if outcome(job | {name: value}) == before:
                ignored.append(name)
        except gradmesh.InputError:
            pass
    assert not ignored


@pytest.mark.parametrize(
    ("job", "refusal"),
    [
        (PROBLEMS["finite"] | {"holdout": 0.2}, "`holdout` is for a model of a table"),
        (PROBLEMS["finite"] | {"intercept": False}, "`intercept=False` is for a model of a table"),
        (TABLE | {"algorithm": "gt", "beta": 0.5}, "`beta` is for gt-hsgd, but this job runs gt;"),
        (TABLE | {"check_every": 5}, "`check_every` is for the gossip methods.*newton checks at every"),
        (TABLE | {"batch": 41}, "`batch` 41 is more than any site has, which is 40 rows"),
        (TABLE | {"holdout": 0.001}, "`holdout` 0.001 of 40 rows keeps none back"),
        (TABLE | {"baseline": "Died=Yes"}, "`baseline` is for the other columns, but died is the target"),
        (TABLE | {"algorithm": unsettled, "l1": 0.01}, "`l1` is for methods that .*`node.settle`"),
        (
            {"shards": "no such file", "algorithm": "gt-saga", "inner": 3},
            "`inner` is for gt-svrg and gt-sarah",
        ),
    ],
)
def test_a_refusal_names_the_option_and_what_would_use_it(job, refusal):
    with pytest.raises(gradmesh.InputError, match=refusal):
        gradmesh.simulate(**job)


@pytest.mark.parametrize(("problem", "algorithm"), BASES, ids=name_of)
def test_an_option_at_its_default_is_never_refused(problem, algorithm):
    job = base_job(problem, algorithm)
    defaults = {item.name: getattr(Spec(), item.name) for item in Spec.options()}
    assert outcome(defaults | job) == outcome(job)


def test_a_job_that_was_stored_half_done_resumes_with_an_idle_option():
    runs = codec.unpack((ROOT / "tests/stored/runs-1.packed").read_bytes())
    run = next(run for run in runs if run["options"]["algorithm"] == "gt")
    sites = Logistic().sites
    network = build(list(sites), "ring")
    spec = Spec.of(run["options"] | {"beta": 0.5, "dimension": 3})
    result = drive(kinds.run(spec, network.mesh, sites, saved=run["state"]), network.operator())
    np.testing.assert_allclose(result.parameters, run["parameters"], rtol=1e-10)
    assert "beta" not in result.job["options"]


@pytest.mark.parametrize(
    "job",
    [
        *(base_job(*base) for base in BASES),
        TABLE,
        TABLE | {"l2": 0, "holdout": 0.2, "baseline": "ward=b", "split": "random", "seed": 4},
        TABLE | {"target": "ward", "nodes": 8, "batch": 5, "l2": 0.5, "tol": 1e-4},
        TABLE | {"target": "dose", "mixing": "chebyshev", "topology": "ring"},
        TABLE | {"algorithm": "gt", "topology": np.full((4, 4), 0.25)},
        {"shards": (POINTS[:, :2], POINTS[:, 2]), "nodes": 2},
    ],
)
def test_the_recorded_options_repeat_the_fit(job):
    first = gradmesh.simulate(**job)
    options = json.loads(first.to_file())["job"]["options"]
    code = {"algorithm": job["algorithm"]} if callable(job.get("algorithm")) else {}
    again = gradmesh.simulate(job.get("shards", ()), **options | code)
    assert again.parameters.tobytes() == first.parameters.tobytes()
    assert timeless(again.to_json())["job"] == timeless(first.to_json())["job"]


def test_the_record_has_what_gradmesh_chose():
    job = gradmesh.simulate(**TABLE, batch=8).job
    chosen = {"family": "logistic", "positive": ["Yes"], "l2": 1 / ROWS, "missing": "impute", "min_count": 5}
    chosen |= {"algorithm": "gt-svrg", "form": "cta", "inner": 5, "tol": 1e-10, "topology": "complete"}
    assert {name: job["options"][name] for name in chosen} == chosen
    assert (job["id"], job["version"]) == (None, gradmesh.__version__)
    assert pd.Timestamp(job["date"]).tzname() == "UTC"


def test_a_large_graph_is_recorded_by_its_digest():
    n = 128
    result = gradmesh.simulate(objective="pl", nodes=n, topology=np.full((n, n), 1 / n), iterations=1)
    assert list(result.job["options"]["topology"]) == ["sha256"]
    assert len(result.to_file()) < GRAPH_BYTES


def test_a_sweep_gives_an_option_to_the_runs_that_use_it():
    job = TABLE | {"tol": 0, "iterations": 12}
    methods = ["gt", "dsgd", "gt-hsgd"]
    runs = gradmesh.sweep(**job, algorithm=methods, batch=4, vary={"beta": [0.2, 0.8]}, processes=1)
    cells = [{name: row[name] for name in ("algorithm", "batch", "beta")} for row in runs.rows]
    assert [tuple(row.values()) for row in cells] == [
        ("gt", None, None), ("dsgd", 4, None), ("gt-hsgd", 4, 0.2), ("gt-hsgd", 4, 0.8),
    ]  # fmt: skip
    for own, row in zip(cells, runs.rows, strict=True):
        assert row["objective"] == gradmesh.simulate(**job, **own).objective
    labels = [text.get_text() for text in runs.plot().legends[0].texts]
    assert labels[:3] == ["gt", "dsgd, batch 4", "gt-hsgd, beta 0.2, batch 4"]
    with pytest.raises(gradmesh.InputError, match="`beta` is for gt-hsgd"):
        gradmesh.sweep(**job, algorithm=methods[:2], beta=0.5, processes=1)


@pytest.mark.processes
def test_the_record_of_a_fit_on_agents_has_its_id_and_how_the_table_was_cut():
    first = gradmesh.fit(**TABLE, split="random", algorithm="gt-saga", tol=0, iterations=20)
    assert first.job["id"]
    assert gradmesh.fit(FRAME, **first.job["options"]).parameters.tobytes() == first.parameters.tobytes()
