"""One epoch of a job at one site: from the orchestrator's Prepare to a result, an error or the next epoch."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import Any

import numpy as np

from gradmesh_agent import commitment, crashes
from gradmesh_agent.audit import audit
from gradmesh_agent.checkpoints import Checkpoints, CheckpointTimer, mark_signed
from gradmesh_agent.context import AgentContext
from gradmesh_agent.driver import Driver, Progress
from gradmesh_agent.exchange import Exchange
from gradmesh_agent.link import Link
from gradmesh_agent.masks import Masker
from gradmesh_agent.models import StoredModels
from gradmesh_agent.place import read_place
from gradmesh_agent.row_memory import StoredRows
from gradmesh_agent.worker import Worker
from gradmesh_core.data.table import Table
from gradmesh_core.errors import GradmeshError, InputError, NetworkError, at_site, out_of_memory
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.any_result import AnyResult
from gradmesh_core.jobs.gossip_needs import check_gossip
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.records import as_record
from gradmesh_proto import codec
from gradmesh_proto.security.identity import Principal, principal
from gradmesh_proto.service import one_line, pack_message
from gradmesh_proto.v1 import control_pb2 as pb

log = logging.getLogger("gradmesh.agent")
SMALL_TABLE = 200_000  # cells; a linear model of no more is quick enough to compute on the event loop


class Run:
    def __init__(
        self, context: AgentContext, worker: Worker, prepare: pb.Prepare, after: Sequence[asyncio.Event] = ()
    ) -> None:
        """It begins its work `after` the jobs that have ended have let go."""
        self.context = context
        self.worker = worker
        self.job = prepare.job
        self.epoch = prepare.epoch
        self.links: dict[str, Link] = {}
        self.rows = 0
        self.has_plug_in = False
        self.progress = Progress()
        self._computed_before = worker.seconds
        self.said: list[pb.JoinRequest] = []  # a Ready, then an Outcome; a new control stream repeats them
        self.start: asyncio.Future[pb.Start] = asyncio.get_running_loop().create_future()
        self._tasks: list[asyncio.Task[None]] = []
        self._partners: list[Principal] = []  # the operator who signed, and those with whom it shares masks
        try:
            self._plan(prepare)
            self._spawn(self._run(prepare, after))
        except Exception as error:
            self._fail(error)

    def stop(self) -> None:
        while self._tasks:  # a task that we kept would keep its frames, and so every array, in a cycle
            self._tasks.pop().cancel()
        for link in self.links.values():
            link.hang_up()

    def shut_out_revoked(self) -> None:
        """End the job if a partner is revoked: the orchestrator may have lost sight of that site."""
        for partner in self._partners:
            if partner.serial in self.context.revoked:
                return self.refuse(NetworkError(f"the certificate of {partner.name} is revoked"))
        return None

    def refuse(self, error: GradmeshError) -> None:
        self.stop()
        self.links = {}
        self._partners = []
        self._fail(error)

    def add_totals(self, totals: pb.Report) -> None:
        totals.rounds_total += self.progress.rounds
        totals.compute_seconds_total += self.worker.seconds - self._computed_before
        totals.wait_seconds_total += self.progress.wait_seconds
        totals.checkpoints_total += self.progress.checkpoints
        totals.rows = self.rows or totals.rows
        for link in self.links.values():
            totals.sent_bytes_total += link.ledger.sent_bytes
            totals.received_bytes_total += link.ledger.received_bytes
            totals.reconnects_total += max(link.streams - 1, 0)

    def report(self, totals: pb.Report) -> pb.Report:
        """The process's totals, and this run's state."""
        report = pb.Report()
        report.CopyFrom(totals)
        report.job = self.job
        report.epoch = self.epoch
        report.iteration = self.progress.iteration
        report.rows = self.rows or totals.rows
        report.run_rounds = self.progress.rounds
        report.run_compute_seconds = self.worker.seconds - self._computed_before
        report.run_wait_seconds = self.progress.wait_seconds
        for link in self.links.values():
            report.links.add(
                neighbour=link.neighbour,
                up=link.up.is_set(),
                sent_bytes=link.ledger.sent_bytes,
                received_bytes=link.ledger.received_bytes,
                fault=link.fault,
            )
            if link.waiting_since is not None:
                report.waiting_for = link.neighbour
                report.waiting_seconds = time.monotonic() - link.waiting_since
        return report

    def _plan(self, prepare: pb.Prepare) -> None:
        """Check the job against the site's rules, and start to open its links."""
        context = self.context
        name = self.context.identity.name
        turns = codec.unpack(prepare.turns) if prepare.turns else None
        self.mesh = as_record(json.loads(prepare.mesh) | {"turns": turns}, Mesh)
        self.place = read_place(prepare.place, self.mesh, name)
        with at_site(name):
            self._partners = context.consent.admit(prepare, self.mesh.names, context.revoked)
            self.spec = Spec.of(json.loads(prepare.spec))
            context.site.admit(self.spec, self.mesh.n)
            check_gossip(self.spec, self.mesh, context.site.policy)
        site = context.site
        self.has_plug_in = self.spec.objective in site.objectives or self.spec.algorithm in site.methods
        for j in self.place.neighbours:
            link = self.links[self.mesh.names[j]] = Link(self.mesh.names[j], self.job, self.epoch)
            if address := prepare.addresses.get(link.neighbour):
                at_once = self.place.index < j or name not in prepare.addresses
                self._spawn(link.dial(context.identity, address, at_once))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """A task whose error ends the job."""

        def done(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._fail(error)

        self._tasks.append(asyncio.create_task(work))
        self._tasks[-1].add_done_callback(done)

    async def _run(self, prepare: pb.Prepare, after: Sequence[asyncio.Event]) -> None:
        np.seterr(all="ignore")  # for this task alone; the checks deal with numbers that overflow
        for finished in after:
            await finished.wait()
        result = await self._train(prepare)
        if self.place.parent is None:
            packed = await self.worker.run_blocking(codec.pack, result.to_record())
            for number, (piece, more) in enumerate(codec.pieces(packed)):
                self._conclude(offset=number * codec.PIECE, result=piece, more=more)

    async def _train(self, prepare: pb.Prepare) -> AnyResult:
        context = self.context
        worker = self.worker
        name = self.context.identity.name
        names = self.mesh.names
        policy = context.site.policy
        # The rules came with signatures, and an unsigned job is admitted only if it began before those.
        memory = StoredRows(context.state, self.job, names, predates_rules=not prepare.signed.signature)
        sites: dict[str, Any] = {}  # the only reference to the table, which set-up lets go
        with at_site(name):
            sites[name], checkpoints, promise = await worker.run_blocking(self._open, prepare)
            sound = await worker.run_blocking(checkpoints.sound)
            secret = await worker.run_blocking(memory.secret) if policy.standing else 0
        self.rows = int(getattr(sites[name], "rows", 0) or 0)
        masker = Masker(context.identity, self.job, self.epoch, names, self.place.mask_partners(names))
        offer = pb.MaskOffer(key=masker.offer[0], certificate=masker.offer[1], signature=masker.offer[2])
        ready = {"checkpoints": sound, "offer": offer, "rows": self.rows, "commitment": promise}
        self._say(ready={"job": self.job, "epoch": self.epoch, **ready})

        start = await asyncio.shield(self.start)
        iteration = start.checkpoint if start.HasField("checkpoint") else None
        async with contextlib.AsyncExitStack() as set_up:
            if policy.standing and self.spec.objective is None and iteration is None:
                await set_up.enter_async_context(context.turn_to_set_up(names))
            masker.accept([(o.key, o.certificate, o.signature) for o in start.offers], context.revoked)
            self._partners += [principal(offer.certificate) for offer in start.offers]
            with at_site(name):
                saved, seconds = await worker.run_blocking(checkpoints.go_back_to, iteration)
            for link in self.links.values():
                await link.opened.wait()
            if _is_small(sites[name], self.spec):
                worker.expect_quick()
            else:
                worker.expect_slow(40)  # set-up's quick steps say nothing of the first gradient
            timer = CheckpointTimer(self.spec.checkpoint_every, seconds)
            links = {j: self.links[names[j]] for j in self.place.neighbours}
            exchange = Exchange(self.mesh, self.place, links, masker, worker, timer.is_due)
            routine = kinds.run(
                self.spec,
                self.mesh,
                sites,
                methods=context.site.methods,
                models=StoredModels(context.state),
                policy=policy,
                secret=secret,
                memories=[memory] if policy.standing else [],
                saved=saved,
            )
            del saved  # its arrays are freed as the run replaces them
            driver = Driver(self.mesh, self.place, exchange, worker, checkpoints, timer, self.progress)
            result = await driver.drive(routine, end_set_up=set_up.aclose)
        return result.stamped(timer.seconds(), time.time(), self.job)

    def _open(self, prepare: pb.Prepare) -> tuple[Any, Checkpoints, bytes]:
        """The site's data, which must be what the job began on; its checkpoints; and a commitment to it."""
        site = self.context.site
        state = self.context.state
        crashes.take_up(state, self.job, self.has_plug_in)
        if prepare.signed.signature:
            mark_signed(state, self.job)
        terms = json.dumps([json.loads(prepare.spec), self.mesh.names, site.policy.min_count], sort_keys=True)
        data, fingerprint = site.open_with_fingerprint(self.spec, terms)
        promise = commitment.commit(self.context.identity, self.job, fingerprint)
        vouch = partial(commitment.check, prepare.commitment, promise)
        return data, Checkpoints(state, self.job, fingerprint, vouch), promise

    def _fail(self, error: BaseException) -> None:
        """Only our own messages leave the site. Any other exception's text may quote a cell."""
        name = self.context.identity.name
        lacks_memory = any(isinstance(cause, MemoryError) for cause in (error, error.__cause__))
        if lacks_memory:
            error = InputError(f"site {name}: " + out_of_memory().message, repr(error.__cause__ or error))
        elif not isinstance(error, GradmeshError):
            log.error("job %s: unexpected error", self.job, exc_info=error)
            error = GradmeshError(f"site {name}: unexpected {type(error).__name__}; see its log", repr(error))
        assert isinstance(error, GradmeshError)
        cause = one_line(str(error))
        log.error("job %s: %s%s", self.job, cause, f" ({one_line(error.private)})" if error.private else "")
        with contextlib.suppress(NetworkError):
            audit(self.context.state, "error", job=self.job, error=cause, detail=error.private)
        # A site that cannot get ready a second time has changed, and can be put back as it was.
        resumable = isinstance(error, NetworkError) or (self.epoch > 1 and not self.said)
        self._conclude(
            error=cause,
            error_parts=pack_message(error.message),
            exit_code=error.exit_code,
            resumable=resumable or (lacks_memory and (self.epoch > 1 or self.progress.checkpoints > 0)),
            out_of_memory=lacks_memory,
        )

    def _conclude(self, **fields: Any) -> None:
        self._say(outcome=pb.Outcome(job=self.job, epoch=self.epoch, **fields))

    def _say(self, **message: Any) -> None:
        self.said.append(pb.JoinRequest(**message))
        self.context.notify()


def _is_small(data: Any, spec: Spec) -> bool:
    if not isinstance(data, Table) or spec.hidden:
        return False
    width = len(data.columns) + (0 if data.matrix is None else data.matrix.shape[1])
    return data.rows * width <= SMALL_TABLE
