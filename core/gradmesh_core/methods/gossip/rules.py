"""Update rules. Each is one iteration; a is the step, v the node's own gradient estimate, ⁺ the next value.

In every form of tracking, the mean of y over the nodes equals the mean of the latest v.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.node import Node
from gradmesh_core.protocol.requests import Interlude, Mix, Routine, Sum

STEPS_IN_A_ROW = 32  # that a node takes alone, before an interlude at which it can be stopped


class Iterate(Struct, tag=True):
    """The state of a rule that remembers only x, and of any rule before its first iteration."""

    x: Array

    def tracker(self) -> Array | None:
        return None


class TrackingState(Iterate):
    y: Array  # the tracker
    v: Array  # the latest estimate

    def tracker(self) -> Array:
        return self.y


class CorrectionState(Iterate):
    c: Array  # what a node adds to its gradient, to follow the network's


S = TypeVar("S", bound=Iterate)


@dataclass(frozen=True)
class Rule(Generic[S]):
    form: str  # the recursion whose stability bounds the step; see `theory.stable_step`
    init: Callable[[Array, Node], S]
    update: Callable[[S, Node], Routine[None]]
    mixes: bool = True  # it talks to neighbours
    sums: bool = False  # it takes the exact average of all nodes instead
    tracks: bool = False  # with exact gradients, its limit is a stationary point of F
    has_forms: bool = False  # it is one of the forms of gradient tracking
    is_plugin: bool = False  # so nothing is known of its limit
    stable_with_momentum: bool = False  # so the adaptive step may add some
    with_local_steps: "Rule[Any] | None" = None  # the rule that takes its place then


def only_x(x: Array, node: Node) -> Iterate:
    return Iterate(x)


def from_first_gradient(x: Array, node: Node) -> TrackingState:
    """y₀ = v₀"""
    v = node.gradient(x)
    return TrackingState(x, v, v)


def from_zero(x: Array, node: Node) -> TrackingState:
    """y₀ = v⁻ = 0"""
    zero = np.zeros_like(x)
    return TrackingState(x, zero, zero)


def no_correction(x: Array, node: Node) -> CorrectionState:
    """c₀ = 0"""
    return CorrectionState(x, np.zeros_like(x))


def local(s: Iterate, node: Node) -> Routine[None]:
    """x⁺ = x − a v"""
    s.x = yield from _descend(s.x, node, 0.0)


def dgd(s: Iterate, node: Node) -> Routine[None]:
    """x⁺ = Wx − a v"""
    v = node.gradient(s.x)
    s.x = node.settle((yield Mix(s.x)) - node.step * v)


def cta(s: TrackingState, node: Node) -> Routine[None]:
    """x⁺ = Wx − a y;  y⁺ = Wy + v⁺ − v"""
    x, y = yield Mix(s.x, s.y)
    s.x = node.settle(x - node.step * s.y)
    v = node.gradient(s.x)
    s.y = y + (v - s.v)
    s.v = v


def semi_atc(s: TrackingState, node: Node) -> Routine[None]:
    """x⁺ = W(x − a y);  y⁺ = Wy + v⁺ − v"""
    x, y = yield Mix(s.x - node.step * s.y, s.y)
    s.x = node.settle(x)
    v = node.gradient(s.x)
    s.y = y + (v - s.v)
    s.v = v


def atc(s: TrackingState, node: Node) -> Routine[None]:
    """y⁺ = W(y + v − v⁻);  x⁺ = W(x − a y⁺). The talk's Algorithm 1."""
    v = node.gradient(s.x)
    s.y = yield Mix(s.y + (v - s.v))
    s.v = v
    s.x = node.settle((yield Mix(s.x - node.step * s.y)))


def push_pull(s: TrackingState, node: Node) -> Routine[None]:
    """x⁺ = R(x − a y);  y⁺ = Cy + v⁺ − v. R's rows add up to 1, and C's columns. Pu et al., 2021."""
    x, y = yield Mix(s.x - node.step * s.y, s.y, matrix=("row", "column"))
    s.x = node.settle(x)
    v = node.gradient(s.x)
    s.y = y + (v - s.v)
    s.v = v


def exact_diffusion(s: CorrectionState, node: Node) -> Routine[None]:
    """φ = x − a(v + c);  x⁺ = (φ + Wφ)/2;  c⁺ = c + (φ − x⁺)/a. Yuan et al., 2019.

    With a constant step this is the paper's recursion. Keeping c, a gradient, lets the step change.
    """
    phi = s.x - node.step * (node.gradient(s.x) + s.c)
    pull = ((yield Mix(phi)) - phi) / 2
    s.x = node.settle(phi + pull)
    s.c = s.c - pull / node.step


def local_dgd(s: Iterate, node: Node) -> Routine[None]:
    """K steps x −= a v, and then x⁺ = W x_end."""
    end = yield from _descend(s.x, node, 0.0)
    s.x = yield Mix(end)


def local_tracking(s: CorrectionState, node: Node) -> Routine[None]:
    """K steps x −= a(v + c). With z = (x_start − x_end)/(Ka):  c⁺ = c − z + Wz;  x⁺ = W x_end."""
    end = yield from _descend(s.x, node, s.c)
    z = (s.x - end) / (node.local_steps * node.step)
    s.x, mixed = yield Mix(end, z)
    s.c = s.c + (mixed - z)


def fedavg(s: Iterate, node: Node) -> Routine[None]:
    """K steps x −= a v, and then x⁺ = Σ (mᵢ/N) x_end over all nodes. McMahan et al., 2017."""
    end = yield from _descend(s.x, node, 0.0)
    mean = yield Sum(node.oracle.weights * end, then=lambda total: (total / node.nodes).astype(end.dtype))
    s.x = np.tile(mean, (len(end), 1))


def _descend(x: Array, node: Node, correction: Array | float) -> Routine[Array]:
    for done in range(node.local_steps):
        if done and done % STEPS_IN_A_ROW == 0:
            yield Interlude()
        x = node.settle(x - node.step * (node.gradient(x) + correction))
    return x


def _exact(form: str, init: Any, update: Any) -> Rule[Any]:
    return Rule(form, init, update, tracks=True, stable_with_momentum=True)


def _tracking(form: str, init: Any, update: Any, with_local_steps: Rule[Any] | None = None) -> Rule[Any]:
    return replace(_exact(form, init, update), has_forms=True, with_local_steps=with_local_steps)


LOCAL = Rule("local", only_x, local, mixes=False)
FEDAVG = Rule("local", only_x, fedavg, mixes=False, sums=True)
DGD = Rule("dgd", only_x, dgd, with_local_steps=Rule("dgd", only_x, local_dgd))
LOCAL_TRACKING = _tracking("semi-atc", no_correction, local_tracking)
CTA = _tracking("cta", from_first_gradient, cta, LOCAL_TRACKING)
SEMI_ATC = _tracking("semi-atc", from_first_gradient, semi_atc, LOCAL_TRACKING)
ATC = _tracking("atc", from_zero, atc, LOCAL_TRACKING)
PUSH_PULL = _exact("semi-atc", from_first_gradient, push_pull)
EXACT_DIFFUSION = _exact("diffusion", no_correction, exact_diffusion)
FORMS = {rule.form: rule for rule in (CTA, SEMI_ATC, ATC)}
