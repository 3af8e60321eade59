"""What one job has spent at each site and on each link, and its curve, over all its epochs."""

from typing import Literal, Self

import msgspec
from msgspec import Struct

from gradmesh_orchestrator.telemetry.curves import Check, extend
from gradmesh_proto.v1 import control_pb2 as pb

LINKS = 2000  # of one job; a denser graph is shown by a sample
MOST = 2**64 - 1  # a site may report any counts, and msgpack holds none larger


def sample_links(links: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return links[:: len(links) // LINKS + 1]


class Spent(Struct):
    """By one site."""

    rounds: int = 0
    compute: float = 0.0  # seconds
    wait: float = 0.0
    sent: int = 0  # bytes
    links: dict[str, int] = {}  # bytes sent, by neighbour, on the sampled links

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            min(self.rounds + other.rounds, MOST),
            self.compute + other.compute,
            self.wait + other.wait,
            min(self.sent + other.sent, MOST),
            {name: min(sent + other.links.get(name, 0), MOST) for name, sent in self.links.items()},
        )


class SiteUsage(Struct):
    """Each report has the whole of its epoch so far, so one that we miss while we are down costs nothing."""

    earlier: Spent  # in the epochs before this one
    latest: Spent = msgspec.field(default_factory=Spent)
    epoch: int = 0
    rows: int = 0

    def total(self) -> Spent:
        return self.earlier + self.latest

    def add(self, report: pb.Report) -> None:
        if report.epoch > self.epoch:
            self.earlier = self.total()
            self.epoch = report.epoch
        self.rows = report.rows or self.rows
        self.latest = Spent(
            report.run_rounds,
            report.run_compute_seconds,
            report.run_wait_seconds,
            min(sum(link.sent_bytes for link in report.links), MOST),
            {
                link.neighbour: link.sent_bytes
                for link in report.links
                if link.neighbour in self.earlier.links
            },
        )


class Usage(Struct):
    root: str
    sites: dict[str, SiteUsage]
    links: list[tuple[int, int]]
    all_links: int
    is_partial: bool  # counting began in mid-job, as after an upgrade or damage
    checks: list[Check] = []
    version: Literal[1] = 1

    @classmethod
    def empty(cls, names: list[str], root: str, links: list[tuple[int, int]], *, is_partial: bool) -> Self:
        sites = {name: SiteUsage(Spent()) for name in names}
        sample = sample_links(links)
        for i, j in sample:
            sites[names[i]].earlier.links[names[j]] = sites[names[j]].earlier.links[names[i]] = 0
        return cls(root, sites, sample, len(links), is_partial)

    @property
    def rounds(self) -> int:
        root = self.sites[self.root]
        return root.earlier.rounds + root.latest.rounds

    def add(self, name: str, report: pb.Report) -> None:
        if report.epoch < self.sites[name].epoch:
            return
        self.sites[name].add(report)
        for check in report.checks if name == self.root else ():
            extend(self.checks, check.values)

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def unpack(cls, packed: bytes) -> Self | None:
        """None for another version's, which costs the page some figures and the job nothing."""
        try:
            return msgspec.msgpack.decode(packed, type=cls)
        except msgspec.DecodeError:
            return None
