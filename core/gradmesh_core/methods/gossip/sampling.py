"""Randomness as a function of seed, site and draw number, so a replay or another process draws the same."""

from __future__ import annotations  # naming np.random would import it, which takes 3 MB

from collections.abc import Callable, Sequence

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.objectives.base import Objective, Sample

AHEAD = 2048  # numbers that a node draws at once; seeding a generator costs as much as hundreds of them


class Sampler:
    """Minibatches for a finite sum; Gaussian noise of deviation `noise` for an online measurement."""

    def __init__(
        self, f: Objective, local_nodes: Sequence[int], seed: int, batch: int, noise: float | None
    ) -> None:
        self.local_nodes = local_nodes
        self.seed = seed
        self.batch = batch
        self.noise = noise
        self.rows = f.rows
        self.size = len(f.start)
        self.dtype = f.start.dtype
        self._page = -1
        self._drawn = np.zeros(0)
        if f.rows is not None:
            sizes = np.minimum(f.rows, batch)[:, None]
            self.weights = (np.arange(batch) < sizes) / sizes

    def __call__(self, number: int) -> Sample:
        if self.noise is not None:
            return Sample(number, noise=self._read(number, self.size, self._gaussians))
        if self.rows is None:
            return Sample(number)
        return Sample(number, self._read(number, self.batch, self._batches), self.weights)

    def _read(self, number: int, width: int, draw: Callable[[np.random.Generator, int, int], Array]) -> Array:
        count = max(AHEAD // width, 1)
        page, line = divmod(number, count)
        if page != self._page:
            generators = (np.random.default_rng([self.seed, site, page, 5]) for site in self.local_nodes)
            self._drawn = np.stack([draw(rng, i, count) for i, rng in enumerate(generators)], axis=1)
            self._page = page
        return self._drawn[line]

    def _gaussians(self, rng: np.random.Generator, i: int, count: int) -> Array:
        assert self.noise is not None
        return rng.normal(0, self.noise / self.batch**0.5, (count, self.size)).astype(self.dtype)

    def _batches(self, rng: np.random.Generator, i: int, count: int) -> Array:
        """Uniform subsets: no batch repeats a row, as a repeat would corrupt SAGA's running mean."""
        assert self.rows is not None
        m = int(self.rows[i])
        b = self.batch
        if m <= 4 * b:
            shuffled = rng.permuted(np.tile(np.arange(m), (count, 1)), axis=1)
            return shuffled[:, np.arange(b) % m]
        rows = rng.integers(m, size=(count, b))
        while True:
            rows.sort(axis=1)
            repeats = rows[:, 1:] == rows[:, :-1]
            if not repeats.any():
                return rows
            rows[:, 1:][repeats] = rng.integers(m, size=np.count_nonzero(repeats))
