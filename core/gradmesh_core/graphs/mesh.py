"""What a node is told of the network: the whole in outline, and its own place."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

Name = TypeVar("Name", int, str)


@dataclass(frozen=True)
class Mesh:
    """What every node knows of the whole network."""

    names: list[str]
    topology: str
    weights: str
    lam: float  # λ = ‖W − 11ᵀ/n‖₂
    symmetric: bool
    height: int  # of the spanning tree
    arcs: int  # messages in one Mix
    # Eigenvalues of W other than its 1, as (real, imaginary): those that bound the rest, 64 at most.
    spectrum: list[tuple[float, float]] = field(default_factory=list)
    root: int = 0  # of the spanning tree
    on_agents: bool = False  # whose links carry masked words; the simulator's carry nothing
    isolation: tuple[str, str] | None = None  # on agents: a site that could isolate the other's gradient

    @property
    def n(self) -> int:
        return len(self.names)

    @property
    def is_complete(self) -> bool:
        return self.arcs == self.n * (self.n - 1)


class Outlet(NamedTuple):
    """A node that listens to this one."""

    listener: int
    weight: float  # that it gives to this node
    partners: list[int]  # those of its other senders with whom this node shares masks for it


@dataclass(frozen=True)
class Place:
    """One node's share of the network: its row of W, and its links. Nodes are indices into the names."""

    index: int
    row: list[tuple[int, float]]  # (j, Wᵢⱼ) in order of j, itself included
    outlets: list[Outlet]
    parent: int | None  # None at the root
    children: list[int]

    @property
    def listeners(self) -> list[int]:
        return [outlet.listener for outlet in self.outlets]

    @property
    def neighbours(self) -> list[int]:
        return sorted({j for j, _ in self.row if j != self.index} | set(self.listeners))

    def mask_partners(self, names: list[str]) -> list[str]:
        """Every site with which this one shares a key, for sums or for gossip."""
        in_gossip = {names[j] for outlet in self.outlets for j in outlet.partners}
        return sorted({*ring_partners(names, names[self.index]), *in_gossip})


def ring_partners(group: Iterable[Name], member: Name) -> list[Name]:
    """Those who share masks with `member` when a group adds up: its neighbours in the sorted ring.

    >>> ring_partners(["d", "b", "a", "c"], "a")
    ['b', 'd']
    """
    ring = sorted(group)
    place = ring.index(member)
    return sorted({ring[place - 1], ring[(place + 1) % len(ring)]} - {member})
