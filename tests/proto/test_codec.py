"""The array codec gives back what it was given, and takes anything else for a ValueError."""

import contextlib
import gc
import json
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gradmesh_core.protocol.records import State
from gradmesh_proto import codec

QUICK = settings(max_examples=60, derandomize=True, deadline=None)
TYPES = st.sampled_from(["<f8", ">f8", "<f4", "<f2", "<i8", ">i4", "<u8", "<u4", "u1", "?"])
ARRAYS = arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
KEYS = st.sampled_from(["array", "map", "state", "self", "", "é\ud800"])  # the codec's own tags among them
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | KEYS
VALUES = st.recursive(
    SCALARS | ARRAYS | ARRAYS.map(np.transpose),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS | st.integers(), inner),
    max_leaves=8,
)


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, repr(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else repr(value)


@QUICK
@given(VALUES)
def test_a_value_comes_back_the_same(value):
    state = codec.unpack(codec.pack(State(inner=State(value=value))))
    assert plain(state.inner.value) == plain(value)


def test_the_bytes_are_as_documented_and_what_comes_back_is_writable():
    header = b'[{"map": [["x", {"array": 0}]]}, [["<f4", [2]]]]'
    packed = b"0\0\0\0" + header + bytes.fromhex("0000803f 000000c0")
    assert codec.pack({"x": np.array([1, -2], ">f4")}) == packed
    assert codec.unpack(packed)["x"].flags.writeable


def test_arrays_are_let_go_at_once_and_not_at_the_next_collection():
    sent = np.ones(3)
    gc.disable()
    try:
        arrays = [weakref.ref(sent), weakref.ref(codec.unpack(codec.pack([sent]))[0])]
        del sent
        assert [array() for array in arrays] == [None, None]
    finally:
        gc.enable()


def framed(header, body=b""):
    return len(header).to_bytes(4, "little") + header + body


@pytest.mark.parametrize(
    "data",
    [
        b"",
        pickle.dumps(np.ones(2)),
        framed(b'[{"array": 0}, [["|O", [1]]]]', bytes(8)),
        framed(b'[{"array": 0}, [["<f8", [-1]]]]', bytes(8)),
        framed(b'[{"array": 0}, [["<f8", [1000000, 1000000]]]]', bytes(8)),
        framed(b'[{"array": 0}, [["<f8", [1]]]]', bytes(9)),
        framed(b'[{"array": 1}, []]'),
        framed(b"[" * 100_000),
    ],
    ids=range(8),
)
def test_what_was_not_packed_is_refused(data):
    with pytest.raises(ValueError):
        codec.unpack(data)


JSON = st.recursive(
    SCALARS | st.just("<f8"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
)


@QUICK
@given(JSON, JSON, VALUES.map(codec.pack), st.integers(0), st.binary(max_size=2))
def test_damage_raises_nothing_but_a_value_error(value, layouts, packed, place, patch):
    place %= len(packed)
    for data in (framed(json.dumps([value, layouts]).encode()), packed[:place] + patch + packed[place + 1 :]):
        with contextlib.suppress(ValueError):
            codec.unpack(data)


@pytest.mark.parametrize("size", [0, 1, codec.PIECE, codec.PIECE + 1, 2 * codec.PIECE])
def test_pieces_add_up_and_only_the_last_has_no_more(size):
    data = np.random.default_rng(size).bytes(size)
    pieces, more = zip(*codec.pieces(data), strict=True)
    assert b"".join(pieces) == data and max(map(len, pieces)) <= codec.PIECE
    assert more == (True,) * (len(pieces) - 1) + (False,) and (pieces[-1] or not size)
