"""Simulated time, against closed forms and a message-by-message transcription of the model."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradmesh
from federation import gradmesh as command
from federation import hospitals, result_of
from gradmesh.inputs.sites import read_all
from gradmesh_core.errors import InputError
from gradmesh_core.graphs import build
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.clock import Clock, on_the_wire, packed_bytes
from gradmesh_core.protocol.meter import Meter
from gradmesh_core.protocol.requests import AllReduce, Gather, Mix, SparseMix, Sum, intercept
from gradmesh_core.simulator import drive
from gradmesh_proto import codec

HEART = {"target": "num", "positive": [1, 2, 3, 4]}
PL = {"objective": "pl", "nodes": 4, "algorithm": "gt", "step": 0.01, "iterations": 30, "tol": 0}


def network_and_clock(topology, latency, bandwidth, **options):
    network = build([f"s{i}" for i in range(len(latency))], topology, **options)
    parents = [network.place(i).parent for i in range(len(latency))]
    return network, Clock(network.mesh, network.arcs, parents, latency, bandwidth)


def seconds_of(clock, request, answer=None):
    return clock.after(clock.start, request, answer).seconds


@pytest.mark.parametrize("seed", range(10))
def test_rounds_of_gossip_on_unequal_links_follow_the_model_message_by_message(seed):
    random = np.random.default_rng(seed)
    n = 7
    latency = random.exponential(0.02, n)
    rate = 10 ** random.uniform(5, 7, n)
    topology = ["random:0.5", "star", "one-peer", "matching", "ring"][seed % 5]
    loss = 0.0 if topology == "one-peer" else 0.3
    network, clock = network_and_clock(topology, latency, rate, seed=seed, loss=loss)
    times = clock.start
    ready, uplink, downlink = np.zeros((3, n))
    for turn in range(12):
        numbers = random.integers(1, 300)
        times = clock.after(times, Mix(np.zeros((n, numbers)), turn=turn), None)

        bits = 8 * on_the_wire(16 * numbers)
        heard = network.operator(turn) * (1 - np.eye(n)) > 0
        inbox = [[] for _ in range(n)]
        for j in np.flatnonzero(heard.any(axis=0)):
            start = max(ready[j], uplink[j])
            uplink[j] = start + heard[:, j].sum() * bits / rate[j]
            for i in np.flatnonzero(heard[:, j]):
                delay = max(latency[i], latency[j])
                inbox[i].append((start + delay, uplink[j] + delay))
        for i in range(n):
            for first_bit, last_bit in sorted(inbox[i]):
                downlink[i] = max(downlink[i], first_bit) + bits / rate[i]
                ready[i] = max(ready[i], downlink[i], last_bit)
        assert_allclose(times.ready, ready, rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("topology", "numbers"), [("ring", 10**5), ("complete", 10**3), ("complete", 10**5)])
def test_a_mix_takes_the_time_of_the_bytes_that_agents_send(topology, numbers, dtype):
    network, clock = network_and_clock(topology, [0] * 4, [8e6] * 4)
    x = np.zeros((4, numbers), dtype)
    meter = Meter()
    meter.count(replace(network.mesh, on_agents=True), Mix(x[:1]), None)
    assert 1514 / 1448 < seconds_of(clock, Mix(x)) * 1e6 / (meter.bytes / 4) < 1.07


def test_a_sparse_message_has_bare_floats_and_short_indices():
    network, clock = network_and_clock("ring", [0.01] * 4, [8e3] * 4)
    request = SparseMix(np.ones((4, 10)), np.tile(np.arange(10), (4, 1)), size=1000)
    assert seconds_of(clock, request) == pytest.approx(0.01 + 2 * on_the_wire(10 * (8 + 2)) / 1e3)
    meter = Meter()
    meter.count(network.mesh, request, None)
    assert (meter.rounds, meter.bytes) == (1, 8 * 10 * (8 + 2))


def test_totals_queue_at_the_hub_of_a_star():
    _, clock = network_and_clock("star", [0.01] * 5, [8e3] * 5)
    answer = np.zeros(100)
    sent = 4 * (on_the_wire(16 * 100) + on_the_wire(packed_bytes(answer)))
    assert seconds_of(clock, Sum(np.zeros((5, 100))), answer) == pytest.approx(0.02 + sent / 1e3)
    words = np.zeros((5, 100), np.int16)
    assert seconds_of(clock, AllReduce(words), words[0]) == pytest.approx(0.02 + 8 * on_the_wire(200) / 1e3)


def test_an_all_reduce_on_a_complete_graph_goes_by_slices():
    _, clock = network_and_clock("complete", [0.01] * 5, [8e3] * 5)
    words = np.zeros((5, 100), np.int16)
    assert seconds_of(clock, AllReduce(words), words[0]) == pytest.approx(0.02 + 8 * on_the_wire(40) / 1e3)


def test_descriptions_add_up_on_their_way_to_the_root():
    _, clock = network_and_clock("path", [0] * 5, [8e3] * 5)
    item = np.zeros(100)
    up = on_the_wire(packed_bytes(item)) + 2 * on_the_wire(2 * packed_bytes(item))
    down = 3 * on_the_wire(packed_bytes(None))
    assert seconds_of(clock, Gather([item] * 5, len, None, None)) == pytest.approx((up + down) / 1e3)


def test_the_size_of_a_packed_value_is_close_for_a_real_job():
    spec = Spec.of(HEART | {"algorithm": "newton"})
    sites = read_all(hospitals(), spec)
    network = build(list(sites))
    values = []

    def note(request):
        answer = yield request
        values.extend([answer, *getattr(request, "items", [])])
        return answer

    drive(intercept(kinds.run(spec, network.mesh, sites), Sum | Gather, note), network)
    estimated = on_the_wire(np.array([packed_bytes(value) for value in values]))
    assert_allclose(estimated, on_the_wire(np.array([len(codec.pack(value)) for value in values])), rtol=0.15)


@pytest.mark.parametrize("algorithm", ["gt", "newton", "lbfgs"])
def test_with_latency_alone_each_round_takes_that_long_and_the_fit_is_the_same(algorithm):
    job = HEART | {"algorithm": algorithm, "topology": "complete", "find_optimum": True}
    plain = gradmesh.simulate(hospitals(), **job)
    timed = gradmesh.simulate(hospitals(), **job, latency="20ms")
    assert_allclose(timed.trace["simulated_seconds"], 0.02 * timed.trace["rounds"])
    assert timed.simulated_seconds == pytest.approx(0.02 * timed.rounds)
    assert_array_equal(timed.history[:, :-1], plain.history[:, :-1])
    assert plain.simulated_seconds is None
    assert "simulated_seconds" not in plain.trace | plain.to_json()


def test_one_far_site_holds_up_a_ring():
    far = gradmesh.simulate(**PL, topology="ring", latency={"*": "1ms", "site-3": "100ms"})
    assert 30 * 0.1 < far.simulated_seconds < far.rounds * 0.1


def test_lost_links_send_nothing():
    job = PL | {"topology": "ring", "dimension": 10, "check_every": 30}
    lossy = build(list("abcd"), "ring", loss=0.4)
    lost = sum(12 - np.count_nonzero(lossy.operator(turn)) for turn in range(30))
    whole, part = (gradmesh.simulate(**job, link_loss=loss).trace["bytes"][-1] for loss in (0, 0.4))
    assert whole - part == lost * 2 * 10 * 8 > 0


@pytest.mark.processes
def test_the_time_is_printed_stored_and_drawn(tmp_path):
    flags = [f"--{name}={value}" for name, value in PL.items()] + ["--latency=20ms", "--bandwidth=1Mbit/s"]
    outputs = ["--out", tmp_path / "model.json", "--trace", tmp_path / "trace.csv"]
    seconds = result_of("simulate", *flags, *outputs)["simulated_seconds"]
    result = gradmesh.load(tmp_path / "model.json")
    assert result.simulated_seconds == seconds
    assert f"{seconds:.4g} s on the simulated links" in result.summary()
    assert (tmp_path / "trace.csv").read_text().partition("\n")[0].endswith(",simulated_seconds")
    assert_array_equal(result.plot().axes[0].lines[0].get_xdata(), result.trace["simulated_seconds"])
    assert result.plot(x="bytes").axes[0].get_xlabel() == "bytes sent"
    assert gradmesh.simulate(**result.job["options"]).simulated_seconds == seconds


@pytest.mark.parametrize(
    ("name", "typed", "amounts"),
    [
        ("latency", 0, {"*": 0}),
        ("latency", "20 ms, a=500us,b = 1.5s", {"*": 0.02, "a": 0.0005, "b": 1.5}),
        ("latency", {"a": np.float64(1e-3)}, {"a": 0.001}),
        ("bandwidth", "1e8,a=100M,b=1Gbit,c=100Mbit/s", {"*": 1e8, "a": 1e8, "b": 1e9, "c": 1e8}),
        ("bandwidth", "a=56kbps,b=2.5mbit,c=9600 bit/s", {"a": 56e3, "b": 2.5e6, "c": 9600}),
    ],
)
def test_links_are_read_in_the_units_that_people_type(name, typed, amounts):
    assert getattr(Spec.of({name: typed}), name) == amounts


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        *(("latency", typed) for typed in ("20m", "-1", "", "ms", "1,2", "a=1,a=2", "a=", math.nan, True)),
        *(
            ("bandwidth", typed)
            for typed in ("100MB", "100Mb", "10MB/s", "100mbps", "100m", "1Gi", 0, "1e999")
        ),
    ],
)
def test_an_unclear_link_is_refused(name, typed):
    with pytest.raises(InputError, match=f"{name} takes"):
        Spec.of({name: typed})


def test_an_unknown_site_is_refused():
    with pytest.raises(InputError, match="`bandwidth` names 'north', but the sites are site-1, site-2"):
        gradmesh.simulate(**PL, bandwidth="north=1M")


@pytest.mark.processes
def test_agents_refuse_simulated_links():
    done = command("fit", "--objective=pl", "--latency=20ms")
    assert (done.returncode, "agents have real links" in done.stderr) == (2, True)
    mesh = replace(build(["a", "b"]).mesh, on_agents=True)
    with pytest.raises(InputError, match="agents have real links"):
        kinds.run(Spec.of({"bandwidth": "1M"}), mesh, {})
