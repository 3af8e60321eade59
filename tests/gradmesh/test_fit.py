"""`gradmesh fit`: real agents give the equations' iterates, and bad input leaves nothing behind."""

import json
import os
import signal
import socket
import subprocess

import numpy as np
import psutil
import pytest

import equations
from federation import GRADMESH, HEART_ANSWER, HEART_JOB, gradmesh, hospitals, result_of, until
from gradmesh.inputs.sites import gather, read_all
from gradmesh.local.launcher import LocalFederation
from gradmesh_core.jobs.spec import Spec
from pooled import run
from support import timeless

ENDLESS = ["--algorithm", "gt", "--tol", 0, "--iterations", 10**9]
SIZES = [12, 300, 40, 90, 25]


def test_four_agent_processes_track_to_the_pooled_answer_with_the_same_bits_twice():
    job = ["fit", *hospitals().values(), *HEART_JOB, "--algorithm", "gt"]
    first, second = result_of(*job, "--processes", 4), result_of(*job, "--processes", 1)
    assert first["coefficients"] == pytest.approx(HEART_ANSWER, abs=1e-6)
    assert timeless(first) == timeless(second)


@pytest.fixture(scope="module")
def shards():
    rng = np.random.default_rng(0)
    features = [rng.normal(site / 3, 1, (rows, 4)) for site, rows in enumerate(SIZES)]
    return [(X, (X @ [1, -1, 0.5, 0] + rng.logistic(size=len(X)) > 0) * 1.0) for X in features]


@pytest.fixture(scope="module")
def federation(shards):
    with LocalFederation() as federation:
        federation.start(read_all(gather(shards, Spec()), Spec()))
        yield federation


@pytest.mark.parametrize("form", ["cta", "semi-atc", "atc"])
def test_agents_simulator_and_equations_agree(federation, shards, form):
    job = {"form": form, "step": 0.2, "tol": 0, "iterations": 50, "l2": 0.01, "topology": "ring"}
    job |= {"algorithm": "gt", "standardize": False, "intercept": False}

    def gradients(x):
        own = [X.T @ (1 / (1 + np.exp(-X @ w)) - y) for (X, y), w in zip(shards, x, strict=True)]
        return np.array(own) * len(SIZES) / sum(SIZES) + 0.01 * x

    W = sum(np.roll(np.eye(5), shift, axis=1) for shift in (-1, 0, 1)) / 3
    expected = equations.tracking(form, W, gradients, np.zeros(4), 0.2, 50).mean(axis=0)
    np.testing.assert_allclose(federation.run(Spec.of(job)).parameters, expected, atol=1e-10, rtol=0)
    np.testing.assert_allclose(run(shards, **job).parameters, expected, atol=1e-10, rtol=0)


METHODS = ["local", "dgd", "dsgd", "gt", "gt-dsgd", "gt-saga", "gt-svrg", "gt-sarah", "gt-hsgd"]
VARIANTS = [
    *({"algorithm": name} for name in METHODS),
    {"algorithm": "newton", "iterations": 4},
    {"algorithm": "lbfgs", "iterations": 6, "l1": 0.01},
    {"algorithm": "gt-sarah", "inner_end": "average"},
    {"algorithm": "gt-dsgd", "local_steps": 3},
    {"algorithm": "fedavg", "local_steps": 3},
    {"algorithm": "gt-dsgd", "noise": 0.1, "schedule": "sqrt"},
    {"algorithm": "gt-saga", "hidden": 3, "iterations": 20},
    {"algorithm": "gt", "l1": 0.02, "nonconvex": 0.01},
    {"algorithm": "gt-hsgd", "objective": "pl", "dimension": 3},
]


