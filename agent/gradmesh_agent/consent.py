"""A site's say: whose jobs it runs, and which it has approved. It takes no orchestrator's word for it."""

import contextlib
import json
import logging
import time
from collections.abc import Collection
from pathlib import Path

from gradmesh_agent.audit import audit
from gradmesh_agent.checkpoints import began_unsigned
from gradmesh_agent.register import ADMITTED, APPROVED, DENIED, ENDED, WAITING, Entry, Register, Request
from gradmesh_agent.site import Site
from gradmesh_core.errors import GradmeshError, InputError, NetworkError, at_site
from gradmesh_core.jobs.spec import Spec
from gradmesh_proto.consent import JobTerms, Terms, VisitTerms, graph_name, verify
from gradmesh_proto.security.identity import Identity, Principal, date
from gradmesh_proto.service import one_line, pack_message
from gradmesh_proto.v1 import control_pb2 as pb

log = logging.getLogger("gradmesh.agent")
JOB_DAYS = 30  # in which a signed job must reach the site, so that an orchestrator cannot save one up
VISIT_DAYS = 1  # likewise for `doctor`, which must still be able to report a wrong clock
NOT_AS_SIGNED = "the job is not the one that {} signed; check the orchestrator"


class Consent:
    """`operators` is empty for any operator. With `approve`, each job waits for a person."""

    def __init__(
        self, identity: Identity, site: Site, state: Path, operators: Collection[str], approve: bool
    ) -> None:
        self.identity = identity
        self.site = site
        self.state = state
        self.operators = operators
        self.approve = approve
        self.register = Register(state)
        self._unanswered: dict[str, GradmeshError | None] = {}  # asked of us, and any refusal made at once
        self._visits: set[bytes] = set()

    def admit(self, prepare: pb.Prepare, sites: list[str], revoked: Collection[int]) -> list[Principal]:
        """Log a job that is about to run, and raise unless it may. Gives its signer, if it has one."""
        job = prepare.job
        options = json.loads(prepare.spec)
        topology = options.pop("topology", None)  # only one that changes is sent
        facts = {"job": job, "epoch": prepare.epoch, "sites": sites, "options": options}
        if not prepare.signed.signature and self._began_unsigned(job):
            audit(self.state, "asked", operator=prepare.operator, verified=False, **facts)
            return []
        operator, terms = self._verify(job, prepare.signed, sites, revoked)
        has_other_graph = topology is not None and graph_name(topology) != terms.graph
        if has_other_graph or Spec.of(options) != Spec.of(terms.options):
            raise InputError(NOT_AS_SIGNED.format(operator.name))
        audit(self.state, "asked", operator=operator.name, verified=True, **facts)
        request = self._request(operator, prepare.signed, sites)
        entry = self._entry(request, terms)
        if entry and entry.state == DENIED:
            raise _denial(entry)
        if self.approve and not (entry and entry.state == APPROVED):
            raise NetworkError("it has not approved the job (--approve)")
        if not entry or entry.state == WAITING:
            self.register.put(job, ADMITTED, request)
        return [operator]

    def admit_visit(self, probe: pb.Probe, revoked: Collection[int]) -> None:
        """Log a visit of `doctor`, and raise unless it may see the site's columns."""
        operator, terms = verify(self.identity, probe.signed, VisitTerms, revoked)
        self._check_operator(operator.name)
        _check_age(terms, VISIT_DAYS)
        if probe.signed.terms in self._visits:
            raise InputError(f"it has already answered this visit of {operator.name}; check the orchestrator")
        self._visits.add(probe.signed.terms)
        audit(self.state, "examined", operator=operator.name, verified=True)

    def ask(self, ask: pb.Ask, revoked: Collection[int]) -> None:
        """Put a queued job before the site. `decisions` gives the answer, once there is one."""
        self._unanswered[ask.job] = None
        try:
            self._hold(ask, revoked)
        except GradmeshError as error:
            self._unanswered[ask.job] = error
            log.error("job %s: %s", ask.job, one_line(str(error)))
            with contextlib.suppress(NetworkError):
                audit(self.state, "error", job=ask.job, error=one_line(str(error)), detail=error.private)

    def decisions(self) -> list[pb.Decision]:
        """Each is given once. The orchestrator asks again on every new stream, so none is lost."""
        waiting: Collection[str] = ()
        with contextlib.suppress(NetworkError):  # a fault of the register is reported for each job, below
            waiting = set(self.register.waiting_jobs() if self._unanswered else ())
        decided = [job for job, refusal in self._unanswered.items() if refusal or job not in waiting]
        return [self._decision(job, self._unanswered.pop(job)) for job in decided]

    def end(self, job: str, status: str) -> None:
        """The job may never run here again. Until this, its `start` file holds it to the same data."""
        self._unanswered.pop(job, None)
        entry = self.register.entry(job)
        if entry or self._began_unsigned(job):
            self.register.put(job, ENDED, None)
        if entry and entry.state == WAITING:
            audit(self.state, "ended", job=job, status=status)

    def _hold(self, ask: pb.Ask, revoked: Collection[int]) -> None:
        if not ask.signed.signature and self._began_unsigned(ask.job):
            return
        sites = list(ask.sites)
        operator, terms = self._verify(ask.job, ask.signed, sites, revoked)
        request = self._request(operator, ask.signed, sites)
        entry = self._entry(request, terms)
        self.site.admit(Spec.of(terms.options), len(sites))  # no one is asked about a job that cannot run
        if not entry or entry.state == ADMITTED:
            audit(self.state, "held", job=ask.job, operator=operator.name, sites=sites, options=terms.options)
            self.register.put(ask.job, WAITING, request)
            log.info(
                "job %s of %s waits for `gradmesh approvals --state %s`", ask.job, operator.name, self.state
            )

    def _decision(self, job: str, refusal: GradmeshError | None) -> pb.Decision:
        try:
            with at_site(self.identity.name):
                if refusal:
                    raise refusal
                if (entry := self.register.entry(job)) and entry.state == DENIED:
                    raise _denial(entry)
        except GradmeshError as error:
            parts = pack_message(error.message)
            return pb.Decision(
                job=job, error=one_line(str(error)), error_parts=parts, exit_code=error.exit_code
            )
        return pb.Decision(job=job, approved=True)

    def _verify(
        self, job: str, signed: pb.Signed, sites: list[str], revoked: Collection[int]
    ) -> tuple[Principal, JobTerms]:
        try:
            operator, terms = verify(self.identity, signed, JobTerms, revoked)
        except NetworkError as error:  # resuming would not mend it
            raise InputError(f"{error}; submit the job anew") from None
        if terms.job != job or not terms.allows(sites) or self.identity.name not in sites:
            raise InputError(NOT_AS_SIGNED.format(operator.name))
        return operator, terms

    def _request(self, operator: Principal, signed: pb.Signed, sites: list[str]) -> Request:
        return Request(operator.name, signed.terms.decode(errors="replace"), sites, list(self.site.columns))

    def _entry(self, request: Request, terms: JobTerms) -> Entry | None:
        """What the register holds of this very request. It raises if the site does not take the request."""
        self._check_operator(request.operator)
        entry = self.register.entry(terms.job)
        if entry is None:
            _check_age(terms, JOB_DAYS)
        elif entry.request is None:
            raise InputError("the job has ended here, and a signature runs a job only once; submit it anew")
        elif entry.request._replace(columns=request.columns) != request:
            raise InputError("it knows this job with other options, sites or operator; submit it anew")
        return entry

    def _check_operator(self, name: str) -> None:
        if self.operators and name not in self.operators:
            raise InputError(f"{name} is not among its --operators; ask the site to add that name")

    def _began_unsigned(self, job: str) -> bool:
        """Whether the job began here before jobs were signed. Its `start` file holds it to the same terms."""
        return began_unsigned(self.state, job) and self.register.entry(job) is None


def _denial(entry: Entry) -> InputError:
    return InputError("it denied the job" + (f": {entry.reason}" if entry.reason else ""))


def _check_age(terms: Terms, days: int) -> None:
    if not abs(time.time() - terms.time) <= days * 86400:
        raise InputError(
            f"the request was not signed within {24 * days} hours of its own time, {date(time.time())}; "
            "check the clocks, and make it again"
        )
