"""A job's options, with their trees and graphs, as an agent gets them; and then its work on the rows."""

import json
import random
from contextlib import suppress

from fuzz import samples
from fuzz.edits import mutate_json
from gradmesh.inputs.options import job_spec
from gradmesh.local.simulation import simulate
from gradmesh.present.consent import in_words
from gradmesh_core.errors import InputError
from gradmesh_core.expressions.tree import FUNCTIONS, OPERATORS
from gradmesh_core.graphs import TOPOLOGIES
from gradmesh_core.jobs.network_of import network_of
from gradmesh_core.jobs.spec import Spec

JOBS = [
    *(job for kind, job in samples.FITS.items() if kind not in ("counts", "cox")),
    {"kind": "describe", "where": "age > 0 or ward in ['east', 'west']", "define": "x = age if died else 1"},
    {"kind": "describe", "define": "x = max(age, days) ** 2 // 1; y = 'a' if not missing(x) else ward"},
    {"formula": "died ~ C(ward, reference='west'):poly(age, 2) + bs(days, knots=[1])", "levels": "ward=west"},
    {"algorithm": "gt", "topology": {"edges": [[1, 2]]}, "latency": "1ms,a=2", "bandwidth": 1e6, "na": "-9"},
    {"schedule": "decay:2", "compress": "topk:0.5", "topology": ["ring", {"matrix": [[0.5, 0.5]] * 2}]},
]  # fmt: skip
NAMES = [option.name for option in Spec.options()] + ["by", "columns", "kind", "model", "tuned"]
LEAVES = [
    {"type": "column", "name": "ward"},
    {"type": "label", "text": "east"},
    {"type": "number", "value": 1e300},
]
WORDS = [
    *OPERATORS,
    *FUNCTIONS,
    *TOPOLOGIES,
    *LEAVES * 5,
    "age",
    "ward",
    "died",
    "site",
    "cv",
    "C",
    "ns",
    "poly",
]
SITES = ("a", "b")


def seeds() -> list[bytes]:
    return [json.dumps(job_spec(job).changes()).encode() for job in JOBS]


def mutate(data: bytes, rng: random.Random) -> bytes:
    if rng.random() < 0.2 and data.startswith(b'{"'):
        data = b'{"%s": 1, %s' % (rng.choice(NAMES).encode(), data[1:])
    return mutate_json(data, rng, WORDS)


def check(data: bytes) -> None:
    try:
        values = dict(json.loads(data))
    except (ValueError, TypeError, RecursionError):
        return
    spec = Spec.of(values)
    assert json.dumps(Spec.of(json.loads(json.dumps(spec.changes()))).changes()) == json.dumps(spec.changes())
    spec.as_options()
    with suppress(InputError):
        network_of(spec, list(SITES))
    in_words(spec, [])
    if spec.expressions():
        _compute(spec)


def _compute(spec: Spec) -> None:
    """With its other options, a job could rightly run for long."""
    trees = {"where": spec.where, "define": spec.define}
    job = {"formula": spec.formula, "iterations": 3} if spec.formula else {"kind": "describe"}
    simulate(Spec.of(trees | job), dict(zip(SITES, samples.sites(), strict=True)))
