"""One epoch of a job at one site: from the orchestrator's Prepare to a result, an error or the next epoch."""

import asyncio
import contextlib
import json
import logging
import time
from collections import deque
from collections.abc import Coroutine
from typing import Any

import numpy as np

from gradmesh_agent.audit import audit
from gradmesh_agent.checkpoints import Checkpoints, CheckpointTimer
from gradmesh_agent.context import AgentContext
from gradmesh_agent.exchange import Exchange
from gradmesh_agent.link import Link
from gradmesh_agent.masks import Masker
from gradmesh_agent.models import StoredModels
from gradmesh_agent.row_memory import StoredRows
from gradmesh_core.data.table import Table
from gradmesh_core.errors import GradmeshError, NetworkError, at_site
from gradmesh_core.graphs.mesh import Mesh, Place
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.any_result import AnyResult
from gradmesh_core.jobs.gossip_needs import check_gossip
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.records import as_record
from gradmesh_core.protocol.requests import AllReduce, Check, Done, Mix, Routine, SparseMix, Sum, advance
from gradmesh_proto import codec
from gradmesh_proto.security.identity import Principal, principal
from gradmesh_proto.service import one_line, pack_message
from gradmesh_proto.v1 import control_pb2 as pb

log = logging.getLogger("gradmesh.agent")
SMALL_TABLE = 200_000  # cells; a linear model of no more is quick enough to compute on the event loop


class Run:
    def __init__(self, context: AgentContext, prepare: pb.Prepare) -> None:
        self.context = context
        self.job = prepare.job
        self.epoch = prepare.epoch
        self.links: dict[str, Link] = {}
        self.rows = self.iteration = 0
        self.checks: deque[dict[str, float]] = deque(maxlen=500)  # the root's, until they are reported
        self.said: list[pb.JoinRequest] = []  # a Ready, then an Outcome; a new control stream repeats them
        self.start: asyncio.Future[pb.Start] = asyncio.get_running_loop().create_future()
        self._tasks: list[asyncio.Task[None]] = []
        self._partners: list[Principal] = []  # the operator who signed, and those with whom it shares masks
        try:
            self._plan(prepare)
            self._spawn(self._run(prepare))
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
                self.stop()
                self.links = {}
                self._partners = []
                return self._fail(NetworkError(f"the certificate of {partner.name} is revoked"))
        return None

    def _plan(self, prepare: pb.Prepare) -> None:
        """Check the job against the site's rules, and start to open its links."""
        context = self.context
        name = self.context.identity.name
        turns = codec.unpack(prepare.turns) if prepare.turns else None
        self.mesh = as_record(json.loads(prepare.mesh) | {"turns": turns}, Mesh)
        self.place = _read_place(prepare.place, self.mesh, name)
        with at_site(name):
            self._partners = context.consent.admit(prepare, self.mesh.names, context.revoked)
            self.spec = Spec.of(json.loads(prepare.spec))
            context.site.admit(self.spec, self.mesh.n)
            check_gossip(self.spec, self.mesh, context.site.policy)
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

    async def _run(self, prepare: pb.Prepare) -> None:
        np.seterr(all="ignore")  # for this task alone; the checks deal with numbers that overflow
        result = await self._train(prepare)
        if self.place.parent is None:
            packed = await self.context.worker.run_blocking(codec.pack, result.to_record())
            for number, (piece, more) in enumerate(codec.pieces(packed)):
                self._conclude(offset=number * codec.PIECE, result=piece, more=more)

    async def _train(self, prepare: pb.Prepare) -> AnyResult:
        context = self.context
        name = self.context.identity.name
        policy = context.site.policy
        # The rules came with signatures, and an unsigned job is admitted only if it began before those.
        predates_rules = not prepare.signed.signature
        memory = StoredRows(context.state, self.job, self.mesh.names, predates_rules)
        terms = json.dumps([json.loads(prepare.spec), self.mesh.names, policy.min_count], sort_keys=True)
        sites: dict[str, Any] = {}  # the only reference to the table, which set-up lets go
        with at_site(name):
            sites[name], digest = await context.worker.run_blocking(
                context.site.open_with_fingerprint, self.spec, terms
            )
            checkpoints = await context.worker.run_blocking(Checkpoints, context.state, self.job, digest)
            sound = await context.worker.run_blocking(checkpoints.sound)
            secret = await context.worker.run_blocking(memory.secret) if policy.standing else 0
        self.rows = int(getattr(sites[name], "rows", 0) or 0)
        names = self.mesh.names
        masker = Masker(context.identity, self.job, self.epoch, names, self.place.mask_partners(names))
        offer = pb.MaskOffer(key=masker.offer[0], certificate=masker.offer[1], signature=masker.offer[2])
        self._say(
            ready=pb.Ready(job=self.job, epoch=self.epoch, checkpoints=sound, offer=offer, rows=self.rows)
        )

        start = await asyncio.shield(self.start)
        masker.accept([(o.key, o.certificate, o.signature) for o in start.offers], context.revoked)
        self._partners += [principal(offer.certificate) for offer in start.offers]
        with at_site(name):
            iteration = start.checkpoint if start.HasField("checkpoint") else None
            saved, seconds = await context.worker.run_blocking(checkpoints.go_back_to, iteration)
        for link in self.links.values():
            await link.opened.wait()
        if _is_small(sites[name], self.spec):
            context.worker.expect_quick()
        else:
            context.worker.expect_slow(40)  # set-up's quick steps say nothing of the first gradient
        timer = CheckpointTimer(self.spec.checkpoint_every, seconds)
        links = {j: self.links[self.mesh.names[j]] for j in self.place.neighbours}
        exchange = Exchange(self.mesh, self.place, links, masker, context.worker, timer.is_due)
        methods = context.site.methods
        routine = kinds.run(
            self.spec,
            self.mesh,
            sites,
            methods=methods,
            models=StoredModels(context.state),
            policy=policy,
            secret=secret,
            memories=[memory] if policy.standing else [],
            saved=saved,
        )
        del saved  # its arrays are freed as the run replaces them
        result = await self._drive(routine, exchange, checkpoints, timer)
        return result.stamped(timer.seconds(), time.time(), self.job)

    async def _drive(
        self,
        routine: Routine[AnyResult],
        exchange: Exchange,
        checkpoints: Checkpoints,
        timer: CheckpointTimer,
    ) -> AnyResult:
        """Answer the job's requests until it ends."""
        context = self.context
        worker = context.worker
        answer = None
        while not isinstance(request := await worker.run(advance, routine, answer), Done):
            began = time.perf_counter()
            computed = worker.seconds
            if isinstance(request, Mix):
                answer = await exchange.mix(request)
                context.rounds += 1
            elif isinstance(request, SparseMix):
                answer = await exchange.sparse_mix(request)
                context.rounds += 1
            elif isinstance(request, AllReduce):
                answer = await exchange.all_reduce(request.integers)
                context.rounds += 2 * self.mesh.height
            elif isinstance(request, Check):
                answer = None
                await self._after_check(request, exchange, checkpoints, timer)
                continue
            else:
                answer = await (
                    exchange.sum(request) if isinstance(request, Sum) else exchange.gather(request)
                )
                context.rounds += 2 * self.mesh.height
            del request
            context.wait_seconds += time.perf_counter() - began - (worker.seconds - computed)
        return request.value

    async def _after_check(
        self, check: Check, exchange: Exchange, checkpoints: Checkpoints, timer: CheckpointTimer
    ) -> None:
        self.iteration = check.iteration
        if self.place.parent is None:
            self.checks.append(check.measures)
        if exchange.checkpoint_due and not check.final:
            with at_site(self.context.identity.name), timer.saving():
                saved = check.iteration, check.checkpoint, timer.seconds()
                await self.context.worker.run_blocking(checkpoints.save, *saved)
            self.context.checkpoints += 1
            exchange.checkpoint_due = False
        await asyncio.sleep(0)  # a site with no one to wait for must still serve its control stream

    def _fail(self, error: BaseException) -> None:
        """Only our own messages leave the site. Any other exception's text may quote a cell."""
        name = self.context.identity.name
        if not isinstance(error, GradmeshError):
            log.error("job %s: unexpected error", self.job, exc_info=error)
            error = GradmeshError(f"site {name}: unexpected {type(error).__name__}; see its log", repr(error))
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
            resumable=resumable,
        )

    def _conclude(self, **fields: Any) -> None:
        self._say(outcome=pb.Outcome(job=self.job, epoch=self.epoch, **fields))

    def _say(self, **message: Any) -> None:
        self.said.append(pb.JoinRequest(**message))
        self.context.notify()


