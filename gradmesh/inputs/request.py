"""From the arguments of a call or a command to a job: its shards, its Spec and its plug-ins."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradmesh.inputs.options import job_spec
from gradmesh.inputs.sites import Shards, sources_of
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.choice import check_algorithm
from gradmesh_core.jobs.options import whole
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.uses import refuse_idle_options
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS
from gradmesh_core.objectives.functions import FUNCTIONS
from gradmesh_core.objectives.user_code import OnePass

OWN = "own"  # what a job calls the objective objects that it was given


@dataclass(frozen=True)
class Request:
    """A job to run on this machine. `methods` has the user's own method, if any, by its name in the Spec."""

    shards: Shards
    spec: Spec
    methods: dict[str, Method]

    @classmethod
    def of(cls, shards: Any, options: Mapping[str, Any]) -> "Request":
        request = cls.as_given(shards, options)
        refuse_idle_options(request.spec)
        return request

    @classmethod
    def as_given(cls, shards: Any, options: Mapping[str, Any]) -> "Request":
        """It may have options that it has no use for."""
        options = dict(options)
        methods = {}
        if callable(method := options.get("algorithm")):
            options["algorithm"] = method_name(method)
            methods[options["algorithm"]] = method
        spec = spec_of(options)
        check_algorithm(spec, methods)
        request = cls(as_shards(shards), spec, methods)
        are_objectives = list(map(_is_objective, request.sources))
        if spec.objective not in (None, *FUNCTIONS) and not (spec.objective == OWN and any(are_objectives)):
            raise InputError(
                f"there is no objective {spec.objective!r:.60}; choose {' or '.join(FUNCTIONS)}, "
                "or in Python give your own objects as the shards"
            )
        if any(are_objectives) and not all(are_objectives):
            raise InputError("some shards are objectives and some are data; give one kind")
        if any(are_objectives):
            spec = replace(spec, objective=spec.objective or OWN)
            if isinstance(request.sources[0], OnePass) and spec.iterations and spec.tol is None:
                spec = replace(spec, tol=0.0)  # a network trains for its budget, and meets no tolerance
        return replace(request, spec=spec)

    @property
    def sources(self) -> list[Any]:
        return sources_of(self.shards)


def spec_of(options: Mapping[str, Any]) -> Spec:
    options = dict(options)
    config = options.pop("config", None)
    for name, value in options.items():
        if callable(value) or _is_objective(value):
            raise InputError(f"`{name}` takes a name or a value, not a {type(value).__name__}")
    return job_spec(options, config)


def method_name(method: Any) -> str:
    """The job's name for a user's method. A built-in's name gets a prefix, or the built-in would run."""
    name: str = getattr(getattr(method, "func", method), "__name__", type(method).__name__)
    return f"{OWN}-{name}" if name in ("auto", *SOLVERS, *GOSSIP) else name


def as_shards(given: Any) -> Shards:
    """A mapping stays one, a collection of shards becomes a list, and a single shard a list of one."""
    if isinstance(given, Mapping):
        return given
    single = isinstance(given, str | os.PathLike) or hasattr(given, "shape") or _is_objective(given)
    if single or is_pair(given) or not isinstance(given, Iterable):
        return [given]
    return list(given)


def is_pair(given: Any) -> bool:
    """Whether two things are X and y, and not two shards."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        return False
    y = given[1]
    if hasattr(y, "shape"):
        return len(y.shape) == 1 or y.shape[1:] == (1,) or (isinstance(given, tuple) and is_matrix(y))
    return isinstance(y, list | tuple | range) and not any(
        isinstance(item, list | tuple) or getattr(item, "shape", ()) for item in y[:1]
    )


def is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2


def count(name: str, value: Any) -> int | None:
    try:
        return None if value is None else whole(1)(value)
    except ValueError as error:
        raise InputError(f"`{name}` takes {error}, not {value!r:.60}") from None


def _is_objective(source: Any) -> bool:
    return any(callable(getattr(source, name, None)) for name in ("value", "gradient"))
