"""The one typed definition of a job's options, for the command line, TOML files, Python and the wire."""

import difflib
import reprlib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from gradmesh_core import limits
from gradmesh_core.errors import InputError
from gradmesh_core.families import FAMILIES
from gradmesh_core.jobs import study_options as study
from gradmesh_core.jobs.link_options import bit_rate, by_site, seconds
from gradmesh_core.jobs.options import (
    Parser,
    choice,
    codes,
    digest,
    flag,
    graph,
    number,
    pairs,
    several,
    text,
    whole,
    word_or,
)
from gradmesh_core.wording import option

if TYPE_CHECKING:
    from gradmesh_core.expressions.formula import Formula
    from gradmesh_core.expressions.tree import Definition, Expression

# The groups of options, as `--help` heads them.
DATA = "data"
MODEL = "model"
METHOD = "method"
NETWORK = "network"
RUN = "stopping and recovery"
LOCAL = "sites on this machine"
EVERY_KIND = (
    "where",
    "define",
    "na",
    "as_is",
    "min_count",
    "pad",
    "topology",
    "grace",
    "nodes",
    "split",
    "seed",
)
# The kinds of job beside `fit`, and the options that each takes. Each is a module here of the same name.
STUDIES = {
    "describe": ("by", "columns", "drop", "categorical", "levels", *EVERY_KIND),
    "evaluate": EVERY_KIND,
    "survival": ("time", "event", "positive", "by", "levels", *EVERY_KIND),
}
NOT_FOR_FIT = ("by", "columns")
POSITIVE = number(0, above=True)
SHARE = number(0, 1.0000001, above=True)


def _option(default: Any, parse: Parser, group: str, metavar: str, help: str) -> Any:
    about = {"parse": parse, "group": group, "metavar": metavar, "help": help}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=about)
    return field(default=default, metadata=about)


