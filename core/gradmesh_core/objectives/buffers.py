"""The buffers of the one model that the sites end with."""

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.base import Objective
from gradmesh_core.protocol.requests import Routine, Sum


def mean_buffers(f: Objective, rows: list[int]) -> Routine[Array | None]:
    """Over all sites, which count in proportion to their rows."""
    if f.buffers is None:
        return None
    shares = 1 / len(rows) if f.rows is None else f.rows[:, None] / sum(rows)
    return (yield Sum(f.buffers * shares, wide=True))
