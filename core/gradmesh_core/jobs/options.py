"""How one option's value is read, whether it was typed, came from TOML or JSON, or was a keyword."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

Parser: TypeAlias = Callable[[Any], Any]  # raises ValueError with what it expected
DIGEST = re.compile("[0-9a-f]{64}")  # how a job names an earlier model


def text(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple) or not str(value).strip():
        raise ValueError("a name")
    return str(int(value) if isinstance(value, bool) else value).strip()


def digest(value: Any) -> str:
    if not (isinstance(value, str) and DIGEST.fullmatch(value)):
        raise ValueError("a model file")
    return value


def flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("true or false")
    return bool(value)


def number(low: float, high: float = math.inf, *, above: bool = False) -> Parser:
    """A float from `low` (or, with `above`, past it) up to but not including `high`."""
    expected = f"a number {'above' if above else 'from'} {low:g}"
    expected += f" and under {high:g}" if high < math.inf else ""

    def parse(value: Any) -> float:
        try:
            result = float(value)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(expected) from None
        if not low <= result < high or (above and result == low):
            raise ValueError(expected)
        return result

    return parse


def whole(low: int, high: int = 2**53) -> Parser:
    def parse(value: Any) -> int:
        try:
            result = number(low, high + 1)(value)
            if result.is_integer():
                return int(result)
        except ValueError:
            pass
        raise ValueError(f"a whole number from {low}" + (f" to {high:,}" if high < 2**53 else ""))

    return parse


def choice(*words: str, counted: Mapping[str, Parser] | None = None) -> Parser:
    """One of `words`. Those in `counted` may carry an argument, as in `chebyshev:3`."""

    def parse(value: Any) -> str:
        word, colon, argument = str(value).strip().partition(":")
        word = word.lower()
        if word not in words or (colon and word not in (counted or {})):
            raise ValueError(f"one of {', '.join(words)}")
        return f"{word}:{(counted or {})[word](argument)}" if colon else word

    return parse


def word_or(words: tuple[str, ...], otherwise: Parser) -> Parser:
    def parse(value: Any) -> Any:
        try:
            return value if isinstance(value, str) and value in words else otherwise(value)
        except ValueError as error:
            raise ValueError(f"{', '.join(words)} or {error}") from None

    return parse


def several(item: Parser) -> Parser:
    """A list, or one string with commas between its items."""

    def parse(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            value = [part for part in value.split(",") if part.strip()]
        return tuple(item(part) for part in (value if isinstance(value, Iterable) else [value]))

    return parse


def pairs(value: Any) -> dict[str, str]:
    """A mapping, or items such as `race=white`."""
    items = value.items() if isinstance(value, Mapping) else (p.split("=", 1) for p in several(text)(value))
    try:
        return {text(name): text(level) for name, level in items}
    except ValueError:
        raise ValueError("COLUMN=LEVEL") from None


def codes(value: Any) -> tuple[str, ...]:
    """Items such as `-999` and `age=-1`, or a mapping from columns to their codes."""
    if isinstance(value, Mapping):
        return tuple(f"{text(name)}={code}" for name in value for code in several(text)(value[name]) or [""])
    return tuple(several(text)(value))


def graph(value: Any) -> str | dict[str, Any]:
    """A graph's name, or its edges or weights as data. `graphs.build` checks either."""
    if not isinstance(value, Mapping | str | os.PathLike):
        raise ValueError(
            "a graph's name, a file, a networkx graph, a mapping with `edges` or `matrix`, or a list"
        )
    return dict(value) if isinstance(value, Mapping) else text(os.fspath(value))
