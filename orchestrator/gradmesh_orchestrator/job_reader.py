"""Reads an ended job for the dashboard: `python -m gradmesh_orchestrator.job_reader STATE JOB PAGE`.

It is a process of its own because a large model takes gigabytes as JSON, and holds the interpreter for
longer than the orchestrator may be silent.
"""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from gradmesh_core.errors import InputError
from gradmesh_core.jobs import any_result
from gradmesh_core.jobs.coefficients import largest_coefficients
from gradmesh_core.jobs.fit_charts import fit_charts
from gradmesh_core.jobs.fit_sheets import fit_sheets
from gradmesh_core.jobs.network_of import network_of
from gradmesh_core.jobs.outcome import strict_json
from gradmesh_core.jobs.result import Result
from gradmesh_core.jobs.spec import Spec
from gradmesh_orchestrator.store import Job, Store
from gradmesh_orchestrator.telemetry.curves import curve, finite
from gradmesh_orchestrator.telemetry.usage import sample_links
from gradmesh_proto import codec

COEFFICIENTS = 200  # past this, only the largest
FINDINGS = ("rows", "sites", "rounds", "seconds", "warnings", "notes")


def summary(result: any_result.AnyResult) -> dict[str, Any]:
    if isinstance(result, Result):
        found = _training(result)
        sheets = fit_sheets(result, COEFFICIENTS)
        charts = fit_charts(result)
    else:
        found = {key: getattr(result, key) for key in FINDINGS}
        sheets = result.content.sheets()
        charts = result.content.charts()
    flow = result.flow.lines() if result.flow and result.flow.exclusions else []
    return found | strict_json(msgspec.to_builtins({"flow": flow, "sheets": sheets, "charts": charts}))


def _training(result: Result) -> dict[str, Any]:
    found = result.to_json(named=False)
    found["gossiped"] = result.gossiped
    trace = result.trace
    rows = zip(*(values.tolist() for values in trace.values()), strict=True)
    found["curve"] = curve([dict(zip(trace, row, strict=True)) for row in rows])
    return found | {"parameters": len(result.parameters), "coefficients": _coefficients(result)}


def _coefficients(result: Result) -> list[dict[str, Any]]:
    columns = {"value": result.parameters, "error": result.std_errors, "p": result.tests().get("p_values")}
    return [
        {"name": name if label is None else f"{label}: {name}"}
        | {key: finite(float(column[position])) for key, column in columns.items() if column is not None}
        for position, label, name in largest_coefficients(result, COEFFICIENTS)
    ]


def graph(job: Job) -> dict[str, Any]:
    """For a job whose usage the orchestrator no longer has."""
    links = network_of(Spec.of(job.spec), job.sites, job.closed).links
    return {"links": sample_links(links), "all_links": len(links)}


def page(store: Store, job_id: str, name: str) -> bytes:
    if name == "graph" and (job := store.job(job_id)):
        return json.dumps(graph(job)).encode()
    result = any_result.from_record(codec.unpack(b"".join(store.result(job_id))))
    return result.to_file() if name == "model" else json.dumps(summary(result)).encode()


if __name__ == "__main__":
    folder, job_id, name = sys.argv[1:]
    store = Store(Path(folder), read_only=True)
    try:
        sys.stdout.buffer.write(page(store, job_id, name))
    except InputError as damage:
        sys.stdout.buffer.write(str(damage).encode())
        sys.exit(damage.exit_code)
