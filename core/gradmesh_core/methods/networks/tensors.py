"""A flat vector of parameters as the tensors that it holds."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from gradmesh_core.arrays import Array


class Tensors:
    """Each is seen as a matrix: its first axis by all the rest. A vector has one column."""

    def __init__(self, shapes: Sequence[Sequence[int]]) -> None:
        self.shapes = [(shape[0], math.prod(shape[1:])) if len(shape) else (1, 1) for shape in shapes]
        self._spans = list(pairwise(accumulate((rows * columns for rows, columns in self.shapes), initial=0)))

    def split(self, flat: Array) -> list[Array]:
        """Views of (..., P), as (..., rows, columns)."""
        return [
            flat[..., start:end].reshape(*flat.shape[:-1], *shape)
            for (start, end), shape in zip(self._spans, self.shapes, strict=True)
        ]
