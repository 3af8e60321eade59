"""A Sum's arrays as one run of masked fixed-point words: first the wide words, then the narrow ones."""

import math
from itertools import accumulate, pairwise

import numpy as np

from gradmesh_agent import fixed
from gradmesh_agent.masks import Masker
from gradmesh_core.arrays import Array
from gradmesh_core.errors import NetworkError
from gradmesh_core.protocol.requests import Sum
from gradmesh_core.protocol.wire import NARROW_WORD, WIDE_WORD


class Words:
    """One site's masked share of a Sum, to which it adds its children's.

    The first word is 1 at every site. If the masks did not cancel, its total would not be n.
    """

    def __init__(self, request: Sum, masker: Masker) -> None:
        self._shapes = [array.shape[1:] for array in request.arrays]
        self._is_wide = [request.word(array) == WIDE_WORD for array in request.arrays]
        wide = [np.ones(1), *(a.ravel() for a, w in zip(request.arrays, self._is_wide, strict=True) if w)]
        narrow = [a.ravel() for a, w in zip(request.arrays, self._is_wide, strict=True) if not w]
        self.flag = False  # whether any value so far was not finite, or would overflow
        self.groups: list[Array] = []
        for values, word in ((wide, WIDE_WORD), (narrow, NARROW_WORD)):
            if values:
                joined = values[0] if len(values) == 1 else np.concatenate(values)
                words, fits = fixed.encode(joined.astype(float, copy=False), word // fixed.LIMB.itemsize)
                masker.mask(words)
                self.groups.append(words)
                self.flag |= not fits
        self.size = sum(words.nbytes for words in self.groups)

    def add(self, offset: int, piece: bytes) -> None:
        """Add a piece of a child's words, which starts `offset` bytes in."""
        for words in self.groups:
            width = words.shape[1] * 8
            part = memoryview(piece)[max(-offset, 0) : max(words.nbytes - offset, 0)]
            if part:
                first = max(offset, 0) // width
                fixed.add(words[first : first + len(part) // width], fixed.from_bytes(part, words.shape[1]))
            offset -= words.nbytes

    def tobytes(self) -> bytes:
        """For the parent. The words themselves may be large, so they go."""
        groups = self.groups
        self.groups = []
        return b"".join(words.data for words in groups)

    def totals(self, sites: int) -> list[Array]:
        """At the root, once every share is in."""
        if self.flag:
            return [np.full(shape, np.nan)[()] for shape in self._shapes]
        wide, *narrow = map(fixed.decode, self.groups)
        self.groups.clear()
        if wide[0] != sites:
            raise NetworkError("the masks of a sum did not cancel; some site sent a damaged share")
        totals: dict[int, Array] = {}
        for values, is_wide in zip((wide[1:], *narrow), (True, False), strict=False):
            places = [i for i, flag in enumerate(self._is_wide) if flag == is_wide]
            ends = accumulate((math.prod(self._shapes[i]) for i in places), initial=0)
            for i, (start, end) in zip(places, pairwise(ends), strict=True):
                totals[i] = values[start:end].reshape(self._shapes[i])[()]
        return [totals[i] for i in range(len(totals))]
