"""Whether one model is a special case of another, from their terms alone.

Both designs are made for invented rows, in which each variable varies on its own. If the columns of one
are combinations of the other's there, then they are on any rows. So a number lies within its spline and
within its own levels, whatever the baselines; and what holds only for the sites' rows is not seen.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.features import Feature
from gradmesh_core.data.table import Column, Table, Text, as_number, key
from gradmesh_core.data.terms import with_terms
from gradmesh_core.expressions import tree

MOST_COLUMNS = 1_000  # past which the invented rows would take gigabytes
ROUNDING = 1e-8  # of a column's length: what may be left of it once the other design is taken out


class Meaning(NamedTuple):
    """A column's value is a power of a variable. Variables that are computed alike have the same number."""

    variable: int
    power: int = 1


def meaning(encoding: Encoding, name: str) -> Meaning:
    """What a column holds, whatever its job called it."""
    defined: dict[str, Meaning] = {}

    def of(value: tree.Expression) -> Meaning:
        match value:
            case tree.Column(column):
                return defined.get(key(column), Meaning(hash(key(column))))
            case tree.Call("**", (base, tree.Number(power))) if power in range(2, 11):
                return Meaning(of(base).variable, of(base).power * int(power))
            case tree.Call(function, arguments):
                return Meaning(hash((function, *map(of, arguments))))
        return Meaning(hash(repr(value)))

    for definition in encoding.derivation.definitions:
        defined[key(definition.name)] = of(definition.value)
    return of(tree.Column(name))


def lies_within(inner: Encoding, outer: Encoding) -> bool:
    if inner.width != outer.width and len(inner.kept):  # the same position need not be the same column
        return False
    # Rows near the knots tell splines apart, and rows far from them tell a spline from a polynomial.
    return all(_spanned(*_designs(inner, outer, near_knots)) for near_knots in (True, False))


def _spanned(inner: Array, outer: Array) -> bool:
    inner, outer = (X / np.maximum(np.linalg.norm(X, axis=0), 1e-300) for X in (inner, outer))
    left = inner - outer @ np.linalg.lstsq(outer, inner, rcond=1e-14)[0]
    return bool((np.linalg.norm(left, axis=0) < ROUNDING).all())


def _designs(inner: Encoding, outer: Encoding, near_knots: bool) -> list[Array]:
    rng = np.random.default_rng(0)
    rows = 2_000 + 10 * max(inner.columns, outer.columns)
    labels: dict[Meaning, set[str]] = defaultdict(set)
    knots: dict[int, set[float]] = defaultdict(set)
    for encoding in (inner, outer):
        for feature, own_knots in _factors(encoding):
            held = meaning(encoding, feature.name)
            knots[held.variable].update(own_knots)
            if feature.levels is not None:
                labels[held].update(feature.levels, feature.baselines)
    texts = {held: Text(rng.integers(len(own), size=rows), sorted(own)) for held, own in labels.items()}
    numbers = {variable: _numbers(rng, rows, sorted(own), near_knots) for variable, own in knots.items()}
    for held, text in texts.items():
        values = [as_number(label) for label in text.values]
        if held.power == 1 and None not in values:
            numbers[held.variable] = np.array(values)[text.codes]
    matrix = rng.normal(size=(rows, outer.width)) if len(outer.kept) else None

    def design(encoding: Encoding) -> Array:
        columns: dict[str, Column] = {}
        for feature, _ in _factors(encoding):
            held = meaning(encoding, feature.name)
            columns[feature.name] = (
                numbers[held.variable] ** held.power if feature.levels is None else texts[held]
            )
        table = Table(rows, columns, rng.normal(size=(rows, encoding.width)) if matrix is None else matrix)
        if terms := encoding.derivation.terms:
            table = with_terms(table, terms, [])
        X = np.vstack([chunk for _, chunk in encoding.dense_chunks(table)])
        # Cox's baseline hazard does an intercept's work.
        return np.column_stack([np.ones(rows), X]) if encoding.derivation.roles.time else X

    return [design(inner), design(outer)]


def _factors(encoding: Encoding) -> list[tuple[Feature, list[float]]]:
    """Each column that the design is made from, with any knots."""
    codings = [coding for term in encoding.derivation.terms for coding in term.codings]
    return [(each.feature, each.knots) for each in codings] or [(each, []) for each in encoding.features]


def _numbers(rng: np.random.Generator, rows: int, knots: list[float], near_knots: bool) -> Array:
    if not (knots and near_knots):
        return rng.uniform(-2, 2, rows) * max(map(abs, knots), default=1)
    room = (knots[-1] - knots[0]) / 4
    edges = [knots[0] - room, *knots, knots[-1] + room]
    return np.interp(rng.uniform(0, len(edges) - 1, rows), range(len(edges)), edges)
