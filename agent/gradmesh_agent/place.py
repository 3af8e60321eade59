"""A site's place in a job's graph, as the orchestrator gives it."""

import json

import numpy as np

from gradmesh_core.errors import NetworkError
from gradmesh_core.graphs.mesh import Mesh, Place
from gradmesh_core.protocol.records import as_record


def read_place(text: str, mesh: Mesh, name: str) -> Place:
    """A wrong outlet would leave a neighbour waiting, or give it masks that do not cancel."""
    fault = NetworkError(f"site {name} was given an impossible place in the graph; check the orchestrator")
    try:
        place = as_record(json.loads(text), Place)
    except ValueError:
        raise fault from None
    others = set(range(mesh.n)) - {place.index}

    def are_others(nodes: list[int]) -> bool:
        return len(others.intersection(nodes)) == len(nodes)

    if not (
        0 <= place.index < mesh.n
        and are_others(place.senders)
        and are_others(place.listeners)
        and (not mesh.symmetric or sorted(place.listeners) == place.neighbours)
        and all(are_others(outlet.partners) for outlet in place.outlets)
        and sorted(place.weights) == ([] if mesh.changes else sorted(mesh.matrices))
        and all(len(given) == len(place.outlets) for _, given in place.weights.values())
        and all(np.isfinite([own, *given]).all() for own, given in place.weights.values())
    ):
        raise fault
    if mesh.names[place.index] != name:
        raise NetworkError(f"site {name} was given another site's place")
    return place
