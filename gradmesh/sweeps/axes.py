"""Which of a sweep's options are axes of its grid, and what their values are called."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, NamedTuple

from gradmesh.inputs.graphs import is_networkx
from gradmesh.inputs.request import is_matrix, method_name
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.link_options import EVERY_SITE, LINK_OPTIONS
from gradmesh_core.jobs.spec import Spec

AXES = ("algorithm", "topology", "step", "seed")  # a list of these needs no `vary`
MAX_RUNS = 10_000
DEFAULTS = Spec()


class Contender(NamedTuple):
    """One value on the axis of algorithms."""

    name: str | None  # None to go by the job's own word for it
    options: dict[str, Any]  # `algorithm`, and any others that hold for this method alone


def axes_of(options: Mapping[str, Any], vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    """Each varied option's values. Those of `algorithm` are Contenders."""
    vary = {name.replace("-", "_"): values for name, values in vary.items()}
    if twice := [name for name in vary if options.get(name) is not None]:
        raise InputError(f"{twice[0]} is both given and varied; keep one")
    if unknown := set(vary) - set(vars(DEFAULTS)):
        raise InputError(f"cannot vary {min(unknown)!r:.60}, which is no job option")
    for name in LINK_OPTIONS:
        if not _is_one_value(options.get(name)):
            raise InputError(
                f"a list for `{name}` could be sites or runs; give a dict by site, or use `vary`"
            )
    axes = {}
    for name in sorted(dict.fromkeys([*AXES, *vary]), key=is_seed):
        given: Any = vary.get(name, options.get(name))
        values = [given] if _is_one_value(given) else list(itertools.islice(given, MAX_RUNS + 1))
        axes[name] = _contenders(values) if name == "algorithm" else values
        if not axes[name]:
            raise InputError(f"the list for {name} is empty")
    if math.prod(map(len, axes.values())) > MAX_RUNS:
        raise InputError(f"a sweep has {MAX_RUNS:,} runs at most")
    return axes


def is_seed(name: str) -> bool:
    """The seed comes last, so that a setting's runs lie together."""
    return name == "seed"


def table_value(name: str, given: Any, parsed: Any) -> Any:
    """An option's value as one cell of the table."""
    if name in LINK_OPTIONS:
        if parsed.keys() == {EVERY_SITE}:
            return parsed[EVERY_SITE]
        return ",".join(
            f"{site}={amount:.15g}".removeprefix(EVERY_SITE + "=") for site, amount in parsed.items()
        )
    if isinstance(parsed, dict):
        if isinstance(given, str | PathLike):
            return str(given)
        if isinstance(given, list | tuple) and all(isinstance(item, str | PathLike) for item in given):
            return ",".join(map(str, given))
        return json.dumps(parsed, default=lambda array: array.tolist())
    return ",".join(map(str, parsed)) if isinstance(parsed, tuple) else parsed


def _is_one_value(given: Any) -> bool:
    is_graph = is_networkx(given) or is_matrix(given)
    return is_graph or isinstance(given, str | Mapping) or not isinstance(given, Iterable)


def _contenders(given: list[Any]) -> list[Contender]:
    """From names, functions, and dicts by name. Different methods never have one name."""
    function_names = Counter(method_name(item) for item in given if callable(item))
    numbered: Counter[str] = Counter()
    found = []
    for item in given:
        if isinstance(item, Mapping):
            found += [_named(str(name), method) for name, method in item.items()]
        elif callable(item):
            name = method_name(item)
            numbered[name] += 1
            suffix = f" #{numbered[name]}" if function_names[name] > 1 else ""
            found.append(Contender(name + suffix, {"algorithm": item}))
        else:
            found.append(Contender(None, {"algorithm": item}))
    names = Counter(name or str(options["algorithm"]).strip() for name, options in found)
    for contender in found:
        if contender.name and names[contender.name] > 1:
            raise InputError(f"two of the sweep's methods are called {contender.name!r:.60}; rename one")
    return found


def _named(name: str, method: Any) -> Contender:
    if not name.strip():
        raise InputError("a method's name in `algorithm` is empty")
    if not isinstance(method, Mapping):
        return Contender(name, {"algorithm": method})
    options = {str(key).replace("-", "_"): value for key, value in method.items()}
    if "algorithm" not in options:
        raise InputError(f"the options of the method {name!r:.60} need an `algorithm`")
    return Contender(name, options)
