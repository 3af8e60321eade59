"""Three sites joined in memory, of which one sends a message that is well formed but means nothing."""

import asyncio
from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd
import pytest

from gradmesh_agent.blame import naming_senders
from gradmesh_agent.checkpoints import CheckpointTimer
from gradmesh_agent.driver import Driver, Progress
from gradmesh_agent.exchange import ANSWER, GATHER, Exchange
from gradmesh_agent.ledger import BrokenProtocol
from gradmesh_agent.masks import Masker
from gradmesh_agent.worker import Worker
from gradmesh_core.data.readers import read
from gradmesh_core.errors import NetworkError
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.network_of import mesh_on_agents, network_of
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.requests import Gather
from gradmesh_proto import codec
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1.link_pb2 import Frame

NAMES = ["ashby", "bolton", "crewe"]


class Wire:
    def __init__(self, queues, own, other, spoil):
        self.neighbour = NAMES[other]
        self.outbox = queues[own, other]
        self.inbox = queues[other, own]
        self.spoil = spoil

    def send(self, fields):
        frame = Frame(**fields)
        if self.spoil and frame.kind in (GATHER, ANSWER):
            value = codec.unpack(frame.payload)
            frame.payload = codec.pack(self.spoil(value) or value)
        self.outbox.put_nowait(frame)

    async def receive(self, kind, round, layout=0):
        frame = await self.inbox.get()
        if (frame.kind, frame.round, frame.layout) != (kind, round, layout):
            raise BrokenProtocol(self.neighbour, "its frame is not the one that is due")
        return frame, frame.payload


@cache
def identities():
    authority = Authority.create()
    return [Identity.parse(authority.issue(name, "agent", 1), "agent") for name in NAMES]


def table(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=60)
    ward = rng.choice(["p", "q", "r"], 60)
    return read(pd.DataFrame({"x": x, "ward": ward, "y": 1.0 * (x + rng.normal(size=60) > 0)}))


async def first_error(from_root, spoil, **options):
    """The sender's name, and the first error at any site. `spoil` changes or replaces what it sends."""
    spec = Spec.of({"target": "y"} | options)
    network = network_of(spec, NAMES)
    mesh = mesh_on_agents(spec, network)
    sender = mesh.root if from_root else (mesh.root + 2) % 3
    places = [network.place(i) for i in range(3)]
    maskers = [Masker(identities()[i], "job", 1, NAMES, places[i].mask_partners(NAMES)) for i in range(3)]
    queues = defaultdict(asyncio.Queue)
    runs = []
    for i, place in enumerate(places):
        maskers[i].accept([maskers[NAMES.index(name)].offer for name in place.mask_partners(NAMES)], ())
        links = {j: Wire(queues, i, j, spoil if i == sender else None) for j in place.neighbours}
        worker = Worker()
        worker.expect_quick()
        exchange = Exchange(mesh, place, links, maskers[i], worker, lambda: False)
        driver = Driver(mesh, place, exchange, worker, None, CheckpointTimer(0, 0), Progress())
        routine = kinds.run(spec, mesh, {NAMES[i]: table(i)})
        runs.append(asyncio.create_task(driver.drive(routine, lambda: asyncio.sleep(0))))
    done, _ = await asyncio.wait(runs, timeout=20, return_when=asyncio.FIRST_EXCEPTION)
    return NAMES[sender], next(filter(None, [run.exception() for run in done]), None)


def negative_rows(description):
    description["rows"] = -1


def a_code_that_is_no_number(description):
    description["target"]["column"] |= {"negatives": "code", "codes": ["none"]}


def in_answer(field, new):
    return lambda value: value | {field: new} if isinstance(value, dict) and field in value else None


@pytest.mark.parametrize("change", [negative_rows, a_code_that_is_no_number])
def test_a_meaningless_description_names_its_sender(change):
    def spoil(value):
        change(value[0][1])

    sender, error = asyncio.run(first_error(False, spoil))
    assert isinstance(error, NetworkError) and [name for name in NAMES[1:] if name in str(error)] == [sender]


@pytest.mark.parametrize(("field", "new"), [("family", "none"), ("shares", {"ward": []}), ("x", np.zeros(0))])
def test_a_meaningless_decision_names_the_root(field, new):
    root, error = asyncio.run(first_error(True, in_answer(field, new)))
    assert isinstance(error, NetworkError) and f"from {root} makes no sense" in str(error)


@pytest.mark.parametrize("culprit", [0, 1, 3, 6])
def test_the_root_finds_whose_record_it_failed_on(culprit):
    records = [0 if site == culprit else 1 for site in range(7)]
    request = Gather([1], lambda all_records: [1 / record for record in all_records], int, list[float])
    with pytest.raises(NetworkError, match=f"site c: the set-up message from {'abcdefg'[culprit]} makes no"):
        naming_senders(request, list("abcdefg"), 2).then(records)


def test_a_fault_that_the_roots_own_record_shows_is_no_neighbours():
    request = Gather([0], lambda records: 1 / records[0], int, float)
    with pytest.raises(ZeroDivisionError):
        naming_senders(request, NAMES, 0).then([0, 1, 1])
