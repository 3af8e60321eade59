"""Two fits of the same rows: their AICs, and a likelihood-ratio test if one lies within the other."""

from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

from gradmesh_core.data.computing import SITE
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.data.table import key
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import spelled_name
from gradmesh_core.jobs.exhibits import Sheet
from gradmesh_core.jobs.nesting import MOST_COLUMNS, lies_within, meaning
from gradmesh_core.jobs.outcome import Outcome
from gradmesh_core.jobs.result import Result
from gradmesh_core.protocol.records import as_record, require
from gradmesh_core.wording import listed, option

COUNTS = ("poisson", "negative-binomial")  # the first is the second with no extra dispersion
ROUNDING = 1e-8  # of a log-likelihood, relative to its size


@dataclass(frozen=True)
class Compared:
    model: str  # its formula, or the like
    family: str
    parameters: int
    log_likelihood: float
    aic: float


@dataclass(frozen=True)
class Comparison(Outcome):
    FORMAT: ClassVar[str] = "gradmesh comparison"
    VERSION: ClassVar[int] = 2
    CHECKSUM_SINCE: ClassVar[int] = 2

    models: list[Compared]  # the one with fewer parameters first
    rows: int
    statistic: float | None = None  # 2(ℓ₂ − ℓ₁); these three are None if there is no test
    df: int | None = None
    p_value: float | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def sheets(self) -> list[Sheet]:
        headings = ["model", "family", "parameters", "log-likelihood", "AIC"]
        rows = [
            [
                each.model,
                each.family,
                f"{each.parameters:,}",
                f"{each.log_likelihood:,.3f}",
                f"{each.aic:,.3f}",
            ]
            for each in self.models
        ]
        models = Sheet(f"Two models of the same {self.rows:,} rows", headings, rows, labels=2)
        if self.statistic is None:
            return [models]
        test = [f"{self.statistic:.6g}", str(self.df), f"{self.p_value:.3g}"]
        return [models, Sheet("Likelihood-ratio test", ["χ²", "df", "p"], [test], labels=0)]

    def to_json(self) -> dict[str, Any]:
        return {"status": "completed", **self.to_record()}

    def to_record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**vars(as_record(record, Comparison)))

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        found = cls.from_record(document["record"])
        require(len(found.models) == 2)
        require((found.statistic is None) == (found.df is None) == (found.p_value is None))
        return found


def compare(first: Result, second: Result) -> Comparison:
    """In either order. Raises InputError if their likelihoods cannot be compared at all."""
    _refuse_unfit("the first", first)
    _refuse_unfit("the second", second)
    _refuse_unlike(first, second)
    inner, outer = sorted([first, second], key=lambda result: _compared(result).parameters)
    small, large = models = [_compared(inner), _compared(outer)]
    warnings = list(dict.fromkeys(map(str, [*inner.warnings, *outer.warnings])))
    if cause := _why_no_test(inner, outer):
        notes = [f"no likelihood-ratio test, as {cause}; the lower AIC is the better"]
        return Comparison(models, inner.rows, notes=notes, warnings=warnings)
    from scipy.special import chdtrc

    statistic = max(2 * (large.log_likelihood - small.log_likelihood), 0.0)
    df = large.parameters - small.parameters
    p_value = float(chdtrc(df, statistic))
    notes = []
    if small.family != large.family:
        p_value = (p_value + (float(chdtrc(df - 1, statistic)) if df > 1 else statistic == 0)) / 2
        notes.append(
            f"the dispersion cannot be under 0, so p is from an equal mixture of χ²({df - 1}) and χ²({df})"
        )
    return Comparison(models, inner.rows, statistic, df, p_value, notes, warnings)


def formula_of(result: Result) -> str:
    """As given; or for a fit of all columns, the like."""
    encoding = _encoding(result)
    names = [*(feature.name for feature in encoding.features), *map(str, encoding.kept[:9] + 1)]
    more = " + …" if len(names) > 8 else ""
    return result.options.get("formula") or f"{encoding.target} ~ {' + '.join(names[:8]) or '1'}{more}"


def _encoding(result: Result) -> Encoding:
    assert result.model is not None
    return result.model.encoding


def _compared(result: Result) -> Compared:
    assert result.statistics is not None
    log_likelihood = result.statistics["log_likelihood"]
    aic = result.statistics["aic"]
    parameters = round(aic / 2 + log_likelihood)
    return Compared(formula_of(result), _encoding(result).family, parameters, log_likelihood, aic)


