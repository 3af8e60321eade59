"""The score model: a tanh network, of which the linear score is the case with no hidden layer."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.blocks import Block


class Scores:
    """Parameters are one flat vector of layers, each (outputs, inputs).

    A layer's first input is its bias: the design's intercept for the first layer, a 1 for the others.
    """

    def __init__(self, columns: int, hidden: Sequence[int], outputs: int) -> None:
        widths = pairwise([columns, *hidden, outputs])
        self.shapes = [(out, into + (depth > 0)) for depth, (into, out) in enumerate(widths)]
        self.ends = np.cumsum([out * into for out, into in self.shapes]).tolist()
        self.size: int = self.ends[-1]
        self.linear = not hidden

    def layers(self, x: Array) -> list[Array]:
        """Views of x, (..., P), as the layers' matrices."""
        spans = zip(pairwise([0, *self.ends]), self.shapes, strict=True)
        return [x[..., start:end].reshape(*x.shape[:-1], *shape) for (start, end), shape in spans]

    def start(self, seed: int) -> Array:
        """Zero for a linear score; for a network, Gaussian weights of variance 1/inputs."""
        x = np.zeros(self.size)
        if not self.linear:
            rng = np.random.default_rng([seed, 3])
            for layer in self.layers(x):
                layer[:] = rng.normal(0, layer.shape[1] ** -0.5, layer.shape)
        return x

    def __call__(self, x: Array, block: Block) -> tuple[Array, Callable[[Array], Array]]:
        """The scores (h, c, m), and the map that takes a loss's slopes back to a gradient (h, P)."""
        h = len(x)
        if self.linear:
            return block.matvec(x.reshape(h, *self.shapes[0])), lambda d: block.rmatvec(d).reshape(h, -1)
        first, *later = self.layers(x)
        s = block.matvec(first)
        activations = []
        for layer in later:
            activations.append(a := np.tanh(s, out=s))
            s = layer[..., :1] + layer[..., 1:] @ a

        def back(d: Array) -> Array:
            parts = []
            for layer, a in zip(later[::-1], activations[::-1], strict=True):
                parts.append(np.concatenate([d.sum(axis=-1, keepdims=True), d @ a.mT], axis=-1))
                d = layer[..., 1:].mT @ d * (1 - a * a)
            return np.hstack([part.reshape(h, -1) for part in (block.rmatvec(d), *parts[::-1])])

        return s, back
