"""Smaller messages for gossip. Each compressor stands in for one Mix, and keeps what tracking needs of it:
the nodes' total stays as it was, and nodes that agree stay where they are.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.protocol.requests import Mix, Routine, SparseMix

DEFAULT_SHARE = 0.1

Selector: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""From each node's vector (h, P) to the values (h, k) that it sends, and their distinct indices (h, k)."""


class Reference(Struct):
    """What the neighbours know of one array z.

    It is float64 whatever z is, as an error in the pull would move the nodes' total again in every round.
    """

    copy: Array  # ẑ, the total of all that the node has sent
    pull: Array  # (W − I)ẑ


@dataclass(frozen=True)
class Message:
    """One array of a Mix, with a row for each local node."""

    z: Array
    matrix: str
    name: str  # the same in every iteration


class Mixed(NamedTuple):
    arrays: list[Array]  # what takes the place of Wz, for each message
    share: float  # of their coordinates that was sent


class Compressor(ABC):
    needs_fixed_weights: ClassVar[bool] = False

    @abstractmethod
    def mix(self, messages: list[Message], references: dict[str, Reference], turn: int) -> Routine[Mixed]: ...


@dataclass(frozen=True)
class RandK(Compressor):
    """z⁺ = Wz in a share of the coordinates, and z⁺ = z in the others.

    All nodes draw the same coordinates, so no index is sent and the masks still cancel.
    """

    share: float
    seed: int

    def mix(self, messages: list[Message], references: dict[str, Reference], turn: int) -> Routine[Mixed]:
        chosen = [self.coordinates(message.z.shape[1], turn) for message in messages]
        parts = [message.z[:, columns] for message, columns in zip(messages, chosen, strict=True)]
        answer = yield Mix(*parts, matrix=tuple(message.matrix for message in messages))
        mixed = [message.z.copy() for message in messages]
        for z, columns, part in zip(mixed, chosen, answer if len(parts) > 1 else [answer], strict=True):
            z[:, columns] = part
        return Mixed(mixed, self.share)

    def coordinates(self, size: int, turn: int) -> Array:
        """They are dealt from a shuffled deck, so that none waits for long."""
        k = kept(self.share, size)
        deck, hand = divmod(turn, math.ceil(size / k))
        return _shuffled(self.seed, deck, size).take(range(hand * k, (hand + 1) * k), mode="wrap")


@lru_cache(maxsize=4)
def _shuffled(seed: int, deck: int, size: int) -> Array:
    return np.random.default_rng([seed, deck, 11]).permutation(size)


@dataclass(frozen=True)
class Differences(Compressor):
    """q = C(z − ẑ);  ẑ⁺ = ẑ + q;  z⁺ = z + γ(W − I)ẑ⁺. CHOCO-Gossip: Koloskova, Stich and Jaggi, 2019.

    Only q is sent. γ is the share of its coordinates that C keeps, as a pull lasts until they are sent again.
    """

    needs_fixed_weights: ClassVar[bool] = True  # (W − I)ẑ is a total over the rounds

    select: Selector

    def mix(self, messages: list[Message], references: dict[str, Reference], turn: int) -> Routine[Mixed]:
        for message in messages:
            if message.name not in references:
                references[message.name] = Reference(np.zeros(message.z.shape), np.zeros(message.z.shape))
        gammas: dict[str, float] = {}
        for matrix in dict.fromkeys(message.matrix for message in messages):
            together = [message for message in messages if message.matrix == matrix]
            gammas |= yield from self._one_round(together, references, matrix)
        mixed = [
            message.z + (gammas[message.name] * references[message.name].pull).astype(message.z.dtype)
            for message in messages
        ]
        return Mixed(mixed, min(gammas.values()))

    def _one_round(
        self, messages: list[Message], references: dict[str, Reference], matrix: str
    ) -> Routine[dict[str, float]]:
        """The arrays travel end to end, as one. Returns the γ of each."""
        sent = [self.select(message.z - references[message.name].copy) for message in messages]
        starts = np.cumsum([0, *(message.z.shape[1] for message in messages)])
        values = np.hstack([part for part, _ in sent])
        indices = np.hstack([part + start for (_, part), start in zip(sent, starts, strict=False)])
        answer = yield SparseMix(values, indices, int(starts[-1]), matrix)

        gammas = {}
        for message, (own, columns), Wq in zip(messages, sent, np.hsplit(answer, starts[1:-1]), strict=True):
            q: Array = np.zeros(message.z.shape)
            np.put_along_axis(q, columns, own, axis=1)
            reference = references[message.name]
            reference.copy = reference.copy + q
            reference.pull = reference.pull + (Wq - q)
            gammas[message.name] = own.shape[1] / q.shape[1]
        return gammas


def top(share: float) -> Selector:
    """Keeps each node's entries of the largest magnitude."""

    def select(vectors: Array) -> tuple[Array, Array]:
        k = kept(share, vectors.shape[1])
        indices = np.sort(np.argpartition(-np.abs(vectors), k - 1, axis=1)[:, :k], axis=1)
        return np.take_along_axis(vectors, indices, axis=1), indices

    return select


def kept(share: float, size: int) -> int:
    """
    >>> kept(0.1, 30), kept(0.1, 31), kept(0.1, 3)
    (3, 4, 1)
    """
    return min(math.ceil(share * size * (1 - 1e-12)), size)


def share_of(name: str) -> float | None:
    """The F of `randk:F` or `topk:F`. None for any other name."""
    kind, _, share = in_full(name).partition(":")
    return float(share) if kind in ("randk", "topk") else None


def in_full(name: str) -> str:
    """
    >>> in_full("topk"), in_full("randk:0.5")
    ('topk:0.1', 'randk:0.5')
    """
    return f"{name}:{DEFAULT_SHARE}" if name in ("randk", "topk") else name


def compressor_named(name: str, seed: int) -> Compressor | None:
    if (share := share_of(name)) is None:
        return None
    return RandK(share, seed) if name.startswith("randk") else Differences(top(share))
