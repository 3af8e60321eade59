"""Sweeps: on local processes, on Dask, and from the command line."""

import csv
import subprocess
import sys
from functools import partial

import networkx as nx
import numpy as np
import pytest
from distributed import Client, LocalCluster
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import gradmesh
from federation import HEART_JOB, free_port, hospitals, result_of
from federation import gradmesh as command
from gradmesh.sweeps.plot import band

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


def descent(s, node, pace=1.0):
    s.x = (yield gradmesh.Mix(s.x)) - pace * node.step * node.gradient(s.x)


def closure(pace):
    def method(s, node):
        yield from descent(s, node, pace)

    return method


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


SMALL = {"objective": "pl", "nodes": 4, "iterations": 20, "tol": 0}
SMALL_SWEEP = SMALL | {"step": 0.01, "processes": 1}


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (closure, "method"),
        (lambda pace: partial(descent, pace=pace), "descent"),
        (lambda pace: lambda s, node: descent(s, node, pace), "<lambda>"),
    ],
)
def test_functions_that_share_a_name_have_a_line_each(make, name):
    runs = gradmesh.sweep(algorithm=[make(1), make(2)], seed=[0, 1], **SMALL_SWEEP)
    assert legend(runs.plot()) == [f"{name} #1", f"{name} #2"]
    assert runs.rows[2]["objective"] == gradmesh.simulate(algorithm=make(2), step=0.01, **SMALL).objective


def test_methods_have_names_and_options_of_their_own():
    own = {"algorithm": "gt", "step": 0.02, "topology": "star"}
    methods = ["dgd", {"gt": closure(2), "theirs": "gt", "tuned": own}]
    runs = gradmesh.sweep(algorithm=methods, step=[0.01, 0.03], topology="ring", processes=1, **SMALL)
    assert [(row["algorithm"], row["step"]) for row in runs.rows][1::2] == [
        ("dgd", 0.03), ("gt", 0.03), ("theirs", 0.03),
    ]  # fmt: skip
    ring = {"step": 0.01, "topology": "ring"}
    alone = [ring | {"algorithm": method} for method in ("dgd", closure(2), "gt")] + [own]
    assert [row["objective"] for row in runs.rows[::2]] == [
        gradmesh.simulate(**options, **SMALL).objective for options in alone
    ]
    figure = runs.plot()
    assert (len(figure.axes), legend(figure)[-2:]) == (1, ["theirs, step 0.03", "tuned"])


@pytest.mark.parametrize(
    ("given", "graphs"),
    [
        (["ring", "star"], ["ring", "star"]),
        ([["ring", "star"]], [["ring", "star"]]),
        ([["ring", "star"], "path"], [["ring", "star"], "path"]),
        (nx.path_graph(4), [nx.path_graph(4)]),
        ([nx.path_graph(4), nx.star_graph(3)], [nx.path_graph(4), nx.star_graph(3)]),
    ],
)
def test_each_item_of_the_list_of_graphs_is_one_run(given, graphs):
    runs = gradmesh.sweep(algorithm="gt", topology=given, **SMALL_SWEEP)
    alone = [gradmesh.simulate(algorithm="gt", topology=graph, step=0.01, **SMALL) for graph in graphs]
    assert [row["disagreement"] for row in runs.rows] == [result.disagreement for result in alone]
    assert len(runs.plot().axes) == len(graphs)


def test_links_vary_as_a_whole_and_by_site(tmp_path):
    links = ["20ms", {"*": 0.02, "site-2": 0.1}]
    runs = gradmesh.sweep(algorithm="gt", vary={"latency": links}, **SMALL_SWEEP)
    assert [row["latency"] for row in runs.rows] == [0.02, "0.02,site-2=0.1"]
    alone = [gradmesh.simulate(algorithm="gt", latency=link, step=0.01, **SMALL) for link in links]
    assert [row["simulated_seconds"] for row in runs.rows] == [result.simulated_seconds for result in alone]
    assert runs.plot().axes[0].get_xlabel() == "simulated seconds"

    job = ["sweep", "--algorithm=gt", *(f"--{name}={value}" for name, value in SMALL_SWEEP.items())]
    plot = ["--plot", tmp_path / "runs.svg", "--against", "bytes,simulated_seconds"]
    assert result_of(*job, "--vary", "latency=20ms;20ms,site-2=0.1", *plot) == runs.rows
    assert "bytes sent" in (tmp_path / "runs.svg").read_text()
    assert "put a semicolon" in command(*job, "--vary", "latency=20ms,site-2=0.1").stderr
    assert "give --latency or --bandwidth" in command(*job, *plot).stderr


def test_a_sweep_draws_on_the_users_axes(local):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert local.plot(x=["rounds", "bytes"], ax=[left, right]) is figure
    assert [text.get_text() for text in left.legend().texts][:2] == [
        "dsgd, topology ring, step 0.05",
        "dsgd, topology path, step 0.05",
    ]
    assert right.lines[0].get_xdata()[-1] == local.rows[0]["bytes"]
    assert (len(left.collections), figure.legends) == (4, [])

    apart = Figure().subplots(2)
    local.plot(ax=apart)
    assert [(panel.get_title(), len(panel.lines)) for panel in apart] == [
        ("ring graph", 2),
        ("path graph", 2),
    ]
    with pytest.raises(gradmesh.InputError, match="`ax` takes 2 of Matplotlib's Axes"):
        local.plot(x=["rounds", "bytes"], ax=left)
    with pytest.raises(gradmesh.InputError, match="give `latency` or `bandwidth`"):
        local.plot(x="simulated_seconds")


def test_a_band_spans_runs_of_different_lengths():
    short, long = ({"x": np.array(x), "y": np.array(y)} for x, y in [([0, 1], [1, 0.5]), ([0, 2], [1, 0.01])])
    at, low, _, high = band([short, long], "x", "y")
    assert_allclose([at, low, high], [[0, 1, 2], [1, 0.1, 0.01], [1, 0.5, 0.5]])


def test_a_line_ends_where_the_first_of_its_runs_spends_its_budget():
    runs = gradmesh.sweep(algorithm="gt", topology="ring", link_loss=0.5, seed=range(3), **SMALL_SWEEP)
    sent = [row["bytes"] for row in runs.rows]
    assert runs.plot(x="bytes").axes[0].lines[0].get_xdata()[-1] == min(sent) < max(sent)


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
        ({"algorithm": {}}, "empty"),
        ({"algorithm": ["gt", {"gt": descent}]}, "two of the sweep's methods are called 'gt'"),
        ({"algorithm": [{"a": "gt"}, {"a": "dgd"}]}, "are called 'a'"),
        ({"algorithm": {"a": {"step": 0.1}}}, "need an `algorithm`"),
        ({"algorithm": {"a": {"algorithm": "gt", "beta": 0.5}, "b": "gt-hsgd"}}, "`beta` is for gt-hsgd"),
        ({"latency": [0.01, 0.02]}, "could be sites or runs"),
    ],
)
def test_a_sweep_that_cannot_run_is_refused(options, message):
    with pytest.raises(gradmesh.InputError, match=message):
        gradmesh.sweep(objective="pl", processes=1, **options)


@pytest.mark.soak
def test_a_missing_scheduler_is_named():
    with pytest.raises(gradmesh.NetworkError, match="no Dask scheduler answered"):
        gradmesh.sweep(objective="pl", dask=f"127.0.0.1:{free_port()}")
