"""The orchestrator's two gRPC services: thin, over the Federation."""

import asyncio
import contextlib
import json
import logging
import secrets
import sqlite3
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import unquote

import grpc

from gradmesh_core import VERSION
from gradmesh_core.errors import InputError
from gradmesh_orchestrator.federation import Federation
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.status import job_message, job_options, listed_jobs, site_states
from gradmesh_orchestrator.store import RUNNING, Job
from gradmesh_proto import channels, service
from gradmesh_proto.v1 import control_pb2
from gradmesh_proto.v1 import operator_pb2 as pb

log = logging.getLogger("gradmesh.orchestrator")
Code = grpc.StatusCode
HELLO_TIMEOUT = 20.0  # seconds in which an agent must say who it is
PROBED = 16  # sites on either side, in name order, that each site tries: every pair of up to 33
DIAGNOSIS_TIMEOUT = 60.0  # seconds for the sites to answer
MAX_VISIT = 10_000  # bytes, as each site is sent a copy


class Control:
    def __init__(self, federation: Federation) -> None:
        self.federation = federation

    async def Join(self, requests: Any, context: Any) -> None:
        caller = await service.admit(context, "agent", self.federation.revoked)
        try:
            async with asyncio.timeout(HELLO_TIMEOUT):
                hello = (await context.read()).hello
        except Exception:
            return await context.abort(Code.INVALID_ARGUMENT, "a control stream starts with a Hello")
        await service.check_protocol(context, caller.name, hello.protocol, hello.version)
        try:
            member = Member(caller, hello, _address(hello, context.peer()), self.federation.clock)
        except InputError as error:
            return await context.abort(Code.FAILED_PRECONDITION, str(error))
        if not self.federation.join(member):
            return await context.abort(Code.ALREADY_EXISTS, f"another agent is running as {caller.name}")
        reader = asyncio.create_task(self._listen(member, context))
        try:
            while (message := await member.outbox.get()) is not None:
                await context.write(message)
        except (grpc.RpcError, grpc.aio.BaseError):
            pass
        finally:
            reader.cancel()
            self.federation.leave(member)
        if member.refusal:
            await context.abort(Code.PERMISSION_DENIED, member.refusal)
        return None

    async def GetJobState(
        self, request: control_pb2.GetJobStateRequest, context: Any
    ) -> control_pb2.GetJobStateResponse:
        caller = await service.admit(context, "agent", self.federation.revoked)
        job = self.federation.jobs.unfinished.get(request.job)
        return control_pb2.GetJobStateResponse(
            running=job is not None and job.state == RUNNING and caller.name in job.sites
        )

    async def _listen(self, member: Member, context: Any) -> None:
        try:
            while (message := await context.read()) is not grpc.aio.EOF and member.connected:
                self.federation.receive(member, message)
        except Exception as error:
            log.warning("dropped the stream of %s: %r", member.name, error)
        member.dismiss()


def _address(hello: control_pb2.Hello, peer: str) -> str:
    """Where neighbours dial an agent. gRPC names a peer `ipv4:1.2.3.4:5` or `ipv6:%5B::1%5D:5`."""
    if not hello.port:
        return ""
    host = hello.host or channels.split_address(unquote(peer).partition(":")[2])[0]
    return channels.join_address(*channels.split_address(channels.join_address(host, hello.port)))


