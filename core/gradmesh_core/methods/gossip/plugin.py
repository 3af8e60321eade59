"""A user's own method as an update rule, checked for what the built-in ones do right by themselves."""

from collections.abc import Generator
from typing import Any

import numpy as np
from msgspec import field

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.methods.gossip.mixer import Mixer
from gradmesh_core.methods.gossip.node import Method, Node
from gradmesh_core.methods.gossip.plugin_requests import PluginRequests
from gradmesh_core.methods.gossip.rules import Iterate, Rule
from gradmesh_core.objectives.user_code import plug_in
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Routine, intercept
from gradmesh_core.wording import listed


class PluginState(Iterate):
    variables: dict[str, Any] = field(
        default_factory=dict
    )  # all that the method keeps in `s`, beside x and k

    def tracker(self) -> Array | None:
        """A variable `y` in the shape of x gives the trace its tracking error."""
        y = self.variables.get("y")
        return y if isinstance(y, np.ndarray) and y.shape == self.x.shape else None


def plugin_rule(name: str, method: Method, sites: list[str], seed: int, mixer: Mixer) -> Rule[PluginState]:
    """`sites` are the local ones, for errors to name. Its automatic step is that of the form semi-atc."""
    what = f"site {listed(sites, 3)}: the method {name}"
    requests = PluginRequests(what, len(sites), seed, mixer.chebyshev_order > 1, mixer.weights_change)

    def update(state: PluginState, node: Node) -> Routine[None]:
        s = State(**state.variables, x=state.x, k=node.state.k)
        state.variables = {}  # so that an array is freed as soon as the method replaces it
        with plug_in(what):
            iteration = method(s, node)
            if not isinstance(iteration, Generator):
                raise InputError(f"{what} must be a generator that yields Mix or Sum")
            yield from intercept(iteration, object, requests.checked)
        if not isinstance(s.x, np.ndarray) or s.x.shape != state.x.shape:
            raise InputError(f"{what} left s.x with shape {np.shape(s.x)}, not {state.x.shape}")
        state.x = s.x.astype(state.x.dtype, copy=False)  # a Sum's totals are always float64
        state.variables = {key: value for key, value in vars(s).items() if key not in ("x", "k")}
        if node.state.k == 0 and (with_nan := np.flatnonzero(np.isnan(s.x).any(axis=1))).size:
            where = listed([sites[i] for i in with_nan], 3)
            raise InputError(f"site {where}: the method {name} left NaN in s.x at its first iteration")

    return Rule("semi-atc", lambda x, node: PluginState(x), update, is_plugin=True)
