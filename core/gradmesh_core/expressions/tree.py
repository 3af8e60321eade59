"""An expression as data: all that a site is given of `--where`, `--define` or a formula's factor."""

import json
import keyword
import math
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from gradmesh_core import limits

MANY = limits.EXPRESSION_PARTS
ARITHMETIC = ("+", "-", "*", "/", "//", "%", "**")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# The fewest and the most arguments of each. `in` has the value first, and `if` the condition.
OPERATORS = dict.fromkeys((*ARITHMETIC, *COMPARISONS), (2, 2)) | {
    "negative": (1, 1), "not": (1, 1), "and": (2, MANY), "or": (2, MANY), "in": (2, MANY), "if": (3, 3),
}  # fmt: skip
FUNCTIONS = dict.fromkeys(
    ("abs", "ceil", "exp", "floor", "log", "log10", "log1p", "log2", "missing", "round", "sqrt"), (1, 1)
) | {"max": (2, MANY), "min": (2, MANY)}
# Words that the parser takes for SQL's or pandas', unless they are in backticks.
OTHER_LANGUAGES = re.compile(r"\b(AND|OR|NOT|IN|IS)\b|\.(is|not)n(a|ull)\b")
# How tightly each operator binds, as in Python.
BINDING = dict.fromkeys((*COMPARISONS, "in"), 4) | {
    "if": 0, "or": 1, "and": 2, "not": 3, "+": 5, "-": 5,
    "*": 6, "/": 6, "//": 6, "%": 6, "negative": 7, "**": 8,
}  # fmt: skip


class Node(Struct, frozen=True, forbid_unknown_fields=True, tag=str.lower):
    pass


class Column(Node, frozen=True):
    name: str


class Number(Node, frozen=True):
    value: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise ValueError("a number must be finite")


class Label(Node, frozen=True):
    text: str


class Call(Node, frozen=True):
    function: str
    arguments: tuple["Expression", ...]

    def __post_init__(self) -> None:
        fewest, most = (OPERATORS | FUNCTIONS).get(self.function, (1, 0))
        if not fewest <= len(self.arguments) <= most:
            raise ValueError("no such function takes these arguments")


Expression: TypeAlias = Column | Number | Label | Call


class Definition(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    value: Expression

    def spelled(self) -> str:
        return f"{spelled_name(self.name)} = {spelled(self.value)}"


def from_plain(plain: Any, kind: Any = Expression) -> Any:
    """The tree of this kind that has this JSON form. ValueError if there is none, or if it is too large."""
    level = [plain]
    parts = 0
    for _ in range(
        2 * limits.EXPRESSION_DEPTH + 4 * (kind is not Expression)
    ):  # a Call is an object that holds a list
        parts += sum(isinstance(item, dict) for item in level)
        if parts > MANY:
            raise ValueError(f"an expression of {MANY:,} parts at most")
        holders = (item for item in level if isinstance(item, dict | list | tuple))
        level = [part for item in holders for part in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise ValueError(f"an expression that is {limits.EXPRESSION_DEPTH} deep at most")
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError:
        raise ValueError("an expression") from None


def to_plain(tree: Any) -> Any:
    return json.loads(json.dumps(msgspec.to_builtins(tree)))


def walk(tree: Expression) -> Iterator[Expression]:
    """The tree and all its parts."""
    yield tree
    for argument in tree.arguments if isinstance(tree, Call) else ():
        yield from walk(argument)


def columns_in(*trees: Expression) -> list[str]:
    names = (part.name for tree in trees for part in walk(tree) if isinstance(part, Column))
    return list(dict.fromkeys(names))


def labels_sought(*trees: Expression) -> list[tuple[str, str]]:
    """Each column that is compared with a label, and that label."""
    calls = (part for tree in trees for part in walk(tree) if isinstance(part, Call))
    pairs = (
        (one.name, other.text)
        for call in calls
        if call.function in ("==", "!=", "in")
        for one in call.arguments
        for other in call.arguments
        if isinstance(one, Column) and isinstance(other, Label)
    )
    return list(dict.fromkeys(pairs))


def conditions(tree: Expression) -> list[Expression]:
    """Those that `and` joins."""
    if isinstance(tree, Call) and tree.function == "and":
        return [each for argument in tree.arguments for each in conditions(argument)]
    return [tree]


def spelled(tree: Expression, binding: int = 0) -> str:
    """The text that parses to this tree. It is in brackets unless it binds at least so tightly.

    >>> spelled(Call("*", (Call("+", (Column("blood sugar"), Number(1.0))), Number(2.5))))
    '(`blood sugar` + 1) * 2.5'
    """
    match tree:
        case Column(name):
            return spelled_name(name)
        case Label(text):
            return _quoted(text)
        case Number(value):
            text = repr(value).removesuffix(".0")
            return f"({text})" if value < 0 and binding > BINDING["negative"] else text
    if tree.function in FUNCTIONS:
        return f"{tree.function}({', '.join(map(spelled, tree.arguments))})"
    own = BINDING[tree.function]
    text = _spelled_operator(tree.function, tree.arguments, own)
    return text if own >= binding else f"({text})"


def spelled_name(name: str) -> str:
    """No name can pass for anything else, as a site's administrator approves a job by this text."""
    if all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split(".")):
        return f"`{name}`" if OTHER_LANGUAGES.search(name) else name
    return f"`{name}`" if name == name.strip() != "" and "`" not in name else f"Q({_quoted(name)})"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _spelled_operator(operator: str, arguments: tuple[Expression, ...], binding: int) -> str:
    first, *rest = arguments
    tight = [spelled(argument, binding + 1) for argument in arguments]
    match operator:
        case "not":
            return f"not {spelled(first, binding)}"
        case "negative":
            return f"-{tight[0]}"
        case "if":
            return f"{tight[1]} if {tight[0]} else {spelled(rest[1])}"
        case "in":
            return f"{tight[0]} in [{', '.join(map(spelled, rest))}]"
        case "**":
            return f"{tight[0]}**{tight[1]}"
        case _ if operator in ARITHMETIC:
            return f"{spelled(first, binding)} {operator} {tight[1]}"
    return f" {operator} ".join(tight)
