"""How the options of a study are read. An expression arrives as a tree, and never as text."""

from collections.abc import Mapping
from typing import Any

from gradmesh_core.jobs.options import several, text


def expression(value: Any) -> dict[str, Any]:
    from gradmesh_core.expressions import tree

    return tree.to_plain(tree.from_plain(value))


def definitions(value: Any) -> tuple[dict[str, Any], ...]:
    from gradmesh_core.expressions import tree

    return tuple(tree.to_plain(tree.from_plain(value, list[tree.Definition])))


def formula(value: Any) -> dict[str, Any]:
    from gradmesh_core.expressions import tree
    from gradmesh_core.expressions.formula import Formula

    return tree.to_plain(tree.from_plain(value, Formula))


def levels(value: Any) -> dict[str, list[str]]:
    """A mapping, or items such as `cp=1,2,3`."""
    try:
        items = value if isinstance(value, Mapping | list | tuple) else [value]
        pairs = items.items() if isinstance(items, Mapping) else (text(item).split("=", 1) for item in items)
        return {text(name): list(several(text)(named) or text("")) for name, named in pairs}
    except ValueError:
        raise ValueError("COLUMN=LEVEL,LEVEL") from None


def errors(value: Any) -> str:
    kind, colon, column = text(value).partition(":")
    kind = kind.strip().lower()
    if kind not in ("model", "robust", "cluster") or (kind == "cluster") != bool(colon and column.strip()):
        raise ValueError("model, robust or cluster:COLUMN")
    return f"cluster:{column.strip()}" if kind == "cluster" else kind


def record(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("a model's record")
    return value
