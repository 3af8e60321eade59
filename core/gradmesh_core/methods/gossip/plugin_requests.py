"""What a plug-in may yield. A mistake gets a message here, and not a wrong answer or a stalled link."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.graphs.turns import MATRICES
from gradmesh_core.methods.gossip.compression import (
    Compressor,
    Differences,
    Selector,
    compressor_named,
    share_of,
)
from gradmesh_core.objectives.user_code import plug_in
from gradmesh_core.protocol.requests import Mix, Routine, SparseMix, Sum
from gradmesh_core.wording import option


@dataclass(frozen=True)
class PluginRequests:
    what: str  # the method and its sites, for errors to name
    local_count: int
    seed: int
    accelerated: bool  # the job has Chebyshev mixing
    weights_change: bool

    def checked(self, request: Any) -> Routine[Any]:
        if isinstance(request, Sum):
            self._check_arrays(request.arrays)
            if request.then is not None:
                request.then = plug_in(self.what)(request.then)
        elif isinstance(request, Mix):
            self._check_arrays(request.arrays)
            self._check_matrix(request.matrix, len(request.arrays))
            request = Mix(*request.arrays, matrix=request.matrix, compress=self._compressor(request.compress))
        elif isinstance(request, SparseMix):
            self._check_sparse(request.values, request.indices, request.size)
            self._check_matrix(request.matrix, None)
            self._refuse_if_accelerated("sends a SparseMix")
        else:
            kind = type(request).__name__
            raise InputError(f"{self.what} yielded {kind}; it may yield only Mix, SparseMix and Sum")
        return (yield request)

    def _check_arrays(self, arrays: tuple[Any, ...]) -> None:
        for array in arrays or (np.zeros(()),):
            has_rows = isinstance(array, np.ndarray) and array.shape[:1] == (self.local_count,)
            if not has_rows or array.dtype.kind != "f":
                raise InputError(f"{self.what} must send float arrays with one row for each node, as s.x has")

    def _check_sparse(self, values: Any, indices: Any, size: Any) -> None:
        self._check_arrays((values,))
        alike = isinstance(indices, np.ndarray) and indices.shape == values.shape and values.ndim == 2
        if not (alike and values.size and indices.dtype.kind == "i" and isinstance(size, int)):
            fault = "must send values and integer indices of the shape (nodes, k), with an int for their size"
            raise InputError(f"{self.what} {fault}")
        ordered = np.sort(indices, axis=1)
        if ordered.min() < 0 or ordered.max() >= size or (ordered[:, 1:] == ordered[:, :-1]).any():
            raise InputError(f"{self.what} must send distinct indices from 0 to {size - 1} at each node")

    def _check_matrix(self, matrix: Any, arrays: int | None) -> None:
        names = matrix if isinstance(matrix, tuple) and len(matrix) == arrays else (matrix,)
        if not all(isinstance(name, str) and name in MATRICES for name in names):
            choices = "doubly, row or column, or for a Mix a tuple with one for each array"
            raise InputError(f"{self.what} must give `matrix` as {choices}")
        if set(names) != {"doubly"}:
            self._refuse_if_accelerated("names its matrix")

    def _compressor(self, compress: Any) -> Compressor | str | None:
        if compress is None or compress == "none":
            return compress
        self._refuse_if_accelerated("compresses")
        compressor = Differences(self._selector(compress)) if callable(compress) else self._named(compress)
        if compressor.needs_fixed_weights and self.weights_change:
            fault = "compresses differences, which needs the same links in every round; use randk"
            raise InputError(f"{self.what} {fault}, or a fixed graph with no " + option("link_loss"))
        return compressor

    def _named(self, name: Any) -> Compressor:
        try:
            share = share_of(name) if isinstance(name, str) else None
        except ValueError:
            share = None
        if share and 0 < share <= 1 and (compressor := compressor_named(name, self.seed)):
            return compressor
        choices = "none, randk:F or topk:F with F up to 1, or a function that gives values and indices"
        raise InputError(f"{self.what} must give `compress` as {choices}")

    def _selector(self, function: Selector) -> Selector:
        def select(vectors: Array) -> tuple[Array, Array]:
            with plug_in(f"{self.what}'s compressor"):
                sent = function(vectors)
            if not (isinstance(sent, tuple) and len(sent) == 2):
                raise InputError(f"{self.what}'s compressor must return (values, indices)")
            values, indices = sent
            self._check_sparse(values, indices, vectors.shape[1])
            return values.astype(vectors.dtype, copy=False), indices

        return select

    def _refuse_if_accelerated(self, does: str) -> None:
        if self.accelerated:
            raise InputError(f"{self.what} {does}, which cannot go with " + option("mixing") + " chebyshev")
