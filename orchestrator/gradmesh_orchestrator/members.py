"""The agents that the orchestrator knows."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from gradmesh_orchestrator.clock import Clock
from gradmesh_proto.security.identity import Principal
from gradmesh_proto.v1 import control_pb2 as pb

# A dead or frozen site loses its stream within 12 s. One that keeps its stream is probably busy computing.
SILENCE = 300.0  # seconds with no report, after which it is lost all the same
BACKLOG = 1000  # messages that an agent may leave unread


@dataclass
class Member:
    """One control stream of one agent."""

    principal: Principal
    hello: pb.Hello
    address: str  # empty if it accepts no connections
    clock: Clock = field(default_factory=Clock)
    report: pb.Report = field(default_factory=pb.Report)
    heard: float = field(init=False)  # when its latest message came
    connected: bool = True
    refusal: str = ""  # why the orchestrator ended the stream, if the agent should not come back
    diagnosis: pb.Diagnosis = field(default_factory=pb.Diagnosis)  # its latest
    approved: dict[str, bool] = field(default_factory=dict)  # by each job that this stream was asked about
    outbox: asyncio.Queue[pb.JoinResponse | None] = field(default_factory=asyncio.Queue)

    def __post_init__(self) -> None:
        self.heard = self.clock.monotonic()

    @property
    def name(self) -> str:
        return self.principal.name

    @property
    def silence(self) -> float:
        return self.clock.monotonic() - self.heard

    @property
    def present(self) -> bool:
        return self.connected and self.silence < SILENCE

    def send(self, **message: Any) -> None:
        if self.outbox.qsize() >= BACKLOG:
            self.dismiss()
        if self.connected:
            self.outbox.put_nowait(pb.JoinResponse(**message))

    def dismiss(self, refusal: str = "") -> None:
        if self.connected:
            self.connected = False
            self.refusal = refusal
            self.outbox.put_nowait(None)
