"""A user's own objective: one small object for each site."""

import hashlib
import math
from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from msgspec import Struct

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.objectives.base import Objective, Sample
from gradmesh_core.objectives.user_code import OnePass, plug_in
from gradmesh_core.objectives.validation import (
    Validation,
    agree_on_validation,
    describe_validation,
    validation_totals,
)
from gradmesh_core.protocol.requests import Gather, Routine, Sum
from gradmesh_core.wording import listed

TRIAL_ROWS = 8


class Custom(Objective):
    def __init__(self, sites: Mapping[str, Any], local_nodes: list[int], rows: list[int], seed: int) -> None:
        """`rows` has every site's count, or zeros for an online objective."""
        self.names = list(sites)
        self.sites = list(sites.values())
        self.local_nodes = local_nodes
        self.seed = seed
        self.rows = np.array(rows)[local_nodes] if any(rows) else None
        self.shares = [len(rows) * rows[i] / sum(rows) if any(rows) else 1.0 for i in local_nodes]
        self.non_finite: set[str] = set()  # sites that gave NaN or infinity at a finite point
        self.has_sample_loss = isinstance(self.sites[0], OnePass)
        self.score_names: tuple[str, ...] = ()  # of validation
        self._latest: Sample | None = None

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return _shapes(self.sites[0], len(self.start))

    def sample_loss(self, x: Array, sample: Sample) -> tuple[Array, Array]:
        return self._at_each(x, sample, valued=False)

    def values(self, x: Array) -> Array:
        return np.array([self._value(i, x[i]) for i in range(len(x))])

    def loss(self, x: Array) -> tuple[Array, Array]:
        return self._at_each(x, None, valued=True)

    def loss_gradient(self, x: Array, sample: Sample | None = None) -> Array:
        """A sample moves the buffers once, though SVRG and SARAH take it to a second, older point."""
        kept = self.buffers if sample is not None and sample is self._latest else None
        self._latest = sample
        gradients = self._at_each(x, sample, valued=False)[1]
        if kept is not None:
            self.set_buffers(kept)
        return gradients

    def validate(self, x: Array) -> Array:
        totals = np.zeros(len(self.score_names))
        for name, site in zip(self.names, self.sites, strict=True):
            totals += validation_totals(name, site, x, self.score_names)
            if np.isfinite(x).all() and not np.isfinite(totals).all() and not self.non_finite:
                self.non_finite.add(name)
        return totals

    def validation_scores(self, totals: Array) -> dict[str, float]:
        return dict(zip(self.score_names, (totals / self.validation_rows).tolist(), strict=True))

    def blame(self) -> Routine[str]:
        """The end of a failed run's message: where its NaNs came from, if an objective made them."""
        culprits = [name if name in self.non_finite else None for name in self.names]
        found = yield Gather(culprits, list, item=str | None, reply=list[str | None])
        names = [name for name in found if name]
        return f". The objective gave NaN or infinity at site {listed(names)}" if names else ""

    def _at_each(self, x: Array, sample: Sample | None, valued: bool) -> tuple[Array, Array]:
        values = np.zeros(len(x))
        gradients = []
        sample = None if sample is None or sample.noise is not None else sample
        for i, (name, site) in enumerate(zip(self.names, self.sites, strict=True)):
            if isinstance(site, OnePass):
                seed = hash((self.seed, self.local_nodes[i], sample.number + 1 if sample else 0))
                with plug_in(f"site {name}: the module, loss or dataset"):
                    values[i], gradient = site.evaluate(x[i], self._drawn(i, sample), seed, self.shares[i])
                finite = math.isfinite(values[i])
            else:
                values[i], gradient = self._ask(i, x[i], self._drawn(i, sample), valued)
                finite = math.isfinite(values[i]) and bool(np.isfinite(gradient).all())
            if not finite and np.isfinite(x[i]).all():
                self.non_finite.add(name)
            gradients.append(gradient)
        return values, gradients[0][None] if len(x) == 1 else np.stack(gradients)

    def _ask(self, i: int, x: Array, drawn: Any, valued: bool) -> tuple[float, Array]:
        """The gradient is always a copy, so the user may reuse an array."""
        where = f"site {self.names[i]}: the objective's"
        site = self.sites[i]
        x.flags.writeable = False  # of this view alone
        value = self._value(i, x) if valued else 0.0
        with plug_in(f"{where} gradient"):
            gradient = np.asarray(site.gradient(x, drawn), dtype=x.dtype)
        if gradient.shape != x.shape:
            raise InputError(f"{where} gradient has shape {gradient.shape}, but x has {x.shape}")
        return value, gradient * self.shares[i]

    def _value(self, i: int, x: Array) -> float:
        where = f"site {self.names[i]}: the objective's value"
        with plug_in(where):
            given = self.sites[i].value(x)
            if np.shape(given):
                raise InputError(f"{where} has shape {np.shape(given)}; give one number")
            return float(given) * self.shares[i]

    def _drawn(self, i: int, sample: Sample | None) -> Any:
        if sample is None:
            return None
        if sample.rows is None or sample.weights is None:
            return np.random.default_rng([self.seed, self.local_nodes[i], sample.number, 4])
        return sample.rows[i][sample.weights[i] > 0]

    @property
    def buffers(self) -> Array | None:
        if getattr(self.sites[0], "buffers", None) is None:
            return None
        return np.array([site.buffers for site in self.sites])

    def set_buffers(self, values: Array) -> None:
        for site, own in zip(self.sites, values, strict=True):
            site.buffers[:] = own


