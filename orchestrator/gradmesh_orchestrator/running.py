"""A job that is running: its epochs, its live measures, and what it waits for."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, replace

from gradmesh_core.jobs import any_result
from gradmesh_core.jobs.choice import topology_changes
from gradmesh_core.jobs.network_of import mesh_on_agents, network_of
from gradmesh_core.jobs.result import SUCCESS
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.measures import COLUMNS, VALIDATION
from gradmesh_core.wording import listed
from gradmesh_orchestrator.clock import Clock
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.store import Job
from gradmesh_proto import codec
from gradmesh_proto.service import one_line
from gradmesh_proto.v1 import control_pb2 as pb

SCORE_NAME = re.compile(VALIDATION + r"\w{1,64}")
SCORES = 32
SLOW = 3.0  # seconds that the others wait for a site, or a link is down, before we say so
FUTILE = 20  # epochs in a row that reach no newer checkpoint, after which some site is in a crash loop
MAX_COMMITMENT = 128  # bytes


class Running:
    """An epoch is one start of the job: all sites prepare, and begin from a checkpoint that all hold."""

    def __init__(self, job: Job, members: Mapping[str, Member], clock: Clock) -> None:
        self.job = job
        self.members = members
        self.clock = clock
        self.sites = frozenset(job.sites)
        self.first_epoch = job.epoch  # since it last got its sites
        self.company: set[str] = set()  # the jobs that have run at any of those meanwhile
        self.stale_site: str | None = None  # it is not in this epoch, so a new one is needed
        self.reports: dict[str, pb.Report] = {}  # each site's latest, of this epoch
        self.spec = Spec.of(job.spec)
        self.network = network_of(self.spec, job.sites, job.closed)
        self.root = job.sites[self.network.mesh.root]
        self._mesh = mesh_on_agents(self.spec, self.network)
        self.ready: dict[str, pb.Ready] = {}
        self.started = True  # assumed after our own restart, until a site's Hello says otherwise
        self.pieces: list[bytes] = []  # of the result, so far
        self._began = self.clock.monotonic()
        self.last_progress = self._began  # or when it last had no obstacle
        self.futile_epochs = 0  # since an epoch last began from a newer checkpoint than any before it
        self._newest_checkpoint = -1
        self._down: dict[tuple[str, str], float] = {}  # links, and since when

    @property
    def seconds(self) -> float:
        return self.clock.monotonic() - self._began

    def absent(self) -> list[str]:
        return [name for name in self.job.sites if name not in self.members or not self.members[name].present]

    def can_prepare(self) -> bool:
        return all(name in self.members and self.members[name].connected for name in self.job.sites)

    def prepare(self) -> None:
        """Begin the epoch `job.epoch`, which is already on disk, so no number is ever used twice."""
        job = self.job
        names = job.sites
        self.stale_site = None
        self.reports = {}
        self.ready = {}
        self.started = False
        self.pieces = []
        self._down = {}
        self.futile_epochs += 1
        # A site is sent only its own place in a fixed graph, as the whole may be large.
        withheld = () if topology_changes(self.spec) else ("topology",)
        spec = json.dumps({name: value for name, value in job.spec.items() if name not in withheld})
        mesh = json.dumps(asdict(replace(self._mesh, turns=None)))
        turns = codec.pack(self._mesh.turns) if self._mesh.changes else b""
        asked = {"operator": job.operator, "signed": job.signature(), "turns": turns}
        for i, name in enumerate(names):
            place = self.network.place(i)
            near = (self.members[names[j]] for j in (i, *place.neighbours))
            addresses = {member.name: member.address for member in near if member.address}
            terms = {"spec": spec, "mesh": mesh, "place": json.dumps(asdict(place)), "addresses": addresses}
            commitment = bytes.fromhex(job.commitments.get(name, ""))
            self.members[name].send(
                prepare={"job": job.id, "epoch": job.epoch, "commitment": commitment, **asked, **terms}
            )

    def commitments(self) -> dict[str, str]:
        """Each site's latest commitment to its data, which it is sent again with every later Prepare."""
        sent = {name: ready.commitment[:MAX_COMMITMENT].hex() for name, ready in self.ready.items()}
        return self.job.commitments | {name: text for name, text in sent.items() if text}

    def start(self) -> int | None:
        """Hand each site its partners' mask keys. Returns the checkpoint to go back to."""
        common = set.intersection(*(set(ready.checkpoints) for ready in self.ready.values()))
        checkpoint = max(common, default=None)
        names = self.job.sites
        for i, name in enumerate(names):
            offers = [self.ready[other].offer for other in self.network.place(i).mask_partners(names)]
            start = pb.Start(job=self.job.id, epoch=self.job.epoch, checkpoint=checkpoint, offers=offers)
            self.members[name].send(start=start)
        self.started = True
        reached = -1 if checkpoint is None else checkpoint
        if reached > self._newest_checkpoint:
            self.futile_epochs = 0
            self._newest_checkpoint = reached
        return checkpoint

    def add_report(self, name: str, report: pb.Report) -> None:
        before = self.reports.get(name, report)
        self.reports[name] = report
        if report.run_rounds != before.run_rounds:
            self.last_progress = self.clock.monotonic()
        for link in report.links:
            if link.up or link.neighbour not in self.sites:
                self._down.pop((name, link.neighbour), None)
            else:
                self._down.setdefault((name, link.neighbour), self.clock.monotonic())
        for check in report.checks if name == self.root else ():
            scores = sorted(filter(SCORE_NAME.fullmatch, check.values))[:SCORES]
            self.job.measures = {
                key: check.values[key] for key in (*COLUMNS, "share_done", *scores) if key in check.values
            }

    def add_piece(self, outcome: pb.Outcome) -> any_result.AnyResult | None:
        """The root's result, once its last piece is in. Anything malformed raises."""
        self.pieces[outcome.offset // codec.PIECE :] = [outcome.result]
        if len(self.pieces[-1]) > codec.PIECE or len(self.pieces) * codec.PIECE > codec.LARGEST:
            raise ValueError("too large")
        if outcome.more:
            return None
        result = any_result.from_record(codec.unpack(b"".join(self.pieces)))
        sites = [site["name"] for site in result.sites]
        if sites != self.job.sites or result.status not in (*SUCCESS, "not_converged", "diverged"):
            raise ValueError("another job's result")
        self.job.measures = {key: float(values[-1]) for key, values in result.trace.items()}
        return result

    def broken_link(self) -> str | None:
        """Which link has been down for a while, and why.

        A silent site's report is too old to count, and one with none is still being sent its Prepare.
        """
        reporting = {
            name for name in self.reports.keys() & self.members if self.members[name].silence <= SLOW
        }
        down = sorted(
            sorted(ends)
            for ends, since in self._down.items()
            if reporting.issuperset(ends) and self.members[ends[0]].heard - since > SLOW
        )
        if not down:
            return None
        one, other = down[0]
        reports = (link for name in down[0] for link in self.reports[name].links)
        fault = next((link.fault for link in reports if link.fault and link.neighbour in down[0]), "")
        return f"the link between {one} and {other}" + (f" ({one_line(fault, 300)})" if fault else "")

    def obstacle(self) -> str | None:
        """The lost sites or the broken link that the grace period is for."""
        if absent := self.absent():
            return f"site{'s' * (len(absent) > 1)} {listed(absent)}"
        return self.broken_link()

    def slow(self) -> list[str]:
        """Sites too busy to report; and those that others have long waited for, and that wait for no one."""
        awaited = {report.waiting_for for report in self.reports.values() if report.waiting_seconds > SLOW}
        waiting = {name for name, report in self.reports.items() if report.waiting_for}
        computing = awaited - waiting
        members = (self.members[name] for name in self.job.sites if name in self.members)
        return [member.name for member in members if member.silence > SLOW or member.name in computing]

    def waiting_for(self) -> str:
        """One line on what holds the job up; empty if nothing does."""
        if obstacle := self.obstacle():
            return f"waiting for {obstacle}"
        if not self.started:
            return (
                f"waiting for {listed([s for s in self.job.sites if s not in self.ready])} to read the data"
            )
        if self.pieces:
            return f"waiting for {self.root} to send the result"
        return f"waiting for {listed(slow)} to compute" if (slow := self.slow()) else ""
