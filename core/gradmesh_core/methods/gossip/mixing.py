"""Chebyshev mixing: T_K(W/λ)/T_K(1/λ) in place of W, for K exchanges."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.mesh import Mesh
from gradmesh_core.protocol.requests import Mix, Routine, intercept


def chebyshev_order(mixing: str, mesh: Mesh) -> int:
    """K; 1 is plain mixing."""
    name, _, order = mixing.partition(":")
    if name != "chebyshev":
        return 1
    if not mesh.symmetric:
        raise InputError("Chebyshev mixing needs symmetric weights, which a directed graph does not have")
    return 1 if mesh.lam < 1e-9 else int(order or math.ceil((1 - mesh.lam) ** -0.5))


def is_repeated(mixing: str) -> bool:
    """Whether one vector may be mixed several times over, which shows a neighbour more of it."""
    return mixing.startswith("chebyshev") and mixing != "chebyshev:1"


def as_mixed(mesh: Mesh, order: int) -> Mesh:
    """The network as a method sees it: its other eigenvalues now lie within ±1/T_K(1/λ)."""
    if order == 1:
        return mesh
    lam = 1 / math.cosh(min(order * math.acosh(1 / mesh.lam), 700))
    return replace(mesh, lam=lam, spectrum=[(-lam, 0.0), (lam, 0.0)])


def as_compressed(mesh: Mesh, share: float) -> Mesh:
    """The network as a method sees it if a message has this share of its coordinates: I + share·(W − I)."""
    spectrum = [(1 - share * (1 - real), share * imaginary) for real, imaginary in mesh.spectrum]
    return replace(mesh, lam=1 - share * (1 - mesh.lam), spectrum=spectrum)


def chebyshev(z: Array, lam: float, order: int) -> Routine[Array]:
    """z_{k+1} = ω W z_k + (1 − ω) z_{k−1}: the three-term recurrence, scaled so that nothing overflows."""
    before = z
    z = yield Mix(z)
    omega = 2.0
    for _ in range(order - 1):
        omega = 1 / (1 - lam**2 * omega / 4)
        before, z = z, before + omega * ((yield Mix(z)) - before)
    return z


def accelerated(iteration: Routine[None], lam: float, order: int) -> Routine[None]:
    """The same iteration, with every Mix in it a Chebyshev one."""

    def mix(request: Mix) -> Routine[Any]:
        flat = [array.reshape(len(array), -1) for array in request.arrays]
        mixed = yield from chebyshev(np.hstack(flat), lam, order)
        parts = np.hsplit(mixed, np.cumsum([part.shape[1] for part in flat[:-1]], dtype=int))
        answer = tuple(part.reshape(array.shape) for part, array in zip(parts, request.arrays, strict=True))
        return answer[0] if len(answer) == 1 else answer

    return intercept(iteration, Mix, mix)
