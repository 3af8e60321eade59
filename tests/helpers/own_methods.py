"""Plug-in methods as their papers write them."""

import numpy as np

from gradmesh import Mix, SparseMix


def extra(s, node):
    """x⁺ = (I + W)x − (I + W)x⁻/2 − a(∇f(x) − ∇f(x⁻)). Shi, Ling, Wu and Yin."""
    gradient = node.gradient(s.x)
    mixed = yield Mix(s.x)
    new = mixed - node.step * gradient
    if s.k:
        new += s.x - s.lazy + node.step * s.gradient
    s.lazy = (s.x + mixed) / 2
    s.gradient = gradient
    s.x = new


def nids(s, node):
    """x⁺ = (I + W)/2 · (2x − x⁻ − a(∇f(x) − ∇f(x⁻))). Li, Shi and Yan."""
    gradient = node.gradient(s.x)
    z = s.x - node.step * gradient
    if s.k:
        z = z + s.x - s.before + node.step * s.gradient
        z = (z + (yield Mix(z))) / 2
    s.before = s.x
    s.gradient = gradient
    s.x = z


def plain_dgd(s, node):
    s.x = (yield Mix(s.x)) - node.step * node.gradient(s.x)


def sarah(s, node):
    """GT-SARAH in the form cta, with inner loops of 5."""
    if s.k == 0:
        s.y = s.v = node.full_gradient(s.x)
    x, y = yield Mix(s.x, s.y)
    x = x - node.step * s.y
    if (s.k + 1) % 5:
        sample = node.sample()
        v = s.v + node.gradient(x, sample) - node.gradient(s.x, sample)
    else:
        v = node.full_gradient(x)
    s.y = y + v - s.v
    s.x = x
    s.v = v


def storm(s, node):
    sample = node.sample()
    fresh = node.gradient(s.x, sample)
    s.v = fresh + 0.9 * (s.v - node.gradient(s.before, sample)) if s.k else fresh
    s.before = s.x
    s.x = yield Mix(s.x - node.step * s.v)


def tracking(**how):
    """Tracking in the form semi-atc, with these keywords for its Mix."""

    def own(s, node):
        if s.k == 0:
            s.y = s.v = node.gradient(s.x)
        s.x, y = yield Mix(s.x - node.step * s.y, s.y, **how)
        v = node.gradient(s.x)
        s.y = y + (v - s.v)
        s.v = v

    return own


def largest(vectors):
    """A compressor that keeps one entry."""
    indices = np.abs(vectors).argmax(axis=1)[:, None]
    return np.take_along_axis(vectors, indices, axis=1), indices


def choco(s, node):
    """CHOCO-SGD with γ = 1/4, which keeps its own copies."""
    if s.k == 0:
        s.copy = s.mixed = np.zeros_like(s.x)
    z = s.x - node.step * node.gradient(s.x)
    values, indices = largest(z - s.copy)
    s.copy = s.copy + values * (np.arange(z.shape[1]) == indices)
    s.mixed = s.mixed + (yield SparseMix(values, indices, z.shape[1]))
    s.x = z + (s.mixed - s.copy) / 4
