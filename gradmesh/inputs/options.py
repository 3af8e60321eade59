"""A job's options as a user gives them, with any files that they name read here, on the user's side."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradmesh.inputs.graphs import as_data
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.options import DIGEST
from gradmesh_core.jobs.spec import Spec


class NamedModel(str):
    """The digest by which a job names an earlier model. On this side it still has that model's numbers."""

    numbers: Any


def models_of(spec: Spec) -> dict[str, Any]:
    """For sites on this machine, which have no copy of their own."""
    return {spec.init: spec.init.numbers} if isinstance(spec.init, NamedModel) else {}


def job_spec(options: Mapping[str, Any], config: str | Path | None = None) -> Spec:
    """`options` win over those in the TOML file `config`."""
    given = {name: value for name, value in options.items() if value is not None}
    merged = {}
    if config:
        kind = {"kind": given.get("kind")}
        spec = Spec.of(_with_files(_read_config(Path(config)), Path(config).parent) | kind)
        merged = replace(spec, tuned=()).changes() | dict.fromkeys(spec.tuned, "cv")
    return Spec.of(merged | _with_files(given, Path()))


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}") from error


def _with_files(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    if any(options.get(name) is not None for name in ("formula", "where", "define")):
        from gradmesh.inputs.trees import with_trees

        options = with_trees(options)
    return _with_model(_with_graph(options, folder), folder)


def _with_model(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`init` may be a model file, a result, or the digest in a job's record."""
    given = options.get("init")
    if given is None:
        return options
    from gradmesh_core.jobs.result import Result
    from gradmesh_core.jobs.warm_start import name_of, numbers_of

    if isinstance(given, str | os.PathLike) and not DIGEST.fullmatch(os.fspath(given)):
        given = Result.load(folder / given)
    if not isinstance(given, Result):
        return options
    name = NamedModel(name_of(given))
    name.numbers = numbers_of(given)
    return options | {"init": name}


def model_option(model: Any) -> dict[str, Any]:
    """A model file or a result, as the option that `evaluate` sends to the sites."""
    from gradmesh_core.jobs.result import Result
    from gradmesh_core.jobs.stored_model import to_option

    result = Result.load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(result, Result) or result.model is None:
        raise InputError("the model must be that of a fit to a table: its file, or in Python its result")
    return {"model": to_option(result)}


def _with_graph(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A job is data, so a file of edges or weights travels as its content."""
    if options.get("topology") is None:
        return options
    return options | {"topology": as_data(options["topology"], folder)}
