"""What the launcher and the processes of a local federation tell each other."""

from typing import NamedTuple

from gradmesh.local.handover import Vault

LOOPBACK = "127.0.0.1"
ORCHESTRATOR = "orchestrator"  # the name of its state folder; an agent's is its place


class Setup(NamedTuple):
    vault: Vault  # it has `methods`; and in each state folder an `identity`, and for an agent a `source`
    names: list[str]
    processes: int  # that share the agents
    http: str | None  # the dashboard's HOST:PORT
    objectives: list[str]
    methods: list[str]
    path: list[str]  # the launcher's sys.path


class Ports(NamedTuple):
    """The orchestrator's."""

    grpc: int
    http: int | None
