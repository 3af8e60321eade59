"""Arrays and JSON values as bytes, with no pickle: for the wire, checkpoints and stored results.

The form is a 4-byte length, a JSON header, and then each array's little-endian bytes. The header is
`[value, [[type, shape], ...]]`, where every object is tagged, so no user's key can pass for a tag.
"""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.protocol.records import State, fields_of

PIECE = 3 << 18  # bytes in one message: well under gRPC's limit, and a whole number of words of any width
LARGEST = 2_000_000_000  # bytes in all the pieces of one value
_MOST_AXES = 64  # NumPy's own limit
_TYPES = ("<f8", "<f4", "<f2", "<i8", "<i4", "<u8", "<u4", "|u1", "|b1")


def parts(value: Any) -> list[bytes | memoryview]:
    """`pack`, in parts that share the arrays' memory."""
    arrays: list[Array] = []
    tagged = _tagged(value, arrays)
    header = json.dumps([tagged, [[array.dtype.str, array.shape] for array in arrays]]).encode()
    return [len(header).to_bytes(4, "little"), header, *(a.reshape(-1).view(np.uint8).data for a in arrays)]


def pack(value: Any) -> bytes:
    return b"".join(parts(value))


def unpack(data: bytes | bytearray | memoryview) -> Any:
    """The value that `pack` was given, with lists for tuples and dicts for records.

    Anything malformed is a ValueError.
    """
    arrays: dict[int, Array] = {}
    try:
        at = 4 + int.from_bytes(data[:4], "little")
        value, layouts = json.loads(bytes(data[4:at]))
        for position, (dtype, shape) in enumerate(layouts):
            is_shape = len(shape) <= _MOST_AXES and all(type(size) is int and size >= 0 for size in shape)
            if dtype not in _TYPES or not is_shape:
                raise ValueError("an array of unknown type or shape")
            arrays[position] = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape).copy()
            at += arrays[position].nbytes
        if at != len(data):
            raise ValueError("bytes are left over")
        return _untagged(value, arrays)
    except (TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ValueError("not a packed value") from error


def pieces(data: bytes | memoryview) -> Iterator[tuple[bytes, bool]]:
    """Each message's share of `data`, and whether more follows. Even no data makes one."""
    for start in range(0, len(data) or 1, PIECE):
        yield bytes(data[start : start + PIECE]), start + PIECE < len(data)


def _tagged(item: Any, arrays: list[Array]) -> Any:
    """Not a closure: a recursive one is a cycle, which would hold the arrays until a collection."""
    if isinstance(item, np.ndarray):
        arrays.append(np.asarray(item, item.dtype.newbyteorder("<"), order="C"))
        if arrays[-1].dtype.str not in _TYPES:
            raise TypeError(f"an array of {item.dtype} cannot be sent or saved")
        return {"array": len(arrays) - 1}
    if isinstance(item, State):
        return {"state": [[key, _tagged(field, arrays)] for key, field in vars(item).items()]}
    if (fields := item if isinstance(item, dict) else fields_of(item)) is not None:
        return {"map": [[key, _tagged(field, arrays)] for key, field in fields.items()]}
    if isinstance(item, list | tuple):
        return [_tagged(element, arrays) for element in item]
    return item.item() if isinstance(item, np.generic) else item


def _untagged(item: Any, arrays: dict[int, Array]) -> Any:
    if isinstance(item, list):
        return [_untagged(element, arrays) for element in item]
    if not isinstance(item, dict):
        return item
    ((kind, content),) = item.items()
    if kind == "array":
        return arrays.pop(content)  # once only, or a short message could stand for a vast value
    if kind not in ("map", "state"):
        raise ValueError("an object of unknown kind")
    fields = {key: _untagged(field, arrays) for key, field in content}
    return State(**fields) if kind == "state" else fields
