"""The forms in which a user may give a topology."""

import networkx as nx
import numpy as np
import pytest

import gradmesh
from gradmesh.inputs.options import job_spec
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.network_of import network_of

SITES = ["york", "leeds", "hull", "bath"]


def arcs(topology, turn=0, config=None):
    network = network_of(job_spec({"topology": topology, "algorithm": "push-pull"}, config), SITES)
    return {(int(sender), int(listener)) for sender, listener in zip(*network.arcs(turn), strict=True)}


def both_ways(*links):
    return {*links, *((b, a) for a, b in links)}


@pytest.mark.parametrize(
    "cycle",
    [
        [2, 0, 3, 1],
        [3, 1, 4, 2],
        list(np.array([2, 0, 3, 1])),
        [(1, 0), (0, 0), (1, 1), (0, 1)],
        ["hull", "york", "bath", "leeds"],
    ],
)
def test_a_networkx_graphs_nodes_are_sites_by_name_or_in_sorted_order(cycle):
    expected = [(2, 0), (0, 3), (3, 1), (1, 2)]
    assert arcs(nx.cycle_graph(cycle, nx.DiGraph)) == set(expected)
    assert arcs(nx.cycle_graph(cycle)) == both_ways(*expected)


def test_other_text_is_in_the_graphs_own_order():
    assert arcs(nx.star_graph(["z", "b", "a", "c"])) == both_ways((0, 1), (0, 2), (0, 3))


@pytest.mark.parametrize(
    ("topology", "fault"),
    [
        (nx.path_graph(5), "5 nodes, but there are 4 sites"),
        (nx.path_graph(["york", "leeds", "hull", "bth"]), "but for 'bth'"),
        (nx.path_graph(["york", "leeds", "hull"]), "no path leads.*bath"),
        (nx.path_graph(["york", 1, 2, 3]), "several kinds"),
        (nx.from_numpy_array(np.full((4, 4), 0.25)), "to_numpy_array"),
        ([(1, 2), (2, 3), (3, 4)], 'give links as {"edges"'),
        ({"nodes": [0, 1, 2, 3], "edges": [[0, 7]]}, "both ends"),
        ("ring,", "graph 2 of the list"),
    ],
)
def test_a_graph_that_does_not_fit_the_sites_is_refused(topology, fault):
    with pytest.raises(InputError, match=fault):
        arcs(topology)


def test_every_form_of_a_list_gives_the_same_turns(tmp_path):
    (tmp_path / "one.txt").write_text("york leeds\n")
    (tmp_path / "job.toml").write_text('topology = ["one.txt", {edges = [[2, 3], [3, 4]]}]')
    (tmp_path / "two.txt").write_text("2 3\n3 4\n")
    W = np.array([[1, 0, 0, 0], [0, 0.5, 0.5, 0], [0, 0.5, 0, 0.5], [0, 0, 0.5, 0.5]])
    forms = [
        {"topology": [nx.Graph([(0, 1)]), nx.path_graph([1, 2, 3])]},
        {"topology": (tmp_path / "one.txt", W)},
        {"topology": f"{tmp_path}/one.txt, {tmp_path}/two.txt"},
        {"topology": None, "config": tmp_path / "job.toml"},
    ]
    for form in forms:
        assert arcs(**form, turn=2) == both_ways((0, 1))
        assert arcs(**form, turn=3) == both_ways((1, 2), (2, 3))


def test_a_networkx_graph_runs_as_the_named_one_does_and_its_record_replays():
    job = {"objective": "pl", "nodes": 5, "algorithm": "gt", "tol": 0, "iterations": 20}
    graph = nx.cycle_graph(5)
    nx.set_edge_attributes(graph, 7, "weight")
    for given, named in ((graph, "ring"), ([graph, nx.star_graph(4)], "ring,star")):
        result = gradmesh.simulate(topology=given, **job)
        assert (result.parameters == gradmesh.simulate(topology=named, **job).parameters).all()
        assert (result.parameters == gradmesh.simulate(**result.job["options"]).parameters).all()
