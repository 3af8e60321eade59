"""Naming sites after their files, and cutting one table into sites."""

from __future__ import annotations  # naming np.random would import it, which takes 3 MB

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.columns import find, labels_of, require, target_name
from gradmesh_core.data.describe import count_values
from gradmesh_core.data.identifiers import refuse_spread_records
from gradmesh_core.data.labels import in_order, positions
from gradmesh_core.data.table import Table, Text, key
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import option


def numbered_sites(count: int) -> list[str]:
    """Names that sort in their own order."""
    return [f"site-{index + 1:0{len(str(count))}}" for index in range(count)]


def as_site_name(text: str) -> str:
    """A name that a certificate can hold."""
    return "".join(filter(str.isprintable, text)).encode()[:56].decode(errors="ignore").strip() or "site"


def site_names(paths: Sequence[Path]) -> list[str]:
    """What tells the files apart: processed.va.data, beside processed.cleveland.data, is `va`."""
    if len({path.resolve() for path in paths}) < len(paths):
        twice = next(path for path in paths if [p.resolve() for p in paths].count(path.resolve()) > 1)
        raise InputError(f"{twice} is given twice")
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    for names in (stems, [path.name for path in paths], [path.resolve().parent.name for path in paths]):
        parts = [name.split(".") for name in names]
        while len(parts) > 1 and all(len(part) > 1 and part[0] == parts[0][0] for part in parts):
            parts = [part[1:] for part in parts]
        names = [as_site_name(".".join(part)) for part in parts]
        if len(set(map(key, names))) == len(names):
            return names
    return numbered_sites(len(paths))


def cut(table: Table, spec: Spec) -> dict[str, Table]:
    """Sites from one table, by `spec.nodes` and `spec.split`."""
    rule, _, argument = (spec.split or "even").partition(":")
    table = _as_a_whole(table, spec)
    if rule == "column":
        return _by_column(table, argument, spec.nodes)
    table = replace(table, dealt=True)
    if spec.nodes is None:
        raise InputError(option("split") + f" {spec.split} needs " + option("nodes") + " N")
    if spec.nodes > table.rows:
        raise InputError(f"{table.rows:,} rows cannot fill {spec.nodes:,} sites")
    rng = np.random.default_rng([spec.seed, 2])
    if rule == "dirichlet":
        parts = _dirichlet(_ranks(table, spec), spec.nodes, float(argument or 0.5), rng)
    elif rule == "label":
        parts = np.array_split(np.argsort(_ranks(table, spec), kind="stable"), spec.nodes)
    else:
        order = rng.permutation(table.rows) if rule == "random" else np.arange(table.rows)
        parts = np.array_split(order, spec.nodes)
    return {name: table.take(rows) for name, rows in zip(numbered_sites(spec.nodes), parts, strict=True)}


def _as_a_whole(table: Table, spec: Spec) -> Table:
    """Look at what the parts could not show, so that the job does not depend on the cut."""
    target = spec.target or table.target
    if target is None:
        return table
    refuse_spread_records(table, target, (*spec.drop, *spec.as_is))
    y = find(table, target)
    return replace(table, uncut_target_values=count_values(y)) if isinstance(y, np.ndarray) else table


def _ranks(table: Table, spec: Spec) -> Array:
    y = require(table, target_name(table, spec.target))
    return positions(y, in_order(y.values), -1, -1, "spelled") if isinstance(y, Text) else y


def _dirichlet(y: Array, nodes: int, alpha: float, rng: np.random.Generator) -> list[Array]:
    """Each class, or each tenth of a quantity, is dealt out in shares drawn from Dirichlet(alpha)."""
    classes = np.unique(y, return_inverse=True)[1]
    if classes.max() > 100:
        classes = classes * 10 // (classes.max() + 1)
    site_of = np.empty(len(y), dtype=int)
    for rows in (np.flatnonzero(classes == label) for label in np.unique(classes)):
        site_of[rows] = rng.choice(nodes, len(rows), p=rng.dirichlet(np.full(nodes, alpha)))
    site_of[rng.choice(len(y), nodes, replace=False)] = np.arange(nodes)  # no site is empty
    return np.split(np.argsort(site_of, kind="stable"), np.cumsum(np.bincount(site_of))[:-1])


def _by_column(table: Table, name: str, nodes: int | None) -> dict[str, Table]:
    if not name:
        raise InputError(option("split") + " column needs the column's name, as in column:hospital")
    column = labels_of(table, name)
    values = in_order(column.values)
    site_of = positions(column, values, -1, -1, "spelled")
    if (site_of < 0).any():
        raise InputError(f"column {name} is empty in {(site_of < 0).sum():,} rows, so they belong to no site")
    if nodes not in (None, len(values)):
        raise InputError(f"column {name} has {len(values):,} values, but " + option("nodes") + f" is {nodes}")
    names = [as_site_name(value) for value in values]
    names = names if len(set(map(key, names))) == len(names) else numbered_sites(len(values))
    others = {other: cells for other, cells in table.columns.items() if key(other) != key(name)}
    notes = [f"column {name} left out: it names the sites"] * (len(others) < len(table.columns))
    table = replace(table, columns=others, notes=[*table.notes, *notes])
    parts = np.split(np.argsort(site_of, kind="stable"), np.cumsum(np.bincount(site_of))[:-1])
    return {site: table.take(rows) for site, rows in zip(names, parts, strict=True)}
