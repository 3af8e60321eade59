"""What a job gives back, and the model file."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.flow import Flow
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.choice import may_gossip
from gradmesh_core.jobs.findings import study_named
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.outcome import Outcome, strict_json
from gradmesh_core.methods.measures import COLUMNS, widened
from gradmesh_core.protocol.records import as_record
from gradmesh_core.wording import Message

SUCCESS = ("converged", "completed")
NAMED_IN_FILE = 100_000  # parameters, past which the model file has them only as an array


@dataclass(frozen=True)
class Result(Outcome):
    FORMAT: ClassVar[str] = "gradmesh model"
    VERSION: ClassVar[int] = 2

    status: str  # converged, completed, not_converged or diverged
    algorithm: str
    reason: str  # why this algorithm
    family: str | None
    iterations: int
    rounds: int
    sites: list[dict[str, Any]]
    objective: float
    gradient_norm: float
    disagreement: float
    network: dict[str, Any]
    settings: dict[str, Any]  # those of a gossip method, as chosen
    notes: list[str]
    history: Array = field(repr=False)  # the trace: a row for each check, with `measures.COLUMNS`
    warnings: list[str] = field(default_factory=list)  # what is legal, but suspect
    automatic: bool = False  # whether gradmesh chose the algorithm
    job: dict[str, Any] = field(default_factory=dict)  # its id, date, version and resolved options
    default_penalty: bool = False  # whether gradmesh chose to penalise
    flow: Flow | None = None  # of the rows, if the model is of a table
    class_rows: list[int] = field(default_factory=list)  # training rows in each of a classifier's classes
    seconds: float = 0.0
    simulated_seconds: float | None = None  # on the links that `latency` and `bandwidth` describe
    error: str | None = None  # the cause, where the status is no success
    model: Model | None = field(default=None, repr=False)
    point: Array | None = field(default=None, repr=False)  # in place of a model, for other objectives
    buffers: Array | None = field(default=None, repr=False)
    std_errors: Array | None = field(default=None, repr=False)  # in the order of `parameters`
    covariance: Array | None = field(default=None, repr=False)  # likewise
    rows_mark: int | None = None  # of a fit with errors: the same for two fits if their rows and targets are
    cross_validation: Any = field(default=None, repr=False)  # the Content that `evaluate` finds
    statistics: dict[str, float] | None = None
    holdout: dict[str, float] | None = None
    validation: list[dict[str, float]] = field(default_factory=list, repr=False)  # a network's, at each check

    @property
    def rows(self) -> int:
        return sum(site["rows"] for site in self.sites)

    @property
    def gossiped(self) -> bool:
        compressed = self.settings.get("compress", "").startswith(("lowrank", "int8"))
        return len(self.sites) > 1 and may_gossip(self.algorithm) and not compressed

    @property
    def parameters(self) -> Array:
        """The answer as one flat array; empty if the job did not succeed."""
        return self.model.parameters if self.model else np.zeros(0) if self.point is None else self.point

    @property
    def coefficients(self) -> dict[str, Any]:
        """By column name, on the original scale; for softmax, by class and then name. Empty for a network."""
        return self.by_name(self.parameters)

    @property
    def trace(self) -> dict[str, Array]:
        """The measures at each check, by name. Those that the run could not know are left out."""
        columns = dict(zip(COLUMNS, widened(self.history).T, strict=True))
        scores = {check["iteration"]: check for check in self.validation}
        for name in self.validation[0] if scores else ():
            columns[name] = np.array([scores[k].get(name) for k in columns["iteration"]], dtype=float)
        return {name: values for name, values in columns.items() if not np.isnan(values).all()}

    def by_name(self, values: Array) -> dict[str, Any]:
        """Numbers in the order of `parameters`, laid out as `coefficients` is."""
        if self.model is None:
            return {str(position + 1): value for position, value in enumerate(values.tolist())}
        if self.model.hidden:
            return {}
        names = self.model.encoding.names()
        encoding = self.model.encoding
        layers = [dict(zip(names, row, strict=True)) for row in values.reshape(encoding.outputs, -1).tolist()]
        return dict(zip(encoding.labels, layers, strict=True)) if len(layers) > 1 else layers[0]

    def tests(self) -> dict[str, Array]:
        """Each coefficient's t (linear) or z value, two-sided p-value and 95% interval."""
        if self.std_errors is None or self.statistics is None:
            return {}
        from scipy import special

        with np.errstate(all="ignore"):
            ratio = self.parameters / self.std_errors
        if self.model and self.model.family.estimates_dispersion:
            df = self.statistics["residual_df"]
            name = "t_values"
            tail = special.stdtr(df, -np.abs(ratio))
            reach = special.stdtrit(df, 0.975)
        else:
            name = "z_values"
            tail = special.ndtr(-np.abs(ratio))
            reach = special.ndtri(0.975)
        intervals = self.parameters[:, None] + np.outer(self.std_errors, [-reach, reach])
        return {name: ratio, "p_values": 2 * tail, "lower_95": intervals[:, 0], "upper_95": intervals[:, 1]}

    def to_json(self, *, named: bool = True) -> dict[str, Any]:
        """The result as `--json` prints it. A number that is not finite is null."""
        keys = (
            "status", "warnings", "algorithm", "reason", "family", "iterations", "rounds", "seconds", "rows",
            "sites", "objective", "gradient_norm", "disagreement", "network", "settings", "notes", "job",
        )  # fmt: skip
        found = {key: getattr(self, key) for key in keys}
        found |= {key: value for key in ("error", "statistics", "holdout") if (value := getattr(self, key))}
        if self.simulated_seconds is not None:
            found["simulated_seconds"] = self.simulated_seconds
        if self.model and self.class_rows:
            found["class_rows"] = dict(zip(self.model.classes, self.class_rows, strict=True))
        parts = {"flow": self.flow, "cross_validation": self.cross_validation}
        found |= {key: msgspec.to_builtins(part) for key, part in parts.items() if part}
        found = strict_json(found)
        if named:
            found["coefficients"] = self.coefficients
            errors = {} if self.std_errors is None else {"std_errors": self.std_errors, **self.tests()}
            found |= {"std_errors": {}} | {
                key: strict_json(self.by_name(values)) for key, values in errors.items()
            }
        return found

    def to_record(self) -> dict[str, Any]:
        """Arrays and JSON values, for the wire."""
        record = {item.name: getattr(self, item.name) for item in fields(Result)}
        record["flow"] = msgspec.to_builtins(self.flow)
        record["cross_validation"] = msgspec.to_builtins(self.cross_validation)
        record["model"] = self.model and self.model.to_record()
        return record | ({"error_parts": Message(self.error).parts} if self.error else {})

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        arrays: dict[str, Any] = {
            key: np.asarray(value, dtype=getattr(value, "dtype", float))
            for key in ("history", "point", "buffers", "std_errors", "covariance")
            if (value := record.get(key)) is not None
        }
        arrays["model"] = record["model"] and Model.from_record(record["model"])
        arrays["flow"] = as_record(record.get("flow"), Flow | None)
        if scores := record.get("cross_validation"):
            arrays["cross_validation"] = as_record(scores, study_named("evaluate").CONTENT)
        values = {"automatic": record["reason"] != "it was asked for"} | record | arrays  # version 1 lacks it
        if parts := values.pop("error_parts", None):
            values["error"] = Message.from_parts(parts)
        return cls(**values)

    def to_file(self) -> bytes:
        """The model file: versioned JSON. `record` is what `load` reads; the rest is for people."""
        if self.status not in SUCCESS:
            raise InputError(f"there is no model to save: {self.error}")
        document = {"format": self.FORMAT, "version": self.VERSION}
        document |= self.to_json(named=len(self.parameters) <= NAMED_IN_FILE)
        document["record"] = strict_json(self.to_record())
        return json.dumps(document, allow_nan=False).encode()
