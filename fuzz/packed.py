"""Packed values: what neighbours send, and what checkpoints and stored results hold."""

import random

import numpy as np

from fuzz.edits import mutate_json
from gradmesh_core.errors import InputError
from gradmesh_core.protocol.records import State
from gradmesh_proto.codec import pack, unpack

TAGGED = [{"array": 0}, {"array": -1}, {"map": [["a", 1]]}, {"state": [["x", 1]]}, [0, 2**62], ["<f8", []]]


def seeds() -> list[bytes]:
    arrays = [np.arange(6.0).reshape(2, 3), np.array([True, False]), np.zeros((0, 4), "f4"), np.array(7)]
    values = [None, {"a": [1, 2.5, "x"], 3: {}}, arrays, State(x=arrays[0], k=3)]
    return list(map(pack, values))


def mutate(data: bytes, rng: random.Random) -> bytes:
    end = 4 + int.from_bytes(data[:4], "little")
    header = mutate_json(data[4:end], rng, TAGGED)
    return len(header).to_bytes(4, "little") + header + data[end:]


def check(data: bytes) -> None:
    try:
        value = unpack(data)
    except ValueError as error:  # each caller words it, and names the sender or the file
        raise InputError("malformed") from error
    packed = pack(value)
    assert pack(unpack(packed)) == packed
    assert len(packed) <= 10 * len(data), "it holds far more than was sent"
