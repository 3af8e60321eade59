"""The keywords of the Python functions, for type checkers and `help`: the Spec's, and a few more.

Nothing makes an instance of these classes. Each names only what it adds to the Spec or takes more widely.
"""
# mypy: disable-error-code="assignment"

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar

from gradmesh_core.jobs.spec import Spec

if TYPE_CHECKING:
    from gradmesh_core.arrays import Array
    from gradmesh_core.jobs.result import Result

P = ParamSpec("P")
First = TypeVar("First")
Answer = TypeVar("Answer")
File: TypeAlias = str | PathLike[str]
Names: TypeAlias = str | float | Iterable[str | float]
Amounts: TypeAlias = float | str | Mapping[str, float | str]
Texts: TypeAlias = str | Sequence[str]
Algorithm: TypeAlias = str | Callable[..., Any]
Graph: TypeAlias = "File | Mapping[str, Any] | Array | Networkx | Sequence[Graph]"


class Networkx(Protocol):
    def is_directed(self) -> bool: ...


@dataclass(frozen=True, kw_only=True)
class Job(Spec):
    target: str | int | None = None
    formula: str | None = None
    where: Texts | None = None
    define: Texts | Mapping[str, str] = ()
    levels: Texts | Mapping[str, Names] = ()
    l1: float | str = 0.0
    l2: float | str | None = None
    positive: Names = ()
    drop: Names = ()
    categorical: Names = ()
    na: Names | Mapping[str, Names] = ()
    as_is: Names = ()
    hidden: int | Iterable[int] = ()
    init: "File | Result | None" = None
    topology: Graph = "auto"
    latency: Amounts | None = None
    bandwidth: Amounts | None = None
    config: File | None = None


@dataclass(frozen=True, kw_only=True)
class Simulated(Job):
    algorithm: Algorithm = "auto"
    threads: int = 1
    progress: bool = False
    callback: Callable[[dict[str, float]], object] | None = None


@dataclass(frozen=True, kw_only=True)
class Fitted(Simulated):
    processes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Submitted(Job):
    agents: int | None = None
    sites: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Swept(Job):
    algorithm: Algorithm | Mapping[str, Any] | Iterable[Algorithm | Mapping[str, Any]] = Spec.algorithm
    topology: "Graph | Iterable[Graph]" = "auto"
    step: float | str | Iterable[float | str] = Spec.step
    seed: int | Iterable[int] = Spec.seed
    vary: Mapping[str, Iterable[Any]] | None = None
    processes: int | None = None
    dask: Any = None
    progress: bool = False


@dataclass(frozen=True, kw_only=True)
class Study:
    where: Texts | None = None
    define: Texts | Mapping[str, str] = ()
    by: str | None = None
    levels: Texts | Mapping[str, Names] = ()
    na: Names | Mapping[str, Names] = ()
    as_is: Names = ()
    min_count: int = Spec.min_count
    nodes: int | None = None
    split: str | None = None
    seed: int = Spec.seed
    topology: Graph = "auto"
    grace: float = Spec.grace
    config: File | None = None


@dataclass(frozen=True, kw_only=True)
class Described(Study):
    columns: Names = ()
    drop: Names = ()
    categorical: Names = ()


@dataclass(frozen=True, kw_only=True)
class Survived(Study):
    time: str | None = None
    event: str | None = None
    positive: Names = ()


def takes(
    keywords: Callable[P, object],
) -> Callable[[Callable[Concatenate[First, ...], Answer]], Callable[Concatenate[First, P], Answer]]:
    """Give a function of one argument and `**options` the keywords of a class above."""

    def sign(function: Any) -> Any:
        first = next(iter(inspect.signature(function).parameters.values()))
        rest = inspect.signature(keywords).parameters.values()
        named = (item.replace(kind=item.KEYWORD_ONLY, annotation=item.empty) for item in rest)
        function.__signature__ = inspect.Signature([first.replace(annotation=first.empty), *named])
        return function

    return sign
