"""The weights in force at each iteration, or turn.

They are a function of the seed and the turn alone. So every site works out the same ones, and a checkpoint
holds nothing of them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.graphs.arcs import Arcs

CHANGING = ("one-peer", "matching")  # the named topologies that change
MATRICES = ("doubly", "row", "column")  # which of a matrix's sums are 1
MATCHING_STREAM = 0x6D617463  # these keep the draws apart from the job's others
LOSS_STREAM = 0x6C6F7373


@dataclass(frozen=True)
class Weighted:
    """One graph. Its own weights serve as the matrices named in `serves`, and its degrees give the others."""

    arcs: Arcs
    serves: list[str]

    def matrix(self, name: str) -> Arcs:
        if name in self.serves:
            return self.arcs
        return {"row": self._by_in_degree, "column": self._by_out_degree}[name]

    @cached_property
    def _by_in_degree(self) -> Arcs:
        """R: a node takes the mean of itself and all that it hears."""
        share = 1 / (1 + np.bincount(self.arcs.rows, minlength=self.arcs.n))
        return replace(self.arcs, values=share[self.arcs.rows], diagonal=share)

    @cached_property
    def _by_out_degree(self) -> Arcs:
        """C: a node splits its value evenly between itself and all its listeners."""
        share = 1 / (1 + np.bincount(self.arcs.columns, minlength=self.arcs.n))
        return replace(self.arcs, values=share[self.arcs.columns], diagonal=share)


@dataclass(frozen=True)
class Turns:
    """Turn k has the graph k modulo their number, less the links that are lost in that turn."""

    graphs: list[Weighted]
    seed: int = 0
    loss: float = 0.0  # the chance that a link carries nothing, in either direction
    shuffled: bool = False  # the nodes take new places in each turn, which makes one matching a random one

    @property
    def changes(self) -> bool:
        return len(self.graphs) > 1 or self.is_random

    @property
    def is_random(self) -> bool:
        return self.loss > 0 or self.shuffled

    def weights(self, turn: int, matrix: str) -> Arcs:
        """The matrix of this turn. All three have the same arcs."""
        graph = self.graphs[turn % len(self.graphs)]
        w = graph.matrix(matrix)
        if self.loss:
            draws = self._draws(LOSS_STREAM, turn, len(w.values))
            # The two arcs of a link share the draw of the later one.
            lost = draws[np.maximum(np.arange(len(draws)), graph.arcs.reverse)] < self.loss
            w = _without(faded(w, lost, matrix), lost)
        if self.shuffled:
            w = _relabelled(w, self._draws(MATCHING_STREAM, turn, w.n).argsort())
        return w

    def pattern(self, turn: int) -> Arcs:
        """The arcs that carry a message in this turn, whatever the matrix."""
        return self.weights(turn, "row") if self.is_random else self.graphs[turn % len(self.graphs)].arcs

    def _draws(self, stream: int, turn: int, count: int) -> Array:
        return np.random.default_rng([stream, self.seed, turn]).random(count)


def faded(w: Arcs, share: Array | float, matrix: str) -> Arcs:
    """This share of each arc's weight goes back to the diagonal, so that the matrix keeps its sums.

    The sender keeps it if columns add up to 1, and else the listener does. A symmetric matrix keeps both.
    """
    lost = share * w.values
    keepers = w.columns if matrix == "column" else w.rows
    return replace(w, values=w.values - lost, diagonal=w.diagonal + np.bincount(keepers, lost, w.n))


def _without(w: Arcs, lost: Array) -> Arcs:
    return Arcs(w.rows[~lost], w.columns[~lost], w.values[~lost], w.diagonal)


def _relabelled(w: Arcs, labels: Array) -> Arcs:
    """Node i becomes labels[i]."""
    rows = labels[w.rows]
    columns = labels[w.columns]
    order = np.lexsort((columns, rows))
    return Arcs(rows[order], columns[order], w.values[order], w.diagonal[labels.argsort()])
