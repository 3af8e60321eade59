"""A job's result, with what a person at a prompt does next."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gradmesh.errors import in_python
from gradmesh.present import charts, figures
from gradmesh.present.sheets import comparison_summary, findings_summary
from gradmesh.present.summary import summary
from gradmesh_core import errors
from gradmesh_core.arrays import Array
from gradmesh_core.data.readers import read
from gradmesh_core.data.table import as_number, key, label_key
from gradmesh_core.errors import InputError
from gradmesh_core.jobs import comparison, findings
from gradmesh_core.jobs import result as core
from gradmesh_core.jobs.any_result import AnyResult
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.outcome import Outcome, load_any
from gradmesh_core.objectives.user_code import OnePass
from gradmesh_core.protocol.records import as_record, require
from gradmesh_core.wording import listed, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Text(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    __repr__ = str.__str__


@dataclass(frozen=True, repr=False, eq=False)
class Result(core.Result):
    """What `fit`, `simulate`, `load` and `Client.result` give."""

    labels: list[Any] | None = None  # the classes as the user gave them, if their text does not tell
    module: Any = None  # a trained copy of a TorchObjective's module

    def __repr__(self) -> str:
        warned = "; see its warnings" if self.warnings else ""
        return (
            f"<gradmesh.Result {self.status}: {printable(self.algorithm)}, {len(self.sites):,} sites, "
            f"{self.iterations:,} iterations, objective {self.objective:.6g}{warned}>"
        )

    def summary(self) -> str:
        """The report that the command line prints."""
        return Text(summary(self))

    @in_python()
    def plot(self, path: str | Path | None = None, *, x: str | None = None) -> "Figure":
        """Draw the trace. With `path`, also write it, as PNG, SVG or PDF.

        `x` is iteration, rounds, gradients, bytes or simulated_seconds, the default where the run has them.
        """
        return figures.present(figures.plot_trace(self.trace, self.algorithm, x), path)

    @property
    def classes(self) -> Array:
        """A classifier's labels, in the order of `predict_proba`'s columns; otherwise empty."""
        return np.array(self.labels or _labels_from_text(self.model.classes if self.model else []))

    def predict(self, X: Any) -> Array:
        """Each row's likeliest label, or its expected target. X is a path, a frame or a matrix."""
        means = self._means(X)
        return means if means.ndim == 1 else self.classes[means.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes`."""
        if self.model and not self.model.classes:
            raise InputError(f"a {self.family} model has no classes; use predict")
        return self._means(X)

    def to_json(self, *, named: bool = True) -> dict[str, Any]:
        storable = self.labels and self.classes.dtype.kind in "biufU"
        return super().to_json(named=named) | ({"labels": self.classes.tolist()} if storable else {})

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        result = super().from_document(document)
        if not len(result.classes):
            return result
        labels = document.get("labels")
        if labels is not None:
            as_record(labels, list[bool | float | str])
            pairs = zip(labels, result.classes.tolist(), strict=True)
            require(all(label_key(str(label)) == label_key(str(own)) for label, own in pairs))
        return replace(result, labels=labels)

    @in_python()
    def _means(self, X: Any) -> Array:
        if self.model is None:
            raise InputError(
                "there is no model: " + self.error
                if self.error
                else "this is the minimum of an objective, with no columns; see `parameters` or `module`"
            )
        encoding = self.model.encoding
        names = [feature.name for feature in encoding.features]
        by_position = encoding.width and hasattr(X, "columns")
        table = read(np.asarray(X) if by_position else X, **self.model.reading)
        if hasattr(X, "shape") and table.matrix is not None and not encoding.width:
            raise InputError(f"the model's columns have names ({listed(names)}); give a frame or a file")
        return self.model.means(self.model.scores(self.model.derived(table)))


@dataclass(frozen=True, repr=False, eq=False)
class Findings(findings.Findings):
    """What `describe`, `evaluate` and `survival` give. `content` has the numbers."""

    def __repr__(self) -> str:
        return findings_summary(self)

    def summary(self) -> str:
        """The tables that the command line prints."""
        return Text(findings_summary(self))

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw its curves. With `path`, also write them, as PNG, SVG or PDF."""
        return figures.present(charts.plot(self.content.charts()), path)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(comparison.Comparison):
    """What `compare` gives. `statistic`, `df` and `p_value` are None if `notes` say that there is no test."""

    def __repr__(self) -> str:
        return comparison_summary(self)

    def summary(self) -> str:
        """The tables that the command line prints."""
        return Text(comparison_summary(self))


class ConvergenceError(errors.ConvergenceError):
    """Training diverged, or stopped short of the optimum. `result` has its trace, but no model."""

    result: Result


def finish(result: AnyResult, sources: Sequence[Any] = ()) -> Any:
    """The Result or Findings of a job on these shards; ConvergenceError if a fit has no model."""
    if isinstance(result, findings.Findings):
        return Findings(**vars(result))
    finished = Result(**vars(result))
    if result.error:
        error = ConvergenceError(result.error)
        error.result = finished
        raise error
    if sources and isinstance(sources[0], OnePass):
        return replace(finished, module=sources[0].trained(result))
    return replace(finished, labels=_labels_as_given(result.model, sources)) if result.model else finished


def loaded(given: Any, *kinds: type[Outcome]) -> Any:
    """A result of one of these kinds, given as itself or as its file."""
    if isinstance(given, str | os.PathLike):
        return load_any(given, *kinds)
    if not isinstance(given, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"give a {wanted}, or its file, and not a {type(given).__name__}")
    return given


def _labels_from_text(classes: list[str]) -> list[Any]:
    """Labels from a file: numbers if all are numbers."""
    numbers = [number for label in classes if (number := as_number(label)) is not None]
    if len(numbers) < len(classes):
        return classes
    return list(map(int, numbers)) if all(number.is_integer() for number in numbers) else numbers


def _labels_as_given(model: Model, sources: Sequence[Any]) -> list[Any] | None:
    """The classes as the shards in memory have them, such as True or "007"."""
    if not model.classes or len(model.classes) < len(model.encoding.labels):  # `positive` made 0 and 1
        return None
    values = {value for source in sources for value in _targets(source, model.encoding.target)}
    spelled = {
        value.decode(errors="replace") if isinstance(value, bytes) else str(value): value for value in values
    }
    known = {label_key(text): spelled[text] for text in sorted(spelled)} | spelled
    labels = [known.get(label, known.get(label_key(label))) for label in model.classes]
    return None if None in labels or repr(labels) == repr(_labels_from_text(model.classes)) else labels


def _targets(source: Any, target: str) -> list[Any]:
    """The target values of a frame or an (X, y) pair; none for a path."""
    X, y = source if isinstance(source, tuple | list) and len(source) == 2 else (source, ())
    y = next((X[name] for name in getattr(X, "columns", ()) if key(str(name)) == key(target)), y)
    return y.to_list() if hasattr(y, "to_list") else np.ravel(y).tolist()
