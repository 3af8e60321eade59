"""A number for each row of a table, by its content. These never leave the site."""

import hashlib

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.table import Dates, Table, Text, key


def fingerprints(table: Table) -> Array:
    """Neither the order of rows and columns nor the file's format counts. Equal rows get different ones."""
    found = np.zeros(table.rows, np.uint64)
    for name, column in table.columns.items():
        if isinstance(column, Dates):
            continue
        if isinstance(column, Text):
            cells = np.array([*map(_of_text, column.values), 0], np.uint64)[column.codes]
        else:
            cells = _of_numbers(column)
        found += _scrambled(cells ^ np.uint64(_of_text(key(name))))
    matrix = table.matrix
    if isinstance(matrix, np.ndarray):
        names = _scrambled(np.arange(1, matrix.shape[1] + 1, dtype=np.uint64))
        step = max((1 << 17) // matrix.shape[1], 1)
        for start in range(0, table.rows, step):
            rows = slice(start, start + step)
            found[rows] += _scrambled(_of_numbers(matrix[rows]) ^ names).sum(axis=1)
    elif matrix is not None:
        cells = _scrambled(_of_numbers(matrix.data) ^ _scrambled(matrix.indices.astype(np.uint64) + 1))
        found += np.diff(np.append(np.uint64(0), np.cumsum(cells))[matrix.indptr])
    order = np.argsort(found, kind="stable")
    ordered = found[order]
    found[order] += (np.arange(table.rows) - np.searchsorted(ordered, ordered)).astype(np.uint64)
    return _scrambled(found)


def secret_choice(prints: Array, count: int, secret: int, occasion: Array) -> Array:
    """The positions of `count` of these rows: the same on the same occasion, and new on another."""
    return np.argsort(_scrambled(prints ^ np.uint64(seed_of(secret, occasion) >> 64)))[:count]


def seed_of(secret: int, prints: Array) -> int:
    """128 bits that follow from the site's secret and this set of rows."""
    return int.from_bytes(
        hashlib.blake2b(f"{secret} ".encode() + np.sort(prints).tobytes(), digest_size=16).digest()
    )


def _of_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _of_numbers(values: Array) -> Array:
    """Their bits, with one pattern for every NaN and one for both zeros."""
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)


def _scrambled(z: Array) -> Array:
    """The last step of the SplitMix64 generator, after which every bit depends on every other."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
