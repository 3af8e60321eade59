"""Print a Compose override for another number of sites, or for your own files. It needs only Python.

python3 deploy/compose/sites.py 8 > docker-compose.override.yml
python3 deploy/compose/sites.py leeds=leeds.csv york=york.xlsx hull=hull.csv > docker-compose.override.yml
"""

import json
import re
import stat
import sys
from pathlib import Path
from typing import Any

SHIPPED = ("site-1", "site-2", "site-3", "site-4")
TAKEN = ("setup", "orchestrator", "demo", "operator", "prometheus", "grafana", "authority", "revoked")
FEWEST = 3  # sites in a job that an agent joins
MOST = 100  # sites of the demo, which has 569 rows to share out
OFF = {"profiles": ["unused"]}


def override(files: dict[str, Any]) -> dict[str, Any]:
    """`files` has each site's file, or None for a shard of the demo's data."""
    own, sites = any(files.values()), {"SITES": ",".join(files)}
    services: dict[str, Any] = dict.fromkeys(SHIPPED, OFF)
    services["demo"] = OFF if own else {"environment": sites}
    services["setup"] = {
        "environment": sites | {"OWN_DATA": "yes" * own},
        "volumes": [f"{name}:/volumes/{name}" for name in files],
    }
    for name, file in files.items():
        services[name] = {"volumes": [f"{name}:/run/gradmesh:ro", f"{name}-state:/var/lib/gradmesh"]}
        if name not in SHIPPED:
            services[name]["extends"] = {"file": "docker-compose.yml", "service": SHIPPED[0]}
        if file:
            source, target = (text.replace("$", "$$") for text in (str(file), f"/data/{file.name}"))
            services[name]["volumes"] += [
                {"type": "bind", "source": source, "target": target, "read_only": True}
            ]
            services[name]["environment"] = {"GRADMESH_DATA": target}
            if not file.stat().st_mode & stat.S_IROTH:
                services[name]["group_add"] = [str(file.stat().st_gid)]
    return {"services": services, "volumes": {name + end: {} for name in files for end in ("", "-state")}}


def parse(arguments: list[str]) -> dict[str, Any]:
    if len(arguments) == 1 and arguments[0].isdecimal() and FEWEST <= int(arguments[0]) <= MOST:
        return {f"site-{number + 1}": None for number in range(int(arguments[0]))}
    if len(arguments) < FEWEST or not all("=" in argument for argument in arguments):
        sys.exit(
            f"give a number of sites from {FEWEST} to {MOST}, or NAME=FILE for each of {FEWEST} or more sites"
        )
    files: dict[str, Any] = {}
    for name, _, path in (argument.partition("=") for argument in arguments):
        if not re.fullmatch("[a-z][a-z0-9-]{0,39}", name):
            sys.exit(f"{name!r} cannot name a site: use lower-case letters, digits and dashes")
        if name in (*TAKEN, *files) or name.endswith("-state"):
            sys.exit(f"the name {name} is taken; choose another")
        files[name] = file = Path(path).resolve()
        if not file.is_file():
            sys.exit(f"site {name}: there is no file {path}")
        if not file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
            sys.exit(
                f"site {name}: its agent runs as another user, and could not read {path}; `chmod g+r` it"
            )
    return files


if __name__ == "__main__":
    print(json.dumps(override(parse(sys.argv[1:])), indent=2, ensure_ascii=False))  # JSON is YAML
