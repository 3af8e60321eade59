"""Modular fixed point: sums that are exact, the same in any order, and that a mask hides completely.

A value v is the integer round(v · 2^(32·limbs)) modulo 2^(64·limbs), so half the bits are fraction. Words are
an array of shape (values, limbs) of little-endian uint64, lowest limb first. Its bytes are the wire form.

    limbs   step     magnitudes under
    2       2^−64    2^53
    6       2^−192   2^181
"""

from collections.abc import Iterator

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array

LIMB = np.dtype("<u8")
_CHUNK_LIMBS = 1 << 14  # 128 kB, so that a chunk and its temporaries stay in the cache


def encode(values: Array, limbs: int) -> tuple[Array, bool]:
    """The words of `values` and True; or zeros and False, if a federation's total of them could overflow."""
    words = np.empty((len(values), limbs), LIMB)
    limit = 2.0 ** (32 * limbs - 1) / limits.AGENTS
    for part in chunks(words):
        magnitude = np.abs(values[part], dtype=np.float64)
        if not magnitude.max() < limit:  # NaN fails too
            words.fill(0)
            return words, False
        # Row k is ⌊integer / 2^(64k)⌋, less what the higher limbs hold. No step after `rint` rounds.
        digits = np.rint(magnitude * 2.0 ** (32 * limbs)) * _powers(0, -64, limbs)
        np.floor(digits, out=digits)
        digits[:-1] -= digits[1:] * 2.0**64
        planes = digits.astype(LIMB)
        _negate(planes, values[part] < 0)
        for k in range(limbs):
            words[part, k] = planes[k]
    return words, True


def decode(words: Array) -> Array:
    """The values of `words`, to about an ulp. The sign comes off first, so small negatives lose nothing."""
    limbs = words.shape[1]
    values = np.empty(len(words))
    for part in chunks(words):
        planes = words[part].T.copy()
        top = planes[-1].astype(np.int64)
        _negate(planes, top < 0)
        magnitude = (planes * _powers(-32 * limbs, 64, limbs)).sum(axis=0)
        np.copysign(magnitude, top, out=values[part])
    return values


def add(total: Array, words: Array) -> None:
    """total += words"""
    for ours, theirs in _planes(total, words):
        carry = ours > ~theirs
        ours += theirs
        for k in range(1, len(ours)):
            limb = ours[k]
            incoming = carry[k - 1]
            limb += incoming
            if k + 1 < len(ours):
                carry[k] |= limb < incoming


def subtract(total: Array, words: Array) -> None:
    """total −= words"""
    for ours, theirs in _planes(total, words):
        borrow = ours < theirs
        ours -= theirs
        for k in range(1, len(ours)):
            limb = ours[k]
            incoming = borrow[k - 1]
            if k + 1 < len(ours):
                borrow[k] |= limb < incoming
            limb -= incoming


def from_bytes(buffer: bytes | bytearray | memoryview, limbs: int) -> Array:
    """The words in `buffer`, with no copy: read-only if it is. ValueError unless it holds whole words."""
    return np.frombuffer(buffer, LIMB).reshape(-1, limbs)


def chunks(words: Array) -> Iterator[slice]:
    """Consecutive runs of words that fit in the cache."""
    size = _CHUNK_LIMBS // words.shape[1]
    return (slice(start, start + size) for start in range(0, len(words), size))


def _planes(total: Array, words: Array) -> Iterator[tuple[Array, Array]]:
    """Matching chunks of both, as views with one row for each limb."""
    if total.shape != words.shape:
        raise ValueError(f"words of shape {words.shape} do not match a total of shape {total.shape}")
    return ((total[part].T, words[part].T) for part in chunks(total))


def _negate(planes: Array, where: Array) -> None:
    """Two's complement of the chosen columns: flip every bit, and add one."""
    carry = where.astype(LIMB)
    planes ^= -carry
    for limb in planes:
        limb += carry
        carry = limb < carry


def _powers(first: int, step: int, count: int) -> Array:
    """The column 2^first, 2^(first + step), ..."""
    return np.array([[2.0 ** (first + step * k)] for k in range(count)])
