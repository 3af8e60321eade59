"""A site's answer to `gradmesh doctor`: whom it can reach and how quickly, and which columns it has."""

import asyncio
import time

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from gradmesh_agent.context import AgentContext
from gradmesh_core.data.columns import flaw_finding, is_sparse
from gradmesh_core.data.describe import describe_column
from gradmesh_core.data.messages import MANY
from gradmesh_core.data.table import Text
from gradmesh_core.errors import GradmeshError
from gradmesh_core.jobs.spec import Spec
from gradmesh_proto import channels
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1.control_pb2 import Diagnosis, Probe

TRIES = 4  # the first pays for the handshake
PATIENCE = 8.0  # seconds; the handshake takes four round trips, and a full link's are of a second or two


async def diagnose(context: AgentContext, probe: Probe) -> Diagnosis:
    found = Diagnosis(id=probe.id)
    reaching = (_reach(context.identity, site, address) for site, address in sorted(probe.addresses.items()))
    found.reached.extend(await asyncio.gather(*reaching))
    try:
        context.consent.admit_visit(probe, context.revoked)
        if not context.consent.approve:  # such a site reads its data only for a job that it has approved
            await asyncio.to_thread(_examine, context, found)
    except Exception as error:
        found.fault = str(error) if isinstance(error, GradmeshError) else f"unexpected {type(error).__name__}"
    found.clock = time.time()
    return found


async def _reach(identity: Identity, site: str, address: str) -> Diagnosis.Reach:
    times = []
    try:
        if fault := await asyncio.to_thread(channels.explain, identity, address, "agent", site, PATIENCE):
            return Diagnosis.Reach(site=site, fault=fault)
        async with channels.dial(identity, address, "agent", site) as channel:
            health = health_pb2_grpc.HealthStub(channel)
            for _ in range(TRIES):
                began = time.perf_counter()
                await health.Check(health_pb2.HealthCheckRequest(), timeout=PATIENCE)
                times.append(time.perf_counter() - began)
    except GradmeshError as error:
        return Diagnosis.Reach(site=site, fault=str(error))
    except grpc.RpcError:
        return Diagnosis.Reach(site=site, fault=f"the connection to {address} comes and goes")
    return Diagnosis.Reach(site=site, round_trip_seconds=min(times))


def _examine(context: AgentContext, found: Diagnosis) -> None:
    if context.site.objectives:  # its data may be anything
        return
    table = context.site.open(Spec())
    found.rows = table.rows
    for name, column in table.columns.items():
        if isinstance(column, Text) and column.flaw:
            kind = "text" if column.flaw.spoils_labels else "numbers"
            found.columns.add(name=name, kind=kind, flaw=flaw_finding(name, column.flaw), distinct=MANY)
            continue
        described = describe_column(name, column, max(context.site.policy.min_count, Spec.min_count))
        found.columns.add(
            name=name,
            kind=described.kind,
            values=described.levels if described.distinct < MANY else [],
            distinct=described.distinct,
            zero_one=described.zero_one,
        )
    if table.matrix is not None:
        found.columns.add(
            name="1, 2, ..." if is_sparse(table.matrix) else f"1 to {table.matrix.shape[1]}", kind="numbers"
        )
