"""A standing federation's sites and jobs as text tables."""

import time
from collections import Counter
from typing import Any

from gradmesh.present.text import table

SHOWN_JOBS = 20  # the newest, beside those that have begun and not ended
UNFINISHED = ("running", "paused", "queued")


def sites_table(sites: list[dict[str, Any]]) -> str:
    if not sites:
        return "no site has joined"
    rows = [["site", "state", "address", "version", "certified until", "rows"]]
    for site in sites:
        address = site["address"] or "dials out"
        expires = time.strftime("%Y-%m-%d", time.gmtime(site["expires"])) if site["expires"] else ""
        rows.append([site["name"], site["state"], address, site["version"], expires, str(site["rows"] or "")])
    return table(rows, left=5)


def jobs_table(jobs: list[dict[str, Any]], counts: dict[str, int]) -> str:
    """`counts` is of all jobs on record by state, for a last line on those that are left out."""
    if not jobs:
        return "no job yet"
    rows = [["job", "kind", "state", "operator", "sites", "iteration", ""]]
    shown = jobs[:SHOWN_JOBS] + [job for job in jobs[SHOWN_JOBS:] if job["state"] in ("running", "paused")]
    for job in shown:
        sites = str(len(job["sites"]) or "")
        kind = job["spec"].get("kind", "fit")
        iteration = f"{job['measures'].get('iteration', 0):,.0f}" if kind == "fit" else ""
        rows.append([job["job"], kind, job["state"], job["operator"], sites, iteration, job["message"]])
    left_out = Counter(counts) - Counter(job["state"] for job in shown)
    older = ", ".join(f"{count:,} {state}" for state, count in left_out.most_common())
    return table(rows, left=7) + (f"\nolder jobs: {older}" if older else "")
