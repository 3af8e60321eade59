"""What a node is told of the network: the whole in outline, and its own place."""

from dataclasses import dataclass, field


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

    @property
    def n(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class Place:
    """One node's share of the network: its row of W, and its links. Nodes are indices into the names."""

    index: int
    row: list[tuple[int, float]]  # (j, Wᵢⱼ) in order of j, itself included
    listeners: list[int]  # the other nodes whose rows name this one
    parent: int | None  # None at the root
    children: list[int]

    @property
    def neighbours(self) -> list[int]:
        return sorted({j for j, _ in self.row if j != self.index} | set(self.listeners))
