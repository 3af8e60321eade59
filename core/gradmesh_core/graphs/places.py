"""A graph as each of its nodes sees it."""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.graphs.arcs import Arcs
from gradmesh_core.graphs.mesh import Outlet, Weights, ring_partners


class LocalViews:
    def __init__(self, arcs: Arcs) -> None:
        self._arcs = arcs
        nodes = np.arange(arcs.n + 1)
        self._row_starts = np.searchsorted(arcs.rows, nodes)
        self._by_sender = np.argsort(arcs.columns, kind="stable")
        self._column_starts = np.searchsorted(arcs.columns[self._by_sender], nodes)

    def senders(self, i: int) -> list[int]:
        return self._senders(i).tolist()

    def outlets(self, i: int) -> list[Outlet]:
        arcs = self._outgoing(i)
        listeners = self._arcs.rows[arcs].tolist()
        return [
            Outlet(listener, self._co_senders(listener, arc))
            for listener, arc in zip(listeners, arcs.tolist(), strict=True)
        ]

    def weights(self, i: int, w: Arcs) -> Weights:
        """Column i of a matrix that has this graph's arcs."""
        return Weights(float(w.diagonal[i]), w.values[self._outgoing(i)].tolist())

    def _senders(self, i: int) -> Array:
        return self._arcs.columns[self._row_starts[i] : self._row_starts[i + 1]]

    def _outgoing(self, i: int) -> Array:
        return self._by_sender[self._column_starts[i] : self._column_starts[i + 1]]

    def _co_senders(self, listener: int, arc: int) -> list[int]:
        """The senders next to this arc's, in the ring of those that the listener hears."""
        senders = self._senders(listener)
        place = arc - self._row_starts[listener]
        near = senders[[place - 1, place, (place + 1) % len(senders)]].tolist()
        return ring_partners(set(near), near[1])
