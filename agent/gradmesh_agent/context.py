"""What an agent keeps from one run to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gradmesh_agent.consent import Consent
from gradmesh_agent.site import Site
from gradmesh_agent.worker import Worker
from gradmesh_proto.security.identity import Identity


@dataclass
class AgentContext:
    identity: Identity
    site: Site
    state: Path
    consent: Consent
    worker: Worker
    notify: Callable[[], None]  # wakes the control stream, as a run has something to say
    revoked: frozenset[int] = frozenset()
    rounds: int = 0
    wait_seconds: float = 0.0
    checkpoints: int = 0
