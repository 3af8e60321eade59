"""Masked gossip between mixers joined in memory: it gives W times the values, and a share shows nothing."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gradmesh_agent import shares
from gradmesh_agent.ledger import BrokenProtocol
from gradmesh_agent.masks import Masker
from gradmesh_agent.mixer import Mixer
from gradmesh_agent.sparse_mixer import sparse_mix
from gradmesh_core.errors import NetworkError
from gradmesh_core.graphs import MATRICES, build
from gradmesh_core.protocol.meter import Meter
from gradmesh_core.protocol.requests import Mix, SparseMix
from gradmesh_proto import codec
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1.link_pb2 import Frame


class Wire:
    """One end of a link, which keeps what it receives."""

    def __init__(self, queues, own, other):
        self.neighbour = str(other)
        self.outbox = queues[own, other]
        self.inbox = queues[other, own]
        self.heard = []

    def send(self, fields):
        self.outbox.put_nowait(Frame(**fields))

    async def receive(self, kind, round, layout):
        frame = await self.inbox.get()
        assert (frame.kind, frame.round, frame.layout) == (kind, round, layout)
        assert len(frame.payload) <= codec.PIECE
        self.heard.append(frame.payload)
        return frame, frame.payload


@pytest.fixture(scope="module")
def identities():
    authority = Authority.create()
    return [
        Identity.parse(authority.issue(f"site-{9 - i}", "agent", 1), "agent") for i in range(8)
    ]  # not in the nodes' order


class Sites:
    """One epoch of a job."""

    def __init__(self, identities, n, topology, weights="auto", **options):
        names = [identity.name for identity in identities[:n]]
        self.network = network = build(names, topology, weights, **options)
        self.W = network.operator()
        self.mesh = network.mesh_on_agents(False)
        places = [network.place(i) for i in range(n)]
        partners = [place.mask_partners(names) for place in places]
        self.maskers = [Masker(identities[i], "job", 1, names, partners[i]) for i in range(n)]
        for masker, own in zip(self.maskers, partners, strict=True):
            masker.accept([self.maskers[names.index(name)].offer for name in own], frozenset())
        queues = defaultdict(asyncio.Queue)
        self.links = [{j: Wire(queues, place.index, j) for j in place.neighbours} for place in places]
        self.mixers = [
            Mixer(self.mesh, *parts) for parts in zip(places, self.links, self.maskers, strict=True)
        ]

    def mix(self, *requests):
        """Each request has a row for each node, as has its answer. A tuple of arrays is a plain Mix."""

        async def answer(i, request, round):
            mixer = self.mixers[i]
            if isinstance(request, SparseMix):
                own = replace(request, values=request.values[i : i + 1], indices=request.indices[i : i + 1])
                return await sparse_mix(own, mixer.routes.at(own.turn, (own.matrix,)), round)
            request = Mix(*request) if isinstance(request, tuple) else request
            rows = (a[i : i + 1] for a in request.arrays)
            return await mixer.mix(Mix(*rows, matrix=request.matrix, turn=request.turn), round)

        async def node(i):
            return [await answer(i, request, k) for k, request in enumerate(requests)]

        async def together():
            return await asyncio.gather(*map(node, range(len(self.mixers))))

        answers = zip(*asyncio.run(together()), strict=True)
        return [
            [np.concatenate(parts) for parts in zip(*answer, strict=True)] if isinstance(answer[0], tuple)
            else [np.concatenate(answer)]
            for answer in answers
        ]  # fmt: skip


GRAPHS = [
    (1, "auto"),
    (2, "auto"),
    (3, "complete"),
    (4, "ring"),
    (5, "star"),
    (6, "exponential"),
    (8, "auto"),
]


@pytest.mark.parametrize(("n", "topology"), GRAPHS)
def test_every_request_gets_the_weighted_sum(identities, n, topology):
    rng = np.random.default_rng(n)
    shapes = [
        [(3,)],
        [(), (2, 2)],
        [(3,)],
        [(0,)],
        [(60_001,)],
        *([(size,)] for size in range(1, 12)),
        [(3,)],
    ]
    requests = [
        tuple(rng.normal(size=(n, *shape)) * 10.0 ** rng.integers(-3, 9) for shape in s) for s in shapes
    ]
    sites = Sites(identities, n, topology)
    for arrays, answers in zip(requests, sites.mix(*requests), strict=True):
        for array, answer in zip(arrays, answers, strict=True):
            assert_allclose(
                answer, np.tensordot(sites.W, array, 1), rtol=0, atol=1e-15 * abs(array).max(initial=0)
            )


@pytest.mark.parametrize("topology", ["ring", "complete"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [7, 900_000])
def test_the_meter_counts_what_is_sent_and_the_bits_do_not_follow_the_masks(
    identities, topology, dtype, size
):
    x = np.random.default_rng(0).normal(size=(4, size)).astype(dtype)
    epochs = [Sites(identities, 4, topology) for _ in range(2)]
    ((first,),), ((second,),) = (sites.mix((x,)) for sites in epochs)
    assert_array_equal(first, second)
    assert first.dtype == dtype
    assert_allclose(first, epochs[0].W @ x, rtol=0, atol=8 * np.finfo(dtype).eps)
    meter = Meter()
    meter.count(epochs[0].mesh, Mix(x[:1]), None)
    assert meter.bytes == sum(
        len(p) for links in epochs[0].links for link in links.values() for p in link.heard
    )
    assert meter.rounds == (2 if topology == "complete" and size > 7 else 1)


@pytest.mark.parametrize("value", [np.nan, np.inf, 2.0**51])
def test_a_value_that_does_not_fit_reaches_the_listeners_as_nan_and_the_masks_stay_in_step(identities, value):
    x = np.ones((5, 2))
    spoilt = x.copy()
    spoilt[0, 0] = value
    (bad,), (good,) = Sites(identities, 5, "ring").mix((spoilt,), (x,))
    assert np.isnan(bad[[1, 4]]).all()
    assert_allclose([*bad[[2, 3]], *good], 1)


@pytest.mark.parametrize(("n", "topology"), [(3, "complete"), (5, "ring"), (8, "auto")])
def test_shares_of_the_same_values_are_uniform_and_never_repeat(identities, n, topology):
    words = []
    for _ in range(2):  # as after a crash
        sites = Sites(identities, n, topology)
        sites.mix(*[(np.ones((n, 50)),)] * 200)
        words += [
            np.frombuffer(p, "<u8").reshape(2, -1)
            for links in sites.links
            for w in links.values()
            for p in w.heard
        ]
    high, low = np.hstack(words)
    assert len(np.unique(high)) == len(high)
    for limb, bits in ((high, 64), (low, 52)):
        for shift in (0, bits - 8):
            assert stats.chisquare(np.bincount((limb >> shift).astype(np.uint8), minlength=256)).pvalue > 1e-8


def test_a_site_will_not_use_one_stream_twice(identities):
    sites = Sites(identities, 3, "complete")
    with pytest.raises(NetworkError, match="one mask twice"):
        sites.maskers[0].gossip_stream(identities[1].name, 2)


@given(st.lists(st.floats(-(2.0**50), 2.0**50), min_size=2, max_size=6), st.integers(0, 2**32))
def test_a_sum_of_shares_is_exact_to_a_step_for_each_sender(values, seed):
    n = len(values)

    def stream(pair):
        return np.random.default_rng([seed, pair % n]).bytes

    encoders = [shares.Encoder([0.125], [[(1, stream(j)), (-1, stream(j - 1))]]) for j in range(n)]
    sent = [encoder.encode(np.array([v]), 2)[0][0] for encoder, v in zip(encoders, values, strict=True)]
    wanted = float(sum(map(Fraction, values)) / 8)
    assert shares.decode(sent, 2)[0] == pytest.approx(wanted, rel=3e-16, abs=n * 2.0**-64)


DIGRAPH = {"edges": [[1, 2], [2, 3], [3, 4], [4, 5], [5, 1], [1, 3], [1, 4], [2, 4]], "directed": True}
VARIED = [
    (5, "one-peer", 0),
    (5, "one-peer", 0.3),
    (5, "matching", 0.2),
    (6, "complete", 0),
    (6, "complete", 0.4),
    (5, "star", 0),
    (5, DIGRAPH, 0),
    (5, DIGRAPH, 0.3),
    (5, {"sequence": ["complete", "star", DIGRAPH]}, 0),
]


@pytest.mark.parametrize(("n", "topology", "loss"), VARIED)
def test_each_matrix_and_turn_gets_its_own_weighted_sum(identities, n, topology, loss):
    rng = np.random.default_rng(n)
    sites = Sites(identities, n, topology, loss=loss, matrices=MATRICES)
    names = sites.mesh.matrices
    requests = []
    for turn, size in enumerate([3, 3, 60_001, 0, 3, 5, 3, 3]):
        arrays = [rng.normal(size=(n, size)) for _ in names]
        requests.append(Mix(*arrays, matrix=tuple(names), turn=turn))
        requests.append(Mix(*arrays, matrix=names[turn % len(names)], turn=turn))
    for request, answers in zip(requests, sites.mix(*requests), strict=True):
        for array, name, answer in zip(request.arrays, request.matrices, answers, strict=True):
            assert_allclose(answer, sites.network.operator(request.turn, name) @ array, rtol=0, atol=1e-14)


def test_two_matrices_take_one_frame_a_link_and_are_masked_when_links_are_lost(identities):
    sites = Sites(identities, 6, "complete", loss=0.3, matrices=MATRICES)
    zeros = np.zeros((6, 4))
    sites.mix(*(Mix(zeros, zeros, matrix=("row", "column"), turn=turn) for turn in range(20)))
    for turn in range(20):
        senders, listeners = sites.network.arcs(turn)
        for j, i in zip(senders, listeners, strict=True):
            assert any(sites.links[i][j].heard.pop(0)) == ((listeners == i).sum() > 1)
    assert not any(link.heard for links in sites.links for link in links.values())


@pytest.mark.parametrize(("n", "topology", "loss"), VARIED)
@pytest.mark.parametrize(("size", "index_bytes"), [(250, 1), (3_000, 2), (700_000, 4)])
def test_a_sparse_mix_sends_only_its_values_and_indices(identities, n, topology, loss, size, index_bytes):
    rng = np.random.default_rng(size)
    sites = Sites(identities, n, topology, loss=loss, matrices=MATRICES)
    k = size // 10
    indices = np.array([rng.choice(size, k, replace=False) for _ in range(n)])
    values = rng.normal(size=(n, k))
    dense = np.zeros((n, size))
    np.put_along_axis(dense, indices, values, axis=1)
    ((answer,),) = sites.mix(SparseMix(values, indices, size, "column", turn=4))
    assert abs(answer - sites.network.operator(4, "column") @ dense).max() < 1e-14
    sent = sum(len(payload) for links in sites.links for link in links.values() for payload in link.heard)
    assert sent == sites.mesh.messages(4) * k * (8 + index_bytes)


@pytest.mark.parametrize(
    ("indices", "fault"), [([0, 9], "outside the vector"), ([3, 3], "repeat"), ([3], "wrong size")]
)
def test_a_neighbours_bad_indices_are_refused_by_name(identities, indices, fault):
    sites = Sites(identities, 2, "auto")
    wire = sites.links[1][0]
    send = wire.send
    wire.send = lambda fields: send(fields | {"payload": fields["payload"][:16] + bytes(indices)})
    with pytest.raises(BrokenProtocol, match=f"1 .*{fault}"):
        sites.mix(SparseMix(np.ones((2, 2)), np.array([[0, 1], [2, 3]]), 9))