def _refuse_unfit(which: str, result: Result) -> None:
    if result.model is None or result.model.hidden:
        raise InputError(f"{which} is not a regression model, so it has no likelihood to compare")
    if result.penalised:
        raise InputError(
            f"{which} model is penalised, so its likelihood is not the greatest; fit it with a "
            + option("formula") + " and no penalty, or with " + option("l2") + " 0"
        )  # fmt: skip
    if not result.statistics or result.statistics.get("log_likelihood") is None:
        raise InputError(f"{which} model has no log-likelihood; fit it until it has standard errors")
    if result.rows_mark is None:
        raise InputError(f"{which} model's file does not say which rows it is of; fit it again")
    if result.options.get("se", "model") != "model":
        raise InputError(
            f"{which} model has robust or clustered errors, and a likelihood-ratio test is not robust; "
            "read the larger model's joint Wald tests, or fit both with " + option("se") + " model"
        )


def _refuse_unlike(first: Result, second: Result) -> None:
    one, other = encodings = _encoding(first), _encoding(second)
    if one.family != other.family and {one.family, other.family} != set(COUNTS):
        raise InputError(
            f"one model is {one.family} and the other {other.family}; their likelihoods differ in kind"
        )
    same_rows = first.rows_mark == second.rows_mark
    if not same_rows and meaning(one, one.target) != meaning(other, other.target):
        targets = one.target if one.target == other.target else f"{one.target} and {other.target}"
        raise InputError(f"the models' targets ({targets}) are not the same; give both one target")
    if not same_rows and one.positive != other.positive:
        raise InputError(
            "the models count different labels as the event; give both one " + option("positive")
        )
    for role in ("exposure", "offset", "case_weights", "time"):
        columns = [(each, getattr(each.derivation.roles, role)) for each in encodings]
        if len({name and meaning(each, name) for each, name in columns}) > 1:
            raise InputError("the models differ in their " + option(role) + "; give both the same")
    sites = [{site["name"] for site in result.sites} for result in (first, second)]
    if strangers := sorted(sites[0] ^ sites[1]):
        raise InputError(
            f"only one of the models has rows of {listed(strangers)}; fit both at the same sites"
        )
    if not same_rows or first.rows != second.rows:
        counts = f"{first.rows:,} and {second.rows:,}"
        raise InputError(f"the models are of different rows ({counts}); " + _how_to_match(first, second))


def _how_to_match(first: Result, second: Result) -> str:
    for name in ("where", "holdout"):
        if first.options.get(name) != second.options.get(name):
            return "give both the same " + option(name) + _complete(first, second, ", with ")
    if first.rows != second.rows and (condition := _complete(first, second, " ")):
        return "fit both with " + option("where") + condition
    return "the data, the agents or the rows that the sites' rules left out were not the same; fit both again"


def _complete(first: Result, second: Result, lead: str) -> str:
    """The condition that a row has the columns which only one of the models needs."""
    one, other = _sources(_encoding(first)), _sources(_encoding(second))
    alone = [name for own, name in (one | other).items() if (own in one) != (own in other) and own != SITE]
    condition = " and ".join(f"not missing({spelled_name(name)})" for name in alone)
    return f"{lead}'{condition}'" if alone else ""


def _sources(encoding: Encoding) -> dict[str, str]:
    derivation = encoding.derivation
    _, names = derivation.needed_for(derivation.predictors([feature.name for feature in encoding.features]))
    return {key(name): name for name in names}


def _why_no_test(inner: Result, outer: Result) -> str:
    small, large = _compared(inner), _compared(outer)
    if max(_encoding(inner).columns, _encoding(outer).columns) > MOST_COLUMNS:
        return f"nesting is checked for {MOST_COLUMNS:,} columns at most"
    if (small.family, large.family) == COUNTS[::-1] or not lies_within(_encoding(inner), _encoding(outer)):
        return "the terms do not show that one model is a special case of the other"
    if small.parameters == large.parameters:
        return "the two are the same model"
    if large.log_likelihood < small.log_likelihood - ROUNDING * abs(small.log_likelihood):
        return "the larger model fits worse, so its columns cannot hold the same values as the other's"
    return ""
