"""The checksum of a result's file.

It is of the values and not of the bytes, so it still holds once an editor or a JSON tool has indented the
file, sorted its keys or written 1.0 as 1. It tells accidents and edits, not forgeries: it has no key.
"""

import hashlib
import json
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradmesh_core import limits
from gradmesh_core.protocol.records import require

DEEPEST = 2 * limits.EXPRESSION_DEPTH + 20  # a call in an expression is an object that holds a list


def checksum(document: dict[str, Any]) -> str:
    """The same before and after the document is written as JSON.

    ValueError if it is nested too deeply, or has a number that JSON lacks.

    >>> checksum({"a": (1.0, None), 2: "b"}) == checksum({"2": "b", "a": [1, None]})
    True
    """
    digest = hashlib.sha256()
    for piece in _pieces(document, DEEPEST):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: Any, room: int) -> Iterator[bytes | memoryview]:
    require(room)
    if isinstance(value, dict):
        yield b"{%d:" % len(value)
        by_key = {json.dumps({key: 0}): item for key, item in value.items()}  # each key as JSON spells it
        for key in sorted(by_key):
            yield key.encode()
            yield from _pieces(by_key[key], room - 1)
    elif isinstance(value, list | tuple | np.ndarray):
        yield b"[%d:" % len(value)
        if isinstance(value, np.ndarray) or set(map(type, value)) <= {float, int}:
            yield _numbers(value)  # the same bytes as one by one, for millions of parameters at once
        else:
            for item in value:
                yield from _pieces(item, room - 1)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        require(math.isfinite(value))
        yield struct.pack("<d", value + 0.0)
    else:
        yield json.dumps(value).encode()


def _numbers(values: ArrayLike) -> memoryview:
    array = np.asarray(values, float) + 0.0  # which turns −0 into 0
    require(np.isfinite(array).all())
    return array.astype("<f8", copy=False).data
