"""A user's own method, held to the rules that the built-in ones keep by themselves."""

from collections.abc import Generator
from typing import Any

import numpy as np

from gradmesh_core.errors import InputError
from gradmesh_core.methods.gossip.node import Method, Node
from gradmesh_core.objectives.custom import plug_in
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Mix, Routine, Sum, intercept
from gradmesh_core.wording import listed


def guarded(name: str, method: Method, sites: list[str]) -> Method:
    """The same method, with errors that name it, the site and the cause."""
    what = f"site {listed(sites, 3)}: the method {name}"

    def checked(request: Any) -> Routine[Any]:
        if not isinstance(request, Mix | Sum):
            raise InputError(f"{what} yielded {type(request).__name__}; it may yield only Mix and Sum")
        for array in request.arrays or [None]:
            if (
                not isinstance(array, np.ndarray)
                or array.shape[:1] != (len(sites),)
                or array.dtype.kind != "f"
            ):
                raise InputError(f"{what} must send float arrays with one row for each node, as s.x has")
        if isinstance(request, Sum) and request.then is not None:
            request.then = plug_in(what)(request.then)
        return (yield request)

    def iteration(s: State, node: Node) -> Routine[None]:
        shape, dtype = s.x.shape, s.x.dtype
        with plug_in(what):
            talk = method(s, node)
            if not isinstance(talk, Generator):
                raise InputError(f"{what} must be a generator that yields Mix or Sum")
            yield from intercept(talk, object, checked)
        if not isinstance(s.x, np.ndarray) or s.x.shape != shape:
            raise InputError(f"{what} left s.x with shape {np.shape(s.x)}, not {shape}")
        s.x = s.x.astype(dtype, copy=False)  # a Sum's totals are always float64
        if s.k == 0 and (spoilt := np.flatnonzero(np.isnan(s.x).any(axis=1))).size:
            where = listed([sites[i] for i in spoilt], 3)
            raise InputError(f"site {where}: the method {name} left NaN in s.x at its first iteration")

    return iteration
