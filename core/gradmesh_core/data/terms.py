"""A formula's terms with their levels and knots fixed: all that it takes to make a model's columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.data import splines
from gradmesh_core.data.features import Feature
from gradmesh_core.data.table import Column, Table
from gradmesh_core.expressions.formula import Factor, Formula


class Coding(Struct, frozen=True):
    """How one factor of a term becomes columns."""

    factor: Factor
    feature: Feature  # of the column that holds its value
    knots: list[float] = []  # of a spline, with the two outer ones
    every_level: bool = False  # whether the baseline has a column too

    def names(self) -> list[str]:
        factor = self.factor
        if factor.kind == "poly":
            return [factor.column, *(f"{factor.column}**{power}" for power in range(2, factor.degree + 1))]
        if self.knots:
            count = len(self.knots) - 2 + (factor.degree if factor.kind == "bs" else 1)
            return [f"{factor.name}[{i + 1}]" for i in range(count)]
        baselines = [f"{self.feature.name}={level}" for level in self.feature.baselines[: self.every_level]]
        return [*baselines, *self.feature.names]

    def columns(self, table: Table) -> list[Array]:
        values = self.feature.values(table)
        if (levels := self.feature.levels) is not None:
            is_baseline = (values < 0) | (values >= len(levels))
            return [*[is_baseline] * self.every_level, *(values == i for i in range(len(levels)))]
        values = np.where(np.isnan(values), self.feature.fill, values)
        match self.factor.kind:
            case "poly":
                return splines.powers(values, self.factor.degree)
            case "bs":
                return splines.b_splines(values, self.knots, self.factor.degree)
            case "ns":
                return splines.natural_splines(values, self.knots)
        return [values]


class Term(Struct, frozen=True):
    codings: list[Coding]

    @property
    def name(self) -> str:
        return ":".join(coding.factor.name for coding in self.codings)

    @property
    def is_a_column(self) -> bool:
        """Whether set-up can take it as it takes any column of a table."""
        first, *others = self.codings
        return not (others or first.every_level) and first.factor.kind in ("plain", "C")

    @property
    def size(self) -> int:
        return math.prod(len(coding.names()) for coding in self.codings)

    def names(self) -> list[str]:
        """Of its columns. The first factor's change the fastest, as in R and patsy."""
        return [":".join(parts[::-1]) for parts in product(*(each.names() for each in self.codings[::-1]))]

    def columns(self, table: Table) -> dict[str, Array]:
        choices = product(*(coding.columns(table) for coding in self.codings[::-1]))
        products = (reduce(np.multiply, parts).astype(float, copy=False) for parts in choices)
        return dict(zip(self.names(), products, strict=True))


def code_terms(
    formula: Formula, features: Mapping[Factor, Feature], knots: Mapping[Factor, list[float]], intercept: bool
) -> list[Term]:
    """A factor's baseline has no column if the term without that factor is in the model, as in R.

    With no intercept, the first labels that stand alone take its place. A term is left out if one of its
    factors has no feature.
    """
    terms = []
    spanned: set[frozenset[Factor]] = {frozenset()} if intercept else set()
    for factors in formula.terms:
        if not all(factor in features for factor in factors):
            continue
        codings = []
        for factor in factors:
            margin = frozenset(factors) - {factor}
            every_level = features[factor].levels is not None and margin not in spanned
            codings.append(Coding(factor, features[factor], knots.get(factor, []), every_level))
        terms.append(Term(codings))
        spanned.add(frozenset(factors))
        if sum(coding.every_level for coding in codings) == 1:  # its levels add up to the rest of the term
            spanned.add(frozenset(coding.factor for coding in codings if not coding.every_level))
    return terms


def with_terms(table: Table, terms: Sequence[Term], keep: Sequence[str]) -> Table:
    """The table with only the terms' columns, and those to `keep`. It has each factor's value already."""
    columns: dict[str, Column] = {}
    for term in terms:
        own = term.codings[0].feature.name
        columns |= {own: table.columns[own]} if term.is_a_column else term.columns(table)
    return replace(table, columns=columns | {name: table.columns[name] for name in keep}, matrix=None)
