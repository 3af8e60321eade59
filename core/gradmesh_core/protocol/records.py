"""Typed records as plain values, for the wire and for checkpoints.

A record is a msgspec Struct or a dataclass. Its plain form has only dicts, lists, arrays and JSON values.
"""

import dataclasses
from types import SimpleNamespace
from typing import Any

import msgspec

# What reading a plain form may raise, if it is not the one that was expected.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class State(SimpleNamespace):
    """A plug-in method's variables: `x`, `k`, and any arrays and JSON values of its own."""

    def __contains__(self, name: str) -> bool:
        return name in self.__dict__


def fields_of(value: Any) -> dict[str, Any] | None:
    """A record's fields by name, with its tag if it has one. None for any other value."""
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        return tag | msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def as_record(plain: Any, kind: Any) -> Any:
    """The record of this kind that has this plain form. ValueError if a field is absent or mistyped."""
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def require(holds: object) -> None:
    """For what a record's types cannot say, such as that two of its lists are of one length."""
    if not holds:
        raise ValueError("the record's parts do not agree")
