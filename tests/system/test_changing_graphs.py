"""Graphs that change, digraphs and sparse messages on real agents."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradmesh
from faults import SHORT, Rig, bits
from faults import rig as rig
from gradmesh.local.simulation import simulate

pytestmark = pytest.mark.processes

LAX = ["a", "b", "c", "d"]
STRICT = ["p", "q", "r"]
DIGRAPH = {"edges": [[1, 2], [2, 3], [3, 4], [4, 1], [1, 3]], "directed": True}
LIST = {"sequence": [{"edges": [[1, 2], [1, 3]]}, "complete", {"edges": [[3, 4]]}]}
ROWS_ONLY = {"matrix": [[0.5, 0.5, 0, 0], [0, 0.25, 0.75, 0], [0, 0.2, 0.4, 0.4], [0.1, 0, 0, 0.9]]}
JOB = SHORT | {"target": "y", "iterations": 40}
PUSH_PULL = {"algorithm": "push-pull"}


def rows(site):
    rng = np.random.default_rng(site)
    X = rng.normal(site / 4, 1, size=(60, 7))
    return X, (X[:, 0] + rng.logistic(size=60) > 0).astype(int)


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("changing")) as rig:
        rig.files = {name: rig.folder / f"{name}.csv" for name in LAX + STRICT}
        for site, file in enumerate(rig.files.values()):
            np.savetxt(file, np.column_stack(rows(site)), "%.6f", ",", header="s,t,u,v,w,x,z,y", comments="")
        rig.add_all({name: rig.files[name] for name in LAX}, "--no-masked-only", "--min-count", "1")
        rig.add_all({name: rig.files[name] for name in STRICT})
        yield rig


@pytest.mark.parametrize(
    "options",
    [
        {"topology": "one-peer"},
        {"topology": "one-peer", "algorithm": "auto"},
        {"topology": "matching", "form": "atc", "seed": 3},
        {"topology": LIST},
        {"topology": LIST, "algorithm": "auto"},
        {"topology": "complete", "link_loss": 0.3},
        {"topology": "ring", "algorithm": "exact-diffusion"},
        PUSH_PULL | {"topology": "complete"},
        PUSH_PULL | {"topology": DIGRAPH},
        PUSH_PULL | {"topology": DIGRAPH, "link_loss": 0.3},
        PUSH_PULL | {"topology": ROWS_ONLY},
        PUSH_PULL | {"topology": "one-peer", "link_loss": 0.2},
        PUSH_PULL | {"topology": "matching"},
        PUSH_PULL | {"topology": LIST},
        {"topology": "ring", "compress": "randk:0.25"},
        {"topology": "one-peer", "compress": "randk:0.25"},
        {"topology": "complete", "compress": "randk:0.25", "link_loss": 0.3},
        {"topology": "ring", "compress": "topk:0.25"},
        PUSH_PULL | {"topology": DIGRAPH, "compress": "topk:0.25"},
    ],
    ids=str,
)
def test_agents_give_the_simulators_iterates(rig, options):
    real = rig.run(LAX, JOB, options)
    simulated = simulate(rig.spec(JOB, options), {name: rig.files[name] for name in LAX})
    assert real.algorithm == simulated.algorithm and real.iterations == 40
    assert_allclose(real.parameters, simulated.parameters, rtol=0, atol=1e-9)
    for measure in ("objective", "agreement_error"):
        assert_allclose(real.trace[measure], simulated.trace[measure], rtol=0, atol=1e-9)


def test_fit_runs_a_list_of_networkx_graphs_on_the_users_own_data():
    shards = list(map(rows, range(3)))
    job = {"topology": [nx.Graph([(0, 1)]), nx.Graph([(1, 2)])], "tol": 0, "iterations": 30}
    real = gradmesh.fit(shards, **job)
    simulated = gradmesh.simulate(shards, **job)
    assert_allclose(real.parameters, simulated.parameters, rtol=0, atol=1e-9)
    assert real.job["options"] == simulated.job["options"]


def test_a_killed_agent_resumes_to_the_same_bits(rig):
    options = JOB | {"topology": {"sequence": ["complete", "ring", "star"]}, "link_loss": 0.3}
    rig.run(LAX, options)  # later jobs compare their rows with this one's, which takes rounds of its own
    expected = rig.run(LAX, options)
    job = rig.caught("b", "checkpoint", 3, LAX, options)
    rig.restart("b")
    assert bits(rig.wait(job)) == bits(expected)
    assert "all sites went back to iteration 20" in rig.events(job)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"topology": "one-peer"}, "use a fixed --topology"),
        ({"topology": "matching", "algorithm": "auto"}, "use a fixed --topology"),
        ({"topology": {"sequence": ["complete", "path"]}}, "use a fixed --topology"),
        ({"link_loss": 0.1}, "leave out --link-loss"),
        ({"compress": "topk:0.5"}, "use --compress randk"),
        ({"compress": "topk:0.5", "algorithm": "auto"}, "use --compress randk"),
        (PUSH_PULL | {"topology": "star"}, "where all degrees are equal"),
    ],
    ids=str,
)
def test_a_default_site_refuses_what_masks_cannot_hide(rig, options, remedy):
    error = rig.failure(rig.submit(STRICT, JOB, options))
    assert error.exit_code == 2
    assert str(error).startswith("site ") and "(--masked-only)" in str(error) and remedy in str(error)


@pytest.mark.parametrize("options", [PUSH_PULL, {"compress": "randk:0.5"}], ids=str)
def test_a_default_site_runs_what_they_can(rig, options):
    assert rig.run(STRICT, JOB, options).status == "completed"
