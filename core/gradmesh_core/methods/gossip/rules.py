"""Update rules. Each is one iteration; a is the step, v the node's own gradient estimate, ⁺ the next value.

In every form of tracking, the mean of y over the nodes equals the mean of the latest v.
"""

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.node import Method, Node
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Mix, Routine


def local(s: State, node: Node) -> Routine[None]:
    """x⁺ = x − a v"""
    s.x = _descend(s.x, node, 0.0)
    yield from ()


def dgd(s: State, node: Node) -> Routine[None]:
    """x⁺ = Wx − a v"""
    v = node.gradient(s.x)
    s.x = node.settle((yield Mix(s.x)) - node.step * v)


def cta(s: State, node: Node) -> Routine[None]:
    """x⁺ = Wx − a y;  y⁺ = Wy + v⁺ − v;  y₀ = v₀"""
    if s.k == 0:
        s.y = s.v = node.gradient(s.x)
    x, y = yield Mix(s.x, s.y)
    s.x = node.settle(x - node.step * s.y)
    v = node.gradient(s.x)
    s.y, s.v = y + (v - s.v), v


def semi_atc(s: State, node: Node) -> Routine[None]:
    """x⁺ = W(x − a y);  y⁺ = Wy + v⁺ − v;  y₀ = v₀"""
    if s.k == 0:
        s.y = s.v = node.gradient(s.x)
    x, y = yield Mix(s.x - node.step * s.y, s.y)
    s.x = node.settle(x)
    v = node.gradient(s.x)
    s.y, s.v = y + (v - s.v), v


def atc(s: State, node: Node) -> Routine[None]:
    """y⁺ = W(y + v − v⁻);  x⁺ = W(x − a y⁺);  y₀ = v⁻ = 0. The talk's Algorithm 1."""
    if s.k == 0:
        s.y = s.v = np.zeros_like(s.x)
    v = node.gradient(s.x)
    s.y, s.v = (yield Mix(s.y + (v - s.v))), v
    s.x = node.settle((yield Mix(s.x - node.step * s.y)))


def local_dgd(s: State, node: Node) -> Routine[None]:
    """K steps x −= a v, and then x⁺ = W x_end."""
    s.x = yield Mix(_descend(s.x, node, 0.0))


def local_tracking(s: State, node: Node) -> Routine[None]:
    """K steps x −= a(v + c). With z = (x_start − x_end)/(Ka):  c⁺ = c − z + Wz;  x⁺ = W x_end;  c₀ = 0."""
    if s.k == 0:
        s.c = np.zeros_like(s.x)
    end = _descend(s.x, node, s.c)
    z = (s.x - end) / (node.local_steps * node.step)
    s.x, mixed = yield Mix(end, z)
    s.c = s.c + (mixed - z)


def _descend(x: Array, node: Node, correction: Array | float) -> Array:
    for _ in range(node.local_steps):
        x = node.settle(x - node.step * (node.gradient(x) + correction))
    return x


FORMS: dict[str, Method] = {"cta": cta, "semi-atc": semi_atc, "atc": atc}