@pytest.mark.parametrize(
    "job",
    [
        *(
            variant | {"topology": graph}
            for variant in VARIANTS
            for graph in ("path", "exponential", "ring", "complete")
        ),
        *({"algorithm": "gt", "mixing": "chebyshev", "topology": graph} for graph in ("path", "ring")),
    ],
    ids=lambda job: " ".join(map(str, job.values())),
)
def test_every_method_gives_the_simulators_iterates_over_grpc(federation, shards, job):
    job = {"tol": 0, "iterations": 40, "seed": 3} | job
    real = federation.run(Spec.of(job))
    simulated = run([], nodes=5, **job) if "objective" in job else run(shards, **job)
    assert (real.status, real.rounds) == ("completed", simulated.rounds)
    np.testing.assert_allclose(real.parameters, simulated.parameters, atol=1e-9, rtol=0)
    for name, values in simulated.trace.items():
        if name != "bytes":  # agents send masked words, and count those
            np.testing.assert_allclose(real.trace[name], values, atol=1e-9, rtol=1e-9, err_msg=name)


def test_arrays_larger_than_a_message_travel_whole(federation):
    job = {
        "objective": "pl",
        "dimension": 300_001,
        "algorithm": "gt",
        "step": 0.01,
        "tol": 0,
        "iterations": 2,
    }
    real = federation.run(Spec.of(job | {"topology": "path"}))
    np.testing.assert_allclose(
        real.parameters, run([], nodes=5, topology="path", **job).parameters, atol=1e-12
    )


@pytest.fixture
def scratch(tmp_path):
    """An old model, and a folder for temporary files by which we know the command's processes."""
    (tmp_path / "tmp").mkdir()
    (tmp_path / "model.json").write_text("the old model")
    return {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path / "tmp")}}


def left_behind(folder):
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    return [command for command in commands if any(str(folder / "tmp") in word for word in command)] + list(
        (folder / "tmp").iterdir()
    )


@pytest.mark.parametrize(
    ("options", "code", "status", "cause"),
    [
        (["nowhere.csv"], 2, "failed", "nowhere.csv: cannot read"),
        (["empty.csv"], 2, "failed", "site empty: empty.csv"),
        (["--target", "numb"], 2, "failed", "there is no column numb; is it num?"),
        (["--topology", "edges.txt"], 2, "failed", "connected"),
        (["--out", "nowhere/model.json"], 2, "failed", "its folder does not exist"),
        (["--dashboard", "taken"], 4, "failed", "cannot listen on"),
        (["--algorithm", "gt", "--step", 1e5], 3, "diverged", "give a smaller --step"),  # field failure 18
        (["--algorithm", "gt", "--iterations", 5], 3, "not_converged", "raise --iterations"),  # and 20
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(tmp_path, scratch, options, code, status, cause):
    (tmp_path / "empty.csv").write_text(hospitals()["va"].read_text().partition("\n")[0])
    (tmp_path / "edges.txt").write_text("cleveland hungarian\nswitzerland va\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = [f"127.0.0.1:{taken.getsockname()[1]}" if word == "taken" else word for word in options]
        job = [*HEART_JOB, "--out", "model.json", "--json", "--quiet"]
        done = gradmesh("fit", *job, *hospitals().values(), *options, **scratch)
    assert (done.returncode, json.loads(done.stdout)["status"]) == (code, status)
    assert cause in done.stderr and done.stderr.count("\n") == 1
    assert (tmp_path / "model.json").read_text() == "the old model"
    assert not left_behind(tmp_path)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_command(tmp_path, scratch, sent):
    job = ["fit", *hospitals().values(), *HEART_JOB, *ENDLESS, "--processes", 4, "--out", "model.json"]
    with subprocess.Popen(
        [*GRADMESH, *map(str, job)], stderr=subprocess.PIPE, text=True, **scratch
    ) as command:
        assert "4 sites" in command.stderr.readline()
        assert len({path.read_text() for path in tmp_path.glob("tmp/*/[0-9]/pid")}) == 4
        command.send_signal(sent)
        assert command.wait(30) == (-sent if sent == signal.SIGKILL else 128 + sent)
        assert sent == signal.SIGKILL or not left_behind(tmp_path)
        until(lambda: not left_behind(tmp_path))
        assert "Traceback" not in command.stderr.read()
    assert (tmp_path / "model.json").read_text() == "the old model"
