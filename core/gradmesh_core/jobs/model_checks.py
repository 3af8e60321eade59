"""A model from a file or from a job's option. Anyone may have written it, so it is checked before any use."""

import math
from itertools import pairwise
from typing import Any, NotRequired, TypedDict

import numpy as np

from gradmesh_core import limits
from gradmesh_core.data.derivation import Derivation
from gradmesh_core.data.features import Feature
from gradmesh_core.data.labels import Matching
from gradmesh_core.data.terms import Coding
from gradmesh_core.expressions import tree
from gradmesh_core.jobs.model import Model
from gradmesh_core.protocol.records import as_record, require


class EncodingRecord(TypedDict):
    target: str
    family: str
    labels: list[str]
    positive: list[str]
    intercept: bool
    features: list[Feature]
    width: int
    kept: list[int]
    fills: list[float]
    cells: NotRequired[int]
    matching: NotRequired[Matching]
    na: NotRequired[list[str]]
    derivation: NotRequired[Derivation]


class ModelRecord(TypedDict):
    encoding: EncodingRecord
    hidden: list[int]
    parameters: list[float]
    alpha: NotRequired[float | None]


def checked_model(record: Any) -> Model:
    """From JSON values. Raises one of `records.MALFORMED` if no fit could have given them."""
    _check_sizes(record)
    model = Model.from_record(record)
    encoding = model.encoding
    family = model.family
    require(family.classifies == bool(encoding.labels) and family.binary == bool(encoding.positive))
    require(len(model.classes) != 1 and encoding.columns > 0)
    require(model.alpha is None or (encoding.family == "negative-binomial" and 0 <= model.alpha < math.inf))
    require(encoding.kept.shape == encoding.fills.shape)
    require(((encoding.kept >= 0) & (encoding.kept < encoding.width)).all())
    require(np.isfinite(model.parameters).all() and np.isfinite(encoding.fills).all())
    codings = [coding for term in encoding.derivation.terms for coding in term.codings]
    for feature in [*encoding.features, *(coding.feature for coding in codings)]:
        _check_feature(feature)
    for coding in codings:
        _check_coding(coding)
    return model


def _check_sizes(record: Any) -> None:
    """Before anything is built, as a short record can describe a vast model."""
    definitions = record["encoding"].get("derivation", {}).get("definitions", [])
    require(len(definitions) <= limits.EXPRESSION_PARTS)
    for definition in definitions:
        tree.from_plain(definition, tree.Definition)
    typed: ModelRecord = as_record(record, ModelRecord)
    encoding = typed["encoding"]
    terms = encoding.get("derivation", Derivation()).terms
    require(all(term.codings for term in terms))
    require(sum(term.size for term in terms) <= limits.HESSIAN_PARAMETERS)
    require(all(0 < width <= limits.PARAMETERS for width in typed["hidden"]))
    require(0 <= encoding["width"] <= limits.MATRIX_COLUMNS)
    require(len(encoding["labels"]) <= limits.CLASSES)


def _check_feature(feature: Feature) -> None:
    known = len(feature.levels or ()) + len(feature.baselines)
    require(feature.levels is None or known)
    require(math.isfinite(feature.fill) and -1 <= feature.other < known and -1 <= feature.missing < known)


def _check_coding(coding: Coding) -> None:
    knots = coding.knots
    require(len(knots) >= 2 if coding.factor.kind in ("bs", "ns") else not knots)
    require(all(low < high for low, high in pairwise([-math.inf, *knots, math.inf])))
