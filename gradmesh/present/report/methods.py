"""A paragraph for a paper on each result, from what its job recorded."""

from typing import Any

from gradmesh_core.jobs.comparison import Comparison, formula_of
from gradmesh_core.jobs.findings import Findings
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.result import PENALTIES, Result
from gradmesh_core.wording import listed

FAMILIES = {
    "softmax": "multinomial logistic",
    "poisson": "Poisson",
    "negative-binomial": "negative binomial (NB2)",
    "cox": "Cox proportional hazards",
}
ALGORITHMS = {"newton": "Newton's method", "lbfgs": "L-BFGS"}
ROLES = {
    "exposure": "The logarithm of {} was an offset.",
    "offset": "{} was an offset.",
    "case_weights": "Each row stood for the number of cases in {}.",
    "time": "Follow-up was in the column {}. The model was stratified by site, with Efron's ties.",
}


def of_findings(findings: Findings) -> str:
    return " ".join([*_cohort(findings), findings.content.methods()])


def of_comparison(comparison: Comparison) -> str:
    small, large = (f"{each.model} ({each.family})" for each in comparison.models)
    test = "" if comparison.statistic is None else "a likelihood-ratio test and by "
    return f"The models {small} and {large} were compared on the same {comparison.rows:,} rows, by {test}AIC."


def of_fit(result: Result, model: Model) -> str:
    options = result.options
    scores = result.cross_validation
    sentences = [
        *_cohort(result),
        _model(result, model),
        *(text.format(options[role]) for role, text in ROLES.items() if options.get(role)),
        *_event(model),
        *_splines(model),
        *_missing(options),
        *_penalty(result),
        *_errors(result),
        *([scores.methods()] if scores else []),
    ]
    if share := options.get("holdout"):
        sentences.append(f"Each site held out {share * 100:g}% of its rows, on which the model was scored.")
    return " ".join(sentences)


def _cohort(result: Result | Findings) -> list[str]:
    options = result.job.get("options", {})
    sites = [f"{site['name']} {site['rows']:,}" for site in result.sites]
    where = f"{len(sites):,} sites" if len(sites) > 1 else "one site"
    sentences = [f"We analysed {result.rows:,} rows from {where} ({listed(sites, 12)})."]
    if codes := options.get("na"):
        sentences.append(f"These codes were read as missing: {', '.join(codes)}.")
    if definitions := options.get("define"):
        sentences.append(f"We defined {'; '.join(definitions)}.")
    if condition := options.get("where"):
        sentences.append(f"A row was eligible if {condition}.")
    return sentences


def _model(result: Result, model: Model) -> str:
    family = model.encoding.family
    kind = f"{FAMILIES.get(family, family)} regression"
    if model.hidden:
        widths = ", ".join(map(str, model.hidden))
        kind = f"neural network with hidden layers of {widths} units and a {family} loss"
    algorithm = ALGORITHMS.get(result.algorithm, result.algorithm)
    ending = "to convergence" if result.status == "converged" else f"for {result.iterations:,} iterations"
    return f"We fitted a {kind}, {formula_of(result)}, across the sites with {algorithm}, run {ending}."


def _event(model: Model) -> list[str]:
    encoding = model.encoding
    return (
        [f"The event was {encoding.target} = {' or '.join(encoding.positive)}."] if encoding.positive else []
    )


def _splines(model: Model) -> list[str]:
    codings = (coding for term in model.encoding.derivation.terms for coding in term.codings if coding.knots)
    sentences = []
    for coding in codings:
        factor = coding.factor
        natural = factor.kind == "ns"
        kind = "a restricted cubic spline" if natural else f"a B-spline of degree {factor.degree}"
        knots = ", ".join(f"{knot:.4g}" for knot in (coding.knots if natural else coding.knots[1:-1]))
        places = f"{'' if natural else 'inner '}knots at {knots}" if knots else "no inner knots"
        sentences.append(f"The curve in {factor.column} was {kind}, with {places}.")
    return list(dict.fromkeys(sentences))


def _missing(options: dict[str, Any]) -> list[str]:
    rules = {
        "drop": ["Only rows with no missing value in the model's columns were used."],
        "impute": ["Any missing number was replaced by its column's pooled mean."],
    }
    return rules.get(options.get("missing", ""), [])


def _penalty(result: Result) -> list[str]:
    options = result.options
    terms = [
        f"a {words} penalty of {size:.4g}" for name, words in PENALTIES.items() if (size := options.get(name))
    ]
    scale = "standardised" if options.get("standardize", True) else "unscaled"
    return (
        [f"The mean loss had {' and '.join(terms)}, on the coefficients of {scale} columns."] if terms else []
    )


def _errors(result: Result) -> list[str]:
    if result.std_errors is None:
        return []
    kind, _, column = result.options.get("se", "model").partition(":")
    errors = {
        "model": "model-based standard errors",
        "robust": "robust (sandwich, HC0) standard errors",
        "cluster": f"standard errors that are robust to clustering by {column} within a site",
    }[kind]
    distribution = (
        "" if result.test_df is None else f", on Student's t with {result.test_df:,.0f} degrees of freedom"
    )
    sentences = [f"Intervals (95%) and two-sided p-values are Wald's, from {errors}{distribution}."]
    if any(test["df"] > 1 for test in result.joint_tests.values()):
        test = "χ²" if result.test_df is None else "F"
        sentences.append(f"A term with several coefficients had a joint Wald {test} test.")
    statistics = result.statistics or {}
    if "alpha" in statistics:
        sentences.append(
            f"The dispersion, α in the variance μ + αμ², was estimated as {statistics['alpha']:.3g}."
        )
    if "ph_p" in statistics:
        sentences.append(
            "Proportional hazards were tested with Schoenfeld residuals, against the rank of time."
        )
    return sentences
