"""Measuring curvature from gradients alone."""

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.base import Objective, Sample


class Curvature(Struct, frozen=True):
    """What a check found of the whole network's curvature; 0 is unknown."""

    L: float = 0.0  # the largest of the nodes' bounds
    typical: float = 0.0  # the mean of the nodes' largest curvatures
    mu: float = 0.0  # F's flattest
    share: float = 1.0  # of the coordinates in a plug-in's own messages: fewer bear less curvature


def power_method(
    f: Objective, x: Array, gradient: Array, sample: Sample | None, probe: Array | None, times: int
) -> tuple[Array, Array]:
    """Each node's largest curvature at x, and its direction. Hv is a difference of two gradients."""
    fresh = np.cos(np.arange(1, x.shape[1] + 1, dtype=x.dtype)) * x.shape[1] ** -0.5
    v = fresh + _unit(gradient) if probe is None else probe + fresh / 100
    reach = np.finfo(x.dtype).eps ** 0.4 * (1 + np.abs(x).max())
    for _ in range(times):
        v = (f.gradient(x + reach * _unit(v), sample) - gradient) / reach
    return np.linalg.norm(v, axis=1).astype(float), _unit(v)


def _unit(v: Array) -> Array:
    return v / np.maximum(np.linalg.norm(v, axis=1, keepdims=True), np.finfo(v.dtype).tiny)
