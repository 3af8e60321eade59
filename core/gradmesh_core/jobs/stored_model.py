"""A fitted model as a job's option. Anyone may have written it, so a site checks it before any use."""

import json
from typing import Any, NamedTuple

import numpy as np

from gradmesh_core import limits
from gradmesh_core.data.derivation import Derivation
from gradmesh_core.data.features import Feature
from gradmesh_core.errors import InputError
from gradmesh_core.expressions import tree
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.outcome import strict_json
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.records import as_record

MAX_BYTES = 2 << 20  # as JSON, which is about 100,000 parameters. A job travels in one message


class Stored(NamedTuple):
    model: Model
    imputes: bool  # whether its fit filled in missing cells, or left their rows out
    where: str | None  # its fit's condition, only to show


def to_option(result: Any) -> dict[str, Any]:
    """From the Result of a fit that has a model."""
    # The oldest files do not say, but only a fit of complete rows has standard errors.
    options = result.job.get("options", {})
    missing = options.get("missing", "impute" if result.std_errors is None else "drop")
    record: dict[str, Any] = strict_json(result.model.to_record())
    record |= {"missing": missing, "where": options.get("where")}
    _check_size(record)
    return record


def stored_model(spec: Spec) -> Stored:
    record = spec.model
    if record is None:
        raise InputError("evaluate needs a model: the file of a fit")
    try:
        _check_size(record)
        _check_form(record)
        model = Model.from_record(record)
        _check_numbers(model)
        where = as_record(record.get("where"), str | None)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError("the model is damaged, or is of a later release; fit it again, or upgrade") from None
    return Stored(model, record.get("missing") != "drop" and not model.encoding.derivation.terms, where)


def _check_size(record: dict[str, Any]) -> None:
    if (size := len(json.dumps(record))) > MAX_BYTES:
        raise InputError(
            f"the model takes {size / 2**20:,.1f} MB, and a job can carry {MAX_BYTES >> 20} MB; "
            "score it at each site with `gradmesh predict`"
        )


def _check_form(record: dict[str, Any]) -> None:
    """Before anything is built, as a short record can describe a vast model."""
    encoding = record["encoding"]
    texts = [encoding["target"], *encoding["labels"], *encoding["positive"], *encoding.get("na", [])]
    as_record(texts, list[str])
    as_record(encoding["intercept"], bool)
    as_record(encoding["features"], list[Feature])
    derivation = encoding.get("derivation", {})
    for definition in derivation.get("definitions", []):
        tree.from_plain(definition, tree.Definition)
    terms = as_record(derivation, Derivation).terms
    degrees = [coding.factor.degree for term in terms for coding in term.codings]
    _require(max(degrees, default=0) <= limits.DEGREE and all(term.codings for term in terms))
    _require(sum(term.size for term in terms) <= limits.HESSIAN_PARAMETERS)
    _require(len(derivation.get("definitions", [])) <= limits.EXPRESSION_PARTS)
    _require(min(as_record(record["hidden"], list[int]), default=1) > 0)
    _require(0 <= as_record(encoding["width"], int) <= limits.MATRIX_COLUMNS)
    _require(len(encoding["labels"]) <= limits.CLASSES)


def _check_numbers(model: Model) -> None:
    encoding = model.encoding
    kept = encoding.kept
    _require(model.family.classifies == bool(encoding.labels) and encoding.columns > 0)
    _require(bool(encoding.positive) == model.family.binary)
    _require(kept.ndim == 1 and kept.shape == encoding.fills.shape)
    _require(bool(((kept >= 0) & (kept < encoding.width)).all() and np.isfinite(model.parameters).all()))


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("the model is not one that a fit could give")
