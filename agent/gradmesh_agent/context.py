"""What an agent keeps from one run to the next."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from gradmesh_agent.consent import Consent
from gradmesh_agent.site import Site
from gradmesh_proto.security.identity import Identity


@dataclass
class AgentContext:
    identity: Identity
    site: Site
    state: Path
    consent: Consent
    notify: Callable[[], None]  # wakes the control stream, as a run has something to say
    revoked: frozenset[int] = frozenset()
    _set_ups: WeakValueDictionary[frozenset[str], asyncio.Lock] = field(default_factory=WeakValueDictionary)

    def turn_to_set_up(self, sites: list[str]) -> asyncio.Lock:
        """Jobs on the same sites set up one at a time, or neither would compare its rows with the other's.

        They queue in the order of their Starts, which is the same at every site, so none waits for ever.
        """
        return self._set_ups.setdefault(frozenset(sites), asyncio.Lock())