class Operator:
    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self._diagnosing = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def _admitted(self, context: Any) -> AsyncIterator[str]:
        """Admit an operator, and turn our errors into gRPC's."""
        caller = await service.admit(context, "operator", self.federation.revoked)
        try:
            yield caller.name
        except InputError as error:
            await context.abort(Code.INVALID_ARGUMENT, service.one_line(str(error)))
        except sqlite3.Error as error:
            await context.abort(Code.INTERNAL, f"the orchestrator cannot write its state: {error}")

    async def Submit(self, request: pb.SubmitRequest, context: Any) -> pb.SubmitResponse:
        async with self._admitted(context) as operator:
            await service.check_protocol(context, operator, request.protocol, request.version)
            try:
                options = json.loads(request.spec)
            except (ValueError, RecursionError):
                options = None
            signed = request.signed.SerializeToString()
            self.federation.submit(
                request.job, operator, options, request.agents, list(request.sites), signed
            )
        return pb.SubmitResponse()

    async def Watch(self, request: pb.WatchRequest, context: Any) -> None:
        while True:
            async with self._admitted(context):
                job = self.federation.job(request.job)
            ended = job.ended  # it may end during the write, and the caller must then be told
            await context.write(pb.WatchResponse(status=self._status(job)))
            if ended:
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0 if job.ended else 0.5):
                    await self.federation.jobs.changed.wait()

    async def GetStatus(self, request: pb.GetStatusRequest, context: Any) -> pb.GetStatusResponse:
        federation = self.federation
        response = pb.GetStatusResponse(version=VERSION)
        async with self._admitted(context):
            if request.job:
                job = federation.jobs.find(request.job)
                response.jobs.extend([self._status(job)] if job else [])
                return response
            response.counts.update(federation.store.counts())
            for name, state in site_states(federation).items():
                site = response.sites.add(name=name, state=state)
                if member := federation.members.get(name):
                    site.address = member.address
                    site.version = service.one_line(member.hello.version, 40)
                    site.rows = member.report.rows
                    site.expires = member.principal.expires
                    site.approves = member.hello.approves
            for job in listed_jobs(federation):
                response.jobs.append(self._status(job, events=3))
                if response.ByteSize() > channels.MAX_MESSAGE:
                    del response.jobs[-1]
                    break
        return response

    async def GetResult(self, request: pb.GetResultRequest, context: Any) -> None:
        async with self._admitted(context):
            job = self.federation.job(request.job)
            if not job.has_result:
                raise InputError(f"job {job.id} has no result: it is {job.state}")
            for piece in self.federation.store.result(job.id):
                await context.write(pb.GetResultResponse(piece=piece))

    async def Cancel(self, request: pb.CancelRequest, context: Any) -> pb.CancelResponse:
        async with self._admitted(context) as operator:
            self.federation.cancel(request.job, operator)
        return pb.CancelResponse()

    async def Resume(self, request: pb.ResumeRequest, context: Any) -> pb.ResumeResponse:
        async with self._admitted(context):
            self.federation.resume(request.job)
        return pb.ResumeResponse()

    async def Diagnose(self, request: pb.DiagnoseRequest, context: Any) -> None:
        async with self._admitted(context), self._diagnosing:
            if request.signed.ByteSize() > MAX_VISIT:
                raise InputError(f"a signed visit takes {MAX_VISIT:,} bytes at most")
            members = [member for _, member in sorted(self.federation.members.items()) if member.present]
            probe = secrets.token_hex(8)
            for i, member in enumerate(members):
                near = (members[(i + step) % len(members)] for step in range(-PROBED, PROBED + 1))
                addresses = {
                    other.name: other.address for other in near if other.address and other is not member
                }
                member.send(probe=control_pb2.Probe(id=probe, addresses=addresses, signed=request.signed))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(DIAGNOSIS_TIMEOUT):
                    while any(member.present and member.diagnosis.id != probe for member in members):
                        await asyncio.sleep(0.05)
            for member in members:
                if member.diagnosis.id == probe:
                    await context.write(pb.DiagnoseResponse(diagnosis=member.diagnosis))

    def _status(self, job: Job, events: int = 100) -> pb.JobStatus:
        return pb.JobStatus(
            job=job.id,
            state=job.state,
            operator=job.operator,
            spec=json.dumps(job_options(job)),
            sites=job.sites,
            message=job_message(self.federation, job),
            error=job.error or job.message,
            error_parts=job.error_parts,
            exit_code=job.exit_code,
            resumable=job.resumable,
            has_result=job.has_result,
            submitted=job.submitted,
            measures=control_pb2.Measures(values=job.measures),
            topology=job.topology,
            lam=job.lam,
            events=[pb.Event(time=time, kind=kind, text=text) for time, kind, text in job.events[-events:]],
        )
