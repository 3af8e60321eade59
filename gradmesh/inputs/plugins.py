"""The plug-ins that a standing agent's own operator names at its start. A job can only pick among them."""

import inspect
import pkgutil
import runpy
from collections.abc import Callable
from typing import Any

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.plugin_names import SHARED_NAMES
from gradmesh_core.methods.gossip.node import Method
from gradmesh_core.methods.recipes import GOSSIP, SOLVERS
from gradmesh_core.objectives.functions import FUNCTIONS


def load_plugins(named: list[str]) -> tuple[dict[str, Callable[[Any], Any]], dict[str, Method]]:
    """Objectives and methods by name. A generator function is a method; any other callable is given the
    agent's --data path, and returns the site's objective."""
    objectives: dict[str, Callable[[Any], Any]] = {}
    methods: dict[str, Method] = {}
    for item in named:
        name, _, target = item.partition("=")
        source, _, attribute = target.rpartition(":")
        if not (name and source and attribute):
            raise InputError(f"--plugin takes NAME=MODULE:OBJECT or NAME=FILE.py:OBJECT, not {item!r}")
        if name in ("auto", *SOLVERS, *GOSSIP, *FUNCTIONS) and name not in SHARED_NAMES:
            raise InputError(f"--plugin {name}: that name is built in; choose another")
        if name in objectives or name in methods:
            raise InputError(f"--plugin {name} is given twice")
        try:
            found = (
                runpy.run_path(source)[attribute] if source.endswith(".py") else pkgutil.resolve_name(target)
            )
        except (Exception, SystemExit) as error:
            raise InputError(f"--plugin {name}: cannot load {target}: {error!r}") from error
        if not callable(found):
            raise InputError(f"--plugin {name}: {target} is neither a function nor a class")
        (methods if inspect.isgeneratorfunction(found) else objectives)[name] = found
    return objectives, methods
