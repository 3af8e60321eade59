"""A user's own objective: one small object for each site."""

import math
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from gradmesh_core import limits
from gradmesh_core.arrays import Array
from gradmesh_core.errors import GradmeshError, InputError
from gradmesh_core.objectives.base import Objective, Sample
from gradmesh_core.protocol.requests import Gather, Routine, Sum
from gradmesh_core.wording import listed

NOT_THEIRS = ("contextlib", "torch", "gradmesh", "gradmesh_agent", "gradmesh_core")  # in a traceback


class LocalObjective(Protocol):
    """One site's function of a flat vector x, which it must leave as it is.

    A finite sum also has `rows`, its number of terms, and sites count in proportion to it. Without `rows`
    the objective is online, and sites count equally. An optional flat array `buffers`, which the object
    updates in place, is checkpointed with the run and averaged at its end.
    """

    @property
    def start(self) -> Array:
        """The starting point; the first site's is used. If it is float32, so is the whole run."""

    def value(self, x: Array) -> float:
        """The mean loss at x."""

    def gradient(self, x: Array, sample: Any) -> Array:
        """The gradient of `value` if `sample` is None, and otherwise an unbiased estimate of it.

        A finite sum's sample is an array of row numbers; an online one's is a seeded NumPy Generator.
        """


class OnePass(ABC):
    """A finite sum over a user's model, whose value and gradient come from one pass, as PyTorch's do."""

    @abstractmethod
    def evaluate(self, x: Array, rows: Array | None, seed: int, share: float) -> tuple[float, Array]:
        """The mean loss of these rows, or of all, and its gradient in a new array; both times `share`."""

    @abstractmethod
    def layout(self) -> str:
        """A digest of what x does not hold, but every site must have alike."""

    @abstractmethod
    def trained(self, result: Any) -> Any:
        """The user's model with the result's parameters."""

    def value(self, x: Array) -> float:
        return self.evaluate(x, None, 0, 1.0)[0]

    def gradient(self, x: Array, sample: Array | None = None) -> Array:
        return self.evaluate(x, sample, 0, 1.0)[1]


@contextmanager
def plug_in(what: str) -> Iterator[None]:
    """Name a user's code that raises. Its message may quote data, so that part stays at the site."""
    try:
        yield
    except GradmeshError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            f", in {frame.f_code.co_name} at line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] not in NOT_THEIRS
        ]
        raise InputError(
            f"{what} raised {type(error).__name__}", "".join([str(error), *lines[:1]])
        ) from error


class Custom(Objective):
    def __init__(self, sites: Mapping[str, Any], held: list[int], rows: list[int], seed: int) -> None:
        """`rows` has every site's count, or zeros for an online objective."""
        self.names, self.sites, self.held, self.seed = list(sites), list(sites.values()), held, seed
        self.rows = np.array(rows)[held] if any(rows) else None
        self.shares = [len(rows) * rows[i] / sum(rows) if any(rows) else 1.0 for i in held]
        self.spoilt: set[str] = set()  # sites that gave NaN or infinity at a finite point
        self._latest: Sample | None = None

    def loss(self, x: Array) -> tuple[Array, Array]:
        return self._at_each(x, None, valued=True)

    def loss_gradient(self, x: Array, sample: Sample | None = None) -> Array:
        """A sample moves the buffers once, though SVRG and SARAH take it to a second, older point."""
        kept = self.buffers if sample is not None and sample is self._latest else None
        self._latest, gradients = sample, self._at_each(x, sample, valued=False)[1]
        if kept is not None:
            self.set_buffers(kept)
        return gradients

    def blame(self) -> Routine[str]:
        """The end of a failed run's message: where its NaNs came from, if an objective made them."""
        found = yield Gather([name if name in self.spoilt else None for name in self.names], list)
        names = [name for name in found if name]
        return f". The objective gave NaN or infinity at site {listed(names)}" if names else ""

    def _at_each(self, x: Array, sample: Sample | None, valued: bool) -> tuple[Array, Array]:
        values, gradients = np.zeros(len(x)), []
        sample = None if sample is None or sample.noise is not None else sample
        for i, (name, site) in enumerate(zip(self.names, self.sites, strict=True)):
            if isinstance(site, OnePass):
                seed = hash((self.seed, self.held[i], sample.number + 1 if sample else 0))
                with plug_in(f"site {name}: the module, loss or dataset"):
                    values[i], gradient = site.evaluate(x[i], self._drawn(i, sample), seed, self.shares[i])
                finite = math.isfinite(values[i])
            else:
                values[i], gradient = self._ask(i, x[i], self._drawn(i, sample), valued)
                finite = math.isfinite(values[i]) and bool(np.isfinite(gradient).all())
            if not finite and np.isfinite(x[i]).all():
                self.spoilt.add(name)
            gradients.append(gradient)
        return values, gradients[0][None] if len(x) == 1 else np.stack(gradients)

    def _ask(self, i: int, x: Array, drawn: Any, valued: bool) -> tuple[float, Array]:
        """The gradient is always a copy, so the user may reuse an array."""
        where, site, value = f"site {self.names[i]}: the objective's", self.sites[i], 0.0
        x.flags.writeable = False  # of this view alone
        if valued:
            with plug_in(f"{where} value"):
                given = site.value(x)
                if np.shape(given):
                    raise InputError(f"{where} value has shape {np.shape(given)}; give one number")
                value = float(given)
        with plug_in(f"{where} gradient"):
            gradient = np.asarray(site.gradient(x, drawn), dtype=x.dtype)
        if gradient.shape != x.shape:
            raise InputError(f"{where} gradient has shape {gradient.shape}, but x has {x.shape}")
        return value * self.shares[i], gradient * self.shares[i]

    def _drawn(self, i: int, sample: Sample | None) -> Any:
        if sample is None:
            return None
        if sample.rows is None or sample.weights is None:
            return np.random.default_rng([self.seed, self.held[i], sample.number, 4])
        return sample.rows[i][sample.weights[i] > 0]

    @property
    def buffers(self) -> Array | None:
        if getattr(self.sites[0], "buffers", None) is None:
            return None
        return np.array([site.buffers for site in self.sites])

    def set_buffers(self, values: Array) -> None:
        for site, own in zip(self.sites, values, strict=True):
            site.buffers[:] = own


