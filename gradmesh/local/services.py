"""What the processes of a local federation run: the orchestrator, or some of the agents."""

import asyncio
import gc
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from gradmesh.local.pipes import Pipe
from gradmesh.local.setup import LOOPBACK, ORCHESTRATOR, Ports, Setup
from gradmesh_agent.agent import Agent
from gradmesh_agent.site import Site
from gradmesh_core.jobs.policy import Policy
from gradmesh_proto import channels, service
from gradmesh_proto.security.identity import Identity


def run(setup: Setup, places: range | None, ports: Ports | None, supervisor: Pipe) -> None:
    """Host the agents in `places`, or with None the orchestrator. `ports` are those of an earlier start."""
    channels.quiet()
    channels.use_batch_scheduling()
    if places is None:
        service.run_loop(_orchestrate(setup, ports, supervisor))
    else:
        service.run_loop(_host(setup, places, ports or supervisor.recv()))


async def _orchestrate(setup: Setup, ports: Ports | None, supervisor: Pipe) -> None:
    from gradmesh_orchestrator import server

    def listening(port: int, http_port: int | None) -> None:
        supervisor.send(Ports(port, http_port))
        import networkx  # noqa: F401 - now, while the agents start, and not when the job does

        gc.freeze()
        gc.enable()

    http = setup.http
    if http and ports and ports.http:
        http = channels.join_address(channels.split_address(http)[0], ports.http)
    identity, state = _move_in(setup, ORCHESTRATOR, "orchestrator")
    address = f"{LOOPBACK}:{ports.grpc if ports else 0}"
    await server.serve(server.Settings(identity, state, address, http), listening)


async def _host(setup: Setup, places: range, ports: Ports) -> None:
    """Several agents on one event loop. Each is its own gRPC server all the same."""
    gc.enable()
    await asyncio.gather(*(_agent(setup, place, ports).serve() for place in places))


def _agent(setup: Setup, place: int, ports: Ports) -> Agent:
    site = Site(
        partial(setup.vault.get, f"{place}/source"),
        Policy(),
        objectives={name: lambda objective: objective for name in setup.objectives},
        methods={name: _method(setup, name) for name in setup.methods},
    )
    identity, state = _move_in(setup, str(place), "agent")
    return Agent(identity, site, state, f"{LOOPBACK}:{ports.grpc}", f"{LOOPBACK}:0")


def _move_in(setup: Setup, name: str, role: str) -> tuple[Identity, Path]:
    """A service's identity and its state folder, in which this process leaves its id."""
    state = setup.vault.folder / name
    (state / "pid").write_bytes(b"%d" % os.getpid())
    return Identity.parse(setup.vault.get(f"{name}/identity"), role), state


def _method(setup: Setup, name: str) -> Callable[..., Any]:
    """Loaded at its first call, so that a failure to load it is an error of the job."""
    methods = cache(partial(setup.vault.get, "methods"))
    return lambda state, node: methods()[name](state, node)
