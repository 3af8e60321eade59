"""An agent's own /metrics, /healthz and /readyz."""

import logging
import ssl
import time

from gradmesh_agent.agent import Agent
from gradmesh_core.files import private_folder
from gradmesh_proto.monitoring import access, http
from gradmesh_proto.monitoring.metrics import Metrics, Reading, site_series

log = logging.getLogger("gradmesh.agent")


async def serve(agent: Agent, address: str, token: str | None, tls: ssl.SSLContext | None) -> None:
    """`agent.serve`, with HTTP beside it. Readiness never depends on a neighbour."""
    identity = agent.context.identity
    state = private_folder(agent.context.state)
    metrics = Metrics(
        lambda: site_series([Reading(identity.name, agent.joined, agent.runs.reports()[0], identity.expires)])
    )

    def is_ready() -> bool:
        return agent.joined and time.time() < identity.expires

    async with http.serving(address, token, state, metrics.page, is_ready, tls) as port:
        log.info("metrics: %smetrics", access.front_page(address, port, secure=tls is not None))
        await agent.serve()
