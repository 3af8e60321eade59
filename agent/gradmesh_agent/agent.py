"""A site's service: it takes its neighbours' links, keeps a stream to the orchestrator, and runs jobs."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import grpc

from gradmesh_agent import checkpoints, crashes
from gradmesh_agent.audit import audit
from gradmesh_agent.consent import Consent
from gradmesh_agent.context import AgentContext
from gradmesh_agent.diagnosis import diagnose
from gradmesh_agent.run import Run
from gradmesh_agent.runs import SLOTS, Runs
from gradmesh_agent.site import Site
from gradmesh_core import VERSION
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.files import claimed_folder
from gradmesh_proto import channels, service
from gradmesh_proto.pacing.stream import PacedChannel
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1 import control_pb2 as pb
from gradmesh_proto.v1 import control_pb2_grpc, link_pb2, link_pb2_grpc

log = logging.getLogger("gradmesh.agent")
Code = grpc.StatusCode
NAME_PATIENCE = 15.0  # seconds: long enough for the orchestrator to notice that our last process is gone
FIRST_FRAME = 20.0  # seconds in which a caller must say which run it is for, and we must hear of that run


class Agent:
    """`listen` is None for a site that only dials out. `advertise` is the address that neighbours dial.

    `operators` and `approve` are the site's say: see `Consent`. `on_stuck` is as in `Runs`.
    """

    def __init__(
        self,
        identity: Identity,
        site: Site,
        state: Path,
        orchestrator: str,
        listen: str | None,
        advertise: str | None = None,
        *,
        operators: Collection[str] = (),
        approve: bool = False,
        on_stuck: Callable[[], None] = lambda: None,
    ) -> None:
        self.orchestrator = orchestrator
        self.listen = listen
        self.advertise = advertise
        self.joined = False  # whether the orchestrator has us on its list now
        self.started = asyncio.Event()
        self._news = asyncio.Event()
        consent = Consent(identity, site, state, operators, approve)
        self.context = AgentContext(identity, site, state, consent, self._news.set)
        self.runs = Runs(self.context, on_stuck)
        self._diagnosis: asyncio.Task[pb.Diagnosis] | None = None
        self._instance = secrets.token_hex(8)

    async def serve(self) -> None:
        """Serve job after job, until cancelled or refused for good."""
        channels.split_address(self.orchestrator)
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(claimed_folder(self.context.state))
            crashes.review(self.context.state)
            host = ""
            port = 0
            if self.listen is not None:
                server, port = channels.listen(self.context.identity, self.listen)
                link_pb2_grpc.add_LinkServiceServicer_to_server(self, server)
                service.add_health(server)
                await server.start()
                stack.push_async_callback(server.stop, None)
                log.info("%s listens on port %d", self.context.identity.name, port)
                host, port = self._advertised(self.listen, port)
            stack.callback(self.runs.close)
            self.started.set()
            await self._stay_joined(host, port)

    def _advertised(self, listen: str, port: int) -> tuple[str, int]:
        """A wildcard is never advertised: with no host, the orchestrator uses the one that we call from."""
        if self.advertise is None:
            host = channels.split_address(listen)[0]
            return "" if channels.is_wildcard(host) else host, port
        host, port = channels.split_address(self.advertise)
        if channels.is_wildcard(host) or not port:
            raise InputError(f"no one can dial {self.advertise}; --advertise a host and port of this site")
        return host, port

    async def Exchange(self, requests: Any, call: Any) -> None:
        """Take a link, but only from a neighbour that a job in hand names."""
        caller = await service.admit(call, "agent", self.context.revoked)
        try:
            async with asyncio.timeout(FIRST_FRAME):
                # Left to the first write, this could be cancelled half done, and the call could never end.
                await call.send_initial_metadata(())
                frame = (await call.read()).frame
                # The neighbour may have had its Prepare before ours.
                run = await self.runs.wait_for(frame.job, frame.epoch)
        except Exception:
            return await call.abort(Code.FAILED_PRECONDITION, "this site is not in that run")
        if caller.name not in run.links or caller.serial in self.context.revoked:
            return await call.abort(Code.PERMISSION_DENIED, f"{caller.name} is no neighbour in this job")
        return await run.links[caller.name].carry(call, link_pb2.ExchangeResponse, frame)

    async def _stay_joined(self, host: str, port: int) -> None:
        identity = self.context.identity
        complaint = None
        taken_since = None
        async with channels.dial(identity, self.orchestrator, "orchestrator") as channel:
            stub = control_pb2_grpc.ControlServiceStub(PacedChannel(channel))
            while True:
                error = await self._join(stub.Join(), host, port)
                code, details = (
                    (error.code(), service.one_line(error.details() or "")) if error else (None, "")
                )
                taken = code == Code.ALREADY_EXISTS
                if code != Code.INTERNAL:  # which hides a refusal, if one of our writes races with it
                    taken_since = (taken_since or time.monotonic()) if taken else None
                if code in (Code.PERMISSION_DENIED, Code.FAILED_PRECONDITION) or (
                    taken and taken_since and time.monotonic() > taken_since + NAME_PATIENCE
                ):
                    raise NetworkError(f"the orchestrator refused this agent: {details}")
                if self.joined:
                    self.joined = False
                    complaint = None
                    log.warning("lost the orchestrator; any training goes on")
                elif complaint is None or (taken and complaint != details):
                    if code == Code.UNAVAILABLE:
                        arguments = identity, self.orchestrator, "orchestrator"
                        cause = await asyncio.to_thread(channels.explain, *arguments)
                        details = cause or ""
                    if complaint := details or None:
                        log.warning("%s; trying again", complaint)
                await asyncio.sleep(0.2)

    async def _join(self, call: Any, host: str, port: int) -> grpc.aio.AioRpcError | None:
        """One control stream, until it ends. It has one reader, this task, and one writer."""
        hello = pb.Hello(
            protocol=service.PROTOCOL, version=VERSION, instance=self._instance, host=host, port=port
        )
        hello.stored_jobs.extend(checkpoints.stored_jobs(self.context.state))
        hello.approves = self.context.consent.approve
        with contextlib.suppress(NetworkError):  # a job will report a fault of the register
            hello.stored_jobs.extend(self.context.consent.register.waiting_jobs())
        hello.slots = SLOTS
        for run in self.runs.by_job.values():
            hello.runs.add(job=run.job, epoch=run.epoch, started=run.start.done())
        admitted = asyncio.Event()
        writer = asyncio.create_task(self._speak(call, hello, admitted))
        try:
            async for message in call:
                admitted.set()
                self._obey(message)
        except grpc.aio.AioRpcError as error:
            return error
        finally:
            writer.cancel()
            call.cancel()
        return None

    async def _speak(self, call: Any, hello: pb.Hello, admitted: asyncio.Event) -> None:
        told: WeakKeyDictionary[Run, int] = WeakKeyDictionary()  # how much of what each run has said
        with contextlib.suppress(Exception):  # the reader learns why the stream ended
            await call.write(pb.JoinRequest(hello=hello))
            await admitted.wait()  # a write that raced with a refusal would hide its cause
            while True:
                self._news.clear()
                for message in self._messages(told):
                    await call.write(message)
                links = sum(len(run.links) for run in self.runs.by_job.values())
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(0.5 if self.runs.by_job and links < 32 else 2.0):
                        await self._news.wait()

    def _messages(self, told: WeakKeyDictionary[Run, int]) -> list[pb.JoinRequest]:
        """All that is due. A run's report comes before its outcome, so that its totals are whole."""
        messages = [pb.JoinRequest(report=report) for report in self.runs.last_reports]
        self.runs.last_reports.clear()
        for report in self.runs.reports():
            run = self.runs.by_job.get(report.job)
            while run and run.progress.checks:
                report.checks.add(values=run.progress.checks.popleft())
            messages.append(pb.JoinRequest(report=report))
            if run:
                messages += run.said[told.get(run, 0) :]
                told[run] = len(run.said)
        messages += [pb.JoinRequest(decision=decision) for decision in self.context.consent.decisions()]
        if (task := self._diagnosis) and task.done():
            self._diagnosis = None
            messages.append(pb.JoinRequest(diagnosis=task.result()))
        return messages

    def _obey(self, message: pb.JoinResponse) -> None:
        context = self.context
        kind = message.WhichOneof("message")
        if kind == "welcome":
            try:
                context.revoked |= context.identity.revoked(message.welcome.revocations)
            except NetworkError as error:
                log.warning("from the orchestrator: %s", error)
            for each in self.runs.by_job.values():
                each.shut_out_revoked()
            if not self.joined:
                log.info("%s joined the orchestrator at %s", context.identity.name, self.orchestrator)
            self.joined = True
        elif kind == "prepare" and service.JOB_ID.fullmatch(message.prepare.job):
            log.info("job %s, epoch %d: preparing", message.prepare.job, message.prepare.epoch)
            self.runs.prepare(message.prepare)
        elif kind == "ask" and service.JOB_ID.fullmatch(message.ask.job):
            context.consent.ask(message.ask, context.revoked)
            self._news.set()
        elif kind == "probe":
            if self._diagnosis:
                self._diagnosis.cancel()
            self._diagnosis = asyncio.create_task(diagnose(context, message.probe))
            self._diagnosis.add_done_callback(lambda _: self._news.set())
        elif kind == "start":
            if (run := self.runs.find(message.start.job, message.start.epoch)) and not run.start.done():
                run.start.set_result(message.start)
        elif kind == "end" and service.JOB_ID.fullmatch(message.end.job):
            self._end(message.end)

    def _end(self, end: pb.End) -> None:
        state = self.context.state
        if end.job in self.runs.by_job or crashes.was_cut_short(state, end.job):
            log.info("job %s: %s", end.job, service.one_line(end.status))
            with contextlib.suppress(NetworkError):
                audit(state, "ended", job=end.job, status=end.status)
        if not end.resumable:
            try:
                self.context.consent.end(end.job, end.status)
                return self.runs.end(end.job, partial(checkpoints.forget, state, end.job))
            except NetworkError as error:  # its checkpoints stay, and so we are told of its end again
                log.warning("job %s: %s", end.job, error)
        return self.runs.end(end.job)
