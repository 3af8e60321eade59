"""The agreed way to turn a table into numbers. Training and prediction both use it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array, Matrix
from gradmesh_core.data.columns import is_sparse, labels_of
from gradmesh_core.data.derivation import Derivation
from gradmesh_core.data.features import Feature
from gradmesh_core.data.labels import Matching, positions
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import to_plain
from gradmesh_core.families import family_named
from gradmesh_core.protocol.records import as_record

INTERCEPT = "(intercept)"
CHUNK = 1 << 17  # cells worked on at once, so that temporaries stay in the cache


@dataclass(frozen=True)
class Encoding:
    """The design's columns are the intercept, then the features', then the kept columns of a matrix."""

    target: str
    family: str
    labels: list[str]  # softmax: its classes; logistic: all its labels
    positive: list[str]
    intercept: bool
    features: list[Feature]
    width: int  # of the sites' matrices
    kept: Array  # positions in them
    fills: Array
    cells: int = 0  # in a row of the sites' files, if they had no header
    matching: Matching = "loose"  # of the labels
    na: list[str] = field(default_factory=list)  # the job's codes for a missing cell
    derivation: Derivation = Derivation()  # how a file's table becomes the one that the rest is about

    @property
    def columns(self) -> int:
        return self.intercept + sum(len(feature.names) for feature in self.features) + len(self.kept)

    @property
    def outputs(self) -> int:
        return family_named(self.family).outputs(self.labels)

    def names(self) -> list[str]:
        named = [name for feature in self.features for name in feature.names]
        return [*[INTERCEPT] * self.intercept, *named, *map(str, (self.kept + 1).tolist())]

    def terms(self) -> dict[str, list[int]]:
        """The design's columns that belong together, such as a column's levels or a spline's pieces."""
        position = {name: j for j, name in enumerate(self.names())}
        groups = {feature.name: feature.names for feature in self.features}
        if terms := self.derivation.terms:
            groups = {
                term.name: groups.get(term.name, []) if term.is_a_column else term.names() for term in terms
            }
        kept = {name: [position[own] for own in names if own in position] for name, names in groups.items()}
        return {name: positions for name, positions in kept.items() if positions}

    def without(self, unwanted: Array) -> "Encoding":
        """Leave out the design's columns where `unwanted` is true."""
        flags = iter(unwanted[self.intercept :].tolist())
        features = []
        for feature in self.features:
            gone = [next(flags) for _ in feature.names]
            if all(gone):
                continue
            if feature.levels is not None:
                feature = _without_levels(feature, feature.levels, gone)
            features.append(feature)
        wanted = ~unwanted[len(unwanted) - len(self.kept) :]
        return replace(self, features=features, kept=self.kept[wanted], fills=self.fills[wanted])

    def targets(self, table: Table) -> Array:
        """Numbers, 0 or 1, or class positions. NaN where the target is missing or its label unknown."""
        if not self.labels:
            return Feature(self.target).values(table)
        position = positions(labels_of(table, self.target), self.labels, -1, -1, self.matching)
        ones = self.positive
        meaning = [label in ones for label in self.labels] if ones else range(len(self.labels))
        return np.array([*meaning, np.nan], dtype=float)[position]

    def suits_sparse(self, table: Table) -> bool:
        mostly_indicators = self.columns > 8 * (len(self.features) + len(self.kept) + 1)
        return is_sparse(table.matrix) or (mostly_indicators and table.rows * self.columns > 10_000_000)

    def dense_chunks(self, table: Table) -> Iterator[tuple[slice, Array]]:
        """The design on its original scale, a few rows at a time."""
        values = [feature.values(table) for feature in self.features]
        matrix = self._matrix(table)
        columns = self.columns
        whole = len(self.kept) == self.width
        step = max(CHUNK // columns, 256 if self.features else 1)
        for start in range(0, table.rows, step):
            rows = slice(start, min(start + step, table.rows))
            out = np.empty((rows.stop - start, columns), order="F" if self.features else "C")
            out[:, : (at := int(self.intercept))] = 1.0
            for feature, column in zip(self.features, values, strict=True):
                if feature.levels is None:
                    out[:, at] = column[rows]
                    out[np.isnan(column[rows]), at] = feature.fill
                    at += 1
                else:
                    count = len(feature.levels)
                    out[:, at : at + count] = column[rows, None] == np.arange(count)
                    at += count
            if matrix is not None:
                out[:, at:] = matrix[rows] if whole else matrix[rows][:, self.kept]
                np.copyto(out[:, at:], self.fills, where=np.isnan(out[:, at:]))
            yield rows, out

    def sparse(self, table: Table) -> Matrix:
        """The design on its original scale, as CSR. It is filled piece by piece, and so copied only once."""
        from scipy import sparse

        values = [feature.values(table) for feature in self.features]
        matrix = self._matrix(table)
        cells = 0 if matrix is None else matrix.size  # of a sparse matrix, the stored ones
        capacity = cells + table.rows * (1 + len(values))
        index = np.int32 if capacity < 2**31 else np.int64
        data = np.empty(capacity)
        indices = np.empty(capacity, index)
        ends = np.zeros(table.rows + 1, index)
        step = max(table.rows * max(2 * CHUNK, self.width // 4) // max(capacity, 1), 1)
        for start in range(0, table.rows, step):
            rows = slice(start, min(start + step, table.rows))
            parts = [sparse.csr_array(np.ones((rows.stop - start, int(self.intercept))))]
            parts += [f.sparse(column[rows]) for f, column in zip(self.features, values, strict=True)]
            if isinstance(matrix, np.ndarray):
                kept = matrix[rows][:, self.kept]
                parts.append(sparse.csr_array(np.where(np.isnan(kept), self.fills, kept)))
            elif matrix is not None:
                part = matrix[rows]
                part.resize(rows.stop - start, self.width)
                parts.append(part[:, self.kept])
            piece = sparse.hstack(parts, format="csr")
            filled = slice(ends[start], ends[start] + piece.nnz)
            data[filled] = piece.data
            indices[filled] = piece.indices
            ends[start + 1 : rows.stop + 1] = ends[start] + piece.indptr[1:]
        return sparse.csr_array((data[: ends[-1]], indices[: ends[-1]], ends), (table.rows, self.columns))

    def _matrix(self, table: Table) -> Matrix | None:
        if not len(self.kept):
            return None
        matrix = table.matrix
        if matrix is None:  # a file with no header, given to a model of an array
            matrix = np.zeros((table.rows, self.width))
            for position in self.kept.tolist():
                matrix[:, position] = Feature(str(position + 1)).values(table)
        if not is_sparse(matrix) and matrix.shape[1] != self.width:
            raise InputError(f"there are {matrix.shape[1]:,} columns, but the model has {self.width:,}")
        return matrix

    def to_record(self) -> dict[str, Any]:
        features = [asdict(feature) for feature in self.features]
        return {**vars(self), "features": features, "derivation": to_plain(self.derivation)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Encoding":
        features = [Feature(**feature) for feature in record["features"]]
        arrays = {
            "kept": np.asarray(record["kept"], dtype=np.int32),
            "fills": np.asarray(record["fills"], float),
        }
        derivation = as_record(record.get("derivation", {}), Derivation)
        return cls(**{**record, "features": features, "derivation": derivation, **arrays})


def _without_levels(feature: Feature, levels: list[str], gone: list[bool]) -> Feature:
    kept = [level for level, out in zip(levels, gone, strict=True) if not out]

    def moved(position: int) -> int:
        return -1 if position < 0 or gone[position] else position - sum(gone[:position])

    baselines = [*feature.baselines, *(level for level, out in zip(levels, gone, strict=True) if out)]
    other = moved(feature.other)
    return replace(feature, levels=kept, baselines=baselines, other=other, missing=moved(feature.missing))
