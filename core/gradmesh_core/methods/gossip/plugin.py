"""A user's own method as an update rule, checked for what the built-in ones do right by themselves."""

from collections.abc import Generator
from typing import Any

import numpy as np
from msgspec import field

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.methods.gossip.node import Method, Node
from gradmesh_core.methods.gossip.rules import Iterate, Rule
from gradmesh_core.objectives.user_code import plug_in
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Mix, Routine, Sum, intercept
from gradmesh_core.wording import listed


class PluginState(Iterate):
    variables: dict[str, Any] = field(
        default_factory=dict
    )  # all that the method keeps in `s`, beside x and k

    def tracker(self) -> Array | None:
        """A variable `y` in the shape of x gives the trace its tracking error."""
        y = self.variables.get("y")
        return y if isinstance(y, np.ndarray) and y.shape == self.x.shape else None


def plugin_rule(name: str, method: Method, sites: list[str]) -> Rule[PluginState]:
    """`sites` are the local ones, for errors to name. Steps and stopping treat the rule as tracking."""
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

    def update(state: PluginState, node: Node) -> Routine[None]:
        s = State(**state.variables, x=state.x, k=node.state.k)
        state.variables = {}  # so that an array is freed as soon as the method replaces it
        with plug_in(what):
            iteration = method(s, node)
            if not isinstance(iteration, Generator):
                raise InputError(f"{what} must be a generator that yields Mix or Sum")
            yield from intercept(iteration, object, checked)
        if not isinstance(s.x, np.ndarray) or s.x.shape != state.x.shape:
            raise InputError(f"{what} left s.x with shape {np.shape(s.x)}, not {state.x.shape}")
        state.x = s.x.astype(state.x.dtype, copy=False)  # a Sum's totals are always float64
        state.variables = {key: value for key, value in vars(s).items() if key not in ("x", "k")}
        if node.state.k == 0 and (with_nan := np.flatnonzero(np.isnan(s.x).any(axis=1))).size:
            where = listed([sites[i] for i in with_nan], 3)
            raise InputError(f"site {where}: the method {name} left NaN in s.x at its first iteration")

    return Rule("semi-atc", lambda x, node: PluginState(x), update, tracks=True)
