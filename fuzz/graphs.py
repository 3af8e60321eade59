"""A graph's name or file, through to its weights. The first byte gives the number of sites."""

import random
import tempfile
from pathlib import Path

import numpy as np

from fuzz.edits import mutate_text
from gradmesh.inputs.graphs import as_data
from gradmesh_core.graphs import TOPOLOGIES, build

FILES = [
    "source,target\na,b\nb,c # a comment\nc,d\n",
    "1 2 {}\n2 3\n3 4\n---\n1\t4\n",
    'a -> b -> c -> "d" -> a;\nb <-> d\n',
    "[[1/2, 1/4, 0, 1/4],\n[.25 .5 .25 0]\n0;0.25;0.5;0.25\n0.25,0,0.25,0.5]]",
    "0 1 0 1\n1 0 1 0\n0 1 0 1\n1 0 1 0\n",
]
NAMES = [
    *(name.partition("[")[0] for name in TOPOLOGIES),
    "random:0.9",
    "geometric:0.9",
    "expander:3",
    "ring,star",
]
WORDS = [
    *' \t\n,;:#%"[]/-<>.01abe\x00',
    "->",
    "---\n",
    "nan",
    "inf",
    "1e-320",
    "1e999",
    "-0",
    "²",
    "٣",
    "ring,",
    "é",
]


def seeds() -> list[bytes]:
    return [b"\x03" + text.encode() for text in [*FILES, *NAMES]]


def mutate(data: bytes, rng: random.Random) -> bytes:
    return data[:1] + mutate_text(data[1:], rng, WORDS)


def check(data: bytes) -> None:
    names = list("abcdefgh"[: 1 + sum(data[:1]) % 8])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graph.txt").write_bytes(data[1:])
        # A name with a slash would be read as a path, anywhere on this machine.
        is_file = b"\n" in data[1:] or b"/" in data[1:]
        given = "graph.txt" if is_file else data[1:].decode(errors="surrogateescape")
        topology = as_data(given, Path(folder))
    weights = build(names, topology).operator() @ np.eye(len(names))
    assert weights.min() >= 0
    assert np.allclose(weights.sum(axis=0), 1) and np.allclose(weights.sum(axis=1), 1)
