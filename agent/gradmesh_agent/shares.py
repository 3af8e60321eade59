"""A node's shares of its listeners' weighted sums: fixed-point words under masks that cancel in the sum.

A float64 is the integer v·2^64 modulo 2^116, as a high limb of 64 bits and a low one of 52. The low limb has
room for a thousand terms, so a listener adds whole arrays and carries once. A float32 has a high limb alone.

    limbs   step    magnitudes under
    2       2^−64   2^51
    1       2^−36   2^27

A round of a small model is mostly the cost of calling NumPy, so this is leaner than `fixed.py`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from gradmesh_core.arrays import Array

Keystream: TypeAlias = Callable[[int], bytes]  # gives the next so many bytes
Streams: TypeAlias = Sequence[Sequence[tuple[int, Keystream]]]
LIMB = np.dtype("<i8")
LOW_BITS = np.array(52, LIMB)  # NumPy takes an array sooner than a Python number
LOW_MASK = np.array((1 << 52) - 1, LIMB)
HIGH_UNIT = {1: 2.0**-36, 2: 2.0**-12}  # by the number of limbs
UNITS = {1: np.array([HIGH_UNIT[1]]), 2: np.array([HIGH_UNIT[2], 2.0**-64])}
AHEAD = 8192  # numbers' worth of masks made at once for a small message
SIZES_KEPT = 8


class Encoder:
    """For each listener: its weight on this node, and the keystreams to add (+1) or subtract (−1).

    Partners read their common stream in step, because every node sends the same sizes in the same order.
    If a listener's weights may add up to more than 1, `terms` bounds the number of its senders.
    """

    def __init__(
        self, weights: Sequence[float], streams: Streams, ahead: int = AHEAD, terms: int = 1
    ) -> None:
        column = np.array(weights[:1] if len(set(weights)) == 1 else weights, dtype=float)[:, None]
        self._scales = {limbs: column / unit for limbs, unit in HIGH_UNIT.items()}
        self._streams = streams
        self._ahead = ahead
        self._range = 2.0**63 / terms
        self._masks: dict[tuple[int, int], Iterator[Array]] = {}

    def encode(self, values: Array, limbs: int) -> tuple[list[bytes], bool]:
        """Each listener's share of `values`, which has one row for all or a row for each.

        The flag says that a value was too large or not finite. The shares then hold masks alone.
        """
        words = self._next_mask(limbs, values.shape[-1])
        limit = self._range * HIGH_UNIT[limbs]
        fits = np.vdot(values, values) < limit * limit / 2 or np.abs(values).max(initial=0) < limit
        high = words[0]
        if limbs == 1:
            if fits:
                high += np.rint(values * self._scales[1]).astype(LIMB)
        else:
            low = words[1]
            if fits:
                scaled = values * self._scales[2]
                whole = scaled.astype(LIMB)
                high += whole
                scaled -= whole
                scaled *= 2.0**52
                low += scaled.astype(LIMB)
            high += low >> LOW_BITS
            low &= LOW_MASK
        return [words[:, listener].tobytes() for listener in range(len(self._streams))], not fits

    def _next_mask(self, limbs: int, size: int) -> Array:
        """(limbs, listeners, size). It is used once, so the caller may write to it."""
        key = limbs, size
        if key not in self._masks:
            if len(self._masks) == SIZES_KEPT:
                self._masks.clear()
            self._masks[key] = _masks(self._streams, limbs, size, self._ahead)
        return next(self._masks[key])


def _masks(by_listener: Streams, limbs: int, size: int, ahead: int) -> Iterator[Array]:
    """Not a method: it and its Encoder would be a cycle, which keeps the masks past the job's end."""
    rounds = max(ahead // max(size, 1), 1)
    while True:
        masks = np.zeros((rounds, limbs, len(by_listener), size), LIMB)
        for listener, streams in enumerate(by_listener):
            total = masks[:, :, listener]
            for sign, stream in streams:
                noise = np.frombuffer(stream(total.nbytes), LIMB).reshape(total.shape)
                apply = np.add if sign > 0 else np.subtract
                apply(total[:, 0], noise[:, 0], out=total[:, 0])
                apply(total[:, 1:], noise[:, 1:] & LOW_MASK, out=total[:, 1:])
        yield from masks


def decode(shares: Sequence[bytes], limbs: int) -> Array:
    """The sum of all of a node's senders' shares, as float64. Its bits do not depend on the masks."""
    total = np.frombuffer(shares[0], LIMB)
    for share in shares[1:]:
        total = total + np.frombuffer(share, LIMB)
    total = total.reshape(limbs, -1)
    if limbs == 2 and len(shares) > 1:  # each sender has carried its own
        high = total[0]
        low = total[1]
        high += low >> LOW_BITS
        low &= LOW_MASK
    return UNITS[limbs].dot(total.astype(float))
