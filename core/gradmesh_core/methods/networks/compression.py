"""The nodes' mean gradient from small messages, with error feedback.

Both compressors are linear, so the sites' masks still cancel. What a node fails to send stays in its
residual, which joins its next gradient, so nothing is lost for good.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.networks.tensors import Tensors
from gradmesh_core.protocol.requests import AllReduce, Routine, Sum

SHORT_WORD_NODES = 32
MAX_GROWTH = 16  # of a scale, in one iteration
MAX_SHRINKING = 4
SMALLEST = 1e-4  # scale, as a share of the largest: a gradient that is zero now may not stay so


class Scales(Struct):
    peaks: Array | None = None  # of each part of a message: the nodes' mean largest magnitude, last time


@dataclass(frozen=True)
class Quantiser:
    """Sends each part of a message as integers up to ±`levels`: that is `headroom` times its peak."""

    n: int
    levels: int
    headroom: float

    def mean(self, s: Scales, parts: list[Array]) -> Routine[tuple[list[Array], Callable[[int], Array]]]:
        """Each part's mean over all nodes, and a function that gives the local nodes' part i as it was sent.

        A part may be most of a large model, so only one is copied at a time.
        """
        h = len(parts[0])
        own = np.stack([np.abs(part).reshape(h, -1).max(axis=1) for part in parts], axis=1).astype(float)
        if s.peaks is None:
            s.peaks = _floored((yield Sum(own, wide=True)) / self.n)
        steps = (s.peaks * (self.headroom / self.levels)).tolist()
        word = np.int16 if self.n * self.levels < 2**15 else np.int32
        ends = np.cumsum([part[0].size for part in parts])
        message = np.empty((h, ends[-1] + len(parts)), word)
        *integers, changes = np.split(message, ends, axis=1)
        for words, part, step in zip(integers, parts, steps, strict=True):
            words[:] = self._rounded(part / step).reshape(h, -1)
        # How the peaks have changed travels with the message, for the next one's scales.
        changes[:] = self._rounded(own / s.peaks * (self.levels / MAX_GROWTH) + 0.5)
        *totals, change = np.split((yield AllReduce(message)), ends)
        s.peaks = _floored(
            s.peaks * np.maximum(change / self.n * (MAX_GROWTH / self.levels), 1 / MAX_SHRINKING)
        )
        dtype = parts[0].dtype
        means = [
            (total * (step / self.n)).astype(dtype).reshape(part.shape[1:])
            for total, step, part in zip(totals, steps, parts, strict=True)
        ]
        return means, lambda i: np.multiply(integers[i], steps[i], dtype=dtype).reshape(parts[i].shape)

    def _rounded(self, values: Array) -> Array:
        """In place."""
        return np.clip(np.rint(values, out=values), -self.levels, self.levels, out=values)


def _floored(peaks: Array) -> Array:
    return np.maximum(peaks, max(SMALLEST * peaks.max(), 1e-20))


class CompressorState(Struct):
    residual: Array  # (h, P)
    scales: Scales
    bases: list[list[Array]] = []  # low rank: each matrix's P and Q


@dataclass(frozen=True)
class Compressor(ABC):
    tensors: Tensors
    n: int

    @abstractmethod
    def init(self, g: Array) -> CompressorState: ...

    def mean(self, s: CompressorState, g: Array) -> Routine[Array]:
        """From the local nodes' gradients (h, P), an estimate (P,) of the mean that every node gets alike."""
        s.residual += g
        return self._send(s)

    @abstractmethod
    def _send(self, s: CompressorState) -> Routine[Array]:
        """Send what it can of the residuals, and take that off them."""


class Int8(Compressor):
    """Eight bits a number, on a scale that all nodes share for each tensor. Their sum takes sixteen."""

    def init(self, g: Array) -> CompressorState:
        return CompressorState(np.zeros_like(g), Scales())

    def _send(self, s: CompressorState) -> Routine[Array]:
        parts = self.tensors.split(s.residual)
        means, sent = yield from Quantiser(self.n, levels=127, headroom=1).mean(s.scales, parts)
        for i, part in enumerate(parts):
            part -= sent(i)
        return np.concatenate(means, axis=None)


@dataclass(frozen=True)
class LowRank(Compressor):
    """A large matrix M goes as MQ and PᵀM, for thin orthonormal P and Q that all nodes share.

    Their means give PPᵀM + (I − PPᵀ)MQQᵀ, and the next bases: P⁺ spans MQ, and Q⁺ spans MᵀP. This is
    PowerSGD (Vogels et al., 2019) with both products in one message, which halves the round trips.
    Other tensors go whole.
    """

    rank: int

    @property
    def factored(self) -> list[int]:
        """The tensors whose two factors are under half their size."""
        shapes = enumerate(self.tensors.shapes)
        return [i for i, (rows, columns) in shapes if 2 * self.rank * (rows + columns) < rows * columns]

    @property
    def _quantiser(self) -> Quantiser:
        """Words of 16 bits, unless the model is too small for that to matter, or the nodes are too many."""
        if self.factored and self.n <= SHORT_WORD_NODES:
            return Quantiser(self.n, levels=(2**15 - 1) // self.n, headroom=8)
        return Quantiser(self.n, levels=2 ** (30 - (self.n - 1).bit_length()), headroom=256)

    def init(self, g: Array) -> CompressorState:
        rng = np.random.default_rng(6)
        bases = [
            [_orthonormal(rng.normal(size=(side, self.rank)), g) for side in self.tensors.shapes[i]]
            for i in self.factored
        ]
        return CompressorState(np.zeros_like(g), Scales(), bases)

    def _send(self, s: CompressorState) -> Routine[Array]:
        M = self.tensors.split(s.residual)
        bases = dict(zip(self.factored, s.bases, strict=True))
        message = [part @ bases[i][1] if i in bases else part for i, part in enumerate(M)]
        message += [P.T @ M[i] for i, (P, _) in bases.items()]
        means, sent = yield from self._quantiser.mean(s.scales, message)
        s.bases = []
        for k, (i, (P, Q)) in enumerate(bases.items(), start=len(M)):
            s.bases.append([_orthonormal(means[i], P), _orthonormal(means[k].T, Q)])
            means[i] = _projection(P, Q, means[i], means[k])
            M[i] -= _projection(P, Q, sent(i), sent(k))
        for i, part in enumerate(M):
            if i not in bases:
                part -= sent(i)
        return np.concatenate(means[: len(M)], axis=None)


def _projection(P: Array, Q: Array, MQ: Array, PtM: Array) -> Array:
    return P @ PtM + (MQ - P @ (P.T @ MQ)) @ Q.T


def _orthonormal(columns: Array, like: Array) -> Array:
    """In float64, so that sites with different processors still agree on it."""
    return np.linalg.qr(columns.astype(float))[0].astype(like.dtype)
