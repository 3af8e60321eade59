"""The text that users read: messages that name options, and a few common phrases."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


class Option(NamedTuple):
    """A job option, by its name in the Spec. `off` means that it is a switch, turned off."""

    name: str
    off: bool = False

    def __str__(self) -> str:
        return ("--no-" if self.off else "--") + self.name.replace("_", "-")


class Message(str):
    """Text that keeps the options in it as data, so that each interface can spell them in its own way.

    As a string it has the command line's spelling. `+` keeps the parts; an f-string does not.

    >>> message = "raise " + option("min_count") + " to 10"
    >>> print(message)
    raise --min-count to 10
    >>> message.spelled(lambda found: f"`{found.name}`")
    'raise `min_count` to 10'
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *pieces: str | Option) -> "Message":
        parts = tuple(part for piece in pieces for part in getattr(piece, "parts", [piece]))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def spelled(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)

    @classmethod
    def from_parts(cls, parts: Iterable[str | Sequence[object]]) -> "Message":
        """The message whose `parts` were sent or stored as JSON, where an Option is a list."""
        return cls(
            *(part if isinstance(part, str) else Option(str(part[0]), bool(part[1])) for part in parts)
        )


def option(name: str, *, off: bool = False) -> Message:
    """A job option's name, to add to a message."""
    return Message(Option(name, off))


def listed(names: Sequence[str], most: int = 5) -> str:
    """A few names for a message."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def count_of(count: float, min_count: int = 1) -> str:
    """A count that a site's `min_count` may hide.

    >>> count_of(1234, 5), count_of(2, 5)
    ('1,234', 'under 5')
    """
    return f"under {min_count}" if 0 < count < min_count else f"{int(count):,}"


def rows_of(count: float, min_count: int = 1) -> str:
    return f"{count_of(count, min_count)} row{'' if count == min_count == 1 else 's'}"


def printable(text: str) -> str:
    """Users' text stays text: no control character or change of direction reaches a terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)
