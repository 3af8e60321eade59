"""What a job gives back, and the model file."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.flow import Flow
from gradmesh_core.errors import InputError
from gradmesh_core.jobs import effects
from gradmesh_core.jobs.choice import may_gossip
from gradmesh_core.jobs.findings import study_named
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.outcome import Outcome, strict_json
from gradmesh_core.jobs.result_checks import check_content, checked_fit
from gradmesh_core.limits import COVARIANCE_PARAMETERS
from gradmesh_core.methods.measures import COLUMNS, widened
from gradmesh_core.protocol.records import as_record
from gradmesh_core.wording import Message

SUCCESS = ("converged", "completed")
NAMED_IN_FILE = 100_000  # parameters, past which the model file has them only as an array
NAMED_COVARIANCE = 200  # parameters, past which the model file has it only as an array
PENALTIES = {"l2": "ridge (L2)", "l1": "lasso (L1)", "nonconvex": "non-convex"}


@dataclass(frozen=True)
class Result(Outcome):
    FORMAT: ClassVar[str] = "gradmesh model"
    VERSION: ClassVar[int] = 3
    CHECKSUM_SINCE: ClassVar[int] = 3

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
    statistics: dict[str, Any] | None = None
    holdout: dict[str, float] | None = None
    validation: list[dict[str, float]] = field(default_factory=list, repr=False)  # a network's, at each check

    @property
    def rows(self) -> int:
        return sum(site["rows"] for site in self.sites)

    @property
    def options(self) -> dict[str, Any]:
        """As the job ran. A model file of version 1 has none."""
        return self.job.get("options", {})

    @property
    def penalised(self) -> bool:
        return any(self.options.get(name) for name in PENALTIES)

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

    @property
    def test_df(self) -> float | None:
        """The degrees of freedom of a linear model's t and F tests. Other families use z and χ²."""
        if not (self.model and self.statistics and self.model.family.estimates_dispersion):
            return None
        clusters = self.statistics.get("clusters")
        return clusters - 1 if clusters else self.statistics["residual_df"]

    @property
    def reach_95(self) -> float:
        """How many standard errors a 95% interval reaches to either side."""
        from scipy import special

        return effects.Z_95 if self.test_df is None else float(special.stdtrit(self.test_df, 0.975))

    def tests(self) -> dict[str, Array]:
        """Each coefficient's t (linear) or z value, two-sided p-value and 95% interval."""
        if self.std_errors is None or self.statistics is None:
            return {}
        from scipy import special

        with np.errstate(all="ignore"):
            ratio = self.parameters / self.std_errors
        if (df := self.test_df) is not None:
            name = "t_values"
            tail = special.stdtr(df, -np.abs(ratio))
        else:
            name = "z_values"
            tail = special.ndtr(-np.abs(ratio))
        intervals = self.parameters[:, None] + np.outer(self.std_errors, [-self.reach_95, self.reach_95])
        return {name: ratio, "p_values": 2 * tail, "lower_95": intervals[:, 0], "upper_95": intervals[:, 1]}

    @property
    def ratio_name(self) -> str:
        """What `ratios` are, such as "odds ratio"; empty if the model has none."""
        return effects.ratio_name(self.model) if self.model else ""

    def ratio_arrays(self) -> effects.Ratios:
        assert self.model is not None
        return effects.ratios(self.model, self.std_errors, self.covariance)

    @property
    def ratios(self) -> dict[str, Any]:
        """By name, each `ratio`, and with standard errors its `lower_95` and `upper_95`.

        The intercept and the pieces of a curve have none. Softmax's are by class, each against the first.
        """
        if not self.ratio_name:
            return {}
        assert self.model is not None
        encoding = self.model.encoding
        arrays = {
            key: each for key, each in self.ratio_arrays()._asdict().items() if not np.isnan(each).all()
        }
        names = encoding.names()
        layers: list[dict[str, Any]] = [{} for _ in range(encoding.outputs)]
        for position in np.flatnonzero(~np.isnan(arrays.get("ratio", []))).tolist():
            layer, column = divmod(position, len(names))
            layers[layer][names[column]] = {key: float(each[position]) for key, each in arrays.items()}
        return dict(zip(encoding.labels[1:], layers[1:], strict=True)) if len(layers) > 1 else layers[0]

    @property
    def joint_tests(self) -> dict[str, dict[str, Any]]:
        """By term, Wald's test that its coefficients are all 0: `statistic` (χ², or F), `df`, `p_value`."""
        if self.model is None or self.covariance is None:
            return {}
        tests = effects.joint_tests(self.model, self.covariance, self.test_df)
        return {term: test._asdict() for term, test in tests.items()}

    def _effects(self) -> dict[str, Any]:
        """For `to_json`, those that this model has and is small enough for."""
        found: dict[str, Any] = {}
        if self.ratio_name and len(self.parameters) <= NAMED_IN_FILE:
            found |= {"ratio_name": self.ratio_name, "ratios": self.ratios}
        if (covariance := self._kept_covariance) is not None:
            found["joint_tests"] = self.joint_tests
            if len(covariance) <= NAMED_COVARIANCE:
                found["covariance"] = self.by_name(np.array([self.by_name(row) for row in covariance]))
        return strict_json(found)

    @property
    def _kept_covariance(self) -> Array | None:
        return self.covariance if len(self.parameters) <= COVARIANCE_PARAMETERS else None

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
            classes = self.model.classes or ["censored", "event"]  # Cox's model predicts no class
            found["class_rows"] = dict(zip(classes, self.class_rows, strict=True))
        parts = {"flow": self.flow, "cross_validation": self.cross_validation}
        found |= {key: msgspec.to_builtins(part) for key, part in parts.items() if part}
        found = strict_json(found)
        if named:
            found["coefficients"] = self.coefficients
            errors = {} if self.std_errors is None else {"std_errors": self.std_errors, **self.tests()}
            found |= {"std_errors": {}} | {
                key: strict_json(self.by_name(values)) for key, values in errors.items()
            }
            found |= self._effects()
        return found

    def to_record(self) -> dict[str, Any]:
        """Arrays and JSON values, for the wire."""
        record = {item.name: getattr(self, item.name) for item in fields(Result)}
        record["covariance"] = self._kept_covariance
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

    def to_document(self) -> dict[str, Any]:
        """The model file's content. `record` is what `load` reads; the rest is for people."""
        if self.status not in SUCCESS:
            raise InputError(f"there is no model to save: {self.error}")
        readable = self.to_json(named=len(self.parameters) <= NAMED_IN_FILE)
        return readable | {"record": strict_json(self.to_record(), keep_long=True)}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        result = cls.from_record(checked_fit(document["record"]))
        if result.cross_validation:
            check_content(result.cross_validation)
        return result

    def agrees_with(self, document: dict[str, Any]) -> bool:
        """What is there for people repeats most of `record`."""
        copies = document["record"] | {"rows": self.rows}
        for key in ("class_rows", "covariance"):  # these are laid out otherwise
            copies.pop(key, None)
        if "coefficients" in document:
            errors = {} if self.std_errors is None else strict_json(self.by_name(self.std_errors))
            copies |= {"coefficients": self.coefficients, "std_errors": errors}
        return all(document[key] == copies[key] for key in document.keys() & copies.keys())
