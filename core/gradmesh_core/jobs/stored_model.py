"""A fitted model as a job's option."""

import json
from typing import Any, NamedTuple

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.model_checks import checked_model
from gradmesh_core.jobs.outcome import strict_json
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.records import MALFORMED, as_record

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
        model = checked_model(record)
        where = as_record(record.get("where"), str | None)
    except InputError:
        raise
    except MALFORMED:
        raise InputError("the model is damaged, or is of a later release; fit it again, or upgrade") from None
    return Stored(model, record.get("missing") != "drop" and not model.encoding.derivation.terms, where)


def _check_size(record: dict[str, Any]) -> None:
    if (size := len(json.dumps(record))) > MAX_BYTES:
        raise InputError(
            f"the model takes {size / 2**20:,.1f} MB, and a job can carry {MAX_BYTES >> 20} MB; "
            "score it at each site with `gradmesh predict`"
        )
