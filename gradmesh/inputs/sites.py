"""From the shards that a user names to named sites."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gradmesh_core.data.readers import read
from gradmesh_core.data.readers.addresses import refuse_address
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.data_plan import reading
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.split import as_site_name, cut, numbered_sites, site_names
from gradmesh_core.objectives.functions import FUNCTIONS
from gradmesh_core.wording import option

Shards = Sequence[Any] | Mapping[str, Any]


def sources_of(shards: Shards) -> list[Any]:
    return list(shards.values() if isinstance(shards, Mapping) else shards)


def gather(shards: Shards, spec: Spec) -> dict[str, Any]:
    """Each site's source by name. A path stays a path, for its own agent to read, unless it must be cut."""
    if spec.objective in FUNCTIONS:
        if shards:
            raise InputError(
                f"the test function {spec.objective} takes no data; give " + option("nodes") + " N"
            )
        return dict.fromkeys(numbered_sites(spec.nodes or 8))
    if not shards:
        raise InputError("name a data file for each site, or one file and " + option("nodes") + " N")
    sources = sources_of(shards)
    for source in sources:
        refuse_address(source)  # before it can become a site's name
    if spec.split or spec.nodes not in (None, len(sources)):
        if len(sources) > 1 or spec.objective:
            raise InputError(
                option("nodes")
                + " and "
                + option("split")
                + f" cut one table, but {len(sources)} sites were given"
            )
        by = [spec.split.partition(":")[2]] if spec.split and spec.split.startswith("column:") else []
        return cut(read(sources[0], named=[*spec.mentioned(), *by], **reading(spec)), spec)
    if isinstance(shards, Mapping):
        names = [as_site_name(str(name)) for name in shards]
        if len(set(names)) < len(names):
            raise InputError("two sites have the same name, in its first 56 bytes")
    elif all(isinstance(source, str | os.PathLike) for source in sources):
        names = site_names([Path(source) for source in sources])
    else:
        names = numbered_sites(len(sources))
    return dict(zip(names, sources, strict=True))


def read_all(sites: dict[str, Any], spec: Spec, *, paths: bool = True) -> dict[str, Any]:
    """The same sites with Tables for their data; with `paths` false, files are left unread."""
    if spec.objective is not None:
        return sites
    tables = {}
    for name, source in sites.items():
        with at_site(name):
            unread = not paths and isinstance(source, str | os.PathLike)
            tables[name] = source if unread else read(source, named=spec.mentioned(), **reading(spec))
    return tables
