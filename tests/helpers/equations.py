"""The update rules with dense matrices, copied from the equations. It shares no code with gradmesh.

Rows of x, y and v are nodes. `gradients(x)` maps (n, p) to (n, p), and is called once for each v.
"""

import numpy as np


def _start(W, x0):
    return np.array(np.broadcast_to(x0, (len(W), np.shape(x0)[-1])), dtype=float)


def tracking(form, W, gradients, x0, step, iterations, prox=lambda x: x):
    """Every node's x after gradient tracking in the form cta, semi-atc or atc."""
    x = _start(W, x0)
    if form == "atc":
        y = before = np.zeros_like(x)
        for _ in range(iterations):
            v = gradients(x)
            y, before = W @ (y + v - before), v
            x = prox(W @ (x - step * y))
        return x
    y = v = gradients(x)
    for _ in range(iterations):
        x = prox({"cta": W @ x - step * y, "semi-atc": W @ (x - step * y)}[form])
        fresh = gradients(x)
        y, v = W @ y + fresh - v, fresh
    return x


def dgd(W, gradients, x0, step, iterations):
    """x⁺ = Wx − a v. The identity for W gives local descent. `step` may be a function of k."""
    x = _start(W, x0)
    for k in range(iterations):
        x = W @ x - (step(k) if callable(step) else step) * gradients(x)
    return x


def local_tracking(W, gradients, x0, step, iterations, local_steps, corrected=True):
    """K-GT; with no correction, local steps and then an average."""
    x = _start(W, x0)
    c = np.zeros_like(x)
    for _ in range(iterations):
        end = x
        for _ in range(local_steps):
            end = end - step * (gradients(end) + c)
        z = (x - end) / (local_steps * step)
        x, c = W @ end, (c - z + W @ z) * corrected
    return x


def chebyshev(W, order):
    """T_K(W/λ)/T_K(1/λ), through the eigenvalues of a symmetric W."""
    lam = np.linalg.norm(W - 1 / len(W), 2)
    values, vectors = np.linalg.eigh(W)
    T = np.polynomial.Chebyshev.basis(order)
    return vectors * (T(values / lam) / T(1 / lam)) @ vectors.T


def mixed_tracking(mix_x, mix_y, gradients, x, step, iterations):
    """x⁺ = mix_x(x − a y);  y⁺ = mix_y(y) + v⁺ − v. A mix is a function of the iteration and the array."""
    y = v = gradients(x)
    for k in range(iterations):
        x = mix_x(k, x - step * y)
        fresh = gradients(x)
        y = mix_y(k, y) + fresh - v
        v = fresh
    return x


def row_and_column(hears):
    """R and C of the graph in which i hears j if hears[i, j]. Each node hears itself."""
    A = np.maximum(hears, np.eye(len(hears)))
    return A / A.sum(axis=1, keepdims=True), A / A.sum(axis=0)


def exact_diffusion(W, gradients, x0, step, iterations):
    """ψ⁺ = x − a∇f(x);  φ = ψ⁺ + x − ψ;  x⁺ = (I + W)φ/2;  ψ₀ = x₀"""
    x = psi = _start(W, x0)
    for _ in range(iterations):
        before, psi = psi, x - step * gradients(x)
        x = (np.eye(len(W)) + W) / 2 @ (psi + x - before)
    return x


def choco_gossip(W, kept):
    """A mix: ẑ⁺ = ẑ + top(z − ẑ);  z⁺ = z + γ(W − I)ẑ⁺, with γ the share of the entries that is kept."""
    copy = 0

    def mix(k, z):
        nonlocal copy
        size = np.abs(z - copy)
        copy = copy + (z - copy) * (size >= np.sort(size, axis=1)[:, [-kept]])
        return z + kept / z.shape[1] * (W - np.eye(len(W))) @ copy

    return mix