def set_up_custom(
    names: list[str], sites: Mapping[str, Any], held: list[int], seed: int
) -> Routine[tuple[Custom, list[int]]]:
    """The objective, and every site's rows. All start from the first site's point."""
    shapes = [_describe(name, site) for name, site in sites.items()]
    rows = yield Gather(shapes, partial(_agree, names))
    f, start = Custom(sites, held, rows, seed), _start(*next(iter(sites.items())))
    f.start = (yield Sum(start[None] * (held[0] == 0))).astype(start.dtype)
    kept = f.buffers
    values, gradients = f.loss(np.tile(f.start, (len(held), 1)))
    if kept is not None:
        f.set_buffers(kept)
    for name, value, gradient in zip(sites, values, gradients, strict=True):
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            raise InputError(
                f"site {name}: the objective's value or gradient is NaN or infinite at the start"
            )
    return f, rows


def _describe(name: str, site: Any) -> list[Any]:
    """What every site must have alike, and then this one's rows."""
    with plug_in(f"site {name}: the objective"):
        if lacking := [part for part in ("start", "value", "gradient") if not hasattr(site, part)]:
            raise InputError(f"site {name}: the objective has no {' or '.join(lacking)}")
        start, rows, buffers = _start(name, site), getattr(site, "rows", None), getattr(site, "buffers", None)
        if rows is not None and not (isinstance(rows, Integral) and int(rows) > 0):
            raise InputError(f"site {name}: the objective's rows must be its number of terms, 1 or more")
        if buffers is not None and not (isinstance(buffers, np.ndarray) and buffers.ndim == 1):
            raise InputError(f"site {name}: the objective's buffers must be a flat array")
        layout = site.layout() if isinstance(site, OnePass) else None
    return [len(start), start.dtype.name, 0 if buffers is None else len(buffers), layout, int(rows or 0)]


def _start(name: str, site: Any) -> Array:
    with plug_in(f"site {name}: the objective's start"):
        start = np.asarray(site.start)
        start = start if start.dtype == np.float32 else start.astype(float)
    if start.ndim != 1 or not 0 < len(start) <= limits.PARAMETERS or not np.isfinite(start).all():
        raise InputError(
            f"site {name}: start must be a flat array of 1 to {limits.PARAMETERS:,} finite numbers"
        )
    return start


def _agree(names: list[str], shapes: list[list[Any]]) -> list[int]:
    def told(shape: list[Any]) -> str:
        return f"{shape[0]:,} {shape[1]} parameters" + (f" and {shape[2]:,} buffers" if shape[2] else "")

    for name, shape in zip(names, shapes, strict=True):
        if shape[:3] != shapes[0][:3]:
            raise InputError(f"site {name} has {told(shape)}, but site {names[0]} has {told(shapes[0])}")
        if shape[3] != shapes[0][3]:
            raise InputError(
                f"site {name}'s module differs from site {names[0]}'s in shapes or frozen values"
            )
    rows = [shape[4] for shape in shapes]
    if any(rows) and not all(rows):
        online = [name for name, count in zip(names, rows, strict=True) if not count]
        raise InputError(f"the objective is online at {listed(online)}, but has rows at the other sites")
    return rows