def _read_place(text: str, mesh: Mesh, name: str) -> Place:
    """A wrong outlet would leave a neighbour waiting, or give it masks that do not cancel."""
    fault = NetworkError(f"site {name} was given an impossible place in the graph; check the orchestrator")
    try:
        place = as_record(json.loads(text), Place)
    except ValueError:
        raise fault from None
    others = set(range(mesh.n)) - {place.index}

    def are_others(nodes: list[int]) -> bool:
        return len(others.intersection(nodes)) == len(nodes)

    if not (
        0 <= place.index < mesh.n
        and are_others(place.senders)
        and are_others(place.listeners)
        and (not mesh.symmetric or sorted(place.listeners) == place.neighbours)
        and all(are_others(outlet.partners) for outlet in place.outlets)
        and sorted(place.weights) == ([] if mesh.changes else sorted(mesh.matrices))
        and all(len(given) == len(place.outlets) for _, given in place.weights.values())
        and all(np.isfinite([own, *given]).all() for own, given in place.weights.values())
    ):
        raise fault
    if mesh.names[place.index] != name:
        raise NetworkError(f"site {name} was given another site's place")
    return place


def _is_small(data: Any, spec: Spec) -> bool:
    if not isinstance(data, Table) or spec.hidden:
        return False
    width = len(data.columns) + (0 if data.matrix is None else data.matrix.shape[1])
    return data.rows * width <= SMALL_TABLE
