"""A job's options with a tree in place of each expression's text."""

from collections.abc import Mapping
from typing import Any

from gradmesh.inputs.expressions import condition, definitions
from gradmesh.inputs.formulas import formula
from gradmesh_core.expressions.tree import Call, to_plain


def with_trees(options: dict[str, Any]) -> dict[str, Any]:
    """Several conditions must all hold. Definitions may also be a mapping from names to expressions."""
    trees: dict[str, Any] = {}
    if texts := _texts(options.get("where")):
        parts = tuple(map(condition, texts))
        trees["where"] = parts[0] if len(parts) == 1 else Call("and", parts)
    given = options.get("define")
    if isinstance(given, Mapping):
        given = [f"`{name}` = {value}" for name, value in given.items()]
    if texts := _texts(given):
        trees["define"] = [found for text in texts for found in definitions(text)]
    if isinstance(options.get("formula"), str):
        trees["formula"] = formula(options["formula"])
    return options | to_plain(trees)


def _texts(value: Any) -> list[str]:
    """Empty if the value is not text, as when it is a tree already."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    return items if all(isinstance(item, str) for item in items) else []
