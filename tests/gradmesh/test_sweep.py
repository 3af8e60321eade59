"""Sweeps: on local processes, on Dask, and from the command line."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import gradmesh
from federation import HEART_JOB, free_port, hospitals, result_of
from gradmesh.sweeps.table import band

JOB = {"target": "num", "positive": [1, 2, 3, 4], "iterations": 40, "tol": 0}
GRID = {"algorithm": ["dsgd", "gt-saga"], "topology": ["ring", "path"], "step": [0.05, 1e6], "seed": [0, 1]}


@pytest.fixture(scope="module")
def local():
    return gradmesh.sweep(list(hospitals().values()), processes=1, **GRID, **JOB)


def test_each_row_is_the_run_that_simulate_gives(local):
    assert [row["status"] for row in local.rows] == ["completed", "completed", "diverged", "diverged"] * 4
    for row in (local.rows[0], local.rows[13]):
        alone = gradmesh.simulate(hospitals(), **JOB, **{name: row[name] for name in GRID})
        assert (row["objective"], row["rounds"]) == (alone.objective, alone.rounds)
    assert len({row["objective"] for row in local.rows if row["status"] == "completed"}) == 8


def test_dask_and_the_command_line_give_the_same_table(local, tmp_path):
    files, flags = list(hospitals().values()), [f"--{k}={','.join(map(str, v))}" for k, v in GRID.items()]
    arguments = ["sweep", *files, *HEART_JOB, "--iterations=40", "--tol=0", *flags]
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=2, scheduler_kwargs=scheduler, **loopback) as cluster:
        with Client(cluster) as client:
            assert gradmesh.sweep(files, dask=client, **GRID, **JOB).rows == local.rows
            assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 16
        assert result_of(*arguments, "--dask", cluster.scheduler_address) == local.rows
    outputs = ["--out", tmp_path / "theirs.csv", "--plot", tmp_path / "runs.svg"]
    assert result_of(*arguments, "--processes=2", *outputs) == local.rows
    local.save(tmp_path / "ours.csv")
    assert (tmp_path / "ours.csv").read_text() == (tmp_path / "theirs.csv").read_text()
    assert "gt-saga, step 0.05" in (tmp_path / "runs.svg").read_text()


@pytest.mark.soak
def test_a_script_with_no_guard_sweeps_its_own_method(tmp_path):
    (tmp_path / "script.py").write_text(
        "import gradmesh\n"
        "def mine(s, node):\n"
        "    s.x = (yield gradmesh.Mix(s.x)) - node.step * node.gradient(s.x)\n"
        "job = dict(objective='pl', step=0.1, iterations=9, processes=2)\n"
        "runs = gradmesh.sweep(algorithm=[mine, 'dsgd'], **job)\n"
        "print(*(row['objective'] for row in runs.rows))"
    )
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120
    )
    mine, built_in = done.stdout.split()
    assert mine == built_in


def test_the_plot_has_a_panel_for_each_graph_and_a_band_for_each_line(local):
    ring, path = local.plot(x="rounds").axes
    assert (ring.get_title("left"), path.get_title("left")) == ("ring graph", "path graph")
    assert [text.get_text() for text in ring.figure.legends[0].texts] == [
        "dsgd, step 0.05",
        "gt-saga, step 0.05",
    ]
    assert "diverged or failed: dsgd, step 1e+06" in ring.get_xlabel()
    ends = sorted(trace["stationary_gap"][-1] for trace in local.traces[:2])
    outline = ring.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(outline[outline[:, 0] == outline[:, 0].max(), 1]), ends)


def test_a_band_spans_runs_of_different_lengths():
    short, long = ({"x": np.array(x), "y": np.array(y)} for x, y in [([0, 1], [1, 0.5]), ([0, 2], [1, 0.01])])
    at, low, _, high = band([short, long], "x", "y")
    assert_allclose([at, low, high], [[0, 1, 2], [1, 0.1, 0.01], [1, 0.5, 0.5]])


def test_any_option_varies_and_a_refused_run_is_a_row_of_text(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 3))
    vary = {"nodes": [2, 50]}
    runs = gradmesh.sweep((X[:, :2], X[:, 2]), topology=["ring", "=1+1"], vary=vary, processes=1)
    runs.save(tmp_path / "runs.csv")
    with (tmp_path / "runs.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == ["converged", "failed", "failed", "failed"]
    assert (rows[1]["error"], rows[2]["topology"]) == ("40 rows cannot fill 50 sites", "'=1+1")
    assert len(runs.plot().axes) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": ["gt", "gtt"]}, "no algorithm 'gtt'"),
        ({"step": []}, "empty"),
        ({"seed": range(10**12)}, "10,000 runs at most"),
        ({"vary": {"bach": [1]}}, "cannot vary 'bach'"),
        ({"vary": {"batch": [1]}, "batch": 2}, "both given and varied"),
        ({"topology": ["rong", "pith"]}, "rong"),
    ],
)
def test_a_sweep_that_cannot_run_is_refused(options, message):
    with pytest.raises(gradmesh.InputError, match=message):
        gradmesh.sweep(objective="pl", processes=1, **options)


@pytest.mark.soak
def test_a_missing_scheduler_is_named():
    with pytest.raises(gradmesh.NetworkError, match="no Dask scheduler answered"):
        gradmesh.sweep(objective="pl", dask=f"127.0.0.1:{free_port()}")
