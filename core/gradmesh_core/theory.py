"""How large a step may be: the edge of stability, and the explicit bounds of the talk's theorems.

L is the smoothness of every local loss, F the mean of the n local losses, and λ = ‖W − 11ᵀ/n‖₂.
"""

import math
from collections.abc import Sequence

import numpy as np

from gradmesh_core.arrays import Array

_GRADIENT_MIXINGS = {"cta": 0, "semi-atc": 1, "atc": 2}  # how often a new gradient is mixed before it moves x


def stable_step(form: str, spectrum: Sequence[Sequence[float]]) -> float:
    """The s = a·L up to which a form is stable, if every node has the curvature L. It is 2 at most.

    Each eigenvalue w of W in `spectrum`, as (real, imaginary), then has its own recursion, with the roots

        dgd:       z = w − s
        tracking:  (z − w)² + s·wᵐ·(z − 1) = 0,   m = 0 for cta, 1 for semi-atc, 2 for atc

    and the answer is the first s at which a root leaves the unit disc. Exact diffusion bears 2 on any W.

    >>> round(stable_step("cta", [(-1 / 3, 0.0)]), 3)
    0.222
    """
    if form == "diffusion":
        return 2.0
    w = np.array([complex(*z) for z in spectrum])[:, None]
    # Search a geometric grid, then ever finer grids around the first unstable step.
    steps = np.append(0.0, 2.0 ** np.linspace(-63, 1, 129))
    for _ in range(6):
        unstable = (_spectral_radius(form, w, steps[1:]) > 1 + 1e-14).any(axis=0)
        if not unstable.any():
            return float(steps[-1])
        k = unstable.argmax()
        steps = np.linspace(steps[k], steps[k + 1], 33)
    return float(steps[0])


def _spectral_radius(form: str, w: Array, s: Array) -> Array:
    """The largest modulus of a root, for each eigenvalue w and each step s."""
    if form == "dgd":
        return abs(w - s)
    c = s * w ** _GRADIENT_MIXINGS[form]
    root = np.sqrt(c * (c + 4 * (1 - w)))
    return np.maximum(abs(w + (root - c) / 2), abs(w - (root + c) / 2))


def compressed_step(share: float) -> float:
    """The a·L to keep under if a message has this share of the coordinates.

    A coordinate then takes about 1/share steps between two messages, and together they may come to 2.
    """
    return 2 * share


def gt_dsgd_step(L: float, lam: float) -> float:
    """The largest step of GT-DSGD's non-convex theorem: min{1, (1−λ²)/(3λ), (1−λ²)²/(4√3·λ²)} / (2L)."""
    gap = 1 - lam**2
    return 1 / (2 * L * max(1, 3 * lam / gap, 4 * math.sqrt(3) * lam**2 / gap**2))


def gt_dsgd_bound(
    L: float, lam: float, n: int, K: int, *, step: float, excess: float, variance: float, gradients: float
) -> float:
    """The bound on GT-DSGD's E‖∇F(xᵢ)‖², averaged over n nodes and K iterations, for a ≤ `gt_dsgd_step`:

        4Δ/(aK) + 2aLν²/n + 320a²L²λ²ν²/(1−λ²)³ + 64a²L²λ⁴G/((1−λ²)³K)

    `excess` is Δ = F(x̄₀) − F*, `variance` is ν², the gradient noise's, and `gradients` is G, the mean
    over nodes of ‖∇fᵢ(x₀)‖².
    """
    centralized = 4 * excess / (step * K) + 2 * step * L * variance / n
    network = 320 * variance + 64 * lam**2 * gradients / K
    return centralized + (step * L * lam) ** 2 / (1 - lam**2) ** 3 * network


def sqrt_step_horizon(L: float, lam: float, n: int) -> int:
    """The least K for which the step √(n/K) is allowed: 4nL²·max{1, 9λ²/(1−λ²)², 48λ⁴/(1−λ²)⁴}."""
    return math.ceil(n / gt_dsgd_step(L, lam) ** 2)


def pl_step(mu: float, lam: float, largest: float) -> tuple[float, float]:
    """(a, γ) of the steps a/(k + γ) under the PL condition: a = 6/μ, γ = max{6/(μ·largest), 8/(1−λ²)}.

    `largest` is the greatest step allowed, for which the talk gives no constant.
    """
    return 6 / mu, max(6 / (mu * largest), 8 / (1 - lam**2))


def gt_sarah_step(L: float, lam: float, n: int, T: int) -> float:
    """The largest step of GT-SARAH's descent lemma, with inner loops of length T:

    min{(1−λ²)²/(4√42), √(n/(6T)), (2n/(3n + 12T))^¼·(1−λ²)/6} / (2L)
    """
    gap = 1 - lam**2
    bounds = (
        gap**2 / (4 * math.sqrt(42)),
        math.sqrt(n / (6 * T)),
        (2 * n / (3 * n + 12 * T)) ** 0.25 * gap / 6,
    )
    return min(bounds) / (2 * L)
