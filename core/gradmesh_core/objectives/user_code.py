"""What a user's own objective must offer, and how errors in a user's code are reported."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from gradmesh_core.arrays import Array
from gradmesh_core.errors import GradmeshError, InputError

LIBRARIES = ("contextlib", "torch", "gradmesh", "gradmesh_agent", "gradmesh_core")  # not the user's code


class LocalObjective(Protocol):
    """One site's function of a flat vector x, which it must leave as it is.

    A finite sum also has `rows`, its number of terms, and sites count in proportion to it. Without `rows`
    the objective is online, and sites count equally. An optional flat array `buffers`, which the object
    updates in place, is checkpointed with the run and averaged at its end. Optional `shapes` are those of
    the tensors that x holds, in order, for `muon` and `lowrank`.

    To be scored while it trains, it has `validation_rows`, and `validate(x)`, which gives a dict of means
    over those rows: the "loss", and one for each name in an optional `metrics`.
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

    rows: int

    @abstractmethod
    def evaluate(self, x: Array, rows: Array | None, seed: int, share: float) -> tuple[float, Array]:
        """The mean loss of these rows, or of all, and its gradient in a new array; both times `share`."""

    @abstractmethod
    def layout(self) -> str:
        """A digest of what x does not hold, but every site must have alike."""

    @abstractmethod
    def batch_norm_inputs(self, x: Array, rows: Array) -> list[Array]:
        """For each layer with batch norm: its input's mean and mean square in each row, (m, 2, channels)."""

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
            if frame.f_globals.get("__name__", "").partition(".")[0] not in LIBRARIES
        ]
        raise InputError(
            f"{what} raised {type(error).__name__}", "".join([str(error), *lines[:1]])
        ) from error
