"""What a node is told of the network: the whole in outline, and its own place."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from gradmesh_core.graphs.turns import Turns

Name = TypeVar("Name", int, str)


@dataclass(frozen=True)
class PushPull:
    """What a step rule needs of R and C, or of their means if the graph changes.

    Their Perron vectors have uᵀR = uᵀ and Cv = v, and each sums to 1. Past 512 nodes these are estimates.
    """

    row_lam: float  # the modulus of R's second eigenvalue
    column_lam: float  # and of C's
    overlap: float  # n·uᵀv: the step a moves the point uᵀX by a·overlap times the mean gradient
    largest_share: float  # n·max v: the largest tracker tends to this multiple of the mean gradient
    are_doubly: bool  # R = C = W, as on a fixed graph where all degrees are equal


@dataclass(frozen=True)
class Mesh:
    """What every node knows of the whole network.

    If the graph changes, λ² = ‖E[WᵀW] − 11ᵀ/n‖₂, with the mean over the turns and the draws: an iteration
    shrinks the mean square of disagreement to at most λ² of what it was. `spectrum` is then that of E[W],
    with the least real part of any one turn's. Where W is not in use, both describe R and C together.
    """

    names: list[str]
    topology: str
    weights: str
    lam: float  # λ = ‖W − 11ᵀ/n‖₂
    symmetric: bool  # in every turn
    height: int  # of the spanning tree
    arcs: int  # that any turn may use; see `messages`
    # Eigenvalues of W other than its 1, as (real, imaginary): those that bound the rest, 64 at most.
    spectrum: list[tuple[float, float]] = field(default_factory=list)
    root: int = 0  # of the spanning tree
    on_agents: bool = False  # whose links carry masked words; the simulator's carry nothing
    isolation: tuple[str, str] | None = None  # on agents: a site that could isolate the other's gradient
    no_doubly: str = ""  # why there are no doubly stochastic weights; empty if there are
    push_pull: PushPull | None = None  # for a method that may use row- or column-stochastic weights
    turns: Turns | None = None  # only if the graph changes

    @property
    def changes(self) -> bool:
        """Whether the weights differ from one iteration to the next."""
        return self.turns is not None

    @property
    def matrices(self) -> list[str]:
        """The weights that a Mix may name."""
        return ["doubly"] * (not self.no_doubly) + ["row", "column"] * (self.push_pull is not None)

    @property
    def has_one_matrix(self) -> bool:
        """Whether every Mix has the same W, whichever matrix and turn it names."""
        return not self.changes and (self.push_pull is None or self.push_pull.are_doubly)

    def messages(self, turn: int) -> int:
        """How many a Mix or a SparseMix sends in this turn, over all nodes."""
        return self.arcs if self.turns is None else len(self.turns.pattern(turn).rows)

    @property
    def n(self) -> int:
        return len(self.names)

    @property
    def is_complete(self) -> bool:
        return self.arcs == self.n * (self.n - 1)


class Outlet(NamedTuple):
    """A node that listens to this one."""

    listener: int
    partners: list[int]  # those of its other senders with whom this node shares masks for it


class Weights(NamedTuple):
    """A node's column of a matrix: it weighs what it sends."""

    own: float
    given: list[float]  # to each of its outlets


@dataclass(frozen=True)
class Place:
    """One node's share of the network: its links and its weights. Nodes are indices into the names.

    If the graph changes, these are the links and partners of any turn, and `Mesh.turns` has the weights.
    """

    index: int
    senders: list[int]
    outlets: list[Outlet]
    weights: dict[str, Weights]  # by matrix
    parent: int | None  # None at the root
    children: list[int]

    @property
    def listeners(self) -> list[int]:
        return [outlet.listener for outlet in self.outlets]

    @property
    def neighbours(self) -> list[int]:
        return sorted({*self.senders, *self.listeners})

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
