"""Keeps a fit within the range of the agents' fixed-point words, so that they give what the simulator does.

Columns and most targets are standardised. Counts cannot be: their gradients are of the size of their mean,
and the totals behind robust errors of its square.
"""

from typing import Any, TypeVar

from gradmesh_core.errors import InputError
from gradmesh_core.objectives.base import Objective
from gradmesh_core.protocol.requests import Routine, Sum, intercept
from gradmesh_core.wording import option

T = TypeVar("T")
NARROW = (1e-4, 1e3)  # the sizes of a gradient that a Sum's narrow words hold, with their squares
GOSSIP = (1e-6, 1e9)  # those that a Mix holds, and for which gossip finds its step


def with_room_for(f: Objective, routine: Routine[T]) -> Routine[T]:
    """The same routine, with wide words in every Sum if narrow ones would not hold f's gradients."""

    def widen(request: Sum) -> Routine[Any]:
        request.wide = True
        return (yield request)

    return routine if NARROW[0] <= f.scale <= NARROW[1] else intercept(routine, Sum, widen)


def check_gossip_scale(f: Objective, algorithm: str) -> None:
    """A Mix has no wide words."""
    if not GOSSIP[0] <= f.scale <= GOSSIP[1]:
        raise InputError(
            f"the counts average {f.scale:.1e}, and {algorithm} takes 1e-6 to 1e9; rescale them, or give "
            + option("algorithm")
            + " newton or lbfgs"
        )
