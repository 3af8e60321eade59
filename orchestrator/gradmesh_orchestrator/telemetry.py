"""What each site and link spent on each recent job. Agents report totals; this shares them out by job."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable
from dataclasses import dataclass

from gradmesh_orchestrator.clock import Clock
from gradmesh_orchestrator.members import Member
from gradmesh_orchestrator.running import Running
from gradmesh_orchestrator.store import Store
from gradmesh_proto.v1 import control_pb2 as pb

JOBS = 20  # whose usage is remembered
LINKS = 2000  # of one job; a denser graph is shown by a sample
WINDOW = 4.5  # seconds over which the pace is taken: over two of the slowest heartbeats


def sample_links(links: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return links[:: len(links) // LINKS + 1]


@dataclass
class SiteUsage:
    rows: int = 0
    compute: float = 0.0
    wait: float = 0.0
    sent: int = 0


class Usage:
    """Of one job, over all its epochs."""

    def __init__(self, running: Running, clock: Clock) -> None:
        names = running.job.sites
        self.clock = clock
        self.root = running.root
        self.curve = running.curve
        self.all_links = len(running.network.links)
        self.links = sample_links(running.network.links)
        self.sites = {name: SiteUsage() for name in names}
        self.sent: defaultdict[str, dict[str, int]] = defaultdict(dict)  # bytes, by sender and receiver
        for i, j in self.links:
            self.sent[names[i]][names[j]] = self.sent[names[j]][names[i]] = 0
        self.rounds = 0  # the root's
        self._pace: deque[tuple[float, int]] = deque(maxlen=50)

    def add(self, name: str, report: pb.Report, before: pb.Report) -> None:
        spent = self.sites[name]
        sent = self.sent[name]
        spent.rows = report.rows
        spent.compute += report.compute_seconds_total - before.compute_seconds_total
        spent.wait += report.wait_seconds_total - before.wait_seconds_total
        spent.sent += report.sent_bytes_total - before.sent_bytes_total
        same_run = (report.job, report.epoch) == (before.job, before.epoch)  # a new run's links start at 0
        sent_before = {link.neighbour: link.sent_bytes for link in before.links if same_run}
        for link in report.links:
            if link.neighbour in sent:
                sent[link.neighbour] += link.sent_bytes - sent_before.get(link.neighbour, 0)
        if name == self.root:
            self.rounds += report.rounds_total - before.rounds_total
            if self.rounds:  # reading the data is no part of the pace
                self._pace.append((self.clock.monotonic(), self.rounds))

    def rounds_a_second(self) -> float:
        recent = [sample for sample in self._pace if sample[0] > self.clock.monotonic() - WINDOW]
        if len(recent) < 2 or recent[-1][0] == recent[0][0]:
            return 0.0
        return (recent[-1][1] - recent[0][1]) / (recent[-1][0] - recent[0][0])


class Telemetry:
    """The usage of the newest jobs, kept in memory."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.usage: dict[str, Usage] = {}  # by job, oldest first
        self._latest: dict[str, tuple[str, pb.Report]] = {}  # by site: its process, and that one's report

    def update(self, members: Container[str], jobs: Iterable[Running]) -> None:
        """Forget the sites that have gone, and begin to count for a job that has started."""
        self._latest = {name: latest for name, latest in self._latest.items() if name in members}
        for running in (one for one in jobs if one.job.id not in self.usage):
            self.usage[running.job.id] = Usage(running, self.clock)
            self.usage = dict(list(self.usage.items())[-JOBS:])

    def add_report(self, member: Member, running: Running | None) -> None:
        """Charge a job with what the member's totals have grown by since its previous report."""
        report = member.report
        process, before = self._latest.get(member.name, ("", report))
        self._latest[member.name] = member.hello.instance, report
        usage = self.usage.get(report.job or before.job)
        if usage and member.name in usage.sites and process == member.hello.instance:
            usage.add(member.name, report, before)
        if running and (usage := self.usage.get(running.job.id)):
            usage.curve = running.curve
