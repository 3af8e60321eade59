"""Real processes behind token buckets with a queue of 2 s. A link that moves bytes is not down."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from federation import GRADMESH, until
from namespaces import CHECKOUT, Network, start_sites

SITES = ["a", "b", "c", "d"]
COLUMNS = [f"x{j}" for j in range(20)]


@pytest.fixture
def federation(tmp_path):
    files = {name: tmp_path / f"{name}.csv" for name in SITES}
    for seed, file in enumerate(files.values()):
        X = np.random.default_rng(seed).normal(size=(400, len(COLUMNS)))
        rows = np.column_stack([X, X[:, 0] * X[:, 1] > 0])
        np.savetxt(file, rows, "%.4f", ",", header=",".join([*COLUMNS, "y"]), comments="")
    with Network(tmp_path) as network:
        yield network, start_sites(network, files, rules=["--parameters-per-row", "1000"])


def gossip(dimension):
    job = ["--objective", "pl", "--dimension", dimension, "--algorithm", "dgd", "--step", "0.01"]
    return ["submit", "--agents", 4, *job, "--tol", 0, "--iterations", 1, "--grace", 5]


def answer(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_nothing_was_lost(network):
    for host in network.hosts.values():
        log = host.log.read_text()
        assert not any(word in log for word in ("lost", " left", "no link")), log


def carried(network, host):
    """The bytes that have crossed a throttled host's link, in its busier direction."""
    shown = json.loads(network.switch.run("tc -s -j qdisc show").stdout)
    return max(queue["bytes"] for queue in shown if queue["dev"] in (f"{host.port}a", f"{host.port}b"))


def connections(host):
    return {tuple(line.split()[-2:]) for line in host.run("ss -Htn state established").stdout.splitlines()}


def test_no_connection_is_dropped_in_a_message_that_takes_minutes(federation):
    """The link is slow for about 30 s, which is several times a ping's timeout, and then lets the job end."""
    network, operate = federation
    site = network.hosts["a"]
    expected = answer(operate(*gossip(100_000), "--json"))
    network.throttle(site, 128)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(operate, *gossip(100_000), "--json")
        until(lambda: carried(network, site) > 60_000)
        before = connections(site)
        until(lambda: carried(network, site) > 450_000 or running.done(), 120)
        after = connections(site)
        network.unthrottle(site)
        assert answer(running.result())["coefficients"] == expected["coefficients"]
    assert len(before) >= 4 and before <= after
    assert_nothing_was_lost(network)


@pytest.mark.soak
@pytest.mark.parametrize(("kbit", "slow"), [(128, ["a"]), (256, SITES)])
def test_three_neighbours_the_hub_and_the_operator_share_a_slow_link(federation, kbit, slow):
    network, operate = federation
    dimension = 16_000
    expected = answer(operate(*gossip(dimension), "--json"))
    for name in slow:
        network.throttle(network.hosts[name], kbit)
    result = answer(operate(*gossip(dimension), "--json", at=network.hosts["a"], timeout=900))
    assert len(result["coefficients"]) == dimension
    assert result["coefficients"] == expected["coefficients"]
    assert_nothing_was_lost(network)


@pytest.mark.soak
def test_a_large_job_and_a_large_result_cross_the_hubs_slow_link(federation):
    network, operate = federation
    desk = network.host("desk", *CHECKOUT)
    job = ["submit", "--agents", 4, "--target", "y", "--hidden", 1000, "--iterations", 1, "--grace", 5]
    job += ["--compress", "none"]
    score = ["evaluate", "/root/model.npz", "--agents", 4, "--grace", 5, "--json"]
    network.throttle(network.hosts["hub"], 128)
    answer(operate(*job, "--out", "/root/model.npz", "--json", at=desk, timeout=900))
    assert answer(operate(*score, at=desk, timeout=900))["pooled"]["rows"] == 1600
    assert carried(network, network.hosts["hub"]) > 5 * 4 * 22_000
    assert_nothing_was_lost(network)


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["freeze", "cut"])
def test_a_slow_site_that_stops_in_mid_message_is_named_and_comes_back(federation, fault):
    network, operate = federation
    hub, site = network.hosts["hub"], network.hosts["a"]
    job = [*gossip(8_000), "--grace", 300, "--json"]
    expected = answer(operate(*job))
    network.throttle(site, 256)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(operate, *job, timeout=900)
        until(lambda: carried(network, site) > 200_000)
        with site.frozen() if fault == "freeze" else site.cut_off():
            began = time.monotonic()
            until(lambda: "site a is lost" in hub.log.read_text(), 30)
            print(f"named after {time.monotonic() - began:.1f} s")
        assert answer(running.result())["coefficients"] == expected["coefficients"]


def test_a_name_that_only_the_system_resolves_connects(tmp_path):
    """The C library reads this name as 127.0.0.1. gRPC's own resolver would ask the DNS, as of a VPN's."""
    with Network(tmp_path) as network:
        operate = start_sites(network, {})
        until(lambda: operate("status").returncode == 0)
        hub = network.hosts["hub"]
        status = [*GRADMESH, "status", "--identity", "/root/alice.pem", "--orchestrator", "0x7f000001:7400"]
        hub.run(status)
        refused = hub.run(status, {"GRPC_DNS_RESOLVER": "ares"}, check=False)
    assert refused.returncode == 4 and "certificate" not in refused.stderr, refused.stderr
