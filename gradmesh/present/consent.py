"""A job in plain words, for the person at a site who must approve it."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from gradmesh_core.jobs.choice import choose, may_train_network
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.recipes import SOLVERS
from gradmesh_core.wording import option, printable

WIDTH = 100
INDENT = 12
ALWAYS_LEAVES = (
    "its counts of rows, its column names, and the levels and labels that have enough rows here; "
    "masked sums over its rows, such as means and gradients; and the result, to every operator"
)
OWN_SCORES = ". The result also scores the model on this site's rows alone"
STUDY_WORDS = {
    "describe": "report counts, means, deviations and quartiles, pooled and for this site alone",
    "evaluate": "score the operator's model on the rows, pooled and for this site alone",
    "survival": "estimate survival curves, on intervals of time that hold several events each",
}


def in_words(spec: Spec, columns: Sequence[str]) -> dict[str, Any]:
    """`columns` are the only ones that the site shows to jobs; empty for all.

    The sentences are a summary. `options` is made from the Spec's own fields, so no option can be missing.
    """
    about = {item.name: item.metadata.get("help", "") for item in fields(spec)}
    shown = spec.shown()
    given = [*spec.changes(), *spec.tuned]
    method, gossips = _method(spec)
    gossip = (
        ". In every round, its parameters and gradients go, masked, into the average that its neighbours take"
    )
    return {
        "model": _model(spec),
        "columns": _columns(spec, columns),
        "method": method,
        "leaves": ALWAYS_LEAVES + gossip * gossips + OWN_SCORES * bool(spec.cv),
        "options": [_option(name, shown[name], about[name]) for name in given if name != "tuned"],
    }


def job_text(job: dict[str, Any]) -> str:
    """Every line of a value is indented, so no name or option can pass for a line of ours."""
    words = job["words"]
    rows = [
        ("asked by", f"{job['operator']}, who signed it on {job['signed']}"),
        ("sites", ", ".join(job["sites"])),
        ("job", words["model"]),
        ("columns", words["columns"]),
        ("method", words["method"]),
        ("graph", job["graph"]),
        ("leaves", words["leaves"]),
        *(("option", text) for text in words["options"]),
    ]
    lines = [
        textwrap.fill(
            printable(text), WIDTH, initial_indent=f"  {label}".ljust(INDENT), subsequent_indent=" " * INDENT
        )
        for label, text in rows
    ]
    return "\n".join([f"job {job['job']}", *lines])


def _model(spec: Spec) -> str:
    if spec.kind != "fit":
        return STUDY_WORDS[spec.kind]
    if spec.objective:
        return f"minimise the objective {_quoted(spec.objective)}"
    family = "logistic" if spec.positive else spec.family
    model = "a regression that suits the values" if family == "auto" else f"a {family} regression"
    model = "a neural network" if spec.hidden else model
    if formula := spec.terms():
        return f"fit {model}, by the formula {_quoted(formula.spelled())}"
    if spec.target is None:
        return f"fit {model}, with the options below"
    positive = f", where {_quoted(*spec.positive)} count as 1" if spec.positive else ""
    return f"fit {model} of the column {_quoted(spec.target)}{positive}"


def _columns(spec: Spec, columns: Sequence[str]) -> str:
    if spec.objective:
        return "whatever that objective reads: a plug-in is this site's own code"
    if spec.formula or spec.columns or spec.kind == "survival":
        return f"it names {_quoted(*dict.fromkeys(spec.mentioned()))}, and uses no other"
    shown = f"this site's --columns, {_quoted(*columns)}" if columns else "every column of this site's table"
    return f"it may use {shown}" + (f"; it leaves out {_quoted(*spec.drop)}" if spec.drop else "")


def _method(spec: Spec) -> tuple[str, bool]:
    """Its name, and whether it gossips."""
    if spec.kind != "fit":
        return "only sums over all the sites", False
    if spec.algorithm in SOLVERS:
        return f"{spec.algorithm}, which uses only sums over all the sites", False
    if may_train_network(spec):
        return "for a network, an optimizer on the sites' mean minibatch gradient; otherwise gossip", True
    if spec.algorithm != "auto":
        return f"{_quoted(spec.algorithm)}, a gossip method", True
    # The size of the model is not yet known, but it never decides between sums and gossip.
    if choose(spec, size=1, rows=[1]).algorithm in SOLVERS:
        return f"{' or '.join(SOLVERS)}, which use only sums over all the sites", False
    return "a gossip method, chosen once the sites have agreed on the model", True


def _option(name: str, value: Any, meaning: str) -> str:
    given = (
        str(option(name, off=not value)) if isinstance(value, bool) else f"{option(name)} {_quoted(value)}"
    )
    return f"{given}: {meaning}" if meaning else given


def _quoted(*values: Any) -> str:
    return ", ".join(json.dumps(value, ensure_ascii=False) for value in values)
