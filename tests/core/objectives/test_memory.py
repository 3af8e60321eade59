"""A network's memory does not grow with its rows, and a job that cannot fit says so."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradmesh
from gradmesh_core.jobs import memory, outcome
from gradmesh_core.objectives import design

RNG = np.random.default_rng(0)
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
from gradmesh.cli import main
main(sys.argv[1:])
"""


def shards(*rows, columns=3):
    matrices = [RNG.normal(size=(count, columns)) for count in rows]
    return [(X, (X[:, 0] + RNG.normal(size=len(X)) > 0).astype(int)) for X in matrices]


@pytest.mark.parametrize("activations", [40, 260])  # parts of a node's batch, and several nodes' whole
@pytest.mark.parametrize("options", [{"compress": "none"}, {"algorithm": "gt-svrg", "step": 0.1, "tol": 0}])
def test_a_batch_in_blocks_gives_the_same_model(monkeypatch, activations, options):
    sites = shards(50, 20, 40)
    job = {"hidden": 5, "batch": 25, "iterations": 5, **options}
    whole = gradmesh.simulate(sites, **job)
    monkeypatch.setattr(design, "ACTIVATIONS", activations)
    in_blocks = gradmesh.simulate(sites, **job)
    assert_allclose(in_blocks.parameters, whole.parameters, rtol=1e-9)
    assert_allclose(in_blocks.trace["objective"], whole.trace["objective"], rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"algorithm": "dsgd", "step": 0.01, "tol": 0}])
def test_no_step_holds_the_activations_of_all_its_rows(monkeypatch, options):
    sites = shards(600, 600)
    job = {"batch": 400, "iterations": 1, "holdout": 0.3, **options}
    gradmesh.simulate(sites, hidden=2, **job)  # so that no import is counted
    monkeypatch.setattr(design, "ACTIVATIONS", 20_000)
    tracemalloc.start()
    gradmesh.simulate(sites, hidden=1000, **job).predict(sites[0][0])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 400 * 1000 * 8  # one node's batch


def test_parameters_written_in_pieces_give_the_same_file(monkeypatch, tmp_path):
    result = gradmesh.simulate(shards(50), hidden=5, iterations=1)
    whole = result.to_file()
    monkeypatch.setattr(outcome, "LONG", 4)
    result.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").read_bytes() == whole


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse the memory, or swap")
@pytest.mark.parametrize("job", [{"hidden": 100_000}, {"objective": "pl", "dimension": 500_000, "nodes": 2}])
def test_a_model_past_the_containers_limit_is_refused_before_it_is_built(monkeypatch, tmp_path, job):
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "limit").write_text("20000000\n")
    monkeypatch.setattr(memory, "CONTAINER_LIMITS", [tmp_path / "unlimited", tmp_path / "limit"])
    with pytest.raises(gradmesh.InputError, match=r"parameters at each of 2 sites.*needs more memory"):
        gradmesh.simulate(shards(50, 50) if "hidden" in job else (), iterations=1, **job)


@pytest.mark.processes
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_very_wide_network_trains_under_a_cap_of_1_gb(tmp_path):
    ((X, y),) = shards(303, columns=13)
    header = ",".join([*"abcdefghijklm", "y"])
    np.savetxt(tmp_path / "rows.csv", np.column_stack([X, y]), "%.3f", ",", header=header, comments="")
    job = "simulate rows.csv --target y --nodes 3 --hidden 300000 --iterations 1 --batch 48 --holdout 0.1"
    run = subprocess.run([sys.executable, "-c", CAPPED, *job.split()], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr
    assert b"4,500,001 parameters" in run.stdout
