"""Checkpoints that the first release wrote in mid-run, for every method, lead to the answer that it gave."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradmesh_core.graphs import build
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.requests import Mix
from gradmesh_core.simulator import drive
from gradmesh_proto import codec
from small_jobs import Logistic, sites_of
from support import ROOT

STORED = (ROOT / "tests/stored/runs-1.packed").read_bytes()
RUNS = codec.unpack(STORED)


def heavy(s, node):
    if s.k == 0:
        s.previous = s.x
    x = (yield Mix(s.x - node.step * node.gradient(s.x))) + 0.3 * (s.x - s.previous)
    s.previous, s.x = s.x, x


@pytest.mark.parametrize("run", RUNS, ids=lambda run: "-".join(map(str, list(run["options"].values())[6:])))
def test_a_checkpoint_of_version_1_resumes(run):
    sites = Logistic().sites
    network = build(list(sites), "ring")
    checks = []
    job = kinds.run(
        Spec.of(run["options"]), network.mesh, sites, methods={"heavy": heavy}, saved=run["state"]
    )
    result = drive(job, network.operator(), checks.append)
    assert len(checks) == len(run["history"]) - 3  # it did not start again
    if run["options"].get("algorithm") == "heavy":  # that release changed a plug-in's step, at iteration 30
        assert_allclose(result.trace["objective"][:4], run["history"][:4, 5], rtol=1e-10)
        assert set(result.trace["step"][2:]) == {run["history"][2, 4]}
        return
    assert_allclose(result.parameters, run["parameters"], rtol=1e-10)
    assert_allclose(result.trace["objective"], run["history"][:, 5], rtol=1e-10)


@pytest.mark.parametrize("change", ["rows", "columns", "scale"])
def test_a_checkpoint_of_another_problem_is_not_resumed(change):
    problem = Logistic()
    X = np.vstack(problem.X)[:, 1:]
    y = np.concatenate(problem.y)
    sizes = [30 - (change == "rows"), *problem.sizes[1:]]
    X = {"rows": X, "columns": X[:, :2], "scale": X * [1, 1, 2]}[change]

    def outcome(options, saved):
        sites = sites_of(X, y, sizes)
        network = build(list(sites), "ring")
        job = kinds.run(Spec.of(options), network.mesh, sites, methods={"heavy": heavy}, saved=saved)
        return drive(job, network.operator())

    runs = {run["options"].get("algorithm"): run for run in reversed(codec.unpack(STORED))}
    for run in (runs[name] for name in ("gt", "gt-saga", "newton", "lbfgs")):
        resumed = outcome(run["options"], run["state"])
        assert resumed.parameters.tolist() == outcome(run["options"], None).parameters.tolist()
        assert any("training began again" in note for note in resumed.notes)


def test_a_network_that_began_with_gossip_goes_on_with_it():
    options = {"hidden": [3], "iterations": 40, "check_every": 10, "min_count": 1}
    network = build(list(Logistic().sites), "ring")
    checkpoints = []

    def run(saved=None, **more):
        job = kinds.run(Spec.of(options | more), network.mesh, Logistic().sites, saved=saved)
        return drive(job, network.operator(), lambda check: checkpoints.append(deepcopy(check.checkpoint)))

    whole = run(algorithm="gt-dsgd")
    assert run(checkpoints[2]).parameters.tolist() == whole.parameters.tolist()
