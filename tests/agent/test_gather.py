"""The root names the neighbour whose list of set-up records has the wrong sites in it."""

import asyncio
from types import SimpleNamespace

import pytest

from gradmesh_agent.exchange import Exchange
from gradmesh_agent.ledger import BrokenProtocol
from gradmesh_core.graphs import build
from gradmesh_core.protocol.requests import Gather
from gradmesh_proto import codec
from gradmesh_proto.v1.link_pb2 import Frame

NAMES = ["a", "b", "c", "d", "e"]


@pytest.mark.parametrize("indices", [[], [0], [1], [1, 1, 0], [1, 0, 2], [1, 0, 5], [1, 0, -1]])
def test_a_wrong_repeated_or_absent_site_is_its_senders_fault(indices):
    network = build(NAMES, "path", "auto")
    place = network.place(network.mesh.root)
    assert place.index == 2

    def link(j, said):
        async def receive(kind, round):
            return Frame(), codec.pack([(i, "a record") for i in said])

        return SimpleNamespace(neighbour=NAMES[j], receive=receive)

    masker = SimpleNamespace(gossip_stream=lambda partner, listener: None)
    exchange = Exchange(network.mesh, place, {1: link(1, indices), 3: link(3, [3, 4])}, masker, None, bool)
    with pytest.raises(BrokenProtocol, match=r"^b (or d )?broke the protocol"):
        asyncio.run(exchange.gather(Gather(["ours"], list, str, list[str])))
