"""A standing federation's sites and jobs as text tables."""

import time
from typing import Any

from gradmesh.present.text import table

SHOWN_JOBS = 20


def sites_table(sites: list[dict[str, Any]]) -> str:
    if not sites:
        return "no site has joined"
    rows = [["site", "state", "address", "version", "certified until", "rows"]]
    for site in sites:
        address = site["address"] or "dials out"
        expires = time.strftime("%Y-%m-%d", time.gmtime(site["expires"])) if site["expires"] else ""
        rows.append([site["name"], site["state"], address, site["version"], expires, str(site["rows"] or "")])
    return table(rows, left=5)


def jobs_table(jobs: list[dict[str, Any]]) -> str:
    if not jobs:
        return "no job yet"
    rows = [["job", "kind", "state", "operator", "sites", "iteration", ""]]
    for job in jobs[:SHOWN_JOBS]:
        sites = str(len(job["sites"]) or "")
        kind = job["spec"].get("kind", "fit")
        iteration = f"{job['measures'].get('iteration', 0):,.0f}" if kind == "fit" else ""
        rows.append([job["job"], kind, job["state"], job["operator"], sites, iteration, job["message"]])
    return table(rows, left=7)