class Shape(Struct, frozen=True):
    """All that a site says of its objective without a mask. Only counts of rows and `start` may differ."""

    parameters: int
    dtype: str
    buffers: int
    layout: str | None  # see `OnePass.layout`
    rows: int  # 0 if it is online
    start: str  # a digest, which spares sending a start that every site has
    validation: Validation = Validation()

    def size(self) -> str:
        buffers = f" and {self.buffers:,} buffers" if self.buffers else ""
        return f"{self.parameters:,} {self.dtype} parameters{buffers}"


def set_up_custom(
    names: list[str], sites: Mapping[str, Any], local_nodes: list[int], seed: int
) -> Routine[tuple[Custom, list[int]]]:
    """The objective, and every site's rows. All start from the first site's point."""
    shapes = [_describe(name, site) for name, site in sites.items()]
    rows, same_start, validation = yield Gather(
        shapes, partial(_agree, names), item=Shape, reply=tuple[list[int], bool, Validation]
    )
    f = Custom(sites, local_nodes, rows, seed)
    f.start = start = _start(*next(iter(sites.items())))
    f.validation_rows = validation.rows
    f.score_names = validation.scores
    f.wants_optimizer = f.has_sample_loss or len(f.shapes) > 1 or validation.rows > 0
    if not same_start:
        f.start = (yield Sum(start[None] * (local_nodes[0] == 0))).astype(start.dtype)
    kept = f.buffers
    x = np.tile(f.start, (len(local_nodes), 1))
    if f.has_sample_loss and f.rows is not None:  # a whole pass would cost a network a share of its training
        few = np.arange(TRIAL_ROWS) * f.rows[:, None] // TRIAL_ROWS
        values, gradients = f.sample_loss(x, Sample(-1, few, np.ones(few.shape)))
    else:
        values, gradients = f.loss(x)
    if kept is not None:
        f.set_buffers(kept)
    for name, value, gradient in zip(sites, values, gradients, strict=True):
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            raise InputError(
                f"site {name}: the objective's value or gradient is NaN or infinite at the start"
            )
    return f, rows


def _describe(name: str, site: Any) -> Shape:
    with plug_in(f"site {name}: the objective"):
        if lacking := [part for part in ("start", "value", "gradient") if not hasattr(site, part)]:
            raise InputError(f"site {name}: the objective has no {' or '.join(lacking)}")
        start = _start(name, site)
        rows = getattr(site, "rows", None)
        buffers = getattr(site, "buffers", None)
        if rows is not None and not (isinstance(rows, Integral) and int(rows) > 0):
            raise InputError(f"site {name}: the objective's rows must be its number of terms, 1 or more")
        if buffers is not None and not (isinstance(buffers, np.ndarray) and buffers.ndim == 1):
            raise InputError(f"site {name}: the objective's buffers must be a flat array")
        layout = site.layout() if isinstance(site, OnePass) else repr(_shapes(site, len(start)))
        if sum(map(math.prod, _shapes(site, len(start)))) != len(start):
            raise InputError(
                f"site {name}: the objective's shapes must add up to its {len(start):,} parameters"
            )
        validation = describe_validation(name, site)
    return Shape(
        len(start),
        start.dtype.name,
        0 if buffers is None else len(buffers),
        layout,
        int(rows or 0),
        hashlib.sha256(start.tobytes()).hexdigest(),
        validation,
    )


def _shapes(site: Any, size: int) -> list[tuple[int, ...]]:
    return [tuple(map(int, shape)) for shape in getattr(site, "shapes", [[size]])]


def _start(name: str, site: Any) -> Array:
    with plug_in(f"site {name}: the objective's start"):
        start = np.asarray(site.start)
        start = start if start.dtype == np.float32 else start.astype(float)
    if start.ndim != 1 or not 0 < len(start) <= limits.PARAMETERS or not np.isfinite(start).all():
        raise InputError(
            f"site {name}: start must be a flat array of 1 to {limits.PARAMETERS:,} finite numbers"
        )
    return start


def _agree(names: list[str], shapes: list[Shape]) -> tuple[list[int], bool, Validation]:
    first = shapes[0]
    for name, shape in zip(names, shapes, strict=True):
        if shape.size() != first.size():
            raise InputError(f"site {name} has {shape.size()}, but site {names[0]} has {first.size()}")
        if shape.layout != first.layout:
            raise InputError(
                f"site {name}'s module differs from site {names[0]}'s in shapes or frozen values"
            )
    rows = [shape.rows for shape in shapes]
    if any(rows) and not all(rows):
        online = [name for name, count in zip(names, rows, strict=True) if not count]
        raise InputError(f"the objective is online at {listed(online)}, but has rows at the other sites")
    validation = agree_on_validation(names, [shape.validation for shape in shapes])
    return rows, all(shape.start == first.start for shape in shapes), validation
