"""Whom this node hears and tells in one turn of gossip, with what weights and under which masks."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gradmesh_agent import shares
from gradmesh_agent.link import Link
from gradmesh_agent.masks import Masker
from gradmesh_core.arrays import Array
from gradmesh_core.graphs.mesh import Mesh, Outlet, Place
from gradmesh_core.graphs.places import LocalViews


class Route(NamedTuple):
    """`own` and each row of `given` have a weight for each matrix that was asked for."""

    senders: list[Link]
    listeners: list[Link]
    own: Array
    given: Array  # a row for each listener
    encoder: shares.Encoder  # of values that are weighed already


class Routes:
    """`links` is by node index."""

    def __init__(self, mesh: Mesh, place: Place, links: dict[int, Link], masker: Masker) -> None:
        self._mesh = mesh
        self._place = place
        self._links = links
        self._stream = cache(lambda partner, listener: masker.gossip_stream(mesh.names[partner], listener))
        self._encoder = self._unweighted(place.outlets, shares.AHEAD)

    def streams(self, outlets: list[Outlet]) -> shares.Streams:
        return [[self._stream(j, outlet.listener) for j in outlet.partners] for outlet in outlets]

    def at(self, turn: int, matrices: tuple[str, ...]) -> Route:
        place = self._place
        if (turns := self._mesh.turns) is None:
            senders = place.senders
            outlets = place.outlets
            weights = place.weights
            encoder = self._encoder
        else:
            arcs = {matrix: turns.weights(turn, matrix) for matrix in set(matrices)}
            views = LocalViews(arcs[matrices[0]])
            senders = views.senders(place.index)
            outlets = views.outlets(place.index)
            weights = {matrix: views.weights(place.index, w) for matrix, w in arcs.items()}
            # The partners may differ in the next turn, so no mask can be made ahead.
            encoder = self._unweighted(outlets, 0)
        return Route(
            [self._links[j] for j in senders],
            [self._links[outlet.listener] for outlet in outlets],
            np.array([weights[matrix].own for matrix in matrices]),
            np.array([weights[matrix].given for matrix in matrices]).T,
            encoder,
        )

    def _unweighted(self, outlets: list[Outlet], ahead: int) -> shares.Encoder:
        return shares.Encoder([1.0], self.streams(outlets), ahead, terms=self._mesh.n)