# fmt: off
@dataclass(frozen=True)
class Spec:
    """A job. It is data alone: it names no file and no code. None means "choose for me"."""

    target: str | None = _option(None, text, DATA, "COL",
        "the column to predict: a name, or a 1-based position in a file with no header")
    formula: dict[str, Any] | None = _option(None, study.formula, DATA, "'Y ~ TERMS'",
        "in place of --target and all columns, as in 'y ~ bs(age, df=4) + sex*C(cp) + log(chol) + site'")
    where: dict[str, Any] | None = _option(None, study.expression, DATA, "CONDITION",
        "use only the rows in which this holds, as in 'age >= 40 and sex == \"F\"'")
    define: tuple[dict[str, Any], ...] = _option((), study.definitions, DATA, "'NAME = VALUE'",
        "a new column, as in 'bmi = kg / m**2'")
    columns: tuple[str, ...] = _option((), several(text), DATA, "A,B",
        "the columns to describe (default: all)")
    by: str | None = _option(None, text, DATA, "COL", "report each level of this column apart")
    positive: tuple[str, ...] = _option((), several(text), DATA, "A,B",
        "the labels that count as 1, or as the event (default: the later of two); makes a target logistic")
    drop: tuple[str, ...] = _option((), several(text), DATA, "A,B", "columns to leave out")
    categorical: tuple[str, ...] = _option((), several(text), DATA, "A,B",
        "columns whose numbers are labels")
    baseline: Mapping[str, str] = _option({}, pairs, DATA, "COL=LEVEL",
        "the level that gets no coefficient (default: the first in sorted order)")
    levels: Mapping[str, list[str]] = _option({}, study.levels, DATA, "COL=A,B",
        "levels that then need K rows in the federation, and not at one site; the first is the baseline")
    missing: str = _option("auto", choice("auto", "impute", "drop"), DATA, "RULE",
        "drop rows with a missing cell, or impute it (default: drop if the fit has standard errors)")
    na: tuple[str, ...] = _option((), codes, DATA, "V,COL=V",
        "more codes for a missing cell, such as -999, in every column or in one")
    as_is: tuple[str, ...] = _option((), several(text), DATA, "A,B",
        "columns that only look like identifiers, missing codes or clashing codings; * for all")
    min_count: int = _option(5, whole(1), DATA, "K",
        "a value leaves a site only if it has K rows there; 1 turns the rule off")
    pad: bool = _option(False, flag, DATA, "",
        "let standing sites leave out a few rows, if the job's rows nearly match an earlier job's")
    holdout: float = _option(0.0, number(0, 1), DATA, "F",
        "the share of rows that each site keeps back to score the model")

    family: str = _option("auto", choice("auto", *FAMILIES), MODEL, "NAME",
        f"{', '.join(FAMILIES[:-1])} or {FAMILIES[-1]}")
    exposure: str | None = _option(None, text, MODEL, "COL",
        "each row's time at risk, for a model of counts: its log is added to the score")
    offset: str | None = _option(None, text, MODEL, "COL", "a column that is added to the score")
    case_weights: str | None = _option(None, text, MODEL, "COL", "how many cases each row stands for")
    time: str | None = _option(None, text, MODEL, "COL", "the time until the event or censoring, for cox")
    event: str | None = _option(None, text, MODEL, "COL", "whether the event happened then")
    se: str = _option("model", study.errors, MODEL, "KIND",
        "the standard errors: model, robust (HC0) or cluster:COL")
    cv: int | str | None = _option(None, word_or(("site",), whole(2, 100)), MODEL, "K|site",
        "also score the model by K-fold cross-validation, or by leaving out each site in turn")
    l2: float | None = _option(None, number(0), MODEL, "X",
        "adds (X/2)‖w‖²; cv chooses X (default: 1/rows for a classifier with no formula or other penalty)")
    l1: float = _option(0.0, number(0), MODEL, "X", "adds X‖w‖₁; cv chooses X")
    nonconvex: float = _option(0.0, number(0), MODEL, "X", "adds X Σ w²/(1+w²)")
    standardize: bool = _option(True, flag, MODEL, "", "leave the columns on their own scales")
    intercept: bool = _option(True, flag, MODEL, "", "fit no intercept")
    hidden: tuple[int, ...] = _option((), several(whole(1, limits.PARAMETERS)), MODEL, "64,32",
        "the widths of a tanh network, in place of the linear score")
    init: str | None = _option(None, digest, MODEL, "MODEL",
        "start from this earlier network's model file; on standing agents, one that they trained")
    objective: str | None = _option(None, text, MODEL, "NAME",
        "in place of a model of the data: the test function pl or nonconvex, or an agent's plug-in")
    dimension: int = _option(1, whole(1, limits.PARAMETERS), MODEL, "P", "a test function's dimension")
    spread: float = _option(1.0, number(0), MODEL, "X", "how far the sites' test functions differ")

    algorithm: str = _option("auto", text, METHOD, "NAME",
        "newton, lbfgs, gt, gt-dsgd, gt-saga, gt-svrg, gt-sarah, gt-hsgd, push-pull, exact-diffusion, dgd, "
        "dsgd, fedavg, local, or a plug-in")
    epochs: float | None = _option(None, POSITIVE, METHOD, "E",
        "passes over the rows, as a mean over the sites (default for a network: 10, or more on few rows)")
    optimizer: str = _option("auto", choice("auto", "sgd", "adamw", "muon"), METHOD, "NAME",
        "what turns gt-dsgd's tracked gradient into a step: sgd, adamw or muon (default for a network: muon)")
    compress: str = _option("auto",
        choice("auto", "none", "lowrank", "int8", "randk", "topk",
               counted={"lowrank": whole(1, 4096), "randk": SHARE, "topk": SHARE}), METHOD, "NAME",
        "randk:F or topk:F for gossip; for a network none, lowrank[:RANK] or int8 (its default: lowrank:16)")
    warmup: float | None = _option(None, number(0, 1), METHOD, "F",
        "the share of an optimizer's run in which the step rises; it then falls to 0 (default: 0.1)")
    weight_decay: float | None = _option(None, number(0), METHOD, "W",
        "an optimizer's decoupled decay of the weight matrices (default: 0.01)")
    clip: float | None = _option(None, number(0), METHOD, "NORM",
        "the longest gradient that an optimizer takes; 0 for any (default: 1)")
    form: str = _option("auto", choice("auto", "cta", "semi-atc", "atc"), METHOD, "NAME",
        "the form of tracking: cta, semi-atc or atc")
    step: float | str = _option("auto", word_or(("auto", "theory"), POSITIVE), METHOD, "A",
        "a number, or theory for the talk's bound")
    schedule: str = _option("auto", choice("auto", "constant", "decay", "sqrt", counted={"decay": POSITIVE}),
        METHOD, "NAME", "constant; decay[:GAMMA] for A/(k+GAMMA); or sqrt for A·√(n/K)")
    batch: int | None = _option(None, whole(1), METHOD, "B", "rows in a minibatch (default: near √rows)")
    inner: int | None = _option(None, whole(1), METHOD, "T",
        "steps between full gradients in gt-svrg and gt-sarah (default: about rows/batch)")
    inner_end: str = _option("last", choice("last", "average"), METHOD, "RULE",
        "where an inner loop ends: its last iterate, or the average")
    beta: float | None = _option(None, SHARE, METHOD, "B",
        "gt-hsgd's weight on the fresh gradient (default: batch/rows)")
    momentum: float | None = _option(None, number(0, 1), METHOD, "M",
        "heavy-ball momentum on the gradient estimate (default: none, but gt's automatic step may add it)")
    local_steps: int | None = _option(None, whole(1), METHOD, "K",
        "gradient steps between exchanges (default: 1, or 10 for fedavg)")
    noise: float | None = _option(None, number(0), METHOD, "SD",
        "measure gradients online, with Gaussian noise, in place of minibatches (test functions: 1)")
    seed: int = _option(0, whole(0), METHOD, "N", "fixes samples, splits, graphs and starting weights")

    topology: str | dict[str, Any] = _option("auto", graph, NETWORK, "GRAPH",
        "ring, path, star, grid, torus, hypercube, complete, random[:P], geometric[:R], expander[:DEGREE], "
        "directed-ring, exponential, one-peer, matching, a file of edges or weights, or A,B to take in turn")
    weights: str = _option("auto", choice("auto", "metropolis", "lazy-metropolis", "laplacian", "sinkhorn"),
        NETWORK, "NAME", "metropolis, lazy-metropolis, laplacian or sinkhorn")
    mixing: str = _option("auto", choice("auto", "plain", "chebyshev", counted={"chebyshev": whole(1, 1000)}),
        NETWORK, "NAME", "plain, or chebyshev[:K] for K accelerated exchanges in place of each one")
    link_loss: float = _option(0.0, number(0, 1), NETWORK, "P",
        "the chance that a link carries nothing in an iteration of gossip")
    latency: Mapping[str, float] = _option({}, by_site(seconds), NETWORK, "S,SITE=S",
        "simulated: the time that a message takes one way, such as 0.02 or 20ms")
    bandwidth: Mapping[str, float] = _option({}, by_site(bit_rate), NETWORK, "BITS,SITE=BITS",
        "simulated: the bits a second that a site can send, and receive, such as 1e8 or 100M")

    tol: float | None = _option(None, number(0), RUN, "T",
        "stop at this accuracy (default: 1e-10; 1e-8 for newton and lbfgs); 0 runs exactly K iterations")
    iterations: int | None = _option(None, whole(1), RUN, "K", "the most iterations (default: a high cap)")
    check_every: int | None = _option(None, whole(1), RUN, "K",
        "iterations between checks, each a row of the trace (default: widening from 10)")
    find_optimum: bool = _option(False, flag, RUN, "",
        "solve a convex model first, so that the trace has the optimality gap and the residual")
    checkpoint_every: float = _option(2.0, number(0), RUN, "SECONDS", "the least time between checkpoints")
    grace: float = _option(300.0, number(0), RUN, "SECONDS", "how long to wait for a lost site or link")

    nodes: int | None = _option(None, whole(1, limits.SIMULATED_NODES), LOCAL, "N",
        "cut one file into N sites")
    split: str | None = _option(None,
        choice("even", "random", "label", "dirichlet", "column",
               counted={"dirichlet": POSITIVE, "column": text}),
        LOCAL, "RULE", "how to cut it: even (the default), random, label, dirichlet:A or column:COL")
