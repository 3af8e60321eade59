"""Model files and the other stored results, through all that reads them.

Each input gets a true checksum, as any edit would otherwise stop there. The edits that older files have no
checksum against go the same way.
"""

import json
import random
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import gradmesh
from fuzz import samples
from fuzz.edits import mutate_json
from gradmesh.inputs.options import job_spec, model_option
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.checksum import checksum

WORDS = [
    "cox",
    "softmax",
    "linear",
    "poisson",
    "bs",
    "ns",
    "poly",
    "C",
    "age",
    "ward",
    "died",
    "site",
    "answers",
]
SLOW_SHARE = 40  # one input in so many that open also goes to `report` and `evaluate`, which take far longer


def stored(kind: str) -> dict[str, Any]:
    """Without what no program reads."""
    document = json.loads(samples.result(kind).to_file())
    return {key: document[key] for key in ("format", "version", "labels", "record") if key in document}


def seeds() -> list[bytes]:
    for kind in ("formula", "survival"):
        use(samples.result(kind), is_thorough=True)
    return [json.dumps(stored(kind)).encode() for kind in samples.KINDS]


def mutate(data: bytes, rng: random.Random) -> bytes:
    return mutate_json(data, rng, WORDS)


def is_sampled(data: bytes) -> bool:
    return sum(data) % SLOW_SHARE == 0


@np.errstate(all="ignore")  # a parameter of 1e308 is well formed
def check(data: bytes) -> None:
    with suppress(ValueError, TypeError, OverflowError, RecursionError):
        document = json.loads(data)
        data = json.dumps(document | {"checksum": checksum(document)}).encode()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        path.write_bytes(data)
        result = gradmesh.load(path)
        use(result, is_sampled(data))
        result.save(path)
        assert gradmesh.load(path).to_file() == result.to_file()


def use(result: Any, is_thorough: bool) -> None:
    result.summary()
    repr(result)
    json.dumps(result.to_json())
    steps = [_report] * is_thorough
    if isinstance(result, gradmesh.Result):
        assert all(len(values) == len(result.history) for values in result.trace.values())
        steps += [_predict, _compare, _start_from] + [_evaluate] * is_thorough
    for step in steps:
        with suppress(InputError):
            step(result)


def _predict(result: Any) -> None:
    rows = samples.matrix() if result.model and result.model.encoding.width else samples.rows()
    assert len(result.predict(rows)) == len(rows)


def _compare(result: Any) -> None:
    with suppress(InputError):
        gradmesh.compare(result, result).summary()
    gradmesh.compare(result, samples.result("linear")).summary()


def _start_from(result: Any) -> None:
    job_spec({"init": result})


def _evaluate(result: Any) -> None:
    samples.run(kind="evaluate", **model_option(result)).summary()


def _report(result: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        gradmesh.report(result, out=Path(folder, "page.html"))
