"""Which graphs let one site isolate another's gradient, against the recursion itself."""

import numpy as np
import pytest

from gradmesh_core.graphs import build
from gradmesh_core.graphs.isolation import isolating_pair, observable_shares, tracking_shares
from gradmesh_core.jobs.network_of import mesh_on_agents, network_of
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.split import numbered_sites


def network(n, topology="auto", **options):
    return build(numbered_sites(n), topology, **options)


def what_node_0_can_isolate(W, iterations=12):
    """The sites whose first gradient is a linear function of all that node 0 decodes, by running `atc`."""
    n = len(W)
    unknowns = np.eye(n * iterations).reshape(iterations, n, -1)  # each site's gradient at each iteration
    x = y = before = np.zeros_like(unknowns[0])
    seen = []
    for v in unknowns:
        y = W @ (y + v - before)
        x = W @ (x - y)
        before = v
        seen += [v[0], y[0], x[0]]
    projection = np.linalg.pinv(seen, 1e-11) @ seen
    return {j for j in range(1, n) if projection[j, j] > 1 - 1e-6}


@pytest.mark.parametrize("topology", ["complete", "ring", "star", "grid", "torus", "expander"])
@pytest.mark.parametrize("n", [3, 4, 6, 8, 9])
def test_every_site_that_the_recursion_gives_away_is_found(topology, n):
    W = network(n, topology).operator()
    assert what_node_0_can_isolate(W) == set(np.flatnonzero(tracking_shares(W)[0] > 1 - 1e-6))


@pytest.mark.parametrize("n", range(3, 12))
def test_the_usual_graphs(n):
    assert tracking_shares(network(n, "complete").operator()).max() == pytest.approx(1 / (n - 1))
    assert isolating_pair(network(n, "ring").operator()) == ((0, 2) if n == 4 else None)
    for topology in ("path", "star", "directed-ring"):
        assert isolating_pair(network(n, topology).operator())


@pytest.mark.parametrize("n", [*range(3, 20), 33, 70, 300])
def test_auto_never_isolates_a_site(n):
    for seed in range(3):
        assert network(n, seed=seed).mesh_on_agents(False).isolation is None


@pytest.mark.parametrize(("n", "closed"), [(4, 1), (6, 3), (8, 2), (9, 5), (12, 9)])
def test_nor_with_sites_that_only_dial_out(n, closed):
    assert network(n, closed=range(closed)).mesh_on_agents(False).isolation is None


@pytest.mark.parametrize(("n", "topology"), [(7, "ring"), (8, "ring"), (8, "expander"), (9, "torus")])
def test_repeated_mixing_shows_the_span_of_all_powers(n, topology):
    W = network(n, topology).operator()
    powers = np.array([np.linalg.matrix_power(W, k)[0] for k in range(n)])
    shares = np.diag(np.linalg.pinv(powers, 1e-10) @ powers)
    np.testing.assert_allclose(observable_shares(W)[0, 1:], shares[1:], atol=1e-6)


@pytest.mark.parametrize(
    ("topology", "n", "passes"),
    [("complete", 8, True), ("ring", 7, True), ("ring", 8, False), ("exponential", 8, False)],
)
def test_randk_is_held_to_the_stricter_test(topology, n, passes):
    def isolation(**options):
        spec = Spec.of({"topology": topology, **options})
        return mesh_on_agents(spec, network_of(spec, list("abcdefgh")[:n])).isolation

    assert isolation() is None
    assert (isolation(compress="randk:0.1") is None) == passes