# fmt: on

    # The command sets these: the kind of job, the model that `evaluate` scores, and penalties given as cv.
    kind: str = field(default="fit", metadata={"parse": choice("fit", *STUDIES)})
    model: dict[str, Any] | None = field(default=None, metadata={"parse": study.record})
    tuned: tuple[str, ...] = field(default=(), metadata={"parse": several(choice("l1", "l2"))})

    @classmethod
    def options(cls, kind: str = "fit") -> "list[Field[Any]]":
        """The fields that a user may give to this kind of job."""
        given = [item for item in fields(cls) if "group" in item.metadata]
        if kind in STUDIES:
            return [item for item in given if item.name in STUDIES[kind]]
        return [item for item in given if item.name not in NOT_FOR_FIT]

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Spec":
        """Check and convert options. Keys may have dashes or underscores; None keeps the default."""
        known = {item.name: item for item in fields(cls)}
        parsed: dict[str, Any] = {}
        tuned = []
        for spelled, value in values.items():
            name = str(spelled).replace("-", "_")
            if name.startswith("no_") and name[3:] in known and isinstance(value, bool):
                name = name[3:]
                value = not value
            if name not in known:
                near = difflib.get_close_matches(name, known, 1)
                raise InputError(f"unknown option {spelled!r}" + (f"; is it {near[0]}?" if near else ""))
            item = known[name]
            parse = item.metadata["parse"]
            if value is None or (item.default is None and parse is not text and _auto(value)):
                continue
            if name in ("l1", "l2") and isinstance(value, str) and value.strip().lower() == "cv":
                tuned.append(name)
                continue
            try:
                parsed[name] = parse(value)
            except (ValueError, TypeError) as error:
                raise InputError(option(name) + f" takes {error}, not {_brief(value)}") from None
        if parsed.get("local_steps") == 1 and parsed.get("algorithm") != "fedavg":
            del parsed["local_steps"]  # it is the default, so it asks for no method and is never refused
        if tuned:
            parsed["tuned"] = tuple(sorted(tuned))
        spec = cls(**parsed)
        spec.refuse_contradictions()
        return spec

    def changes(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON values. `Spec.of` undoes it."""
        default = Spec()
        values = ((item.name, getattr(self, item.name)) for item in fields(self))
        return {name: value for name, value in values if value != getattr(default, name)}

    def shown(self) -> dict[str, Any]:
        """Every field as a user would give it: an expression as text, and a tuned penalty as `cv`."""
        from gradmesh_core.expressions.tree import spelled

        values = {item.name: getattr(self, item.name) for item in fields(self)}
        condition = self.condition()
        terms = self.terms()
        return values | dict.fromkeys(self.tuned, "cv") | {
            "formula": terms and terms.spelled(),
            "where": condition and spelled(condition),
            "define": tuple(definition.spelled() for definition in self.definitions()),
        }  # fmt: skip

    def as_options(self) -> dict[str, Any]:
        """All that this kind of job takes, as JSON values."""
        shown = self.shown()
        options = {item.name: shown[item.name] for item in self.options(self.kind)}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}

    def condition(self) -> "Expression | None":
        from gradmesh_core.expressions import tree

        return tree.from_plain(self.where) if self.where else None

    def definitions(self) -> "list[Definition]":
        from gradmesh_core.expressions import tree

        return tree.from_plain(self.define, list[tree.Definition])

    def terms(self) -> "Formula | None":
        from gradmesh_core.expressions import formula, tree

        return tree.from_plain(self.formula, formula.Formula) if self.formula else None

    def expressions(self) -> "list[Expression]":
        """All that the job computes from a row."""
        found = [definition.value for definition in self.definitions()]
        terms = self.terms()
        return [*found, *filter(None, [self.condition()]), *(terms.expressions() if terms else ())]

    @property
    def cluster(self) -> str | None:
        return self.se.partition(":")[2] or None

    def model_columns(self) -> tuple[str, ...]:
        """The columns that the options of a model name, which some site must have."""
        coded = [column for item in self.na if (column := item.rpartition("=")[0].strip())]
        vouched = [column for column in self.as_is if column != "*"]
        target = filter(None, [self.target, self.event])
        return (*target, *self.drop, *self.categorical, *self.baseline, *self.levels, *coded, *vouched)

    def mentioned(self) -> tuple[str, ...]:
        """All the column names that the job mentions, which help a reader find the header."""
        from gradmesh_core.expressions.tree import columns_in

        single = [self.by, self.exposure, self.offset, self.case_weights, self.time, self.cluster]
        return (*self.model_columns(), *self.columns, *filter(None, single), *columns_in(*self.expressions()))

    def refuse_contradictions(self) -> None:
        taken = {"kind", "tuned" if self.kind == "fit" else "", "model" if self.kind == "evaluate" else ""}
        for name in self.changes().keys() - taken - {item.name for item in self.options(self.kind)}:
            raise InputError(option(self.tuned[0] if name == "tuned" else name) + f" is not for {self.kind}")
        if self.formula:
            self._refuse_beside_formula()
        if self.positive and self.family not in ("auto", "logistic", "cox"):
            raise InputError(option("positive") + f" makes the job logistic, not {self.family}")
        if self.epochs and self.iterations:
            raise InputError("give " + option("epochs") + " or " + option("iterations") + ", not both")
        if self.tol == 0 and self.iterations is None and self.epochs is None:
            raise InputError(
                option("tol") + " 0 runs exactly K iterations: give " + option("iterations") + " K"
            )
        if self.inner_end == "average" and (self.local_steps or 1) > 1:
            raise InputError(option("inner_end") + " average cannot go with " + option("local_steps"))

    def _refuse_beside_formula(self) -> None:
        given = self.changes()
        remedies = {
            "target": "put the target before its ~",
            "drop": "only its own columns are used",
            "categorical": "write C(COLUMN) in it",
            "intercept": "write - 1 in it",
        }
        for name in remedies.keys() & given.keys():
            clash = option(name, off=name == "intercept") + " cannot go with " + option("formula")
            raise InputError(clash + f"; {remedies[name]}")
        if self.missing == "impute":
            fault = option("formula") + " fits complete rows; "
            raise InputError(fault + option("define") + " can fill a missing cell")


def _brief(value: Any) -> str:
    """A tree may be too deep to print."""
    return (reprlib.repr(value) if isinstance(value, dict | list) else repr(value))[:60]


def _auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
