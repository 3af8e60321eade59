"""At any scale of the data, the agents' fixed point gives the simulator's answer, or both refuse alike."""

import numpy as np
import pandas as pd
import pytest

import gradmesh
from fixed_point import use_fixed_point
from gradmesh.inputs.options import model_option

POISSON = {"family": "poisson"}
NEGATIVE_BINOMIAL = {"family": "negative-binomial"}
LINEAR = {"family": "linear"}
LOGISTIC = {"family": "logistic"}
COX = {"family": "cox", "time": "time"}
ROBUST = {"se": "robust"}
GOSSIP = {"algorithm": "gt", "iterations": 2000}
WEIGHTS = {"case_weights": "weight"}
JOBS = [  # the column that is scaled, the powers of ten that must give an answer, and the options
    ("y", (-12, 22), POISSON),
    ("y", (-12, 22), POISSON | ROBUST),
    ("y", (-12, 22), POISSON | {"se": "cluster:ward"}),
    ("y", (-12, 22), POISSON | {"algorithm": "lbfgs"}),
    ("y", (-12, 22), POISSON | {"holdout": 0.2, "l1": 0.01}),
    ("y", (-12, 17), POISSON | {"cv": 3}),
    ("y", (-12, 17), POISSON | {"kind": "evaluate"}),
    ("y", (-6, 8), POISSON | GOSSIP),
    ("y", (-12, 8), NEGATIVE_BINOMIAL | ROBUST),
    ("y", (-12, 8), NEGATIVE_BINOMIAL | {"algorithm": "lbfgs"}),
    ("y", (-20, 22), LINEAR | ROBUST),
    ("y", (-20, 22), LINEAR | GOSSIP),
    ("y", (-20, 17), LINEAR | {"cv": 3}),
    ("y", (-20, 17), LINEAR | {"kind": "evaluate"}),
    ("exposure", (-200, 200), POISSON | {"exposure": "exposure"}),
    ("exposure", (-200, 200), NEGATIVE_BINOMIAL | {"exposure": "exposure"}),
    ("weight", (-20, 22), POISSON | WEIGHTS | ROBUST),
    ("weight", (-20, 22), LOGISTIC | WEIGHTS),
    ("weight", (-20, 22), COX | WEIGHTS),
    ("time", (-200, 200), COX),
    ("u", (-20, 22), COX),
    ("u", (-20, 22), LOGISTIC),
    ("u", (-20, 22), {"family": "softmax"}),
    ("u", (-20, 22), LINEAR | {"standardize": False}),
    ("u", (-200, 200), {"kind": "describe"}),
]
# Of rounding alone, or of the run.
NOISE = {"gradient_norm", "disagreement", "calibration_intercept", "trace", "job", "seconds", "warnings"}
NOISE |= {"iterations", "rounds"}


def shards(options, column, scale, seed):
    rng = np.random.default_rng(seed)
    family = options.get("family", "linear")
    frames = []
    for site in range(3):
        u, v = rng.normal(site / 3, 1, (2, 120))
        score = 0.4 * u - 0.3 * v
        targets = {
            "linear": score + rng.normal(size=120),
            "logistic": score + rng.logistic(size=120) > 0,
            "softmax": rng.integers(0, 3, 120),
            "cox": rng.random(120) < 0.7,
        }
        y = targets.get(family, rng.poisson(np.exp(score) * rng.gamma(4, 1.25, 120)))
        roles = {"exposure": rng.uniform(0.5, 2, 120), "weight": rng.uniform(0.5, 2, 120)}
        roles |= {"time": rng.exponential(np.exp(-score)), "ward": 40 * site + np.arange(120) // 3}
        used = {name: values for name, values in roles.items() if name in str(options.values())}
        frames.append(pd.DataFrame({"u": u, "v": v, "y": y.astype(float), **used}))
        frames[-1][column] *= scale
    return frames


def figures(value, path=""):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in NOISE:
                yield from figures(item, f"{path}/{key}")
    else:
        yield path, value


def outcome(frames, options):
    """Every figure of the result, or the refusal."""
    kind = options.get("kind")
    job = {name: value for name, value in options.items() if name != "kind"}
    job["event" if "time" in job else "target"] = "y"
    try:
        if kind == "evaluate":
            job = {"kind": kind} | model_option(gradmesh.simulate(frames, **job))
        return dict(figures(gradmesh.simulate(frames, **(options if kind == "describe" else job)).to_json()))
    except gradmesh.InputError as error:
        return str(error)


def check(monkeypatch, job, power, seed):
    column, (lowest, highest), options = job
    frames = shards(options, column, 10.0**power, seed)
    simulated = outcome(frames, options)
    with monkeypatch.context() as patch:
        use_fixed_point(patch)
        on_agents = outcome(frames, options)
    if isinstance(simulated, str):
        assert not lowest <= power <= highest, (power, simulated)
        assert on_agents == simulated, power
    else:
        near = {key: pytest.approx(x, 1e-5, 0) for key, x in simulated.items() if isinstance(x, float)}
        assert on_agents == simulated | near, power


@pytest.mark.parametrize("job", JOBS, ids=str)
@pytest.mark.parametrize("end", [0, 1], ids=["small", "large"])
def test_both_answer_alike_at_the_ends_of_the_range_and_refuse_alike_past_them(monkeypatch, job, end):
    for power in (job[1][end], (-40, 30)[end]):
        check(monkeypatch, job, power, seed=0)


@pytest.mark.soak
@pytest.mark.parametrize("job", JOBS, ids=str)
def test_a_sweep_over_scales(monkeypatch, job):
    for seed, power in enumerate([-200, *range(-42, 43, 2), 200]):
        check(monkeypatch, job, power, seed)


@pytest.mark.processes
def test_real_agents_fit_counts_near_1e16_as_the_simulator_does():
    job = {"target": "y"} | POISSON | ROBUST
    frames = shards(job, "y", 1e16, seed=0)
    real, simulated = gradmesh.fit(frames, **job), gradmesh.simulate(frames, **job)
    assert real.coefficients == pytest.approx(simulated.coefficients, rel=1e-9)
    assert real.std_errors == pytest.approx(simulated.std_errors, rel=1e-9)
    assert real.coefficients["u"] == pytest.approx(0.4, abs=0.15)
